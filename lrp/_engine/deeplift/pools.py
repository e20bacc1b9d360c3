"""Find the multipliers of pools and reductions.

An average is linear. A maximum's change lies between the changes of its two winners, the sample's and the reference's.
"""

import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor, divide, pull_back
from lrp._engine.deeplift.change import MASK_SIZED_CHANGE, Change, Multipliers
from lrp._engine.deeplift.dispatch import multipliers
from lrp._engine.deeplift.gradients import by_mean_gradient, by_midpoint_gradient
from lrp._engine.deeplift.remainders import corrected
from lrp._engine.graph.constants import reduced_axes
from lrp._engine.graph.operations import Reduce, SegmentExtreme
from lrp._engine.graph.primitives import Pool
from lrp._engine.linear.pooling import Pooling, Reduction
from lrp._engine.steps.segments import segments_of


@multipliers.register
def _pool(op: Pool, change: Change) -> Multipliers:
    if op.kind is Kind.MAX_POOL:
        return _to_winners(op.map, change, smallest=False)
    (x,) = change.node.inputs
    return {x: op.map.transpose(change.multiplier, 1, change.now[x])}


@multipliers.register
def _reduction(op: Reduce, change: Change) -> Multipliers:
    if op.name in ("Mean", "Sum"):
        return by_midpoint_gradient(change)
    axes = reduced_axes(change.now.graph, change.node)
    if axes is None or not change.node.output.dtype.is_floating:
        return by_mean_gradient(change)
    return _to_winners(Reduction(axes, op.keep_dims), change, smallest=op.name == "Min")


@multipliers.register
def _segment_extreme(op: SegmentExtreme, change: Change) -> Multipliers:
    """Send the multipliers to the winners of each segment. The ids that came to it or left it get what is left."""
    x, ids, *_ = change.node.inputs

    def to_winners(change: Change) -> Multipliers:
        if not x.live:
            return {}
        return _to_winners(segments_of(change.node, change.now), change, smallest=op.smallest)

    return corrected(to_winners, change, takers=[ids]) if ids.live else to_winners(change)


def _to_winners(pool: Pooling, change: Change, smallest: bool) -> Multipliers:
    """Share each window's multiplier between the cell that wins in the sample and the one that wins in the reference.

    For these winners i and j, Δy = λ·Δxᵢ + (1 − λ)·Δxⱼ. So they get λ and 1 − λ, which both lie between 0 and 1.
    """
    pooled = change.node.inputs[0]
    x = change[pooled]
    y = change.output
    multiplier = change.multiplier
    sign = -1 if smallest else 1
    contest_now = sign * x.now
    contest_then = sign * x.then
    x_delta = x.delta

    def delta_of_winners(contest: Tensor) -> Tensor:
        """Return each window's Δx at its winner. Reading from the winners is the transpose of sending to them."""
        (delta,) = pull_back(lambda per_window: [pool.to_winners(per_window, contest)], [multiplier], [x_delta])
        return delta

    delta_i = delta_of_winners(contest_now)
    delta_j = delta_of_winners(contest_then)
    # Where each winner is masked in the other run, huge shares would cancel. Each then gets half of the change.
    huge = tf.maximum(1e3 * tf.maximum(abs(y.now), abs(y.then)), MASK_SIZED_CHANGE)
    both_masked = tf.minimum(abs(delta_i), abs(delta_j)) > huge

    def multiplier_of(own_delta: Tensor, other_delta: Tensor) -> Tensor:
        weight = tf.clip_by_value(divide(y.delta - other_delta, own_delta - other_delta), 0, 1)
        weight = tf.where(delta_i == delta_j, tf.constant(0.5, multiplier.dtype), weight)
        return multiplier * tf.where(both_masked, divide(y.delta / 2, own_delta), weight)

    to_winners_now = pool.to_winners(multiplier_of(delta_i, delta_j), contest_now)
    to_winners_then = pool.to_winners(multiplier_of(delta_j, delta_i), contest_then)
    return {pooled: to_winners_now + to_winners_then}
