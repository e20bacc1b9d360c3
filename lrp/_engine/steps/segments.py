"""Maxima, minima, products and softmaxes over segments: the groups of rows that have the same id."""

from dataclasses import dataclass

import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor, divide, pull_back, shape_of
from lrp._engine.graph.graph import Node, Value
from lrp._engine.graph.operations import Division, SegmentExtreme, SegmentProduct
from lrp._engine.graph.run import Run
from lrp._engine.linear.pooling import Pooling
from lrp._engine.rewrite.segment_softmaxes import segment_softmax
from lrp._engine.steps.linear import Pooled
from lrp._engine.steps.products import Weighing
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import Backward, Shares, Step
from lrp.rules import AttnLRP, Rule, Uniform, ValueOnly, WinnerTakesAll
from lrp.rules._views import Facts


@dataclass(frozen=True, eq=False)
class Segments(Pooling):
    """`ids` has the shape of the first axes of x. A row with a negative id is in no segment."""

    ids: Tensor
    count: Tensor

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        return divide(self.total(x), self.total(tf.ones_like(x))) * w

    def total(self, x: Tensor) -> Tensor:
        return tf.math.unsorted_segment_sum(x, self.ids, self.count)

    def maximum(self, x: Tensor) -> Tensor:
        return tf.math.unsorted_segment_max(x, self.ids, self.count)

    def to_rows(self, y: Tensor) -> Tensor:
        """Each row gets the value of its segment, or else 0."""
        with_zeros = tf.concat([tf.zeros_like(y[:1]), y], 0)
        return tf.gather(with_zeros, tf.maximum(self.ids + 1, 0))

    def to_winners(self, s: Tensor, x: Tensor) -> Tensor:
        # The gradient of a segment's maximum would split a tie.
        order = tf.reshape(tf.range(1, tf.size(x) + 1), shape_of(x))
        candidates = tf.where(x == self.to_rows(self.maximum(x)), order, tf.int32.max)
        first = tf.math.unsorted_segment_min(candidates, self.ids, self.count)
        shares = tf.where(order == self.to_rows(first), self.to_rows(s), 0)
        return tf.ensure_shape(shares, x.shape)


def segments_of(node: Node, run: Run) -> Segments:
    return Segments(run[node.inputs[1]], tf.shape(run[node.output])[0])


@dataclass(frozen=True, eq=False)
class SegmentWinner(Step):
    """A max pool whose windows are known only when the model runs."""

    smallest: bool

    def default(self) -> Rule:
        return WinnerTakesAll()

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        segments = segments_of(self.node, run)
        pool = Pooled(self.node, self.kind, self.inputs, segments, self.smallest, sources=self.sources)
        backward = pool.prepare(run, rule, facts)

        def with_empty_segments(relevance: Tensor) -> Shares:
            """An empty segment is a constant."""
            is_empty = segments.total(tf.ones_like(run[self.inputs[0]])) == 0
            return Shares(backward(relevance).inputs, lambda: tf.where(is_empty, relevance, 0))

        return with_empty_segments if isinstance(rule, WinnerTakesAll) else backward


@step_for(SegmentExtreme)
def _winner(op: SegmentExtreme, node: Node, search: Search) -> Step | None:
    x = node.inputs[0]
    return SegmentWinner(node, Kind.MAX_POOL, [x], op.smallest) if x.live and x.dtype.is_floating else None


class SegmentFactors(Step):
    """The factors of each segment share its relevance equally."""

    def default(self) -> Rule:
        return Uniform()

    def accepts(self, rule: Rule) -> bool:
        return type(rule) is Uniform

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        segments = segments_of(self.node, run)
        counts = segments.total(tf.ones_like(run[self.inputs[0]]))

        def backward(relevance: Tensor) -> Shares:
            return Shares([segments.to_rows(divide(relevance, counts))], lambda: tf.where(counts == 0, relevance, 0))

        return backward


@step_for(SegmentProduct)
def _factors(op: SegmentProduct, node: Node, search: Search) -> Step | None:
    x = node.inputs[0]
    return SegmentFactors(node, Kind.PRODUCT, [x]) if x.live and x.dtype.is_floating else None


@dataclass(frozen=True, eq=False)
class SegmentWeighing(Weighing):
    """A softmax over segments. The model's own code says which cells make up each divisor."""

    exponentials: Value

    @property
    def label(self) -> str:
        return "softmax"

    def accepts(self, rule: Rule) -> bool:
        return super().accepts(rule) and (type(rule) is AttnLRP or isinstance(rule, ValueOnly))

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        if isinstance(rule, ValueOnly):
            return super().prepare(run, rule, facts)
        x, e, divisor = run[self.inputs[0]], run[self.exponentials], self.node.inputs[1]

        def totals(e: Tensor) -> list[Tensor]:
            return [tf.broadcast_to(run.supposing({self.exponentials: e}, divisor), tf.shape(e))]

        def backward(relevance: Tensor) -> Shares:
            """x·(R − p·ΣR), as in `AttnLRP`."""
            in_proportion = e * pull_back(totals, [e], [divide(relevance, run[divisor])])[0]
            return Shares([tf.math.multiply_no_nan(x, relevance - in_proportion)])

        return backward


@step_for(Division)
def _weighing(op: Division, node: Node, search: Search) -> Step | None:
    if not (found := segment_softmax(search.graph, node)):
        return None
    return SegmentWeighing(
        node, Kind.ATTENTION, [found.scores], (), node in search.attention_weights, found.exponentials
    )
