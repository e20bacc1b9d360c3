"""Read the stored relevance of one layer's channels."""

from dataclasses import dataclass
from types import EllipsisType
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from lrp._io.store.chunks import DAMAGE
from lrp._io.store.rows import read_rows, selection
from lrp._io.store.store import Store

_AxisIndex = ArrayLike | slice | EllipsisType
_Index = _AxisIndex | tuple[_AxisIndex, ...]


@dataclass(frozen=True, repr=False)
class Channels:
    """Channels is like an array of samples x channels. Indexing reads it, with NaN for samples that are not done."""

    _store: Store
    _layer: str

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._store), self._store.channels[self._layer].shape[1]

    def __len__(self) -> int:
        return len(self._store)

    def __getitem__(self, index: _Index) -> np.ndarray:
        with self._store.unchanged():
            return self._read(index)

    def _read(self, index: _Index) -> np.ndarray:
        samples, *channels = index if isinstance(index, tuple) else (index,)
        picked = np.arange(len(self))[cast(np.ndarray, samples)]
        values = self._read_rows(picked.ravel())
        return values.reshape(*picked.shape, values.shape[1])[cast(np.ndarray, (..., *channels))]

    def _read_rows(self, rows: np.ndarray) -> np.ndarray:
        array = self._store.channels[self._layer]
        values = np.full((len(rows), array.shape[1]), np.nan, array.dtype)
        done = self._store.read("done", selection(rows)) if len(rows) else np.zeros(0, bool)
        if not done.any():
            return values
        damaged = self._store.damaged(f"in the channels of '{self._layer}'")
        try:
            values[done] = read_rows(array, selection(rows[done]))
        except DAMAGE as error:
            raise damaged from error
        if np.isnan(values[done]).any():  # as in a lost chunk
            raise damaged
        return values

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"Channels({self._layer!r}, shape={self.shape})"
