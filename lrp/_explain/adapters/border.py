"""Make the padding that a preprocessor puts around images a step of the model.

The rules give no relevance to padding that they can see being made. Padding that comes in with the input would look
like pixels to them, and its relevance would have no raw pixel to go to.
"""

from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from lrp._base.nest import Nest
from lrp._base.tensors import Tensor


@dataclass(frozen=True)
class Border:
    """A Border says where an image lies inside the model's input, and what surrounds it."""

    shape: tuple[int, ...]  # of one padded image
    window: tuple[tuple[int, int], ...]  # along each of its axes, where the image starts and stops
    colour: tuple[float, ...]  # of the padding, for each channel
    channel_axis: int  # counted from the end

    def inside(self, images: Tensor) -> Tensor:
        """Return a batch of padded images without the padding."""
        return images[(slice(None), *(slice(start, stop) for start, stop in self.window))]

    def with_zeros(self, images: Tensor) -> Tensor:
        """Return a batch of images with zeros in the place of the padding."""
        widths = [(start, side - stop) for (start, stop), side in zip(self.window, self.shape, strict=True)]
        return tf.pad(images, [(0, 0), *widths])

    def around(self, model: keras.Layer) -> keras.Layer:
        """Return a model that takes images without the padding. Its steps keep their names."""
        return Padded(model, self)


class Padded(keras.Layer):
    """Padded is a model with a first step that pads its images."""

    def __init__(self, model: keras.Layer, border: Border) -> None:
        super().__init__(name=model.name, dtype="float32")
        self.model = model
        self.border = border
        self.built = True

    def call(self, images: Tensor, training: bool = False) -> Nest:
        border = self.border
        padded = border.with_zeros(images)
        if any(border.colour):
            padding = np.empty((1, *border.shape), np.float32)
            np.moveaxis(padding, border.channel_axis, -1)[:] = border.colour
            border.inside(padding)[:] = 0
            padded += padding
        # A call of the model as a layer would put its name in front of the names of all steps.
        return type(self.model).call(self.model, padded, training=training)
