"""Measure how similar two maps of the same samples are."""

from collections.abc import Callable

import numpy as np

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._results import Explanation
from lrp.metrics._arrays import InputName, find_channels, one_map


def similarity(
    first: Explanation | Nest, second: Explanation | Nest, *, channel_axis: int | None = None, input: InputName = None
) -> np.ndarray:
    """Return for each sample Spearman's rank correlation of two maps, with their channels summed.

    Positions where both are exactly zero, such as padding, are left out. A constant map gives NaN.
    """
    _, one = one_map(first, input)
    _, other = one_map(second, input)
    return pairwise(_rank_correlation, one, other, channel_axis)


def pairwise(measure: Callable[..., float], one: np.ndarray, other: np.ndarray, channel_axis: int | None) -> np.ndarray:
    """Apply the measure to the two maps of each sample, with their channels summed."""
    if one.shape != other.shape:
        raise Error(f"The maps have shapes {one.shape} and {other.shape}. Pass maps of the same samples.")
    channels = find_channels(one.shape[1:], channel_axis)
    if channels is not None:
        one = one.sum(channels + 1, dtype=float)
        other = other.sum(channels + 1, dtype=float)
    return np.array(list(map(measure, one, other)))


def cosine(first: np.ndarray, second: np.ndarray) -> float:
    """Return the cosine of two maps.

    Unlike a correlation, it is 0 for maps that mark different places, and negative only where their signs differ.
    """
    first = first.astype(float).ravel()
    second = second.astype(float).ravel()
    norm = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / norm) if norm else np.nan


def _rank_correlation(one: np.ndarray, other: np.ndarray) -> float:
    used = (one != 0) | (other != 0)
    return cosine(_centred_ranks(one[used]), _centred_ranks(other[used]))


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's rank less the mean rank. Equal values share their ranks."""
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2 - len(values) / 2)[groups]
