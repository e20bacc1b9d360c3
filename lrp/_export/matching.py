"""Finding a store's finished samples among files that may since have been added to, thinned out, renamed or moved."""

import os
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np

from lrp._export.stream import Stream
from lrp._io.samples.source import Source
from lrp._io.store.survey import Survey

_UNKNOWN = -1


@dataclass(frozen=True)
class Match:
    names: np.ndarray  # of the present samples
    stamps: np.ndarray
    rows: np.ndarray  # the finished row of each, or -1
    gone: np.ndarray  # the finished rows that none of them has


def match(found: Survey, source: Source, stream: Stream) -> Match:
    """A sample is known by its file's stamp or else by its content. Its name only decides among equals."""
    old, free = found.columns, found.finished.copy()
    names = np.array(list(source.names()), old["source"].dtype)
    rows, stamps, digests = np.full((3, len(names)), _UNKNOWN, "int64")
    for run in source.runs():
        with suppress(OSError):
            stamps[run.first : run.stop] = run.origin.stamp()

    def pair(*keys: tuple[np.ndarray, np.ndarray]) -> None:
        both = min(len(rows), len(free))
        same = np.all([free[:both], rows[:both] < 0, *(was[:both] == now[:both] for was, now in keys)], 0)
        rows[:both][same], free[:both][same] = np.flatnonzero(same), False
        waiting: dict[tuple, deque[int]] = defaultdict(deque)
        for row in np.flatnonzero(free).tolist():
            waiting[tuple(was[row] for was, _ in keys)].append(row)
        for index in np.flatnonzero(rows < 0).tolist() if waiting else ():
            if equals := waiting.get(tuple(now[index] for _, now in keys)):
                rows[index] = equals.popleft()
                free[rows[index]] = False

    path, digest = (old["source"], names), (old["digest"], digests)
    stamp = old["stamp"], np.where(stamps == 0, _UNKNOWN, stamps)  # to have none twice proves nothing
    pair(path, stamp)
    if free.any():
        file = _file_names(old["source"]), _file_names(names)
        pair(file, stamp)
        for run in stream.runs(source) if free.any() else ():
            for batch in chain.from_iterable(map(stream.reader.read, run.where(rows[run.first : run.stop] < 0))):
                digests[batch.index] = _UNKNOWN if batch.failed else batch.digest
        for keys in ((path, digest), (file, digest), (digest,)):
            pair(*keys)
        pair(path, (old["digest"], np.zeros_like(digests)))  # where the digest is lost
    return Match(names, stamps, rows, np.flatnonzero(free))


def changed(found: Survey, matched: Match) -> str | None:
    """A sample that has the name of a finished one, in the same folder or in one that was moved, but other content."""
    if not len(matched.gone):
        return None
    old, new = found.columns["source"].tolist(), matched.names.tolist()
    was, now = (os.path.commonprefix([name for name in names if name]).rfind(os.sep) + 1 for names in (old, new))
    paths, endings = {old[row] for row in matched.gone}, {old[row][was:] for row in matched.gone}
    suspects = (name for name, row in zip(new, matched.rows, strict=True) if row < 0 and name[now:] in endings)
    return next((name for name in new if name in paths), None) or next(suspects, None)


def _file_names(names: np.ndarray) -> np.ndarray:
    return np.array(list(map(os.path.basename, names)), names.dtype)
