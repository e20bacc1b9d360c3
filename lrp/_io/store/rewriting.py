"""Give a store other rows, in such a way that a kill at any moment loses nothing.

What changes is first written to the stage, a folder inside the output. A journal there then commits it, and from then
on any export finishes moving it in.
"""

import json
import posixpath
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from lrp._io.marks import OUTPUT_MARK
from lrp._io.store.groups import new_edition, write_attributes
from lrp._io.store.layout import JOURNAL, METADATA, STAGE, dimension_names
from lrp._io.store.location import Location
from lrp._io.store.owned import own_files
from lrp._io.store.rows import read_rows, selection, write_rows
from lrp._io.store.store import Store
from lrp._io.store.writers import FileWriter, writer_for


def rewrite(store: Store, rows: np.ndarray, columns: dict[str, np.ndarray], samples: int | None) -> None:
    """Give row i the map that `rows[i]` has now, or none for -1, and the values of `columns`."""
    stage = store.location / STAGE
    prefix = "" if store.maps else f"{OUTPUT_MARK}/"  # of the group's files
    staged = _empty_copy(store, stage, len(rows), samples)
    for name, values in columns.items():
        staged.columns[name][:] = values
    staying = {prefix + name for name in _stage_chunks(store, staged, rows)}
    staying |= {f"{prefix}{path}/{METADATA}" for array in store.arrays for path in _parents(array.path)}
    moves = []
    writer = writer_for(store)
    if isinstance(writer, FileWriter):
        staying |= set(_stage_files(store, stage, writer, rows, columns["source"]))
        moves += [name for name in stage.entries() if name != OUTPUT_MARK]
    moves.append(prefix + METADATA)
    moves += [f"{prefix}{array.path}/{name}" for array in store.arrays for name in (staged.home / array.path).entries()]
    removals = set(own_files(store.location, store.home, store.attributes)) - staying - set(moves)
    journal = {
        # Until the new `done` arrives, which is last, a reader that knows only Zarr finds no sample done.
        "withdraw": [name for name in moves if name.startswith(f"{prefix}done/c")],
        "remove": sorted(removals, key=lambda name: not name.startswith(f"{prefix}done/")),
        "move": moves,
    }
    stage.write(JOURNAL, json.dumps(journal).encode())
    finish_rewrite(store.location)
    store.open()


def finish_rewrite(location: Location) -> None:
    """Finish a rewrite that was committed, or discard one that was not."""
    stage = location / STAGE
    content = stage.read(JOURNAL)
    if content:
        journal = json.loads(content)
        folders = {posixpath.dirname(name) for name in journal["move"]}
        waiting = {posixpath.join(folder, name) for folder in folders for name in (stage / folder).entries()}
        for _, names in groupby((*waiting.intersection(journal["withdraw"]), *journal["remove"]), posixpath.dirname):
            list(location.each(location.remove, names))
        for _, names in groupby((name for name in journal["move"] if name in waiting), posixpath.dirname):
            list(location.each(lambda name: location.move(f"{STAGE}/{name}", name), names))
        stage.remove(JOURNAL)
    location.remove_folder(STAGE)


def _empty_copy(store: Store, stage: Location, length: int, samples: int | None) -> Store:
    """Make a new edition on the stage, whose arrays have this length and no values yet."""
    home = stage if store.maps else stage / OUTPUT_MARK
    write_attributes(home, new_edition({**store.attributes, "samples": samples}))
    for array in store.arrays:
        metadata = json.loads(store.home.read(f"{array.path}/{METADATA}") or "")
        metadata |= {"shape": [length, *array.shape[1:]], "dimension_names": dimension_names(array.path, array.ndim)}
        home.write(f"{array.path}/{METADATA}", json.dumps(metadata, indent=2).encode())
    return Store(stage, home, writable=True)


def _stage_chunks(store: Store, staged: Store, rows: np.ndarray) -> Iterator[str]:
    """Write the chunks into which maps move, and yield those that stay as they are."""
    for old, copy in zip(store.large_arrays, staged.large_arrays, strict=True):
        new = copy.with_config({"write_empty_chunks": True})
        size = old.chunks[0]
        for number in np.unique(np.flatnonzero(rows >= 0) // size).tolist():
            index = number * size + np.flatnonzero(rows[number * size : (number + 1) * size] >= 0)
            if np.array_equal(rows[index], index):
                yield f"{old.path}/{old.metadata.encode_chunk_key((number, *[0] * (old.ndim - 1)))}"
            else:
                write_rows(new, selection(index), read_rows(old, selection(rows[index])))


def _stage_files(
    store: Store, stage: Location, writer: FileWriter, rows: np.ndarray, names: np.ndarray
) -> Iterator[str]:
    """Copy the maps whose files get other names, and yield those that stay as they are."""
    index = np.flatnonzero(rows >= 0)
    if not len(index):
        return
    for row, source in zip(index.tolist(), read_rows(store.columns["source"], rows[index]), strict=True):
        old = writer.name(rows[row], source)
        new = writer.name(row, names[row])
        if old == new:
            yield old
        else:
            stage.write(new, store.location.read(old) or b"")


def _parents(path: str) -> list[str]:
    """Return the paths of the groups above an array."""
    parent = posixpath.dirname(path)
    return [parent, *_parents(parent)] if parent else []
