"""Define the steps that copy cells, look them up or count them. None of these needs a rule."""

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

_CROSSING = Role("preprocessing", "its columns share equally")


@dataclass(frozen=True, eq=False)
class Copy(Step):
    """A Copy moves cells without arithmetic, and their relevance goes back to where they came from.

    Some output cells may be filler: constants, such as padding or a class token. Their relevance counts as the bias's.
    """

    fills_with_zeros: bool = True

    @property
    def trivial(self) -> bool:
        return isinstance(self.node.op, Reshape)

    @property
    def has_filler(self) -> bool:
        """Return whether some output cells are constants."""
        copies_constants = len(moved(self.node)) > len(self.inputs)
        return copies_constants or isinstance(self.node.op, Padding)

    def prepare_without_rule(self, run: Run) -> Backward:
        def backward(*relevance: Tensor | None) -> Shares:
            arrived = [part for part in relevance if part is not None]
            inputs = [_with_dtype(run[value], arrived[0].dtype) for value in self.inputs]
            shares = pull_back(lambda *tensors: self.copy(run, tensors), inputs, relevance)
            if not self.has_filler:
                return Shares(shares)

            def on_filler() -> Tensor:
                copied_ones = self.copy(run, [tf.ones_like(x) for x in inputs])[0]
                return tf.where(copied_ones == 0, relevance[0], 0)

            return Shares(shares, bias=on_filler)

        return backward

    def copy(self, run: Run, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Apply the move to these tensors in place of the step's inputs, with zeros for its filler."""
        node = self.node
        operands = [run[value] for value in node.inputs]
        copied = node.op.copied if isinstance(node.op, Move) else slice(1)
        remaining = iter(tensors)
        for place in range(len(operands))[copied]:
            if node.inputs[place].live:
                operands[place] = next(remaining)
            else:
                operands[place] = tf.zeros(tf.shape(operands[place]), tensors[0].dtype)
        return node.op.compute(*operands)


def _with_dtype(x: Tensor, dtype: tf.DType) -> Tensor:
    """Return x if it has this type, or else zeros of its shape. A move's transpose needs nothing but the shape."""
    return x if x.dtype == dtype else tf.zeros(tf.shape(x), dtype)


@step_for(Move)
def _copy(op: Move, node: Node, search: Search) -> Step | None:
    inputs = live(moved(node))
    if not inputs:
        return None
    fillers = (literal(search.graph, operand) for operand in moved(node) if not operand.live)
    fills_with_zeros = all(filler is not None and not filler.any() for filler in fillers)
    return Copy(node, Kind.MOVE, inputs, fills_with_zeros=fills_with_zeros)


@dataclass(frozen=True, eq=False)
class Embedding(Step):
    """An Embedding gives each id the relevance of its whole vector, which lies along `axes`.

    A one-hot code is an embedding too.
    """

    axes: Sequence[int]

    def prepare_without_rule(self, run: Run) -> Backward:
        return lambda relevance: Shares([tf.reduce_sum(relevance, self.axes)])


@step_for(Lookup)
def _embedding(op: Lookup, node: Node, search: Search) -> Step | None:
    axes = vector_axes(op, node, search.graph, varying=live(node.inputs))
    if axes is None:
        return None
    return Embedding(node, Kind.EMBEDDING, [node.inputs[op.ids]], axes=axes)


def vector_axes(op: Lookup, node: Node, graph: Graph, varying: list[Value]) -> list[int] | None:
    """Return the output's axes that hold one id's vector, or None unless this is a plain look-up of `varying` ids."""
    ids = node.inputs[op.ids]
    if varying != [ids] or op.batch_dims:
        return None
    if isinstance(op, OneHot):
        return [op.axis]

    table_axis = literal(graph, node.inputs[2]) if isinstance(op, Gather) else 0
    if table_axis is None:
        return None
    # In the output, the axes of the ids take the place of that axis of the table.
    rank = node.output.shape.rank
    table_rank = rank - ids.shape.rank + 1
    ids_start = int(table_axis) % table_rank
    ids_end = ids_start + ids.shape.rank
    return [*range(ids_start), *range(ids_end, rank)]


class Count(Step):
    """A Count makes a multi-hot code or a histogram. Equal ids share the relevance of their bin."""

    def prepare_without_rule(self, run: Run) -> Backward:
        ids, bins = (run[value] for value in self.node.inputs[:2])
        counts = tf.raw_ops.DenseBincount(input=ids, size=bins, weights=tf.zeros([0]))

        def backward(relevance: Tensor) -> Shares:
            per_id = divide(relevance, tf.cast(counts, relevance.dtype))
            return Shares([read_bins(per_id, ids, bins)])

        return backward


def read_bins(per_bin: Tensor, ids: Tensor, bins: Tensor) -> Tensor:
    """Return for each id the number in its bin, or 0 for an id beyond the last of the bins, which is not counted."""
    in_own_bin = tf.gather(per_bin, tf.minimum(ids, bins - 1), batch_dims=ids.shape.rank - 1)
    return tf.where(ids < bins, in_own_bin, 0)


@step_for(Bincount)
def _count(op: Bincount, node: Node, search: Search) -> Step | None:
    ids, _, weights = node.inputs
    if not ids.live or weights.live:
        return None
    return Count(node, Kind.EMBEDDING, [ids])


class CrossingStep(Step):
    """A CrossingStep shares a crossed id's relevance equally, since nothing tells which column made it what it is."""

    def prepare_without_rule(self, run: Run) -> Backward:
        return lambda relevance: Shares([relevance / len(self.inputs) for _ in self.inputs])


@step_for(Crossing)
def _crossing(op: Crossing, node: Node, search: Search) -> Step:
    return CrossingStep(node, Kind.EMBEDDING, live(node.inputs), role=_CROSSING)
