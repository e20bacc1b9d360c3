"""Hand the relevance of one input to pandas and xarray, with the names that its layout has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lrp._base.errors import Error
from lrp._results.layout import POSITIONS, Layout
from lrp._results.shapes import is_flat
from lrp._results.tables import optional

if TYPE_CHECKING:
    import pandas
    import xarray


def channel_labels(layout: Layout, count: int) -> list[str]:
    """Return the names of the channels, or else their numbers."""
    return list(layout.feature_names or (f"channel {number}" for number in range(count)))


def frame_by_step(
    relevance: np.ndarray, layout: Layout, index: pandas.Index | None, frequencies: np.ndarray | None
) -> pandas.DataFrame:
    """Return a row for each sample and step, and a column for each channel. A spectrum's steps are its frequencies."""
    pandas = optional("pandas")
    cells = layout.arranged(relevance)
    samples, steps, channels = cells.shape
    levels = [range(samples) if index is None else index.to_flat_index()]
    levels.append(range(steps) if frequencies is None else frequencies)
    names = [getattr(index, "name", None) or "sample", "step" if layout.kind == "signal" else POSITIONS[layout.kind][0]]
    rows = pandas.MultiIndex.from_product(levels, names=names)
    return pandas.DataFrame(cells.reshape(-1, channels), index=rows, columns=channel_labels(layout, channels))


def as_data_array(
    relevance: np.ndarray, layout: Layout, coordinates: Mapping[str, ArrayLike | None]
) -> xarray.DataArray:
    """Return the relevance with named dimensions, and with those of the coordinates that are known."""
    if layout.has_positions:
        cells = layout.arranged(relevance)
        dimensions = ["sample", *POSITIONS[layout.kind], "channel"]
    elif is_flat(relevance.shape[1:]):
        cells = relevance.reshape(len(relevance), -1)
        dimensions = ["sample", "token" if layout.kind == "text" else "feature"]
    else:
        raise Error(f"The axes of relevance of shape {relevance.shape} have no names. Use `explanation.relevance`.")
    labels = {**coordinates, dimensions[-1]: layout.feature_names}
    known = {name: (name, np.asarray(values)) for name, values in labels.items() if values is not None}
    return optional("xarray").DataArray(cells, dims=dimensions, coords=known, name="relevance")
