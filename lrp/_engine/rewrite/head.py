"""Find the logits behind a model's output, and the axis along which its classes lie.

The head is the softmax or the sigmoid that turns logits into probabilities. It is found however it is written.
"""

from dataclasses import replace
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from lrp._base.roles import Role
from lrp._engine.graph.graph import Graph, Head, Node, Value, live
from lrp._engine.graph.operations import Addition, Identity, Move, Padding, Scaling, Selection, moved
from lrp._engine.graph.primitives import LinearLayer, LogSoftmax, Softmax, derive
from lrp._engine.graph.run import Run
from lrp._engine.rewrite.chains import Chains

# An element-wise function is taken for a sigmoid if it has a sigmoid's values at these points.
_POINTS = (-6, -2.2, -0.4, 0.9, 3.1, 6)
_SIGMOID = 1 / (1 + np.exp(-np.array(_POINTS)[:, None]))

_NEGATE = Scaling("Neg", lambda z: [-z])
_ADD = Addition("AddV2", lambda a, b: [a + b])


def strip_head(graph: Graph, example: Run | None, through_products: bool = False) -> Graph:
    """Return a graph that ends at the logits, with a `head` that says what was taken off.

    Where the model moves its probabilities, as by reshaping or joining them, the same moves are done on the logits.
    With `through_products`, a product of sigmoids, such as a detector's objectness times its class's probability, has
    the sum of their logits for its own.
    """
    chains = Chains(graph, example)
    finder = _LogitFinder(graph, chains, through_products)
    logits = finder.logits_of(graph.output)
    if logits is graph.output:
        return graph

    normalised_axes = [] if finder.sigmoids else chains.normalised_axes(graph.output, finder.softmaxes)
    class_axis = normalised_axes[-1] if normalised_axes else channel_axis(graph, graph.output)
    if finder.softmaxes and not normalised_axes and (logits.shape.rank == 1 or logits.shape[class_axis] == 1):
        return graph  # the output is one class's probability, of which that class's logit alone says nothing

    function = "sigmoid" if finder.sigmoids else "softmax"
    first_node = finder.sigmoids[0] if finder.sigmoids else finder.softmaxes[0]
    reason = f"is explained before the {function}"
    if first_node.call.path:
        reason += f" in '{first_node.call.path}'"
    head = Head(
        function=function,
        role=Role("head", reason),
        class_axis=class_axis,
        logits=finder.logits,
        model_output=graph.output,
        mixed=finder.is_mixed(adds_up_to_one=bool(normalised_axes)),
    )
    return replace(graph.with_nodes(finder.new_nodes), outputs=(logits,), head=head)


class _LogitFinder:
    """A _LogitFinder goes back from the output to the heads, and notes what it meets on the way."""

    def __init__(self, graph: Graph, chains: Chains, through_products: bool) -> None:
        self._through_products = through_products
        self._graph = graph
        self._chains = chains
        self.logits: dict[Value, Value] = {}  # what stands for each value after a head
        self.new_nodes: list[Node] = []
        self.sigmoids: list[Node] = []
        self.softmaxes: list[Node] = []
        self._beside_logits: list[Value] = []  # what else the output is put together from

    def logits_of(self, value: Value) -> Value:
        """Return the logits that stand for this value, or the value itself if it comes from no head."""
        node = self._graph[value]
        logits: Value | None
        if isinstance(node.op, Softmax | LogSoftmax):
            logits = self._before_softmax(node)
        elif isinstance(node.op, Scaling) and type(node.call.layer) is keras.layers.Softmax:
            logits = self._before_mask(node)
        elif isinstance(node.op, Identity | Move):
            logits = self._move_logits(node, value)
        elif self._through_products and self._is_product_of_sigmoids(value):
            logits = self._add_node(node.beside(_ADD, map(self.logits_of, node.inputs), like=value))
        else:
            logits = self._before_sigmoid(node, value)
        if logits is None:
            return value
        self.logits[value] = logits
        return logits

    def is_mixed(self, adds_up_to_one: bool) -> bool:
        """Return whether the output is put together from parts whose logits do not compare."""
        if live(self._beside_logits):
            return True
        if not self.softmaxes:
            return False
        if self._beside_logits or self.sigmoids:
            return True
        return len(self.softmaxes) > 1 and not adds_up_to_one

    def _before_softmax(self, node: Node) -> Value:
        """Return the scores of this softmax, or the first scores where one softmax follows another."""
        scores = node.inputs[0]
        if self._is_softmax(scores) or self._is_log_softmax(scores):
            scores = self.logits_of(scores)
        self.softmaxes.append(node)
        return scores

    def _before_mask(self, node: Node) -> Value | None:
        """Look behind the product with its mask that ends Keras's `Softmax`. The mask has lowered the logits too."""
        probabilities = node.inputs[0]
        return self.logits_of(probabilities) if self._is_softmax(probabilities) else None

    def _move_logits(self, node: Node, value: Value) -> Value | None:
        """Repeat this move on the logits of its operands, if any of them has logits."""
        copied = moved(node)
        replacements = {operand: self.logits_of(operand) for operand in live(copied)}
        if all(logits is operand for operand, logits in replacements.items()):
            return None

        masks_one_softmax = len(replacements) == 1 and self._is_softmax(live(copied)[0])
        if isinstance(node.op, Selection) and masks_one_softmax:
            # A class that is masked after the softmax must not be the predicted one.
            for filler in copied:
                if not filler.live:
                    replacements[filler] = self._add_node(derive(node, lambda x: tf.zeros_like(x) - 1e9, filler))

        self._beside_logits += [operand for operand in copied if replacements.get(operand, operand) is operand]
        if isinstance(node.op, Padding):
            self._beside_logits += node.inputs[1:2]  # its zeros are no operand, so its settings stand for them

        inputs = tuple(replacements.get(operand, operand) for operand in node.inputs)
        outputs = tuple(replace(output) for output in node.outputs)
        self.new_nodes.append(replace(node, inputs=inputs, outputs=outputs))
        return outputs[node.outputs.index(value)]

    def _before_sigmoid(self, node: Node, value: Value) -> Value | None:
        sigmoid = _as_sigmoid(self._chains, value)
        if sigmoid is None:
            return None
        self.sigmoids.append(node)
        if sigmoid.negated:
            return self._add_node(node.beside(_NEGATE, [sigmoid.source], like=value))
        return sigmoid.source

    def _is_product_of_sigmoids(self, value: Value) -> bool:
        node = self._graph[value]
        return node.op.name == "Mul" and all(map(self._is_made_of_sigmoids, node.inputs))

    def _is_made_of_sigmoids(self, value: Value) -> bool:
        node = self._graph[value]
        if not value.live:
            return False
        if isinstance(node.op, Identity | Move):
            return all(map(self._is_made_of_sigmoids, moved(node)))
        return self._is_product_of_sigmoids(value) or _as_sigmoid(self._chains, value) is not None

    def _add_node(self, node: Node) -> Value:
        self.new_nodes.append(node)
        return node.output

    def _is_softmax(self, value: Value) -> bool:
        return self._graph.makes(self._graph.behind(value, Identity), Softmax)

    def _is_log_softmax(self, value: Value) -> bool:
        return self._graph.makes(self._graph.behind(value, Identity), LogSoftmax)


class _SigmoidOf(NamedTuple):
    """A _SigmoidOf says that a value is the sigmoid of `source`, or of its negative."""

    source: Value
    negated: bool


def _as_sigmoid(chains: Chains, value: Value) -> _SigmoidOf | None:
    """Find the tensor x of which `value` is sigmoid(x), its logarithm, or sigmoid(−x)."""
    results: dict[Value, np.ndarray] = {}
    for source in chains.lineage(value):
        if source.shape.as_list() == value.shape.as_list():
            result = chains.evaluate(value, source, _POINTS)
            if result is not None:
                results[source] = result

    forms = [(_SIGMOID, False), (np.log(_SIGMOID), False), (1 - _SIGMOID, True)]
    for expected, negated in forms:
        for source, result in results.items():
            if np.allclose(result, expected, rtol=1e-4, atol=1e-5):
                return _SigmoidOf(source, negated)
    return None


def channel_axis(graph: Graph, value: Value) -> int:
    """Return the axis of this value's channels.

    It is the last axis, unless the nearest node before `value` that knows of data formats puts channels first.
    """
    rank = value.shape.rank
    last_axis = rank - 1
    folded_axes = 0  # TimeDistributed folds axes into the batch
    while value.shape.rank == rank - folded_axes and graph[value].inputs:
        node = graph[value]
        layer = node.call.layer
        if isinstance(node.op, LinearLayer):
            axes = node.op.map.channel_axes(value.shape.rank)
            return folded_axes + axes[0] if axes else last_axis

        data_format = getattr(layer, "data_format", None)
        if data_format == "channels_last":
            return last_axis
        if data_format:
            has_time_axis = hasattr(layer, "cell") and layer.return_sequences
            axis_in_layer = 2 if has_time_axis else 1
            return min(folded_axes + axis_in_layer, last_axis)

        operands = live(node.inputs)
        if not operands or node.op.name == "Transpose":
            break
        value = operands[0]
        if isinstance(layer, keras.layers.TimeDistributed) and value.shape.rank < rank - folded_axes:
            folded_axes += 1
    return last_axis
