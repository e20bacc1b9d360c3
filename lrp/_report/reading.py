"""Read a store's maps within a budget, since a large export holds far more than a report can go through."""

from collections.abc import Iterator, Sequence

import numpy as np

from lrp._base import nest
from lrp._io.store.maps import Maps
from lrp._results import Explanation

_BUDGET_BYTES = 2**31  # for the means, and again for the samples
_MAX_PIECE_BYTES = 2**26
_MAX_PIECE_SAMPLES = 2000


class BudgetedReader:
    """A BudgetedReader reads maps a piece at a time. Its `max_samples` is how many fit in the budget."""

    def __init__(self, maps: Maps, example: Explanation) -> None:
        self._maps = maps
        sample_bytes = 2 * sum(array.nbytes for array in nest.leaves(example.relevance))  # with the inputs
        self.max_samples = max(1, _BUDGET_BYTES // sample_bytes)
        if maps.attributes["format"] == "zarr":
            self._piece_size = int(np.clip(_MAX_PIECE_BYTES // sample_bytes, 1, _MAX_PIECE_SAMPLES))
        else:  # maps in files of their own may differ in shape
            self._piece_size = 1

    def pieces(self, rows: Sequence[int]) -> Iterator[tuple[list[int], Explanation]]:
        """Yield a few of the rows at a time, with their samples."""
        for start in range(0, len(rows), self._piece_size):
            piece = list(rows[start : start + self._piece_size])
            yield piece, self._maps[piece]
