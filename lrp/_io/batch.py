"""A `Batch` is the one form in which samples travel from their files, through the model, to the store."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from lrp._base.nest import Nest
from lrp._results import Layout

PATIENCE = 1.0  # the seconds that a finished sample waits for others, to be handed on with them

Shape = tuple[int, ...]
Arrays = dict[str, np.ndarray]  # by the name of the model's input, each with a row for each sample
# The batches that have become ready. A list comes about every second at least, even if it is empty.
BatchStream = Generator[list["Batch"], None, None]


@dataclass(frozen=True, kw_only=True)
class Batch:
    """A Batch holds samples of equal shapes, which have all failed or are all usable.

    Reading fills in some of its arrays, and explaining the others. docs/format.md describes those that are stored.
    """

    index: np.ndarray
    source: np.ndarray
    error: np.ndarray

    # Set by reading.
    digest: np.ndarray
    stamp: np.ndarray
    geometry: np.ndarray  # the header of each sample's NIfTI file, or None
    label: np.ndarray  # -1 without labels; those from a list are set by explaining
    inputs: Arrays = field(default_factory=dict)

    # Set by explaining.
    score: np.ndarray
    target: np.ndarray
    target_name: np.ndarray  # the text of a language model's token, as JSON; else empty
    base: np.ndarray  # NaN without references
    tokens: np.ndarray  # a raw text's tokens, words and map, as JSON; else empty
    detection: np.ndarray  # a detector's box and confidence, as JSON; else empty
    predicted: np.ndarray  # this and the next are known only with labels or layers
    confidence: np.ndarray
    relevance: Arrays = field(default_factory=dict)
    channels: Arrays = field(default_factory=dict)  # by the name of a layer
    head: str | None = None
    features: Sequence[str] | None = None  # the vocabulary, where the maps are those of a bag of words
    layouts: dict[str, Layout] = field(default_factory=dict)  # by the name of the model's input
    output_name: str = ""

    @classmethod
    def of(cls, index: Iterable[int], source: Iterable[str], error: str | Sequence[str] = "") -> Batch:
        """Make a batch of samples that are unread, or have failed."""
        rows = np.fromiter(index, "int64")
        count = len(rows)
        return cls(
            index=rows,
            source=np.fromiter(source, object),
            error=np.full(count, error, object),
            digest=np.zeros(count, "int64"),
            stamp=np.zeros(count, "int64"),
            geometry=np.empty(count, object),
            label=np.full(count, -1),
            score=np.full(count, np.nan),
            target=np.full(count, -1),
            target_name=np.full(count, "", object),
            base=np.full(count, np.nan),
            tokens=np.full(count, "", object),
            detection=np.full(count, "", object),
            predicted=np.full(count, -1),
            confidence=np.full(count, np.nan),
        )

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> Batch:
        return _combined(lambda array: array[rows], self)

    @property
    def failed(self) -> bool:
        return bool(self.error[0])

    @property
    def nbytes(self) -> int:
        """This is roughly the memory that it takes, with its Python objects."""
        arrays = (x for each in (self.inputs, self.relevance, self.channels) for x in each.values())
        return 2000 + 100 * len(self) + sum(x.nbytes for x in arrays)

    @property
    def extras(self) -> dict[str, np.ndarray]:
        """These are the arrays, by name, that only some kinds of explanation have and that this batch has."""
        extras = {} if np.isnan(self.base[0]) else {"base": self.base}
        strings = {"tokens": self.tokens, "target_name": self.target_name, "detection": self.detection}
        return extras | {name: values for name, values in strings.items() if values[0]}

    def split(self, size: int) -> Iterator[Batch]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def fail(self, reasons: str | Sequence[str]) -> Batch:
        return Batch.of(self.index, self.source, reasons or "The reason is not known.")

    def split_off(self, problems: dict[int, str]) -> list[Batch]:
        """Return the samples at these positions as a batch that has failed, and the others as one that has not."""
        if not problems:
            return [self]
        failed = self[list(problems)].fail(list(problems.values()))
        good = np.setdiff1d(np.arange(len(self)), list(problems))
        return [failed, self[good]] if len(good) else [failed]

    def without_maps(self) -> Batch:
        """Return what is left to record once the maps are written."""
        return replace(self, inputs={}, relevance={}, geometry=np.empty(len(self), object))


def join(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Merge neighbours of equal shapes, and then the failed samples."""
    usable_first = sorted(batches, key=lambda batch: batch.failed)
    for _, group in groupby(usable_first, lambda batch: (batch.failed, [x.shape[1:] for x in batch.inputs.values()])):
        first, *others = group
        yield _combined(lambda *arrays: np.concatenate(arrays), first, *others) if others else first


def non_finite(arrays: Iterable[np.ndarray]) -> list[int]:
    """Return the positions of the samples that hold NaN or infinity."""
    numbers = (array for array in arrays if array.dtype.kind not in "OT")  # those are text
    finite = np.logical_and.reduce([np.isfinite(array).reshape(len(array), -1).all(1) for array in numbers])
    return np.flatnonzero(~finite).tolist()


def rows_per_megabyte(arrays: Arrays) -> int:
    """Count how many samples like the first take up to a megabyte: a power of two, from 1 to 256."""
    sample_bytes = max(array[0].nbytes for array in arrays.values())
    return min(256, 1 << max(0, (2**20 // sample_bytes).bit_length() - 1))


def _combined(function: Callable[..., np.ndarray], *batches: Batch) -> Batch:
    """Call the function on the matching arrays of the batches. All else is taken from the first."""

    def combine(first: Nest, *others: Nest) -> Nest:
        if isinstance(first, dict):
            return {name: combine(value, *(other[name] for other in others)) for name, value in first.items()}
        return function(first, *others) if isinstance(first, np.ndarray) else first

    return Batch(**combine(*map(vars, batches)))
