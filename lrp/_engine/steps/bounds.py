"""Find the least and the greatest values that the input of a model's first weights can have, for rules such as `ZB`."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.tensors import Tensor, per_sample, relevance_dtype
from lrp._engine.graph.graph import Value
from lrp._engine.graph.operations import Fill, Identity
from lrp._engine.graph.run import Run
from lrp._engine.steps.moves import Copy
from lrp._engine.steps.step import Step
from lrp.rules._views import Bound


def input_bounds(run: Run, value: Value, source: Step | None, low: Bound, high: Bound) -> tuple[Tensor, Tensor]:
    """Return the lower and the upper bound of `value`, which `source` makes, or which is the model's own input.

    `low` and `high` bound the model's input, and are carried through the preprocessing. Where they are None, each
    sample's own extremes stand for them.
    """
    if source is None:
        return _bounds_of_model_input(run, value, low, high)

    lows = []
    highs = []
    for x, earlier in zip(source.inputs, source.sources, strict=True):
        lower, upper = input_bounds(run, x, earlier, low, high)
        lows.append(lower)
        highs.append(upper)
    if isinstance(source.node.op, Fill):  # the constant is one more value that its cell can have
        return tf.minimum(lows[0], run[value]), tf.maximum(highs[0], run[value])

    from_lows = _carry_bound(run, value, source, lows)
    from_highs = _carry_bound(run, value, source, highs)
    return tf.minimum(from_lows, from_highs), tf.maximum(from_lows, from_highs)  # a negative factor swaps them


def _carry_bound(run: Run, value: Value, source: Step, bounds: Sequence[Tensor]) -> Tensor:
    """Return what `source` makes in place of `value` from one bound on each of its inputs."""
    # The bounds are floats even where the model has integers, so they skip casts and get a filler of their own type.
    is_identity = isinstance(source.node.op, Identity)
    if isinstance(source, Copy) and (is_identity or not value.dtype.is_floating):
        outputs = source.copy(run, bounds)
    elif is_identity:
        outputs = bounds
    else:
        outputs = source.carry(run, bounds)
    return tf.cast(outputs[source.node.outputs.index(value)], relevance_dtype(value.dtype))


def _bounds_of_model_input(run: Run, value: Value, low: Bound, high: Bound) -> tuple[Tensor, Tensor]:
    x = tf.cast(run[value], relevance_dtype(value.dtype))
    if low is None:
        return _extremes(x, run.samples)
    _check_bound_fits(low, x.shape)
    _check_bound_fits(high, x.shape)
    lower = tf.broadcast_to(tf.constant(low, x.dtype), tf.shape(x))
    upper = tf.broadcast_to(tf.constant(high, x.dtype), tf.shape(x))
    return lower, upper


def _extremes(x: Tensor, samples: Tensor) -> tuple[Tensor, Tensor]:
    """Return each sample's least and greatest value, without the gaps that the model fills in."""
    is_known = tf.math.is_finite(x)
    low = per_sample(tf.reduce_min, tf.where(is_known, x, x.dtype.max), samples)
    high = per_sample(tf.reduce_max, tf.where(is_known, x, x.dtype.min), samples)
    has_numbers = low <= high
    return tf.where(has_numbers, low, 0), tf.where(has_numbers, high, 0)


def _check_bound_fits(bound: Bound, input_shape: tf.TensorShape) -> None:
    """Raise an error unless this bound broadcasts against one sample of the input."""
    shape = np.array(bound).shape
    has_too_many_axes = len(shape) > len(input_shape)
    differs_by_sample = len(shape) == len(input_shape) and shape[0] != 1
    sample_shape = list(input_shape)[1:]
    pairs = zip(reversed(shape), reversed(sample_shape), strict=False)
    has_wrong_length = any(length is not None and size not in (1, length) for size, length in pairs)
    if has_too_many_axes or differs_by_sample or has_wrong_length:
        raise Error(
            f"ZB's bounds have shape {shape}, which does not broadcast against one sample of an input of shape "
            f"{tuple(input_shape)}. Give numbers, or arrays such as one value per channel."
        )
