"""Find the multipliers of a count or a multi-hot code."""

import tensorflow as tf

from lrp._base.tensors import Tensor, as_dtype, divide
from lrp._engine.deeplift.change import Change, Multipliers
from lrp._engine.deeplift.dispatch import multipliers
from lrp._engine.deeplift.gradients import by_mean_gradient
from lrp._engine.graph.operations import Bincount
from lrp._engine.linear.secants import Pair
from lrp._engine.steps.moves import read_bins


@multipliers.register
def _count(op: Bincount, change: Change) -> Multipliers:
    """Share each bin's change among the ids that came to it or left it."""
    counted, size, weights = change.node.inputs
    is_weighted = weights.shape.num_elements() != 0
    if is_weighted:
        return by_mean_gradient(change)
    ids = change[counted]
    bins = change.now[size]
    dtype = change.multiplier.dtype

    def count(ids: Tensor) -> Tensor:
        return tf.raw_ops.DenseBincount(input=ids, size=bins, weights=tf.zeros([0], dtype))

    counts = Pair(count(ids.now), count(ids.then))
    relevance = change.multiplier * as_dtype(change.output.delta, dtype)
    per_id = divide(relevance, counts.delta)
    return {counted: read_bins(per_id, ids.now, bins) - read_bins(per_id, ids.then, bins)}
