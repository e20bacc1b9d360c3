"""Define the steps for maxima, minima, products and softmaxes over segments: groups of rows that have the same id."""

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
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.softmax import SoftmaxStep
from lrp._engine.steps.step import Backward, Shares, Step
from lrp.rules import AttnLRP, Rule, Uniform, ValueOnly, WinnerTakesAll
from lrp.rules._views import Facts


@dataclass(frozen=True, eq=False)
class Segments(Pooling):
    """Segments is a pool whose windows are the rows with the same id. There are `count` of them.

    `ids` has the shape of the first axes of x. A row with a negative id is in no segment.
    """

    ids: Tensor
    count: Tensor

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        return divide(self.total(x), self.sizes(x)) * w

    def total(self, x: Tensor) -> Tensor:
        return tf.math.unsorted_segment_sum(x, self.ids, self.count)

    def sizes(self, x: Tensor) -> Tensor:
        """Return how many cells of x go into each cell of the result."""
        return self.total(tf.ones_like(x))

    def maximum(self, x: Tensor) -> Tensor:
        return tf.math.unsorted_segment_max(x, self.ids, self.count)

    def to_rows(self, y: Tensor) -> Tensor:
        """Give each row the value that its segment has in y, or 0 if it is in no segment."""
        with_leading_zeros = tf.concat([tf.zeros_like(y[:1]), y], 0)
        return tf.gather(with_leading_zeros, tf.maximum(self.ids + 1, 0))

    def to_winners(self, s: Tensor, x: Tensor) -> Tensor:
        # The gradient of a segment's maximum would split a tie, so the cells are numbered, and the first maximum wins.
        numbers = tf.reshape(tf.range(1, tf.size(x) + 1), shape_of(x))
        is_maximum = x == self.to_rows(self.maximum(x))
        first_maximum = tf.math.unsorted_segment_min(tf.where(is_maximum, numbers, tf.int32.max), self.ids, self.count)
        shares = tf.where(numbers == self.to_rows(first_maximum), self.to_rows(s), 0)
        return tf.ensure_shape(shares, x.shape)


def segments_of(node: Node, run: Run) -> Segments:
    """Return the segments over which this node reduces in this run."""
    return Segments(ids=run[node.inputs[1]], count=tf.shape(run[node.output])[0])


@dataclass(frozen=True, eq=False)
class SegmentWinner(Step):
    """A SegmentWinner is a max pool, or a min pool, whose windows are known only when the model runs."""

    smallest: bool

    def default(self) -> Rule:
        return WinnerTakesAll()

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        segments = segments_of(self.node, run)
        pool = Pooled(self.node, self.kind, self.inputs, map=segments, smallest=self.smallest, sources=self.sources)
        through_pool = pool.prepare(run, rule, facts)
        if not isinstance(rule, WinnerTakesAll):
            return through_pool

        def backward(relevance: Tensor) -> Shares:
            # An empty segment has no winner. Its result is a constant, like a bias.
            is_empty = segments.sizes(run[self.inputs[0]]) == 0
            return Shares(through_pool(relevance).inputs, bias=lambda: tf.where(is_empty, relevance, 0))

        return backward


@step_for(SegmentExtreme)
def _segment_winner(op: SegmentExtreme, node: Node, search: Search) -> Step | None:
    x = node.inputs[0]
    if not x.live or not x.dtype.is_floating:
        return None
    return SegmentWinner(node, Kind.MAX_POOL, [x], smallest=op.smallest)


class SegmentProductStep(Step):
    """A SegmentProductStep shares each segment's relevance equally among its factors."""

    def default(self) -> Rule:
        return Uniform()

    def accepts(self, rule: Rule) -> bool:
        return type(rule) is Uniform

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        segments = segments_of(self.node, run)
        sizes = segments.sizes(run[self.inputs[0]])

        def backward(relevance: Tensor) -> Shares:
            to_factors = segments.to_rows(divide(relevance, sizes))
            return Shares([to_factors], bias=lambda: tf.where(sizes == 0, relevance, 0))

        return backward


@step_for(SegmentProduct)
def _segment_product(op: SegmentProduct, node: Node, search: Search) -> Step | None:
    x = node.inputs[0]
    if not x.live or not x.dtype.is_floating:
        return None
    return SegmentProductStep(node, Kind.PRODUCT, [x])


@dataclass(frozen=True, eq=False)
class SegmentSoftmaxStep(SoftmaxStep):
    """A SegmentSoftmaxStep is a softmax over segments. Its node divides the `exponentials` by their sums.

    The model's own code says which cells make up each divisor, so that code is run again to find them.
    """

    exponentials: Value

    @property
    def label(self) -> str:
        return "softmax"

    def accepts(self, rule: Rule) -> bool:
        return super().accepts(rule) and (type(rule) is AttnLRP or isinstance(rule, ValueOnly))

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        if isinstance(rule, ValueOnly):
            return super().prepare(run, rule, facts)
        scores = run[self.inputs[0]]
        exponentials = run[self.exponentials]
        _, divisor = self.node.inputs

        def segment_sums(cells: Tensor) -> list[Tensor]:
            sums = run.supposing({self.exponentials: cells}, divisor)
            return [tf.broadcast_to(sums, tf.shape(cells))]

        def backward(relevance: Tensor) -> Shares:
            """Return x·(R − p·ΣR) for the scores x and their softmax p, as `AttnLRP` does."""
            (per_unit,) = pull_back(segment_sums, [exponentials], [divide(relevance, run[divisor])])
            in_proportion = exponentials * per_unit
            rest = relevance - in_proportion
            is_masked = tf.math.is_inf(scores) & (rest == 0)
            return Shares([tf.where(is_masked, tf.zeros_like(scores), scores) * rest])

        return backward


@step_for(Division)
def _segment_softmax(op: Division, node: Node, search: Search) -> Step | None:
    softmax = segment_softmax(search.graph, node)
    if softmax is None:
        return None
    return SegmentSoftmaxStep(
        node,
        Kind.ATTENTION,
        [softmax.scores],
        axes=(),
        weighs_values=node in search.attention_weights,
        exponentials=softmax.exponentials,
    )
