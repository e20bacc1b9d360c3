"""Relevance as samples by named columns."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._results.layout import Layout


class Table(NamedTuple):
    relevance: np.ndarray
    values: np.ndarray | None  # the inputs: numbers, or objects if a column has strings
    names: list[str]


def is_column(array: np.ndarray) -> bool:
    return all(side == 1 for side in np.shape(array)[1:])


def as_table(
    relevance: Nest, inputs: Nest, features: Sequence[str] | None, layouts: Mapping[str, Layout] | None = None
) -> Table:
    """Put the columns of all inputs side by side. Those of several inputs are named after them."""
    maps = nest.named(relevance)
    if any(side != 1 for array in maps.values() for side in np.shape(array)[2:]):
        raise Error(
            f"Relevance of shape {nest.apply(np.shape, relevance)} is not a table of samples by features. "
            "Sum it down to two axes, as `lrp.metrics.sum_by_channel` does. If it is a signal, explain it with "
            "`feature_names`."
        )
    names = []
    for key, array in maps.items():
        names += _names(key, int(np.prod(np.shape(array)[1:])), layouts[key] if layouts else None, len(maps) > 1)
    if features is not None and len(features) != len(names):
        raise Error(f"There are {len(features)} names for {len(names)} columns. Pass one name for each.")
    values = None if inputs is None else _side_by_side([nest.named(inputs)[key] for key in maps])
    return Table(_side_by_side(list(maps.values())), values, names if features is None else list(features))


def optional(package: str) -> ModuleType:
    try:
        return import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise Error(f"This needs {package}, which is not installed. Run `pip install {package}`.") from None


def _names(key: str, width: int, layout: Layout | None, has_others: bool) -> list[str]:
    if layout is not None:
        if layout.feature_names is not None and len(layout.feature_names) == width:
            return list(layout.feature_names)
        if has_others:
            key = layout.label(key)
    if key and width == 1:
        return [key]
    return [f"{key}[{index}]" if key else f"feature {index}" for index in range(width)]


def _side_by_side(arrays: list[np.ndarray]) -> np.ndarray:
    blocks = [np.reshape(array, (len(array), int(np.prod(np.shape(array)[1:])))) for array in arrays]
    # NumPy would spell the numbers beside strings as strings.
    return np.concatenate(blocks, axis=1, dtype=None if all(x.dtype.kind in "biuf" for x in blocks) else object)
