"""Reading a store's maps within a budget, since a large export holds far more than a report can go through."""

from collections.abc import Iterator, Sequence

import numpy as np

from lrp._base import nest
from lrp._io.store.maps import Maps
from lrp._results import Explanation

READ_BYTES = 2**31  # for the means, and again for the samples
PIECE_BYTES, PIECE_SAMPLES = 2**26, 2000  # at a time


class Reader:
    def __init__(self, maps: Maps, example: Explanation) -> None:
        self.maps = maps
        size = 2 * sum(array.nbytes for array in nest.leaves(example.relevance))  # with the inputs
        self.allowed = max(1, READ_BYTES // size)
        # Maps in files of their own may differ in shape.
        self._step = int(np.clip(PIECE_BYTES // size, 1, PIECE_SAMPLES)) if maps.attributes["format"] == "zarr" else 1

    def pieces(self, rows: Sequence[int]) -> Iterator[tuple[list[int], Explanation]]:
        for start in range(0, len(rows), self._step):
            piece = list(rows[start : start + self._step])
            yield piece, self.maps[piece]
