"""Checks of the options that results, pictures and metrics share."""

from collections.abc import Sequence

import numpy as np

from lrp._base.errors import Error


def checked_count(option: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise Error(f"`{option}` is {value!r}. Pass a whole number of at least 1.")
    return int(value)


def checked_positive(option: str, value: object) -> float:
    if not isinstance(value, int | float | np.integer | np.floating) or not 0 < value < np.inf:
        raise Error(f"`{option}` is {value!r}. Pass a positive number.")
    return float(value)


def checked_axis(option: str, axis: object, shape: tuple[int, ...]) -> int:
    if not isinstance(axis, int | np.integer) or not -len(shape) <= axis < len(shape):
        raise Error(
            f"`{option}={axis!r}` is not an axis of a sample of shape {shape}. "
            "Count without the batch axis: 0 is the first and -1 the last."
        )
    return int(axis) % len(shape)


def fits_shape(lengths: Sequence[int], wanted: Sequence[int | None]) -> bool:
    """Tell whether an array with these lengths has the wanted shape, in which None stands for any length."""
    if len(lengths) != len(wanted):
        return False
    return all(want is None or length == want for length, want in zip(lengths, wanted, strict=True))
