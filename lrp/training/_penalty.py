"""Measure the share of the relevance that lies inside the masks, and penalise it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import keras
import tensorflow as tf

from lrp._base import nest
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, divide
from lrp._explain import Analyzer
from lrp.targets._objective import Objective
from lrp.targets._outputs import Outputs
from lrp.training._donors import has_mask

# A map with its gradient costs many steps' time and memory, so training explains a part of some batches.
STEPS_PER_MAP = 16
_SAMPLES_PER_MAP = 4
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples fall evenly between whole numbers, and never in step with the epochs


@dataclass(frozen=True)
class Answer(Objective):
    """Explain what the model answers: the class that wins, at every position, or the sum of a regression's units."""

    def start(self, outputs: Outputs) -> tuple[Tensor, None]:
        if outputs.head in ("regression", "binary"):  # the sign does not change a share
            return tf.ones_like(outputs.logits), None
        return outputs.one_hot(outputs.predicted), None

    @property
    def explains_one_logit(self) -> bool:
        return True


@dataclass(frozen=True)
class MaskedBatch:
    """A MaskedBatch holds samples as they were given, with the masks of each input or None, and any sample weights."""

    x: Nest
    masks: Sequence[Tensor | None]
    sample_weight: Nest
    output_count: int

    def is_masked(self) -> Tensor:
        """Return 1 for each sample that has a mask on any input, and 0 for the others."""
        return tf.cast(tf.reduce_any([has_mask(mask) for mask in self.masks if mask is not None], axis=0), tf.float32)

    def weight_of_each(self) -> Tensor:
        """Return one weight for each sample: the mean over its outputs and their positions."""
        given = [tf.cast(each, tf.float32) for each in nest.leaves(self.sample_weight) if each is not None]
        means = [tf.reduce_mean(each, axis=_axes_of_sample(each)) for each in given]
        return tf.reduce_mean(means, axis=0) if means else tf.ones(())

    def part(self, step: Tensor) -> MaskedBatch:
        """Return some of the samples, as far as possible masked ones, beginning with another one at each step."""
        is_masked = self.is_masked()
        size = tf.size(is_masked)
        in_turn = (tf.range(size) + tf.cast(step, tf.int32)) % size
        masked_first = tf.gather(in_turn, tf.argsort(-tf.gather(is_masked, in_turn), stable=True))
        rows = masked_first[: (size - 1) // _SAMPLES_PER_MAP + 1]

        def rows_of(batch: Nest) -> Nest:
            return nest.apply(lambda each: None if each is None else tf.gather(each, rows), batch)

        return MaskedBatch(rows_of(self.x), rows_of(self.masks), rows_of(self.sample_weight), self.output_count)


class Penalty:
    """A Penalty explains a model's batches with the default rules, and keeps the metric `forbidden`.

    That is the masks' share of a sample's absolute relevance, as the mean over the samples whose mask is not empty.
    """

    def __init__(self, model: keras.Model) -> None:
        self._analyzer = Analyzer(model)
        self.forbidden = keras.metrics.Mean(name="forbidden")

    def measure(self, batch: MaskedBatch) -> None:
        self.forbidden.update_state(self._shares(batch), batch.is_masked())

    def added_to(
        self, gradients: list[Tensor | None], batch: MaskedBatch, optimizer: keras.Optimizer, strength: float
    ) -> list[Tensor | None]:
        """Return the gradients of the model's loss with those of the penalty, and add to the metric on the way."""
        step = tf.convert_to_tensor(optimizer.iterations)
        is_due = tf.cast(step, tf.float64) * _GOLDEN_RATIO % 1 < 1 / STEPS_PER_MAP
        part = batch.part(step)
        is_masked = part.is_masked()
        factor = strength * STEPS_PER_MAP * tf.cast(is_due, tf.float32)
        stakes = factor * part.weight_of_each() * divide(is_masked, tf.reduce_sum(is_masked))
        weights = [weight.value for weight in self._analyzer.model.trainable_weights] if strength else []

        def explain() -> tuple[Tensor, list[Tensor]]:
            if not weights:
                return self._shares(part), []
            with tf.GradientTape() as tape:
                shares = self._shares(part)
                penalty = optimizer.scale_loss(tf.reduce_sum(stakes * shares))
            slopes = tape.gradient(penalty, weights, unconnected_gradients="zero")
            return shares, list(map(tf.convert_to_tensor, slopes))

        def skip() -> tuple[Tensor, list[Tensor]]:
            return tf.zeros_like(is_masked), [tf.zeros(weight.shape, weight.dtype) for weight in weights]

        # However short an epoch is, it gets a measurement.
        is_explained = (is_due | (self.forbidden.count.value == 0)) & tf.reduce_any(is_masked > 0)
        shares, slopes = tf.cond(is_explained, explain, skip)
        self.forbidden.update_state(shares, is_masked * tf.cast(is_explained, tf.float32))
        if not weights:
            return gradients
        return [None if each is None else slope + each for each, slope in zip(gradients, slopes, strict=True)]

    def _shares(self, batch: MaskedBatch) -> Tensor:
        """Return each sample's share of absolute relevance inside its masks, as the mean over the model's outputs."""
        shares = []
        for output in range(batch.output_count) if batch.output_count > 1 else [None]:
            maps = nest.leaves(self._analyzer.relevance(batch.x, Answer(), output=output))
            sizes = [tf.abs(tf.cast(each, tf.float32)) for each in maps]
            pairs = zip(sizes, batch.masks, strict=True)
            inside = [tf.where(mask, size, 0.0) for size, mask in pairs if mask is not None]
            shares.append(divide(_totals(inside), _totals(sizes)))
        return tf.reduce_mean(shares, axis=0)


def _totals(maps: Sequence[Tensor]) -> Tensor:
    return tf.add_n([tf.reduce_sum(each, axis=_axes_of_sample(each)) for each in maps])


def _axes_of_sample(batch: Tensor) -> list[int]:
    return list(range(1, batch.shape.rank))
