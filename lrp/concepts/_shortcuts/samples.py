"""Read an export's samples one by one, as the model got them, and keep the latest ones in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lrp._base import nest
from lrp._base.nest import Nest
from lrp._io.batch import Arrays
from lrp._io.store.maps import Maps, stored_arrays
from lrp._results import Span

_KEPT_BYTES = 128 * 2**20
_BATCH_BYTES = 16 * 2**20
_MAX_BATCH = 256


@dataclass(frozen=True, eq=False)
class Sample:
    """A Sample is one row of an export. Its arrays have no batch axis, and are found by the name of their input.

    Attributes:
        words: those of a raw text. Its `relevance` then has a value for each token.
    """

    row: int
    inputs: Arrays
    relevance: Arrays
    words: Sequence[Span] | None = None

    @property
    def total_relevance(self) -> float:
        """Return the sum of the absolute relevance of all inputs, or 1 if that is 0."""
        return float(sum(np.abs(array).sum() for array in self.relevance.values())) or 1.0


class SampleReader:
    """A SampleReader reads the rows of an export in any order, with a bounded amount of memory.

    Attributes:
        first: any finished sample, which shows the shapes and types of all.
        batch_size: how many samples should be handled at once.
    """

    def __init__(self, maps: Maps) -> None:
        self.maps = maps
        self._attributes = maps.attributes
        (self.first,) = self._read([int(maps.done.argmax())])
        sample_bytes = sum(array.nbytes for array in [*self.first.inputs.values(), *self.first.relevance.values()])
        self.batch_size = int(np.clip(_BATCH_BYTES // sample_bytes, 1, _MAX_BATCH))
        self._max_kept = min(_KEPT_BYTES // sample_bytes, 32 * _MAX_BATCH)
        self._kept: dict[int, Sample] = {}  # the one that was used last is at the end

    def __getitem__(self, row: int) -> Sample:
        (sample,) = self.get([row])
        return sample

    def get(self, rows: Sequence[int]) -> list[Sample]:
        """Return the samples of about a batch of rows, which may repeat."""
        missing = sorted(set(rows) - self._kept.keys())
        if missing:
            self._kept.update(zip(missing, self._read(missing), strict=True))
        for row in rows:
            self._kept[row] = self._kept.pop(row)
        samples = [self._kept[row] for row in rows]
        while len(self._kept) > self._max_kept:
            del self._kept[next(iter(self._kept))]
        return samples

    def in_batches(self, rows: Sequence[int]) -> Iterator[list[Sample]]:
        """Yield the samples of any number of rows, a batch at a time."""
        for start in range(0, len(rows), self.batch_size):
            yield self.get(rows[start : start + self.batch_size])

    def as_batch(self, samples: Sequence[Arrays]) -> Nest:
        """Stack several samples' arrays, and arrange them as the model's inputs are."""
        return self.arranged({name: np.stack([arrays[name] for arrays in samples]) for name in samples[0]})

    def arranged(self, arrays: Arrays) -> Nest:
        """Arrange an array for each input as the model's inputs are: alone, in a list or in a dict."""
        return nest.apply(arrays.__getitem__, self._attributes["structure"])

    def _read(self, rows: list[int]) -> list[Sample]:
        relevance, inputs = stored_arrays(self.maps, np.array(rows))
        words: Sequence[Sequence[Span] | None] = [None] * len(rows)
        if "tokens" in self._attributes.get("extra_arrays", ()):
            texts = self.maps[rows]
            relevance = dict.fromkeys(relevance, np.asarray(texts.relevance))
            words = texts._spans or words  # noqa: SLF001
        return [
            Sample(row, inputs=_row_of(inputs, index), relevance=_row_of(relevance, index), words=words[index])
            for index, row in enumerate(rows)
        ]


def _row_of(batch: Arrays, index: int) -> Arrays:
    # Without the copy, a view would keep the whole batch in memory.
    return {name: array[index, ...].copy() for name, array in batch.items()}
