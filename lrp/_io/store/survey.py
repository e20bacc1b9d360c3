"""Find out what a store really holds, whatever it has lost."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from zarr import Array

from lrp._io.batch import non_finite
from lrp._io.store.chunks import CHUNK, DAMAGE
from lrp._io.store.layout import BLOCK, RESULTS
from lrp._io.store.rows import read_rows
from lrp._io.store.store import Store
from lrp._io.store.writers import FileWriter, writer_for


@dataclass(frozen=True)
class Survey:
    """A Survey is the result of reading a whole store."""

    columns: dict[str, np.ndarray]  # what is lost reads as never written
    finished: np.ndarray  # the samples that once had a map
    sound: np.ndarray  # those of them that have lost nothing
    is_intact: bool


def survey(store: Store) -> Survey:
    """Decode every chunk and every map's file."""
    each = store.location.each
    salvaged = dict(each(lambda name: (name, salvage(store.columns[name], len(store))), store.columns))
    columns = {name: values for name, (values, _) in salvaged.items()}
    is_intact = all(is_whole for _, is_whole in salvaged.values())
    done = columns["done"]
    needed = columns.keys() & {"source", "digest", *RESULTS}
    sound = done & ~np.any([store.is_unset(name, columns[name]) for name in needed], 0)
    writer = writer_for(store)
    if isinstance(writer, FileWriter):
        sound[sound] = list(each(lambda row: writer.is_whole(row, columns["source"][row]), sound.nonzero()[0].tolist()))
    for array in Store(store.location, store.home, writable=False).large_arrays:
        for chunk, faulty in _chunks_of(array, store, sound):
            if faulty is None:
                sound[chunk] = False
                is_intact = False
            else:
                sound[chunk][faulty] = False
    # A digest is recorded only after the map is written, so it is a second witness.
    finished = done | (~store.is_unset("digest", columns["digest"]) & (columns["error"] == ""))
    is_named = store.attributes["samples"] is None or not store.is_unset("source", columns["source"]).any()
    return Survey(columns, finished, sound, is_intact and is_named and np.array_equal(sound, done))


def salvage(column: Array, count: int) -> tuple[np.ndarray, bool]:
    """Return a column's values as far as they can be read, and whether that is all of them."""
    values = np.full(count, column.fill_value, column.dtype)
    unread = count
    for start in range(0, count, BLOCK):
        rows = slice(start, min(start + BLOCK, count))
        with suppress(*DAMAGE):
            values[rows] = column[rows]
            unread -= rows.stop - start
    return values, not unread


def _chunks_of(array: Array, store: Store, sound: np.ndarray) -> Iterator[tuple[slice, list[int] | None]]:
    """Yield the rows of each chunk that is there or should be, with its `_faulty_rows`."""
    size = array.chunks[0]
    present = {int(chunk[1]) for chunk in map(CHUNK.fullmatch, (store.home / array.path).entries()) if chunk}
    needed = set(np.unique(np.flatnonzero(sound) // size).tolist())
    chunks = [slice(number * size, (number + 1) * size) for number in present | needed]
    return zip(chunks, store.location.each(partial(_faulty_rows, array, len(store)), chunks), strict=True)


def _faulty_rows(array: Array, count: int, chunk: slice) -> list[int] | None:
    """Return the rows of a chunk that are not finite, or None if it cannot be read."""
    try:
        values = read_rows(array, chunk)[: max(0, count - chunk.start)]
    except DAMAGE:
        return None
    return non_finite([values]) if len(values) else []
