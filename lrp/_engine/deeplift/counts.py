"""A count or a multi-hot code: each bin's change is shared by the ids that came to it or left it."""

import tensorflow as tf

from lrp._base.tensors import Tensor, as_dtype, divide
from lrp._engine.deeplift.change import Change, Multipliers
from lrp._engine.deeplift.linear import multipliers
from lrp._engine.graph.operations import Bincount
from lrp._engine.linear.secants import Pair


@multipliers.register
def _counted(op: Bincount, change: Change) -> Multipliers:
    value, size, weights = change.node.inputs
    if weights.shape.num_elements() != 0:
        return multipliers.dispatch(object)(op, change)
    ids, bins, m = change[value], change.now[size], change.m
    counts = Pair(*(tf.raw_ops.DenseBincount(input=x, size=bins, weights=tf.zeros([0], m.dtype)) for x in ids))
    rates = divide(m * as_dtype(change[change.node.output].delta, m.dtype), counts.delta)

    def rate_at(x: Tensor) -> Tensor:
        return tf.where(x < bins, tf.gather(rates, tf.minimum(x, bins - 1), batch_dims=x.shape.rank - 1), 0)

    return {value: rate_at(ids.now) - rate_at(ids.then)}
