"""Steps that copy cells or look them up, and need no rule."""

from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.roles import Role
from lrp._base.tensors import Tensor, divide, pull_back
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Graph, Node, Value, live
from lrp._engine.graph.operations import Bincount, Crossing, Gather, Lookup, Move, OneHot, Padding, Reshape, moved
from lrp._engine.graph.run import Run
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import Backward, Shares, Step


@dataclass(frozen=True, eq=False)
class Copy(Step):
    """Cells are copied, and their relevance goes back to where they came from."""

    fills_with_zeros: bool = True

    @property
    def trivial(self) -> bool:
        return isinstance(self.node.op, Reshape)

    @property
    def has_filler(self) -> bool:
        """Whether some output cells are constants, such as padding or a class token."""
        return isinstance(self.node.op, Padding) or len(moved(self.node)) > len(self.inputs)

    def prepare_without_rule(self, run: Run) -> Backward:
        def backward(*relevance: Tensor | None) -> Shares:
            dtype = next(r.dtype for r in relevance if r is not None)
            inputs = [run[v] if run[v].dtype == dtype else tf.zeros(tf.shape(run[v]), dtype) for v in self.inputs]

            def on_filler() -> Tensor:
                copied = self.copy(run, [tf.ones_like(x) for x in inputs])[0]
                return tf.where(copied == 0, relevance[0], 0)

            shares = pull_back(lambda *xs: self.copy(run, xs), inputs, relevance)
            return Shares(shares, on_filler) if self.has_filler else Shares(shares)

        return backward

    def copy(self, run: Run, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """The move applied to other inputs, with zeros for its filler."""
        node, remaining = self.node, iter(tensors)
        operands = [run[value] for value in node.inputs]
        for place in range(len(operands))[node.op.copied if isinstance(node.op, Move) else slice(1)]:
            is_data = node.inputs[place].live
            operands[place] = next(remaining) if is_data else tf.zeros(tf.shape(operands[place]), tensors[0].dtype)
        return node.op.compute(*operands)


@step_for(Move)
def _copy(op: Move, node: Node, search: Search) -> Step | None:
    fillers = (literal(search.graph, value) for value in moved(node) if not value.live)
    zeros = all(filler is not None and not filler.any() for filler in fillers)
    return Copy(node, Kind.MOVE, cells, zeros) if (cells := live(moved(node))) else None


@dataclass(frozen=True, eq=False)
class Embedding(Step):
    """Each id gets the relevance of its whole vector, which lies along `axes`. So it is for a one-hot code."""

    axes: Sequence[int]

    def prepare_without_rule(self, run: Run) -> Backward:
        return lambda relevance: Shares([tf.reduce_sum(relevance, self.axes)])


@step_for(Lookup)
def _embedding(op: Lookup, node: Node, search: Search) -> Step | None:
    axes = vector_axes(op, node, search.graph, live(node.inputs))
    return None if axes is None else Embedding(node, Kind.EMBEDDING, [node.inputs[op.ids]], axes)


def vector_axes(op: Lookup, node: Node, graph: Graph, operands: list[Value]) -> list[int] | None:
    """The output's axes that hold one id's vector. None unless the ids alone vary, in a plain look-up."""
    ids, rank = node.inputs[op.ids], node.output.shape.rank
    given = literal(graph, node.inputs[2]) if isinstance(op, Gather) else 0
    if operands != [ids] or op.batch_dims or given is None:
        return None
    start = int(given) % (rank - ids.shape.rank + 1)
    return [op.axis] if isinstance(op, OneHot) else [*range(start), *range(start + ids.shape.rank, rank)]


class Count(Step):
    """A multi-hot code or a histogram: equal ids share the relevance of their bin."""

    def prepare_without_rule(self, run: Run) -> Backward:
        ids, size = (run[value] for value in self.node.inputs[:2])
        counts = tf.raw_ops.DenseBincount(input=ids, size=size, weights=tf.zeros([0]))

        def backward(relevance: Tensor) -> Shares:
            shares = divide(relevance, tf.cast(counts, relevance.dtype))
            own = tf.gather(shares, tf.minimum(ids, size - 1), batch_dims=ids.shape.rank - 1)
            return Shares([tf.where(ids < size, own, 0)])  # an id beyond the last bin is not counted

        return backward


@step_for(Bincount)
def _count(op: Bincount, node: Node, search: Search) -> Step | None:
    ids, _, weights = node.inputs
    return Count(node, Kind.EMBEDDING, [ids]) if ids.live and not weights.live else None


class Crossed(Step):
    """Nothing tells which column made a crossed id what it is, so they share equally."""

    def prepare_without_rule(self, run: Run) -> Backward:
        return lambda relevance: Shares([relevance / len(self.inputs) for _ in self.inputs])


@step_for(Crossing)
def _crossed(op: Crossing, node: Node, search: Search) -> Step:
    return Crossed(node, Kind.EMBEDDING, live(node.inputs), role=Role("preprocessing", "its columns share equally"))
