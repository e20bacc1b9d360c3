"""What a store really holds, whatever it has lost."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from zarr import Array

from lrp._io.batch import non_finite
from lrp._io.store.chunks import CHUNK, DAMAGE
from lrp._io.store.store import BLOCK, RESULTS, Store, is_unset, read_rows
from lrp._io.store.writers import FileWriter, writer_for


@dataclass(frozen=True)
class Survey:
    columns: dict[str, np.ndarray]  # what is lost reads as never written
    finished: np.ndarray  # the samples that once had a map
    sound: np.ndarray  # those of them that have lost nothing
    is_intact: bool


def survey(store: Store) -> Survey:
    """Decode every chunk and every map's file."""
    each = store.location.each
    salvaged = dict(each(lambda name: (name, salvage(store.columns[name], len(store))), store.columns))
    columns = {name: values for name, (values, _) in salvaged.items()}
    is_intact = all(ok for _, ok in salvaged.values())
    done, writer = columns["done"], writer_for(store)
    needed = columns.keys() & {"source", "digest", *RESULTS}
    sound = done & ~np.any([is_unset(name, columns[name]) for name in needed], 0)
    if isinstance(writer, FileWriter):
        sound[sound] = list(each(lambda row: writer.is_whole(row, columns["source"][row]), sound.nonzero()[0].tolist()))
    for array in Store(store.location, store.home, writable=False).wide:
        size = array.chunks[0]
        present = {int(chunk[1]) for chunk in map(CHUNK.fullmatch, (store.home / array.path).entries()) if chunk}
        numbers = list(present | set(np.unique(np.flatnonzero(sound) // size).tolist()))
        for number, rows in zip(numbers, each(partial(_faulty_rows, array, len(store)), numbers), strict=True):
            sound[number * size :][slice(size) if rows is None else rows] = False
            is_intact &= rows is not None
    # A digest is recorded only after the map is written, so it is a second witness.
    finished = done | (~is_unset("digest", columns["digest"]) & (columns["error"] == ""))
    is_named = store.attributes["samples"] is None or not is_unset("source", columns["source"]).any()
    return Survey(columns, finished, sound, is_intact and is_named and np.array_equal(sound, done))


def _faulty_rows(array: Array, count: int, number: int) -> list[int] | None:
    """The rows of a chunk that are not finite; None if it cannot be read."""
    start = number * array.chunks[0]
    try:
        values = read_rows(array, slice(start, start + array.chunks[0]))[: max(0, count - start)]
    except DAMAGE:
        return None
    return non_finite([values]) if len(values) else []


def salvage(column: Array, count: int) -> tuple[np.ndarray, bool]:
    """A column's values, as far as they can be read, and whether that is all of them."""
    values, unread = np.full(count, column.fill_value, column.dtype), count
    for start in range(0, count, BLOCK):
        rows = slice(start, min(start + BLOCK, count))
        with suppress(*DAMAGE):
            values[rows] = column[rows]
            unread -= rows.stop - start
    return values, not unread
