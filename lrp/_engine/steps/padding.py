"""What a linear step needs to know of the steps before it: which cells are padding, and what bounds its input has."""

import numpy as np
import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor, per_sample, relevance_dtype
from lrp._engine.graph.graph import Value
from lrp._engine.graph.operations import Fill, Identity
from lrp._engine.graph.run import Run
from lrp._engine.steps.moves import Copy
from lrp._engine.steps.step import PassThrough, Step
from lrp.rules._views import Bound


def is_padded(source: Step | None) -> bool:
    """Whether some cells that this step makes are filler rather than data."""
    if not isinstance(source, Copy | PassThrough):
        return False
    return (isinstance(source, Copy) and source.has_filler) or any(map(is_padded, source.sources))


def is_zero_padded(source: Step | None) -> bool:
    """Whether every filler cell is sure to be 0."""
    if not is_padded(source):
        return True
    assert source is not None
    keeps_zeros = source.fills_with_zeros if isinstance(source, Copy) else source.trivial or source.kind is Kind.SCALE
    return keeps_zeros and all(map(is_zero_padded, source.sources))


def real_cells(run: Run, value: Value, source: Step | None) -> Tensor:
    """A mask of the cells that are data."""
    shape = tf.shape(run[value])
    if source is None or not is_padded(source):
        return tf.ones(shape, tf.bool)
    reals = [real_cells(run, *pair) for pair in zip(source.inputs, source.sources, strict=True)]
    if isinstance(source, Copy):
        copies = source.copy(run, [tf.cast(real, tf.float32) for real in reals])
        return copies[source.node.outputs.index(value)] != 0
    return tf.broadcast_to(reals[0], shape)


def input_bounds(run: Run, value: Value, source: Step | None, low: Bound, high: Bound) -> tuple[Tensor, Tensor]:
    """Bounds on the model's input, or else each sample's extremes, carried through the preprocessing to `value`."""
    if source is None:
        x = tf.cast(run[value], relevance_dtype(value.dtype))
        if low is None:
            return _extremes(x, run.samples)
        _check_bounds_fit(low, high, x.shape)
        return tuple(tf.broadcast_to(tf.constant(bound, x.dtype), tf.shape(x)) for bound in (low, high))
    before = [input_bounds(run, *pair, low, high) for pair in zip(source.inputs, source.sources, strict=True)]
    if isinstance(source.node.op, Fill):  # the constant is one more value of its cell
        return tf.minimum(before[0][0], run[value]), tf.maximum(before[0][1], run[value])
    if isinstance(source.node.op, Identity) or (isinstance(source, Copy) and not value.dtype.is_floating):
        ends = [source.copy(run, end) if isinstance(source, Copy) else end for end in zip(*before, strict=True)]
    else:
        ends = [source.carry(run, end) for end in zip(*before, strict=True)]
    a, b = (tf.cast(end[source.node.outputs.index(value)], relevance_dtype(value.dtype)) for end in ends)
    return tf.minimum(a, b), tf.maximum(a, b)  # a negative factor swaps them


def _extremes(x: Tensor, samples: Tensor) -> tuple[Tensor, Tensor]:
    """Of each sample, without the gaps that the model fills in."""
    known = tf.math.is_finite(x)
    low = per_sample(tf.reduce_min, tf.where(known, x, x.dtype.max), samples)
    high = per_sample(tf.reduce_max, tf.where(known, x, x.dtype.min), samples)
    has_numbers = low <= high
    return tf.where(has_numbers, low, 0), tf.where(has_numbers, high, 0)


def _check_bounds_fit(low: Bound, high: Bound, shape: tf.TensorShape) -> None:
    for bound in (np.array(low).shape, np.array(high).shape):
        pairs = zip(reversed(bound), reversed(list(shape)[1:]), strict=False)
        batched = len(bound) > len(shape) or (len(bound) == len(shape) and bound[0] != 1)
        if batched or any(length is not None and size not in (1, length) for size, length in pairs):
            raise Error(
                f"ZB's bounds have shape {bound}, which does not broadcast against one sample of an input of shape "
                f"{tuple(shape)}. Give numbers, or arrays such as one value per channel."
            )
