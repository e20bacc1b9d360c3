"""The stored relevance of one layer's channels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lrp._io.store.chunks import DAMAGE
from lrp._io.store.store import Store, read_rows, selection


@dataclass(frozen=True, repr=False)
class Channels:
    """Samples x channels. Indexing reads those samples into an array, with NaN for any that are not done."""

    _store: Store
    _layer: str

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._store), self._store.channels[self._layer].shape[1]

    def __len__(self) -> int:
        return len(self._store)

    def __getitem__(self, index: Any) -> np.ndarray:
        with self._store.unchanged():
            return self._read(index)

    def _read(self, index: Any) -> np.ndarray:
        samples, *channels = index if isinstance(index, tuple) else (index,)
        picked = np.arange(len(self))[samples]
        rows, array = picked.ravel(), self._store.channels[self._layer]
        values = np.full((len(rows), array.shape[1]), np.nan, array.dtype)
        if len(rows) and (done := self._store.read("done", selection(rows))).any():
            damaged = self._store.damaged(f"in the channels of '{self._layer}'")
            try:
                values[done] = read_rows(array, selection(rows[done]))
            except DAMAGE as error:
                raise damaged from error
            if np.isnan(values[done]).any():  # as in a lost chunk
                raise damaged
        return values.reshape(*picked.shape, array.shape[1])[..., *channels]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"Channels({self._layer!r}, shape={self.shape})"
