"""Guess from a sample's shape what kind of data it is, and where its channels are, for when no model says so.

No shape here includes the batch axis.
"""

import numpy as np

MAX_FEATURES = 100  # a longer vector is not taken for a row of a table


def is_flat(shape: tuple[int, ...]) -> bool:
    """Tell whether at most one axis is longer than 1."""
    return bool(np.prod(shape) == max(shape, default=1))


def axes_longer_than_one(shape: tuple[int, ...]) -> list[int]:
    return [axis for axis, length in enumerate(shape) if length != 1]


def guess_kind(shape: tuple[int, ...], whole_numbers: bool = False) -> str:
    """Return "table", "text", "signal", "image", "volume" or "unknown". Whole numbers in a row are token ids."""
    if len(shape) == 0:
        return "table"
    if len(shape) == 1:
        if whole_numbers:
            return "text"
        return "table" if shape[0] <= MAX_FEATURES else "signal"
    shortest = min(shape)
    longest = max(shape)
    has_no_channel_axis = shortest > 16 and longest < 3 * shortest
    if len(shape) == 2:
        is_square = shortest == longest and shortest >= 8
        return "image" if is_square or has_no_channel_axis else "signal"
    if len(shape) == 3:
        return "volume" if has_no_channel_axis else "image"
    return "volume" if len(shape) == 4 else "unknown"


def guess_channel_axis(shape: tuple[int, ...]) -> int:
    """Return the last axis, as is usual in Keras, unless the shape leaves little doubt that it is the first."""
    first, *others = shape
    if len(shape) == 2:
        return 0 if first <= 32 and others[0] > 128 else -1
    only_first_is_short = first <= 4 < min(others)
    if not only_first_is_short:
        return -1
    others_are_alike = max(others) < 4 * min(others)
    is_video = len(others) == 3 and others[1] == others[2] > 16  # a few frames, each a square
    return 0 if others_are_alike or is_video else -1
