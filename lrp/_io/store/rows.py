"""Read and write some rows of a Zarr array."""

from collections.abc import Iterator

import numpy as np
from zarr import Array

from lrp._io.store.chunks import writes_finished


def selection(index: np.ndarray) -> slice | np.ndarray:
    """Return the rows as a slice where one will do, since Zarr is much faster with those."""
    return slice(int(index[0]), int(index[-1]) + 1) if (np.diff(index) == 1).all() else index


def read_rows(array: Array, rows: slice | np.ndarray) -> np.ndarray:
    if not _needs_slices(array):
        return np.asarray(array.oindex[rows])
    if isinstance(rows, slice):
        return np.asarray(array[rows], object)
    values = np.empty((len(rows), *array.shape[1:]), object)
    for span, inside in _by_chunk(array, rows):
        values[inside] = read_rows(array, span)[rows[inside] - span.start]
    return values


@writes_finished()
def write_rows(array: Array, rows: slice | np.ndarray, values: np.ndarray) -> None:
    if isinstance(rows, slice) or not _needs_slices(array):
        array.oindex[rows] = values
        return
    for span, inside in _by_chunk(array, rows):
        block = read_rows(array, span)
        block[rows[inside] - span.start] = values[inside]
        array[span] = block


def _needs_slices(array: Array) -> bool:
    """Tell whether the array has long strings, which NumPy 2.0 garbles when it picks rows by an array of indices."""
    return array.dtype.kind == "T" and array.ndim > 1


def _by_chunk(array: Array, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield for each chunk the slice that spans its share of the rows, and which of them those are."""
    numbers = rows // array.chunks[0]
    for number in np.unique(numbers):
        inside = numbers == number
        yield slice(int(rows[inside].min()), int(rows[inside].max()) + 1), inside
