"""Find a store's finished samples among files that may since have been added to, thinned out, renamed or moved."""

import os
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lrp._export.pipeline import Pipeline
from lrp._io.samples.collection import Samples
from lrp._io.store.survey import Survey

_UNKNOWN = -1


@dataclass(frozen=True)
class Match:
    """A Match says where in the store each of the present samples is.

    Attributes:
        names, stamps: those of the present samples.
        rows: the finished row of each, or -1.
        gone: the finished rows that none of them has.
    """

    names: np.ndarray
    stamps: np.ndarray
    rows: np.ndarray
    gone: np.ndarray


class _Key(NamedTuple):
    """A _Key is something by which a sample is known, with its value for each stored row and each present sample."""

    stored: np.ndarray
    present: np.ndarray


class _Pairing:
    """A _Pairing gives finished rows to the present samples, one key after another."""

    def __init__(self, finished: np.ndarray, count: int) -> None:
        self.free = finished.copy()  # the rows that no sample has yet
        self.rows = np.full(count, _UNKNOWN)

    def pair(self, *keys: _Key) -> None:
        """Pair the rows and samples that are left and agree in all these keys. Those that have not moved go first."""
        both = min(len(self.rows), len(self.free))
        agreements = [key.stored[:both] == key.present[:both] for key in keys]
        in_place = np.flatnonzero(np.all([self.free[:both], self.rows[:both] < 0, *agreements], axis=0))
        self.rows[in_place] = in_place
        self.free[in_place] = False
        if not self.free.any():
            return
        waiting: dict[tuple, deque[int]] = defaultdict(deque)
        for row in np.flatnonzero(self.free).tolist():
            waiting[tuple(key.stored[row] for key in keys)].append(row)
        for index in np.flatnonzero(self.rows < 0).tolist():
            equals = waiting.get(tuple(key.present[index] for key in keys))
            if equals:
                self.rows[index] = equals.popleft()
                self.free[self.rows[index]] = False


def match(found: Survey, samples: Samples, pipeline: Pipeline) -> Match:
    """Know each sample by its file's stamp, or else by its content. Its name only decides among equals."""
    stored = found.columns
    names = np.array(list(samples.names()), stored["source"].dtype)
    stamps = np.full(len(names), _UNKNOWN, "int64")
    for part in samples.ranges():
        with suppress(OSError):
            stamps[part.first : part.stop] = part.origin.stamp()

    pairing = _Pairing(found.finished, len(names))
    path = _Key(stored["source"], names)
    stamp = _Key(stored["stamp"], np.where(stamps == 0, _UNKNOWN, stamps))  # to have none twice proves nothing
    pairing.pair(path, stamp)
    if pairing.free.any():
        file_name = _Key(_file_names(stored["source"]), _file_names(names))
        pairing.pair(file_name, stamp)
    if pairing.free.any():  # Only now do files have to be read.
        digest = _Key(stored["digest"], _digests(samples, pipeline, wanted=pairing.rows < 0))
        pairing.pair(path, digest)
        pairing.pair(file_name, digest)
        pairing.pair(digest)
        pairing.pair(path, _Key(stored["digest"], np.zeros_like(digest.present)))  # where the digest is lost
    return Match(names, stamps, pairing.rows, np.flatnonzero(pairing.free))


def first_changed(found: Survey, matched: Match) -> str | None:
    """Return a sample that has the name of a finished one, perhaps in a folder that was moved, but other content."""
    if not len(matched.gone):
        return None
    old_names = found.columns["source"].tolist()
    new_names = matched.names.tolist()
    gone = {old_names[row] for row in matched.gone}
    for name in new_names:
        if name in gone:
            return name
    old_folder = _length_of_common_folder(old_names)
    new_folder = _length_of_common_folder(new_names)
    endings = {name[old_folder:] for name in gone}
    for name, row in zip(new_names, matched.rows, strict=True):
        if row < 0 and name[new_folder:] in endings:
            return name
    return None


def _digests(samples: Samples, pipeline: Pipeline, wanted: np.ndarray) -> np.ndarray:
    digests = np.full(len(wanted), _UNKNOWN, "int64")
    for whole in pipeline.ranges(samples):
        for part in whole.where(wanted):
            for batch in pipeline.reader.read(part):
                if not batch.failed:
                    digests[batch.index] = batch.digest
    return digests


def _file_names(names: np.ndarray) -> np.ndarray:
    return np.array(list(map(os.path.basename, names)), names.dtype)


def _length_of_common_folder(names: list[str]) -> int:
    return os.path.commonprefix([name for name in names if name]).rfind(os.sep) + 1
