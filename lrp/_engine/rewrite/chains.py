"""Element-wise functions of one tensor, however many operations spell them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.graph.constants import is_weight
from lrp._engine.graph.graph import Graph, Node, Value, live
from lrp._engine.graph.operations import Curve, Division, Elementwise, Identity, Scaling, Selection
from lrp._engine.graph.primitives import OfScores, Softmax
from lrp._engine.graph.run import Run

_KEEP_ZERO = ("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Tanh", "Neg", "Abs", "Square")


def is_curve(node: Node) -> bool:
    """Whether this element-wise operation is not linear in what depends on the input."""
    match node.op:
        case Scaling():
            return len(live(node.inputs)) > 1
        case Selection():
            return node.inputs[0].live
        case Division():
            return node.inputs[1].live
    return isinstance(node.op, Curve)


class Chains:
    """Finds what each tensor is a function of, and tells which function by trying it on the example."""

    def __init__(self, graph: Graph, example: Run | None) -> None:
        self._graph, self._example = graph, example and example.following(graph)
        self._parents: dict[Value, Value | None] = {}

    def parent(self, value: Value) -> Value | None:
        """The nearest tensor that `value` is an element-wise function of."""
        graph, known = self._graph, self._parents
        for node in graph.ancestors([value], lambda v: v in known or not v.live or not graph.makes(v, Elementwise)):
            first, *others = ([x, *self._known_lineage(x)] for x in live(node.inputs))
            known[node.output] = next((x for x in first if all(x in other for other in others)), None)
        return known.get(value)

    def lineage(self, value: Value) -> Iterator[Value]:
        self.parent(value)
        return self._known_lineage(value)

    def _known_lineage(self, value: Value) -> Iterator[Value]:
        while (parent := self._parents.get(value)) is not None:
            yield (value := parent)

    def between(self, value: Value, source: Value) -> list[Node]:
        return self._graph.ancestors([value], lambda v: v is source or not v.live)

    def is_curved(self, value: Value) -> bool:
        """Whether `value` is a non-linear function of its parent."""
        return (source := self.parent(value)) is not None and any(map(is_curve, self.between(value, source)))

    def tried(self, value: Value, source: Value, points: Sequence[float]) -> np.ndarray | None:
        """A row for each point: `value` with all of `source` there. None unless it is a curve without weights."""
        if self._example is None or not (source.dtype.is_floating and value.dtype.is_floating):
            return None
        nodes = self.between(value, source)
        if not any(map(is_curve, nodes)) or self._weights(nodes):
            return None
        return np.stack([self._at(self._example, point, value, source, {}) for point in points])

    def is_shifted(self, value: Value, source: Value) -> bool:
        """Whether `value` is not 0 where `source` is, with the weights as they are or as they may become."""
        if (example := self._example) is None or not (source.dtype.is_floating and value.dtype.is_floating):
            return False
        nodes = self.between(value, source)
        if all(isinstance(node.op, Identity) or node.op.name in _KEEP_ZERO for node in nodes):
            return False
        moved = {weight: example[weight] + 0.37 for weight in self._weights(nodes)}
        # A rounding error, as in softplus(x) − log 2, is no shift.
        return not all(np.allclose(self._at(example, 0, value, source, each), 0, atol=2e-7) for each in ({}, moved))

    def normalised_axes(self, value: Value, softmaxes: Sequence[Node]) -> list[int]:
        """The axes along which `value` adds up to 1."""
        if isinstance(op := self._graph[self._graph.behind(value, Identity)].op, Softmax):
            return sorted({axis % value.shape.rank for axis in op.axes} - {0})
        y = self.with_random_probabilities(value, softmaxes)
        return [] if y is None else [axis for axis in range(1, y.ndim) if np.allclose(y.sum(axis), 1, atol=1e-4)]

    def with_random_probabilities(
        self, value: Value, softmaxes: Sequence[Node], ones: Sequence[Value] = ()
    ) -> np.ndarray | None:
        """`value` for random results of these softmaxes, since uniform ones mislead, and with `ones` all 1."""
        if (example := self._example) is None:
            return None
        random, changes = np.random.default_rng(0), {x: tf.ones_like(example[x]) for x in ones}
        for node in softmaxes:
            assert isinstance(node.op, OfScores)
            p = random.uniform(0.1, 1, example[node.output].shape)
            changes[node.output] = tf.constant(p / p.sum(node.op.axes, keepdims=True), node.output.dtype)
        return np.asarray(example.supposing(changes, value))

    def _weights(self, nodes: list[Node]) -> list[Value]:
        return [x for node in nodes for x in node.inputs if x.dtype.is_floating and is_weight(self._graph, x)]

    def _at(self, run: Run, point: float, value: Value, source: Value, weights: Mapping[Value, Tensor]) -> np.ndarray:
        # One cell is enough, except where an operation does not broadcast.
        whole = any(n.op.name in ("BiasAdd", "Select", "EnsureShape", "AddN") for n in self.between(value, source))
        x = tf.fill(run[source].shape if whole else [1] * source.shape.rank, tf.constant(point, source.dtype))
        return np.ravel(run.supposing({source: x, **weights}, value))
