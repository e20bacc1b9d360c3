"""Adapt raw images for a keras-hub model: its preprocessor converts them, and the maps go back onto the raw pixels."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import keras
import numpy as np
import tensorflow as tf

from lrp._base.errors import Error, UnsupportedError
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, divide, pull_back
from lrp._explain.adapters.adapted import Adapted
from lrp._explain.adapters.border import Border
from lrp._explain.question import Question
from lrp._results import Explanation

_AT_ONCE = 2**22  # raw values
_GREY = 128.0  # where no interpolation overshoots and is clipped
_STEP = 64.0  # from grey to a darker and a lighter image


def adapt(preprocessor: keras.Layer, x: Nest, question: Question) -> Adapted:
    raw = _images(preprocessor, x, "x")
    conversion = _Conversion(preprocessor, raw.shape[1:])

    def restore(explanation: Explanation) -> Explanation:
        relevance = conversion.back(explanation.relevance)
        if explanation.detection is not None:
            corners = conversion.corners_back(explanation.detection.corners)
            explanation = replace(explanation, detection=replace(explanation.detection, corners=corners))
        if isinstance(x, Mapping):
            (name,) = x
            return replace(explanation, relevance={name: relevance}, inputs={name: raw})
        return replace(explanation, relevance=relevance, inputs=raw)

    if question.baseline is not None:
        baseline = _baseline(np.asarray(_only_input(preprocessor, question.baseline)), raw.shape)
        question = replace(question, baseline=conversion.to_model(baseline))
    if question.background is not None:
        background = _images(preprocessor, question.background, "background")
        border = conversion.border
        if border is not None and _Conversion(preprocessor, background.shape[1:]).border != border:
            raise Error(
                f"The preprocessor pads the images of background, of shape {background.shape[1:]}, in other places "
                f"than those of x, of shape {raw.shape[1:]}. Give them the same size."
            )
        question = replace(question, background=conversion.to_model(background))
    return Adapted(conversion.to_model(raw), question, restore, is_preprocessed=True, border=conversion.border)


def converted(preprocessor: keras.Layer, x: Nest) -> np.ndarray:
    """Return a batch of raw images as the model itself takes them, with any padding."""
    return np.asarray(_convert(preprocessor, _images(preprocessor, x, "x")))


class _Conversion:
    """A _Conversion is what a preprocessor does to raw images of one shape.

    Each cell of its result is a weighted sum of pixels, plus a constant.
    """

    def __init__(self, preprocessor: keras.Layer, shape: tuple[int, ...]) -> None:
        self._preprocessor = preprocessor
        self._grey = tf.fill((1, *shape), _GREY)
        self._batch_size = max(1, _AT_ONCE // int(np.prod(shape)))
        dark = np.asarray(_convert(preprocessor, self._grey - _STEP))
        self._middle = np.asarray(_convert(preprocessor, self._grey))
        light = np.asarray(_convert(preprocessor, self._grey + _STEP))
        self._gain = (light - dark) / (2 * _STEP)  # for each cell, the sum of its weights
        bend = np.abs(light + dark - 2 * self._middle).max()
        if not bend < 0.05 * np.abs(light - dark).max():  # which leaves room for half precision
            raise _unsupported(preprocessor, "does more to an image than to move, resize and scale it")

    @property
    def _channel_axis(self) -> int:
        converter = getattr(self._preprocessor, "image_converter", self._preprocessor)
        return -3 if getattr(converter, "data_format", None) == "channels_first" else -1

    @cached_property
    def border(self) -> Border | None:
        """The padding, if there is any: the cells around the image that no pixel changes."""
        is_image = self._gain[0] != 0
        window = tuple((int(places.min()), int(places.max()) + 1) for places in np.nonzero(is_image))
        if window == tuple((0, side) for side in is_image.shape):
            return None
        channel_axis = self._channel_axis
        is_padding = ~is_image.any(channel_axis)
        colours = np.unique(np.moveaxis(self._middle[0], channel_axis, -1)[is_padding], axis=0)
        if len(colours) != 1:
            raise _unsupported(self._preprocessor, "fills in parts of an image with more than one colour")
        return Border(is_image.shape, window, tuple(colours[0].tolist()), channel_axis)

    def to_model(self, images: np.ndarray) -> np.ndarray:
        """Return the converted images without their padding."""
        starts = range(0, len(images), self._batch_size)
        return np.concatenate([self._unpadded(images[start : start + self._batch_size]) for start in starts])

    def back(self, relevance: np.ndarray) -> np.ndarray:
        """Hand each cell's relevance to the pixels that it was made of, by their weights."""
        gain = self._gain if self.border is None else self.border.inside(self._gain)
        result = np.empty((len(relevance), *self._grey.shape[1:]), np.float32)
        for start in range(0, len(relevance), self._batch_size):
            rows = slice(start, start + self._batch_size)
            shares = divide(tf.cast(relevance[rows], tf.float32), tf.constant(gain))
            (result[rows],) = pull_back(
                lambda x: [self._unpadded(x)], [tf.repeat(self._grey, len(shares), 0)], [shares]
            )
        return result

    def corners_back(self, corners: np.ndarray) -> np.ndarray:
        """Move the left, top, right and bottom of boxes from the converted image, with its padding, to the raw one."""
        vertical, horizontal = (1, 2) if self._channel_axis == -1 else (2, 3)
        moved = np.empty_like(corners)
        moved[:, 0::2] = np.polyval(self._line_back(horizontal), corners[:, 0::2])
        moved[:, 1::2] = np.polyval(self._line_back(vertical), corners[:, 1::2])
        return moved

    def _line_back(self, axis: int) -> np.ndarray:
        """Return the slope and the offset that lead from a place along this axis of the result to the raw image.

        They are measured on an image whose pixels hold their own places, so they count any resizing, crop and padding.
        """
        side = self._grey.shape[axis]
        other_axes = tuple(other for other in range(4) if other != axis)
        ramp = np.expand_dims((np.arange(side, dtype=np.float32) + 0.5) / side, other_axes)
        change = np.asarray(_convert(self._preprocessor, self._grey + _STEP * ramp)) - self._middle
        gain = abs(self._gain).sum(other_axes)
        cells = np.flatnonzero(gain)
        inner = cells[len(cells) // 8 : len(cells) - len(cells) // 8]  # at its edges, an interpolation repeats pixels
        raw_places = side * abs(change).sum(other_axes)[inner] / (_STEP * gain[inner])
        return np.polyfit(inner + 0.5, raw_places, 1)

    def _unpadded(self, images: Tensor) -> Tensor:
        whole = _convert(self._preprocessor, images)
        return whole if self.border is None else self.border.inside(whole)


def _convert(preprocessor: keras.Layer, images: Tensor) -> Tensor:
    """Call the preprocessor on floats. On bytes it would round the resized images, which `predict` does not."""
    result = preprocessor(tf.cast(images, tf.float32))
    if not tf.is_tensor(result) or result.shape.rank != 4:
        raise _unsupported(preprocessor, "does not make one image of an image")
    return tf.cast(result, tf.float32)


def _images(preprocessor: keras.Layer, x: Nest, argument: str) -> np.ndarray:
    x = _only_input(preprocessor, x)
    if any(getattr(preprocessor, part, None) is not None for part in ("audio_converter", "tokenizer")):
        raise _unsupported(preprocessor, "takes sounds, or text together with images")
    if isinstance(x, list | tuple) and len(set(map(np.shape, x))) > 1:
        raise Error(f"The images in {argument} differ in size. Explain them one at a time.")
    images = np.asarray(x)
    if images.ndim != 4 or not images.size:
        raise Error(
            f"{argument} has shape {images.shape}. Pass a batch of images; for one, x[None]. For other data, apply the "
            "model's preprocessor yourself, and pass preprocess=False."
        )
    return images


def _only_input(preprocessor: keras.Layer, x: Nest) -> Nest:
    """Return the value of a dict with one entry, and anything but a dict as it is."""
    if not isinstance(x, Mapping):
        return x
    if len(x) != 1:
        raise _unsupported(preprocessor, f"would get several inputs, {list(x)}")
    return next(iter(x.values()))


def _baseline(baseline: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return one raw image for all samples, or one for each."""
    is_for_each = baseline.ndim > 3 and len(baseline) > 1
    try:
        return np.broadcast_to(baseline, shape if is_for_each else (1, *shape[1:]))
    except ValueError:
        raise Error(f"baseline has shape {baseline.shape}, and x has {shape}. Pass a number or raw images.") from None


def _unsupported(preprocessor: keras.Layer, reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"The model's {type(preprocessor).__name__} {reason}, so a map cannot be brought back through it. Apply it "
        "yourself, and pass preprocess=False."
    )
