"""The weight of each logit in the score, which the walk starts from."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from lrp._base.tensors import Tensor, divide, shape_of

PREDICTED = -1
_MASKED = 1e3  # a class whose logit lies this far below the largest has been masked


@dataclass(frozen=True)
class Start:
    """`written` is the model's own output, whose largest unit is the predicted class. Logits break its ties."""

    logits: Tensor
    written: Tensor
    class_axis: int
    head: str

    def at_position(self, target: Tensor, position: Tensor, contrast: Tensor) -> tuple[Tensor, Tensor]:
        """The weights, and the class of each sample. `position` has a column for each axis between batch and class."""
        scores, shown, spread = self._at(position)
        target = tf.where(target == PREDICTED, self._predicted(scores, shown), target)
        return self._like_logits(spread(self._for_class(scores, target, contrast))), target

    def verdict(self, position: Tensor) -> Tensor:
        """For each sample, the predicted class and its probability."""
        scores, shown = self._at(position)[:2]
        predicted = self._predicted(scores, shown)
        if self.head == "binary":
            probability = tf.sigmoid(abs(scores[:, 0]))
        else:
            each = tf.sigmoid(scores) if self.head == "multilabel" else tf.nn.softmax(scores)
            probability = tf.gather(each, predicted, batch_dims=1)
        return tf.stack([tf.cast(predicted, tf.float32), tf.cast(probability, tf.float32)], 1)

    def in_region(self, target: Tensor, region: Tensor | None, contrast: Tensor) -> tuple[Tensor, Tensor]:
        """With no region, where the target wins. With no target, the class that wins most of the region."""
        scores = self._classes_last(self.logits)
        predicted, rank = self._predicted(scores, self._classes_last(self.written)), scores.shape.rank
        if region is not None:
            votes = tf.one_hot(tf.where(region, predicted, -1), tf.maximum(tf.shape(scores)[-1], 2))
            target = tf.where(
                target == PREDICTED, tf.argmax(tf.reduce_sum(votes, range(1, rank - 1)), 1, tf.int32), target
            )
        else:
            target = tf.where(target == PREDICTED, 1, target)  # of a binary head
        everywhere = tf.broadcast_to(target[(slice(None), *[None] * (rank - 2))], tf.shape(predicted))
        if region is None and self.head == "multilabel":
            region = tf.gather(scores, everywhere, batch_dims=rank - 1) > 0
        inside = predicted == everywhere if region is None else region
        return self._like_logits(tf.where(inside[..., None], self._for_class(scores, everywhere, contrast), 0)), target

    def apart(self, weights: Tensor) -> Tensor:
        """The same weights less their mean over the classes, of which masked ones do not count."""
        largest = tf.reduce_max(self.logits, self.class_axis, keepdims=True)
        counted = tf.cast(self.logits >= largest - _MASKED, weights.dtype)
        count = tf.reduce_sum(counted, self.class_axis, keepdims=True)
        mean = divide(tf.reduce_sum(weights, self.class_axis, keepdims=True), count)
        return tf.where(count > 1, weights - counted * mean, weights)  # a class with no rival keeps its logit

    def share_in(self, others: Tensor) -> Tensor:
        """For each sample, the share of the winning score that these other logits give too, from 0 to 1."""
        if self.head in ("binary", "regression"):
            weights = tf.sign(self.logits)
        else:
            scores = self._classes_last(self.logits)
            weights = self._like_logits(tf.one_hot(tf.argmax(scores, -1), shape_of(scores)[-1], dtype=scores.dtype))
            weights = self.apart(weights) if self.head == "multiclass" else weights
        axes = range(1, self.logits.shape.rank)
        own, other = (tf.reduce_sum(tf.math.multiply_no_nan(y, weights), axes) for y in (self.logits, others))
        share = divide(other, own)
        return tf.where(tf.math.is_nan(share), tf.ones_like(share), tf.clip_by_value(share, 0, 1))

    def _at(self, position: Tensor) -> tuple[Tensor, Tensor, Callable[[Tensor], Tensor]]:
        """The logits and the output there, as samples x classes, and the way back to all positions."""
        scores, shown = self._classes_last(self.logits), self._classes_last(self.written)
        if len(shape := shape_of(scores)) == 2:
            return scores, shown, lambda weights: weights
        cells = tf.concat([tf.range(shape[0])[:, None], position % shape[1:-1]], 1)
        return tf.gather_nd(scores, cells), tf.gather_nd(shown, cells), lambda each: tf.scatter_nd(cells, each, shape)

    def _predicted(self, scores: Tensor, shown: Tensor) -> Tensor:
        if self.head == "binary":
            return tf.cast(scores[..., 0] > 0, tf.int32)
        return tf.argmax(tf.where(shown == tf.reduce_max(shown, -1, True), scores, -math.inf), -1, tf.int32)

    def _for_class(self, scores: Tensor, target: Tensor, contrast: Tensor) -> Tensor:
        if self.head == "binary":
            return tf.cast(2 * target - 1, scores.dtype)[..., None]
        weights = tf.one_hot(target, shape_of(scores)[-1], dtype=scores.dtype)
        return tf.where(contrast, weights - tf.nn.softmax(tf.where(weights > 0, scores.dtype.min, scores)), weights)

    @property
    def _order(self) -> list[int]:
        return [*(axis for axis in range(self.logits.shape.rank) if axis != self.class_axis), self.class_axis]

    def _classes_last(self, y: Tensor) -> Tensor:
        return (
            y[:, None]
            if y.shape.rank == 1
            else y
            if self._order == sorted(self._order)
            else tf.transpose(y, self._order)
        )

    def _like_logits(self, weights: Tensor) -> Tensor:
        order = self._order
        if order != sorted(order):
            weights = tf.transpose(weights, [order.index(axis) for axis in sorted(order)])
        return tf.ensure_shape(weights[:, 0] if len(order) == 1 else weights, self.logits.shape)
