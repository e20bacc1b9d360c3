"""Where samples come from. Listing them is cheap; they are read only when asked for."""

from __future__ import annotations

import math
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from lrp._base.errors import Error
from lrp._io.messages import printable
from lrp._io.samples.remote import Remote
from lrp._io.samples.spec import Hints, Spec

MAX_BYTES = 2 * 2**30  # of one sample, and of one array unpacked from an archive


@dataclass
class Rows:
    """Samples as they were read."""

    arrays: dict[str, np.ndarray]  # by the name of the model's input, with a batch axis
    problems: dict[int, str] = field(default_factory=dict)  # why the samples at these positions are unusable
    geometry: object = None  # the header of a NIfTI file
    labels: np.ndarray | None = None  # each sample's class, where a data set yields it


class Origin(ABC):
    """A file or an array that holds `count` samples."""

    count: int = 1
    resizing = ""  # how its images are brought to size, if they are
    features: tuple[str, ...] = ()  # the names of its columns, if it is a table with a sample to a row
    is_file = False
    is_remote = False

    @abstractmethod
    def names(self, rows: range) -> list[str]: ...

    @abstractmethod
    def read(self, rows: range) -> Rows: ...

    def stamp(self) -> int:
        """A number that is cheap to get and changes whenever the content does; 0 if there is none."""
        return 0

    def portable(self, rows: range) -> Origin:
        """What another process needs in order to read these rows."""
        return self


@dataclass(eq=False)
class File(Origin):
    """Each format is a subclass in `formats/`. Whatever its `open` or `read` raises fails only the file's samples."""

    title: ClassVar[str]  # the format's name in messages
    suffixes: ClassVar[tuple[str, ...]] = ()  # in lower case
    suffixes_if_named: ClassVar[tuple[str, ...]] = ()  # those that are passed over in a folder
    has_named_arrays: ClassVar[bool] = False  # and so can feed a model with several inputs

    base: str  # the folder that `label` is relative to
    label: str
    specs: tuple[Spec, ...]
    hints: Hints

    is_file = True
    stacked = False  # whether the samples are rows of the file, and are named so
    dtype: np.dtype = field(default=np.dtype(float), init=False)  # as stored: raw images and texts show by it
    omissions: Sequence[tuple[str, str]] = field(default=(), init=False)  # the kind and place of each part passed over

    @classmethod
    def check_installed(cls) -> None:
        """Raise an `Error` if the format needs a package that is missing."""

    @classmethod
    def reader_for(cls, label: str, specs: tuple[Spec, ...]) -> type[File]:
        """Another class, if such a file means something else to this model."""
        return cls

    @classmethod
    def misfit(cls, spec: Spec) -> str:
        """What to call such files if this input cannot take them, so that they are passed over among others."""
        return ""

    def open(self) -> None:
        """Called once, before any reading. A file of many samples sets `count` and `stacked` here."""

    @property
    def path(self) -> str:
        """For `open_file` and `size_of`, since it may be a URL."""
        return self.label if isinstance(self.label, Remote) else os.path.join(self.base, self.label)

    @property
    def is_remote(self) -> bool:  # type: ignore[override]
        return isinstance(self.label, Remote)

    @property
    def spec(self) -> Spec:
        return self.specs[0]

    def names(self, rows: range) -> list[str]:
        label = printable(self.label)
        return [f"{label}[{row}]" for row in rows] if self.stacked else [label for _ in rows]

    def stamp(self) -> int:
        if isinstance(self.label, Remote):
            return self.label.stamp
        status = os.stat(self.path)
        return status.st_ctime_ns ^ zlib.crc32(f"{status.st_size} {status.st_mtime_ns} {status.st_ino}".encode())


@dataclass(eq=False)
class Unreadable(File):
    """A file that did not even open. It keeps a sample's place, so that it can be repaired and tried again."""

    problem: str

    def read(self, rows: range) -> Rows:
        raise Error(self.problem)


@dataclass(frozen=True, slots=True)
class SampleRange:
    """Consecutive samples of one origin, and their place among all samples."""

    origin: Origin
    rows: range
    first: int

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> SampleRange:
        rows = self.rows[part]
        return SampleRange(self.origin, rows, self.first + rows.start - self.rows.start)

    @property
    def stop(self) -> int:
        return self.first + len(self)

    @property
    def names(self) -> list[str]:
        return self.origin.names(self.rows)

    def where(self, mask: np.ndarray) -> Iterator[SampleRange]:
        """Yield the parts in which a mask over all samples is true. It counts as false beyond its end."""
        return self._parts(self._share_of(mask))

    def where_not(self, mask: np.ndarray) -> Iterator[SampleRange]:
        """Yield the parts that `where` leaves out."""
        return self._parts(~self._share_of(mask))

    def without(self, index: np.ndarray) -> Iterator[SampleRange]:
        """Yield the parts between these samples."""
        return self._parts(~np.isin(np.arange(self.first, self.stop), index))

    def _share_of(self, mask: np.ndarray) -> np.ndarray:
        share = mask[self.first : self.stop]
        return np.pad(share, (0, len(self) - len(share)))

    def _parts(self, wanted: np.ndarray) -> Iterator[SampleRange]:
        edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False)).tolist()
        return (self[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True))


def ranges_of(origins: Iterable[Origin]) -> Iterator[SampleRange]:
    first = 0
    for origin in origins:
        if origin.count:
            yield SampleRange(origin, range(origin.count), first)
            first += origin.count


def cut(runs: Iterable[SampleRange], size: int) -> Iterator[SampleRange]:
    """Cut runs at every multiple of `size`."""
    for run in runs:
        for start in range(-(run.first % size), len(run), size):
            yield run[max(start, 0) : start + size]


def check_size(what: str, shape: Iterable[int], item_bytes: int) -> None:
    if (size := math.prod(map(int, shape)) * item_bytes) > MAX_BYTES:
        raise Error(
            f"{what} takes {size / 2**30:,.1f} GiB, over the limit of {MAX_BYTES >> 30} GiB. "
            "Store many samples as .npy or HDF5, which may have any size, and make single ones smaller."
        )
