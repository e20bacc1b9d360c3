"""Find the element-wise functions of one tensor, however many operations spell them.

In x · sigmoid(1.7 · x), three operations form a chain from x to the result. What such a chain computes is found by
experiment: it is run on chosen numbers.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.graph.constants import is_weight
from lrp._engine.graph.graph import Graph, Node, Value, live
from lrp._engine.graph.operations import Curve, Division, Elementwise, Identity, Scaling, Selection
from lrp._engine.graph.primitives import OfScores, Softmax
from lrp._engine.graph.run import Run

_ZERO_AT_ZERO = ("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Tanh", "Neg", "Abs", "Square")
_DO_NOT_BROADCAST = ("BiasAdd", "Select", "EnsureShape", "AddN")
_WEIGHT_OFFSET = 0.37  # an arbitrary number, which stands for what training may add to a weight
_ROUNDING = 2e-7  # an error of this size, as in softplus(x) − log 2, is no shift


def is_nonlinear(node: Node) -> bool:
    """Return whether this element-wise operation is non-linear in the operands that depend on the input."""
    match node.op:
        case Scaling():
            return len(live(node.inputs)) > 1
        case Selection():
            condition = node.inputs[0]
            return condition.live
        case Division():
            divisor = node.inputs[1]
            return divisor.live
    return isinstance(node.op, Curve)


class Chains:
    """Chains finds what each tensor is an element-wise function of, and tries that function on the example.

    Without an example, the methods that need an experiment find nothing.
    """

    def __init__(self, graph: Graph, example: Run | None) -> None:
        self._graph = graph
        self._example = None if example is None else example.following(graph)
        self._parents: dict[Value, Value | None] = {}

    def parent(self, value: Value) -> Value | None:
        """Return the nearest tensor that `value` is an element-wise function of, if there is one."""

        def is_settled(earlier: Value) -> bool:
            return earlier in self._parents or not earlier.live or not self._graph.makes(earlier, Elementwise)

        for node in self._graph.ancestors([value], is_settled):
            self._parents[node.output] = self._nearest_common_source(live(node.inputs))
        return self._parents.get(value)

    def lineage(self, value: Value) -> Iterator[Value]:
        """Yield the parent of `value`, then the parent's parent, and so on."""
        self.parent(value)  # this also finds all the earlier parents
        return self._known_lineage(value)

    def between(self, value: Value, source: Value) -> list[Node]:
        """Return the nodes that compute `value` from `source`, in the order in which they run."""
        return self._graph.ancestors([value], lambda earlier: earlier is source or not earlier.live)

    def is_nonlinear(self, value: Value) -> bool:
        """Return whether `value` is a non-linear function of its parent."""
        source = self.parent(value)
        if source is None:
            return False
        return any(is_nonlinear(node) for node in self.between(value, source))

    def evaluate(self, value: Value, source: Value, points: Sequence[float]) -> np.ndarray | None:
        """Return a row for each point: the cells of `value` if all cells of `source` were at that point.

        Return None unless `value` is a non-linear function of `source` without weights.
        """
        if self._example is None or not _are_floats(source, value):
            return None
        nodes = self.between(value, source)
        if not any(is_nonlinear(node) for node in nodes) or self._weights(nodes):
            return None
        return np.stack([self._evaluate_at(point, value, source, weights={}) for point in points])

    def is_shifted(self, value: Value, source: Value) -> bool:
        """Return whether `value` is not 0 where `source` is 0, with the weights as they are or as they may become."""
        if self._example is None or not _are_floats(source, value):
            return False
        nodes = self.between(value, source)
        if all(isinstance(node.op, Identity) or node.op.name in _ZERO_AT_ZERO for node in nodes):
            return False
        other_weights = {weight: self._example[weight] + _WEIGHT_OFFSET for weight in self._weights(nodes)}
        for weights in ({}, other_weights):
            at_zero = self._evaluate_at(0, value, source, weights)
            if not np.allclose(at_zero, 0, atol=_ROUNDING):
                return True
        return False

    def normalised_axes(self, value: Value, softmaxes: Sequence[Node]) -> list[int]:
        """Return the axes, other than the batch's, along which `value` adds up to 1. It comes from these softmaxes."""
        op = self._graph[self._graph.behind(value, Identity)].op
        if isinstance(op, Softmax):
            return sorted({axis % value.shape.rank for axis in op.axes} - {0})
        cells = self.with_random_probabilities(value, softmaxes)
        if cells is None:
            return []
        return [axis for axis in range(1, cells.ndim) if np.allclose(cells.sum(axis), 1, atol=1e-4)]

    def with_random_probabilities(
        self, value: Value, softmaxes: Sequence[Node], ones: Sequence[Value] = ()
    ) -> np.ndarray | None:
        """Return `value` as it would be if these softmaxes gave random probabilities and the `ones` were all 1.

        The example's own probabilities may be uniform, and those mislead.
        """
        example = self._example
        if example is None:
            return None
        random = np.random.default_rng(0)
        changes = {x: tf.ones_like(example[x]) for x in ones}
        for node in softmaxes:
            assert isinstance(node.op, OfScores)
            odds = random.uniform(0.1, 1, example[node.output].shape)
            probabilities = odds / odds.sum(node.op.axes, keepdims=True)
            changes[node.output] = tf.constant(probabilities, node.output.dtype)
        return np.asarray(example.supposing(changes, value))

    def _known_lineage(self, value: Value) -> Iterator[Value]:
        parent = self._parents.get(value)
        while parent is not None:
            yield parent
            parent = self._parents.get(parent)

    def _nearest_common_source(self, operands: list[Value]) -> Value | None:
        """Return the nearest tensor that all these operands are functions of. It may be one of them."""
        first, *others = [[operand, *self._known_lineage(operand)] for operand in operands]
        for source in first:
            if all(source in sources for sources in others):
                return source
        return None

    def _weights(self, nodes: list[Node]) -> list[Value]:
        """Return the floating-point weights that these nodes read."""
        operands = [operand for node in nodes for operand in node.inputs]
        return [operand for operand in operands if operand.dtype.is_floating and is_weight(self._graph, operand)]

    def _evaluate_at(self, point: float, value: Value, source: Value, weights: Mapping[Value, Tensor]) -> np.ndarray:
        """Return the cells of `value` if `source` were at this point and some weights had these other contents."""
        assert self._example is not None
        # One cell is enough, except where an operation does not broadcast.
        needs_all_cells = any(node.op.name in _DO_NOT_BROADCAST for node in self.between(value, source))
        shape = self._example[source].shape if needs_all_cells else [1] * source.shape.rank
        x = tf.fill(shape, tf.constant(point, source.dtype))
        return np.ravel(self._example.supposing({source: x, **weights}, value))


def _are_floats(*values: Value) -> bool:
    return all(value.dtype.is_floating for value in values)
