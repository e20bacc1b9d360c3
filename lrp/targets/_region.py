"""A question about a class in a region of the output, such as an object in a segmentation."""

from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.options import fits_shape
from lrp._base.tensors import Tensor, as_dtype
from lrp.targets._classes import PREDICTED, Class
from lrp.targets._objective import Objective, Placed
from lrp.targets._outputs import Outputs, OutputSpec


@dataclass(frozen=True)
class Region(Placed):
    """Explain a class, or its contrast, summed over the positions in a mask.

    With no mask, the region is where the class wins. With no class, it is the one that wins most of the mask.
    """

    of: Class
    mask: Tensor | None = None

    per_sample = ("mask",)

    def start(self, outputs: Outputs) -> tuple[Tensor, Tensor]:
        predicted = outputs.predicted
        default = 1 if self.mask is None else self._most_frequent(predicted, outputs)  # the 1 of a binary head
        asked = tf.broadcast_to(as_dtype(self.of.target, tf.int32), tf.shape(predicted)[:1])
        target = tf.where(asked == PREDICTED, default, asked)

        position_axes = predicted.shape.rank - 1
        everywhere = tf.broadcast_to(tf.reshape(target, [-1] + [1] * position_axes), tf.shape(predicted))
        weights, _ = replace(self.of, target=everywhere).start(outputs)

        if self.mask is not None:
            inside = self.mask
        elif outputs.head == "multilabel":
            inside = tf.gather(outputs.logits, everywhere, batch_dims=predicted.shape.rank) > 0
        else:
            inside = predicted == everywhere
        return tf.where(inside[..., None], weights, 0), target

    def _most_frequent(self, predicted: Tensor, outputs: Outputs) -> Tensor:
        classes = tf.maximum(tf.shape(outputs.logits)[-1], 2)
        votes = tf.one_hot(tf.where(self.mask, predicted, -1), classes)  # -1 votes for no class
        return tf.argmax(tf.reduce_sum(votes, range(1, predicted.shape.rank)), axis=1, output_type=tf.int32)

    def fitted(self, output: OutputSpec) -> Objective:
        mask = self.checked_mask(output)
        if mask is None and output.meaning.head == "regression":
            raise Error('No class wins in a regression, so region="predicted" means nothing. Pass a mask.')
        if mask is None and self.of.asks_for_prediction and not output.is_binary:
            raise Error('region="predicted" is where the target class wins. Say which class with target=.')
        asked = self.of.fitted(output)
        assert isinstance(asked, Class)
        return Region(asked, mask)

    def checked_mask(self, output: OutputSpec) -> np.ndarray | None:
        """Return the mask of each sample. It may have been given for all samples, and with a last axis of length 1."""
        lengths = output.position_lengths
        if not lengths:
            raise Error(f"The output has shape {output.shape_of_any_batch}, with no positions. Leave region= out.")
        if self.mask is None:
            return None
        mask = self.mask
        if mask.ndim == len(lengths) + 2 and mask.shape[-1] == 1:
            mask = mask[..., 0]
        if mask.ndim == len(lengths):
            mask = mask[None]
        if not fits_shape(mask.shape[1:], lengths) or len(mask) not in (1, output.samples):
            raise Error(
                f"region has shape {self.mask.shape}, but the output has {tuple(lengths)} positions. Pass a mask of"
                " that shape, or one for each sample."
            )
        return np.broadcast_to(mask, (output.samples, *mask.shape[1:]))
