"""Pools. A maximum's change lies between those of its two winners, the sample's and the reference's."""

import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor, divide, pull_back
from lrp._engine.deeplift.change import SWITCHED, Change, Multipliers
from lrp._engine.deeplift.linear import completed, half_way, multipliers
from lrp._engine.graph.constants import reduced_axes
from lrp._engine.graph.operations import Reduce, SegmentExtreme
from lrp._engine.graph.primitives import Pool
from lrp._engine.linear.pooling import Pooling, Reduction
from lrp._engine.steps.segments import segments_of


@multipliers.register
def _pooled(op: Pool, change: Change) -> Multipliers:
    (x,) = change.node.inputs
    return (
        _to_winners(op.map, change, 1)
        if op.kind is Kind.MAX_POOL
        else {x: op.map.transpose(change.m, 1, change.now[x])}
    )


@multipliers.register
def _reduced(op: Reduce, change: Change) -> Multipliers:
    axes = reduced_axes(change.now.graph, change.node)
    if op.name in ("Mean", "Sum") or axes is None or not change.node.output.dtype.is_floating:
        return (half_way if op.name in ("Mean", "Sum") else multipliers.dispatch(object))(op, change)
    return _to_winners(Reduction(axes, op.keep_dims), change, -1 if op.name == "Min" else 1)


@multipliers.register
def _in_segments(op: SegmentExtreme, change: Change) -> Multipliers:
    """Ids that change get what is left."""
    x, ids = change.node.inputs[:2]
    found = _to_winners(segments_of(change.node, change.now), change, -1 if op.smallest else 1) if x.live else {}
    return completed(change, found, [ids]) if ids.live else found


def _to_winners(pool: Pooling, change: Change, sign: int) -> Multipliers:
    """Δy = λ·Δxᵢ + (1 − λ)·Δxⱼ for the winners i and j, so they get λ and 1 − λ, both between 0 and 1."""
    x, m = change[change.node.inputs[0]], change.m
    now, then, delta = sign * x.now, sign * x.then, x.delta

    def at_winners(of: Tensor) -> Tensor:
        return pull_back(lambda s: [pool.to_winners(s, of)], [m], [delta])[0]

    i, j = at_winners(now), at_winners(then)
    y = change[change.node.output]
    # Where each winner is masked in the other run, huge shares would cancel. Each then gets half of the change.
    masked = tf.minimum(abs(i), abs(j)) > tf.maximum(1e3 * tf.maximum(abs(y.now), abs(y.then)), SWITCHED)

    def share(own: Tensor, other: Tensor) -> Tensor:
        between = tf.where(
            i == j, tf.constant(0.5, m.dtype), tf.clip_by_value(divide(y.delta - other, own - other), 0, 1)
        )
        return m * tf.where(masked, divide(y.delta / 2, own), between)

    return {change.node.inputs[0]: pool.to_winners(share(i, j), now) + pool.to_winners(share(j, i), then)}
