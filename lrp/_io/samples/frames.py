"""Turn a DataFrame into the arrays that a model takes, without importing pandas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lrp._base.errors import Error
from lrp._io.messages import abridged
from lrp._io.samples.spec import Spec

if TYPE_CHECKING:
    import pandas


def as_arrays(frame: pandas.DataFrame, specs: Sequence[Spec]) -> tuple[object, tuple[str, ...]]:
    """Return one array, or one for each input by its name, and the names of the columns that they hold."""
    if len(specs) > 1:
        names = tuple(spec.name for spec in specs)
        frame = picked(frame, names)
        return {spec.name: _values(frame.iloc[:, [at]], spec)[:, 0] for at, spec in enumerate(specs)}, names
    values = _values(frame, specs[0])
    if values.shape[1] == 1 and specs[0].shape == ():
        return values[:, 0], ()
    return values, tuple(map(str, frame.columns))


def picked(frame: pandas.DataFrame, names: Sequence[str]) -> pandas.DataFrame:
    """Return these columns, in this order."""
    headings = list(map(str, frame.columns))
    if headings == list(names):
        return frame
    wrong = [name for name in names if headings.count(name) != 1]
    if wrong:
        raise Error(f"The DataFrame must have one column for each of {abridged(wrong)}. It has {abridged(headings)}.")
    return frame.iloc[:, [headings.index(name) for name in names]]


def _values(frame: pandas.DataFrame, spec: Spec) -> np.ndarray:
    values = frame.to_numpy()
    if spec.is_text or values.dtype != object:
        return values
    words = [str(name) for name, dtype in frame.dtypes.items() if not _holds_numbers(dtype)]
    if words:
        if spec.dtype is None and len(words) == frame.shape[1]:  # a subclassed model may take strings
            return values
        raise Error(f"The model takes numbers, and these columns hold none: {abridged(words)}. Convert or drop them.")
    return frame.to_numpy("float64", na_value=np.nan)


def _holds_numbers(dtype: pandas.api.extensions.ExtensionDtype) -> bool:
    """Tell whether a column holds numbers. A category column holds what its categories are."""
    return (dtype.categories.dtype if dtype.name == "category" else dtype).kind in "biuf"
