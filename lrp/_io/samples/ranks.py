"""Repeat each sample for each of its best classes. To all that follows, the copies are samples like any other."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from lrp._io.samples.collection import Samples
from lrp._io.samples.origins import Origin, Rows


def with_ranks(samples: Samples, top: int) -> Samples:
    origins = (Ranked(origin, top) for origin in samples.origins)
    if samples.count is None:
        return replace(samples, origins=origins)
    return replace(samples, origins=list(origins), count=samples.count * top)


def name_with_rank(name: str, row: int, top: int) -> str:
    return f"{name}#{row % top + 1}" if top > 1 else name


@dataclass(eq=False)
class Ranked(Origin):
    """A Ranked origin has `top` rows for each sample of another origin."""

    origin: Origin
    top: int

    def __post_init__(self) -> None:
        self.count = self.origin.count * self.top
        self.resizing = self.origin.resizing
        self.is_file = self.origin.is_file
        self.is_remote = self.origin.is_remote

    def names(self, rows: range) -> list[str]:
        samples = self._samples(rows)
        names = self.origin.names(samples)
        return [name_with_rank(names[row // self.top - samples.start], row, self.top) for row in rows]

    def read(self, rows: range) -> Rows:
        samples = self._samples(rows)
        read = self.origin.read(samples)
        picked = np.array(rows) // self.top - samples.start
        problems = {at: read.problems[sample] for at, sample in enumerate(picked.tolist()) if sample in read.problems}
        arrays = {name: array[picked] for name, array in read.arrays.items()}
        return Rows(arrays, problems, read.geometry, labels=None if read.labels is None else read.labels[picked])

    def stamp(self) -> int:
        return self.origin.stamp()

    def portable(self, rows: range) -> Origin:
        return Ranked(self.origin.portable(self._samples(rows)), self.top)

    def _samples(self, rows: range) -> range:
        return range(rows.start // self.top, (rows.stop - 1) // self.top + 1)
