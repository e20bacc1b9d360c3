"""What both walks do with the relevance that arrives at a value: add its parts, select channels, and total it."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor, along
from lrp._engine.graph.graph import Value
from lrp._engine.result import Accounts
from lrp._engine.walk.hidden_layers import Condition

Arrived = dict[Value, list[Tensor]]  # the parts that each value has got so far, one from each of its readers
KeptChannels = dict[Condition, Tensor]  # the channels that each condition lets through


def add_parts(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else tf.add_n(parts)


def keep_channels(relevance: Tensor, value: Value, kept: KeptChannels) -> Tensor:
    """Set the relevance of a value to 0 in the channels that a condition on it leaves out."""
    for condition, channels in kept.items():
        if value in condition.values:
            axis = condition.values[value]
            all_channels = tf.range(tf.shape(relevance)[axis])
            is_kept = tf.reduce_any(all_channels[:, None] == channels, axis=1)
            relevance = tf.where(along(is_kept, axis, value.shape.rank), relevance, 0)
    return relevance


def total_of(part: Tensor) -> Tensor:
    """Return the sum of all cells in double precision.

    A masked score of −∞ times no relevance is NaN, and counts as nothing.
    """
    if tf.executing_eagerly():
        total = np.asarray(part).sum(dtype=np.float64)  # unlike TensorFlow, NumPy needs no copy in double precision
        if not np.isnan(total):
            return tf.constant(total)
    numbers = tf.where(tf.math.is_nan(part), tf.zeros([], part.dtype), part)
    return tf.reduce_sum(tf.cast(numbers, tf.float64))


def stack_accounts(of_steps: Sequence[Accounts]) -> Accounts:
    """Join the accounts of single steps into vectors."""
    return Accounts(
        incoming=tf.convert_to_tensor([step.incoming for step in of_steps], tf.float64),
        outgoing=tf.convert_to_tensor([step.outgoing for step in of_steps], tf.float64),
        bias=tf.convert_to_tensor([step.bias for step in of_steps], tf.float64),
    )
