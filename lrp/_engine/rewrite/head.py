"""Find the logits behind a model's output, however its softmax or sigmoid is written."""

from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from lrp._base.roles import Role
from lrp._engine.graph.graph import Graph, Head, Node, Value, live
from lrp._engine.graph.operations import Identity, Move, Padding, Scaling, Selection, moved
from lrp._engine.graph.primitives import LinearLayer, LogSoftmax, Softmax, derive
from lrp._engine.graph.run import Run
from lrp._engine.rewrite.chains import Chains

_POINTS = (-6, -2.2, -0.4, 0.9, 3.1, 6)
_SIGMOID = 1 / (1 + np.exp(-np.array(_POINTS)[:, None]))


def strip_head(graph: Graph, example: Run | None) -> Graph:
    """The moves after the head are done again on its logits."""
    chains = Chains(graph, example)
    logits: dict[Value, Value] = {}
    made: list[Node] = []
    sigmoids: list[Node] = []
    softmaxes: list[Node] = []
    others: list[Value] = []  # that stand beside logits in the output

    def is_softmax(value: Value, family: type[Softmax | LogSoftmax] | None = None) -> bool:
        return graph.makes(graph.behind(value, Identity), family or Softmax | LogSoftmax)

    def lowered(node: Node, filler: Value) -> Value:
        """A class that is masked after the softmax must not be the predicted one."""
        made.append(derive(node, lambda x: tf.zeros_like(x) - 1e9, filler))
        return made[-1].output

    def strip(value: Value) -> Value:
        node = graph[value]
        if isinstance(node.op, Softmax | LogSoftmax):
            logits[value] = strip(node.inputs[0]) if is_softmax(node.inputs[0]) else node.inputs[0]
            softmaxes.append(node)
        elif isinstance(node.op, Scaling) and type(node.call.layer) is keras.layers.Softmax:
            if is_softmax(node.inputs[0], Softmax):  # times the mask, which has lowered the logits already
                logits[value] = strip(node.inputs[0])
        elif isinstance(node.op, Identity | Move):
            new = {x: strip(x) for x in live(moved(node))}
            if any(x is not stripped for x, stripped in new.items()):
                if isinstance(node.op, Selection) and [is_softmax(x, Softmax) for x in new] == [True]:
                    new |= {x: lowered(node, x) for x in moved(node) if not x.live}
                others.extend(x for x in moved(node) if new.get(x, x) is x)
                others.extend(node.inputs[1:2] if isinstance(node.op, Padding) else ())
                inputs = tuple(new.get(x, x) for x in node.inputs)
                made.append(replace(node, inputs=inputs, outputs=tuple(replace(y) for y in node.outputs)))
                logits[value] = made[-1].outputs[node.outputs.index(value)]
        elif found := _behind_sigmoid(chains, value):
            logits[value], negated = found
            if negated:
                made.append(node.beside(Scaling("Neg", lambda z: [-z]), [logits[value]], value))
                logits[value] = made[-1].output
            sigmoids.append(node)
        return logits.get(value, value)

    output = strip(graph.output)
    if output is graph.output:
        return graph
    function, call = ("sigmoid", sigmoids[0].call) if sigmoids else ("softmax", softmaxes[0].call)
    role = Role("head", f"is explained before the {function}" + f" in '{call.path}'" * bool(call.path))
    axes = [] if sigmoids else chains.normalised_axes(graph.output, softmaxes)
    class_axis = axes[-1] if axes else channel_axis(graph, graph.output)
    if softmaxes and not axes and (output.shape.rank == 1 or output.shape[class_axis] == 1):
        return graph  # one class's probability, of which its logit alone says nothing
    mixed = bool(live(others) or (softmaxes and (others or sigmoids or (len(softmaxes) > 1 and not axes))))
    head = Head(function, role, class_axis, logits, graph.output, mixed)
    return replace(graph.with_nodes(made), outputs=(output,), head=head)


def _behind_sigmoid(chains: Chains, value: Value) -> tuple[Value, bool] | None:
    """The tensor of which `value` is the sigmoid or its logarithm, and whether it is negated first."""
    sources = [source for source in chains.lineage(value) if source.shape.as_list() == value.shape.as_list()]
    tried = [(source, y) for source in sources if (y := chains.tried(value, source, _POINTS)) is not None]
    forms = (_SIGMOID, False), (np.log(_SIGMOID), False), (1 - _SIGMOID, True)
    return next(((x, negated) for form, negated in forms for x, y in tried if np.allclose(y, form, 1e-4, 1e-5)), None)


def channel_axis(graph: Graph, value: Value) -> int:
    """The last axis, unless the nearest step before `value` that knows of data formats puts channels first."""
    folded, rank = 0, value.shape.rank  # TimeDistributed folds axes into the batch
    while value.shape.rank == rank - folded and (node := graph[value]).inputs:
        layer = node.call.layer
        if isinstance(node.op, LinearLayer):
            return folded + (node.op.map.channel_axes(value.shape.rank) or (value.shape.rank - 1,))[0]
        if data_format := getattr(layer, "data_format", None):
            recurrent = hasattr(layer, "cell") and layer.return_sequences
            return rank - 1 if data_format == "channels_last" else min(folded + 1 + recurrent, rank - 1)
        if not live(node.inputs) or node.op.name == "Transpose":
            break
        value = live(node.inputs)[0]
        folded += isinstance(layer, keras.layers.TimeDistributed) and value.shape.rank < rank - folded
    return rank - 1
