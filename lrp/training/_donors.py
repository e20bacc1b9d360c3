"""Keep some training samples with their masks, from which parts are taken for other samples."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from lrp._base.tensors import Tensor

# For each kind of sample, those with an empty mask and those with any other:
_MOST_SAMPLES = 128
_FEWEST_SAMPLES = 8
_MOST_BYTES = 2**26


class Dice:
    """Dice give random numbers that depend only on a seed and the step, so that no other random state is used up."""

    def __init__(self, seed: int, step: Tensor) -> None:
        self._seed = seed
        self._step = tf.cast(step, tf.int64)
        self._throws = 0

    def below(self, limits: Tensor) -> Tensor:
        """Return a whole number from 0 up to each limit, without the limit itself."""
        self._throws += 1
        seed = tf.stack([self._step, self._seed * 2**16 + self._throws])
        numbers = tf.random.stateless_uniform(tf.shape(limits), seed, 0, 2**62, tf.int64)
        return numbers % tf.maximum(limits, 1)


class Drawn(NamedTuple):
    """Drawn holds one donor for each sample of a batch."""

    values: Tensor
    masks: Tensor


@dataclass(frozen=True)
class Donors:
    """Donors are the samples that parts are taken from.

    Attributes:
        values, masks: a row for each donor.
        starts, counts: where the donors with an empty mask lie among the rows, and where the others do.
        seen: how many samples of these two kinds the donors stand for.
        frequency: for each value of a sample, the share of the masks that cover it, of those that are not empty.
    """

    values: Tensor
    masks: Tensor
    starts: Tensor
    counts: Tensor
    seen: Tensor
    frequency: Tensor

    @classmethod
    def of_batch(cls, values: Tensor, masks: Tensor) -> Donors:
        kinds = _kinds(masks)
        order = tf.argsort(kinds, stable=True)
        counts = tf.reduce_sum(tf.one_hot(kinds, 2, dtype=tf.int64), axis=0)
        frequency = _frequency(_coverage(masks), counts)
        starts = tf.cumsum(counts, exclusive=True)
        return cls(tf.gather(values, order), tf.gather(masks, order), starts, counts, counts, frequency)

    def draw(self, wants_mask: Tensor, dice: Dice) -> Drawn:
        """Return donors with a mask where one is wanted and others elsewhere, as far as there are both kinds."""
        has_mask = (wants_mask & (self.counts[1] > 0)) | (self.counts[0] == 0)
        kinds = tf.cast(has_mask, tf.int32)
        rows = tf.gather(self.starts, kinds) + dice.below(tf.gather(self.counts, kinds))
        return Drawn(tf.gather(self.values, rows), tf.gather(self.masks, rows))


class Reservoir:
    """A Reservoir keeps a fair choice among all samples so far, whatever their order (Vitter's algorithm R).

    A batch alone would not do, since it may hold only one class, or only one sample.
    """

    def __init__(self, sample_shape: tf.TensorShape, dtype: tf.DType) -> None:
        sample_bytes = max(1, sample_shape.num_elements() * (dtype.size + 1))
        self._capacity = min(_MOST_SAMPLES, max(_FEWEST_SAMPLES, _MOST_BYTES // sample_bytes))
        shape = [2 * self._capacity + 1, *sample_shape]  # the last row takes whatever is not kept
        with tf.init_scope():
            self._values = tf.Variable(tf.zeros(shape, dtype), trainable=False)
            self._masks = tf.Variable(tf.zeros(shape, tf.bool), trainable=False)
            self._seen = tf.Variable(tf.zeros(2, tf.int64), trainable=False)
            self._coverage = tf.Variable(tf.zeros(sample_shape, tf.int64), trainable=False)

    def fits(self, values: Tensor) -> bool:
        return values.shape.as_list()[1:] == self._values.shape.as_list()[1:]

    def forget(self) -> None:
        for counter in (self._seen, self._coverage):
            counter.assign(tf.zeros_like(counter))

    def donors_with(self, values: Tensor, masks: Tensor, dice: Dice) -> Donors:
        """Take in a batch, and return the donors as they are then."""
        kinds = _kinds(masks)
        is_of_kind = tf.one_hot(kinds, 2, dtype=tf.int64)
        arrivals = tf.reduce_sum(is_of_kind * (self._seen + tf.cumsum(is_of_kind)), axis=1)  # counted from 1
        places = tf.where(arrivals <= self._capacity, arrivals - 1, dice.below(arrivals))
        starts = tf.constant([0, self._capacity], tf.int64)
        spare_row = 2 * self._capacity
        rows = tf.where(places < self._capacity, tf.gather(starts, kinds) + places, spare_row)

        # Of several samples that go to one row, the last is kept. TensorFlow would write them in any order.
        samples = tf.range(tf.size(rows))
        last_of_row = tf.math.unsorted_segment_max(samples, rows, spare_row + 1)
        rows = tf.where(tf.gather(last_of_row, rows) == samples, rows, spare_row)
        self._values.scatter_nd_update(rows[:, None], values)
        self._masks.scatter_nd_update(rows[:, None], masks)

        seen = self._seen.assign_add(tf.reduce_sum(is_of_kind, axis=0))
        coverage = self._coverage.assign_add(_coverage(masks))
        counts = tf.minimum(seen, self._capacity)
        return Donors(self._values, self._masks, starts, counts, seen, _frequency(coverage, seen))


def has_mask(masks: Tensor) -> Tensor:
    """Tell for each sample whether its mask covers anything."""
    return tf.reduce_any(masks, axis=list(range(1, masks.shape.rank)))


def _kinds(masks: Tensor) -> Tensor:
    return tf.cast(has_mask(masks), tf.int32)


def _coverage(masks: Tensor) -> Tensor:
    return tf.reduce_sum(tf.cast(masks, tf.int64), axis=0)


def _frequency(coverage: Tensor, counts: Tensor) -> Tensor:
    return tf.cast(coverage, tf.float32) / tf.cast(tf.maximum(counts[1], 1), tf.float32)
