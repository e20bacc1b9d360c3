"""Say where samples come from. Listing them is cheap, and they are read only when asked for."""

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
    """Rows is what an origin returns when it is read. The `Reader` checks it, and makes a `Batch` of it."""

    arrays: dict[str, np.ndarray]  # by the name of the model's input, with a batch axis
    problems: dict[int, str] = field(default_factory=dict)  # why the samples at these positions are unusable
    geometry: object = None  # the header of a NIfTI file
    labels: np.ndarray | None = None  # each sample's class, where a data set yields it


class Origin(ABC):
    """An Origin is a file or an array that holds `count` samples."""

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
        """Return a number that is cheap to get and changes whenever the content does, or 0 if there is none."""
        return 0

    def portable(self, rows: range) -> Origin:
        """Return what another process needs in order to read these rows."""
        return self


@dataclass(eq=False)
class File(Origin):
    """A File has a subclass in `formats/` for each format. Whatever `open` or `read` raises fails only its samples."""

    title: ClassVar[str]  # the format's name in messages
    suffixes: ClassVar[tuple[str, ...]] = ()  # in lower case
    suffixes_if_named: ClassVar[tuple[str, ...]] = ()  # those that are passed over in a folder
    has_named_arrays: ClassVar[bool] = False  # and so can feed a model with several inputs

    base: str  # the folder that `name` is relative to
    name: str  # the path as the user gave it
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
    def reader_for(cls, name: str, specs: tuple[Spec, ...]) -> type[File]:
        """Return the class that reads this file, which is another if such a file means something else to this model."""
        return cls

    @classmethod
    def misfit(cls, spec: Spec) -> str:
        """Say what to call such files if this input cannot take them, so that they are passed over among others."""
        return ""

    def open(self) -> None:
        """Look into the file once, before any reading. A file of many samples sets `count` and `stacked` here."""

    @property
    def path(self) -> str:
        """This may be a URL, so read it with `open_file` and `size_of`."""
        return self.name if isinstance(self.name, Remote) else os.path.join(self.base, self.name)

    @property
    def is_remote(self) -> bool:  # type: ignore[override]
        return isinstance(self.name, Remote)

    @property
    def spec(self) -> Spec:
        return self.specs[0]

    def names(self, rows: range) -> list[str]:
        name = printable(self.name)
        return [f"{name}[{row}]" for row in rows] if self.stacked else [name for _ in rows]

    def stamp(self) -> int:
        if isinstance(self.name, Remote):
            return self.name.stamp
        status = os.stat(self.path)
        return status.st_ctime_ns ^ zlib.crc32(f"{status.st_size} {status.st_mtime_ns} {status.st_ino}".encode())


@dataclass(eq=False)
class Unreadable(File):
    """An Unreadable file did not even open. It keeps a sample's place, so that it can be repaired and tried again."""

    problem: str

    def read(self, rows: range) -> Rows:
        raise Error(self.problem)


@dataclass(frozen=True, slots=True)
class SampleRange:
    """A SampleRange points at consecutive `rows` of one origin. `first` is where they begin among all samples."""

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


def cut(ranges: Iterable[SampleRange], size: int) -> Iterator[SampleRange]:
    """Cut ranges at every multiple of `size`."""
    for whole in ranges:
        for start in range(-(whole.first % size), len(whole), size):
            yield whole[max(start, 0) : start + size]


def check_size(what: str, shape: Iterable[int], item_bytes: int) -> None:
    """Refuse an array that is too large to be read."""
    size = math.prod(map(int, shape)) * item_bytes
    if size > MAX_BYTES:
        raise Error(
            f"{what} takes {size / 2**30:,.1f} GiB, over the limit of {MAX_BYTES >> 30} GiB. "
            "Store many samples as .npy or HDF5, which may have any size, and make single ones smaller."
        )
