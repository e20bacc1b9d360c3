"""The samples that travel from their files, through the model, to the output."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from lrp._base.nest import Nest

PATIENCE = 1.0  # seconds that a finished sample waits for company

Groups = Generator[list["Batch"], None, None]  # one about every second at least, even if it is empty
Arrays = dict[str, np.ndarray]  # by the name of the model's input, each with a row for each sample


@dataclass(frozen=True)
class Batch:
    """Samples of equal shapes, which have all failed or are all usable. docs/format.md describes the arrays."""

    index: np.ndarray
    source: np.ndarray
    error: np.ndarray
    digest: np.ndarray  # this and the next two are set by reading
    stamp: np.ndarray
    geometry: np.ndarray  # the header of each sample's NIfTI file, or None
    score: np.ndarray  # this and the rest but `inputs` are set by explaining
    target: np.ndarray
    base: np.ndarray  # NaN without references
    tokens: np.ndarray  # a raw text's tokens, words and map, as JSON; else empty
    label: np.ndarray  # -1 without labels; those that a data set yields are set by reading
    predicted: np.ndarray  # this and the next are known only with labels
    confidence: np.ndarray
    inputs: Arrays = field(default_factory=dict)
    relevance: Arrays = field(default_factory=dict)
    channels: Arrays = field(default_factory=dict)  # by the name of a layer
    head: str | None = None
    features: Sequence[str] | None = None  # the vocabulary, where the maps are those of a bag of words

    @classmethod
    def of(cls, index: Iterable[int], source: Iterable[str], error: str | Sequence[str] = "") -> Batch:
        """Samples that are unread, or have failed."""
        rows, names = np.fromiter(index, "int64"), np.fromiter(source, object)
        errors, geometry = np.full(len(rows), error, object), np.empty(len(rows), object)
        nan, none, empty = np.nan * rows, 0 * rows - 1, np.full(len(rows), "", object)
        return cls(rows, names, errors, 0 * rows, 0 * rows, geometry, nan, none, nan, empty, none, none, nan)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> Batch:
        return _combined(lambda array: array[rows], self)

    @property
    def failed(self) -> bool:
        return bool(self.error[0])

    @property
    def nbytes(self) -> int:
        """Roughly the memory that it takes, with its Python objects."""
        arrays = (x for each in (self.inputs, self.relevance, self.channels) for x in each.values())
        return 2000 + 100 * len(self) + sum(x.nbytes for x in arrays)

    def split(self, size: int) -> Iterator[Batch]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def fail(self, reasons: str | Sequence[str]) -> Batch:
        return Batch.of(self.index, self.source, reasons or "The reason is not known.")

    def without(self, problems: dict[int, str]) -> list[Batch]:
        """The samples that have a problem, as failed, and the others."""
        if not problems:
            return [self]
        good = np.setdiff1d(np.arange(len(self)), list(problems))
        return [self[list(problems)].fail(list(problems.values())), *([self[good]] if len(good) else [])]

    def receipt(self) -> Batch:
        """What is left to record once the maps are written."""
        return replace(self, inputs={}, relevance={}, geometry=np.empty(len(self), object))


def join(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Merge neighbours of equal shapes, and then the failed samples."""
    usable_first = sorted(batches, key=lambda batch: batch.failed)
    for _, group in groupby(usable_first, lambda batch: (batch.failed, [x.shape[1:] for x in batch.inputs.values()])):
        first, *others = group
        yield _combined(lambda *arrays: np.concatenate(arrays), first, *others) if others else first


def non_finite(arrays: Iterable[np.ndarray]) -> list[int]:
    """The positions of the samples that hold NaN or infinity."""
    numbers = (array for array in arrays if array.dtype.kind not in "OT")  # those are text
    finite = np.logical_and.reduce([np.isfinite(array).reshape(len(array), -1).all(1) for array in numbers])
    return np.flatnonzero(~finite).tolist()


def rows_per_megabyte(arrays: Arrays) -> int:
    """How many samples like the first take up to a megabyte: a power of two, from 1 to 256."""
    sample_bytes = max(array[0].nbytes for array in arrays.values())
    return min(256, 1 << max(0, (2**20 // sample_bytes).bit_length() - 1))


def _combined(function: Callable[..., np.ndarray], *batches: Batch) -> Batch:
    def combine(first: Nest, *others: Nest) -> Nest:
        if isinstance(first, dict):
            return {name: combine(value, *(other[name] for other in others)) for name, value in first.items()}
        return function(first, *others) if isinstance(first, np.ndarray) else first

    return Batch(**combine(*map(vars, batches)))
