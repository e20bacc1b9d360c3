"""Scale a model's inputs to the range from 0 to 1, in which they can be drawn."""

import numpy as np
from numpy.typing import ArrayLike

from lrp._base.errors import Error

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
_IMAGENET_STD = np.array([0.229, 0.224, 0.225])
_CAFFE_MEAN = np.array([123.68, 116.779, 103.939])


def stretched(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Return the values scaled to fill 0 to 1. Constant ones become 0.5."""
    lowest = values.min(axis, keepdims=True)
    span = np.ptp(values, axis, keepdims=True)
    return np.divide(values - lowest, span, out=np.full(values.shape, 0.5), where=span > 0)


def true_colours(image: np.ndarray, mean: ArrayLike | None, std: ArrayLike | None) -> np.ndarray:
    """Return an image of shape (height, width, channels) as RGB from 0 to 1, with its normalisation undone."""
    if mean is not None or std is not None:
        return _undo_given_scaling(image, mean=0 if mean is None else mean, std=1 if std is None else std)
    if image.shape[-1] != 3:
        return stretched(_grey(image))
    return _undo_guessed_scaling(image)


def _undo_given_scaling(image: np.ndarray, mean: ArrayLike, std: ArrayLike) -> np.ndarray:
    """Undo `(x - mean) / std`, where x ran from 0 to 1 or from 0 to 255."""
    try:
        image = image * np.asarray(std) + np.asarray(mean)
    except (ValueError, TypeError):
        raise Error(
            f"`mean` and `std` do not fit an image with {image.shape[-1]} channels. "
            "Pass one number, or one per channel."
        ) from None
    if image.max() > 2:
        image = image / 255
    image = np.clip(image, 0, 1)
    return image if image.shape[-1] == 3 else _grey(image)


def _undo_guessed_scaling(image: np.ndarray) -> np.ndarray:
    """Try the usual scalings, narrowest first, and undo the first one whose range holds the image."""
    candidates = [image, (image + 1) / 2, image * _IMAGENET_STD + _IMAGENET_MEAN]
    if np.abs(image).max() > 16:  # otherwise any standardised image would pass as bytes
        candidates.append(image / 255)
        candidates.append((image[..., ::-1] + _CAFFE_MEAN) / 255)
    for colours in candidates:
        if colours.min() > -0.02 and colours.max() < 1.02:
            return np.clip(colours, 0, 1)
    return stretched(image)


def _grey(image: np.ndarray) -> np.ndarray:
    return image.mean(-1, keepdims=True).repeat(3, -1)
