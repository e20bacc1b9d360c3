"""A `Store` is the open Zarr group of an export. Where maps are files, it holds only their record."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import cast

import numpy as np
import zarr
from zarr import Array
from zarr.codecs import BloscCodec, Crc32cCodec

from lrp._base.errors import Error
from lrp._io.batch import Batch, Shape, join
from lrp._io.marks import OUTPUT_MARK
from lrp._io.parallel import Item
from lrp._io.store import layout
from lrp._io.store.attributes import Attributes
from lrp._io.store.chunks import DAMAGE, Chunks, writes_finished
from lrp._io.store.groups import exports_at, has_edition, locate, new_edition, write_attributes
from lrp._io.store.layout import BLOCK, METADATA, RESULTS, ArrayLayout
from lrp._io.store.location import Location
from lrp._io.store.rows import read_rows, selection


class Store:
    """A Store gives access to the arrays of one export.

    Attributes:
        location, home: the output, and the group in it.
        columns: the arrays with one value for each sample, by name.
        maps: the arrays of "relevance" and "inputs", by the input's name. It is empty where maps are files.
        channels: the array of each layer.
    """

    def __init__(self, location: Location, home: Location, *, writable: bool) -> None:
        self.location = location
        self.home = home
        self._writable = writable
        self.open()

    def __reduce__(self) -> tuple[object, ...]:
        return _reopened, (self.location, self.home, self.edition)

    def open(self) -> None:
        """Read the attributes and the arrays' descriptions, for the first time or again."""
        try:
            self.group = _open_group(self.home, self._writable)
            self.attributes = cast(Attributes, self.group.attrs.asdict())
            paths = layout.array_paths(self.attributes)
            arrays = dict(zip(paths, self.home.each(partial(_open_array, self.group), paths), strict=True))
            self.columns = {name: arrays[name] for name in layout.column_names(self.attributes)}
            self.maps = {
                kind: {name: arrays[path] for name, path in by_name.items()}
                for kind, by_name in layout.map_paths(self.attributes).items()
            }
            self.channels = {layer: arrays[path] for layer, path in layout.channel_paths(self.attributes).items()}
        except (KeyError, ValueError, TypeError) as error:
            raise Error(
                f"{self.location} is damaged ({error!r}). Run the same export again; if that says the same, copy the "
                "store again or export it with --overwrite."
            ) from error

    @classmethod
    def find(cls, location: Location, *, writable: bool = False) -> Store | None:
        found = locate(location)
        return None if found is None else cls(location, found.home, writable=writable)

    @classmethod
    def create(cls, location: Location, attributes: Attributes, example: Batch, names: Iterable[str]) -> Store:
        """Make a store in a location that has been cleared. The attributes come first, and mark the folder as ours."""
        home = location if attributes["format"] == "zarr" else location / OUTPUT_MARK
        write_attributes(home, new_edition(attributes))
        for other in exports_at(location):
            if str(other.home) != str(home):
                other.home.remove(METADATA)
        location.prune(OUTPUT_MARK)
        group = _open_group(home, writable=True)
        layouts = layout.layouts_for(attributes, example)

        def make(path: str) -> None:
            array = _create_array(group, path, attributes["samples"] or 0, layouts[path])
            if path == "source":
                for start, block in layout.in_blocks(names):
                    array[start : start + len(block)] = np.array(block, object)

        _with_done_last(home, make, layouts)
        return cls(location, home, writable=True)

    @classmethod
    def restore(cls, location: Location, home: Location, example: Batch, *, shapes_known: bool) -> Store:
        """Open a store for writing, and describe again any array that has lost its description."""
        group = _open_group(home, writable=True)
        attributes = cast(Attributes, group.attrs.asdict())
        layouts = layout.layouts_for(attributes, example)
        intact = {}
        for path in layouts:
            with suppress(KeyError, ValueError, TypeError):
                intact[path] = _open_array(group, path)
        count = attributes["samples"] or min((array.shape[0] for array in intact.values()), default=0)
        has_checksums = any(len(array.compressors) > 1 for array in intact.values())  # the first stores had none
        for path in layouts:
            if path not in intact and (shapes_known or not path.startswith(("relevance", "inputs"))):
                home.remove(f"{path}/{METADATA}")
                _create_array(group, path, count, layouts[path], with_checksums=has_checksums)
        return cls(location, home, writable=True)

    @property
    def edition(self) -> str | None:
        """The edition changes whenever the rows get another meaning. The stores of release 0.1.0 have none."""
        return self.attributes.get("edition")

    @property
    def is_current(self) -> bool:
        return has_edition(self.location, self.home, self.edition)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Raise afterwards if what was read may belong to another edition, also where that made the reading fail.

        An export announces a new edition before it writes any of its rows, so no check is needed beforehand.
        """
        try:
            yield
        except Exception as error:
            if not self.is_current:
                raise _replaced(self.location) from error
            raise
        if not self.is_current:
            raise _replaced(self.location)

    @property
    def large_arrays(self) -> list[Array]:
        """These are the arrays that are too large to be read whole."""
        return [array for arrays in (*self.maps.values(), self.channels) for array in arrays.values()]

    @property
    def arrays(self) -> list[Array]:
        """These are all arrays, with `done` last."""
        return [*self.large_arrays, *self.columns.values()]

    @property
    def has_dimension_names(self) -> bool:
        return all(array.metadata.to_dict().get("dimension_names") for array in self.arrays)

    def __len__(self) -> int:
        return self.columns["done"].shape[0]

    @property
    def shapes(self) -> dict[str, Shape] | None:
        """This is the shape that each input must have, or None where maps are files, which allow any."""
        return {name: array.shape[1:] for name, array in self.maps["relevance"].items()} if self.maps else None

    def grow(self, count: int) -> None:
        """Make room for the samples of an iterable, whose number is not known beforehand."""
        if count > len(self):
            _with_done_last(self.home, lambda array: array.resize((count, *array.shape[1:])), self.arrays)

    def record(self, written: list[Batch]) -> None:
        """Note the samples that have failed, and those whose maps are safely written."""
        for batch in join(sorted(written, key=lambda batch: batch.index[0])):
            self._record(batch)

    @writes_finished()
    def _record(self, batch: Batch) -> None:
        self.grow(int(batch.index.max()) + 1)
        rows = selection(batch.index)
        for layer, sums in batch.channels.items():
            self.channels[layer].with_config({"write_empty_chunks": True}).oindex[rows] = sums
        values = {**vars(batch), "done": np.full(len(batch), not batch.failed)}
        names = ["source", "error", "done"] if batch.failed else list(self.columns)
        if self.attributes["samples"] is not None:  # then it was written at the start
            names.remove("source")
        _with_done_last(self.home, lambda name: self.columns[name].set_orthogonal_selection(rows, values[name]), names)

    def finish(self, count: int) -> None:
        """Note that the inputs have ended, and tidy up."""
        if self.attributes["samples"] is None:
            self.attributes["samples"] = count
            self.group.attrs["samples"] = count
        for location in (self.location, self.home, *(self.home / array.path for array in self.arrays)):
            location.sweep()

    def update_attributes(self, attributes: Attributes) -> None:
        """Make a change that leaves the rows' meaning as it is."""
        if attributes != self.attributes:
            write_attributes(self.home, attributes)
            self.open()

    def blocks(self, *names: str) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Yield a first index, and the values of these columns from there, a chunk at a time."""
        for start in range(0, len(self), BLOCK):
            stop = min(start + BLOCK, len(self))
            yield start, [self.read(name, slice(start, stop)) for name in names]

    def read(self, name: str, rows: slice | np.ndarray) -> np.ndarray:
        """Return some rows of a column, and refuse them if a sample that is done has lost its value."""
        done = self.read("done", rows) if name in ("source", *RESULTS) else None
        try:
            values = read_rows(self.columns[name], rows)
        except DAMAGE as error:
            raise self.damaged(f"in '{name}'") from error
        if done is not None and self.is_unset(name, values[done]).any():
            raise self.damaged(f"in '{name}'")
        return values

    def is_unset(self, name: str, values: np.ndarray) -> np.ndarray:
        """Tell where values of a column are the one that stands for none, as all of a lost chunk are."""
        return np.isnan(values) if name in ("score", "base") else values == self.columns[name].fill_value

    def damaged(self, where: str) -> Error:
        return Error(f"{self.location} is damaged {where}. Copy it again, or run the same export again to repair it.")


def _reopened(location: Location, home: Location, edition: str | None) -> Store:
    """Open a store that was pickled, for reading."""
    if not has_edition(location, home, edition):
        raise _replaced(location)
    return Store(location, home, writable=False)


def _replaced(location: Location) -> Error:
    return Error(
        f"The export at {location} has been replaced, rearranged or removed since these maps were opened. "
        "Open it again with lrp.load()."
    )


def _with_done_last(home: Location, function: Callable[[Item], object], items: Iterable[Item]) -> None:
    """Call the function on all but the last item at once, and then on that, which stands for the array `done`."""
    *others, last = items
    list(home.each(function, others))
    function(last)


def _open_group(home: Location, writable: bool) -> zarr.Group:
    # A reader asks only for maps that are done, so their chunks must be there.
    chunks = Chunks(home, writable=writable, required=() if writable else ("relevance/", "inputs/"))
    return zarr.open_group(chunks, mode="r+" if writable else "r", zarr_format=3, use_consolidated=False)


def _open_array(group: zarr.Group, path: str) -> Array:
    return cast(Array, group[path])


def _create_array(group: zarr.Group, path: str, count: int, shaped: ArrayLayout, with_checksums: bool = True) -> Array:
    compressor = BloscCodec(cname="lz4", clevel=1, shuffle="shuffle")
    return group.create_array(
        path,
        shape=(count, *shaped.chunk[1:]),
        chunks=shaped.chunk,
        dtype=shaped.dtype,
        fill_value=shaped.fill,
        dimension_names=layout.dimension_names(path, len(shaped.chunk)),
        compressors=[compressor, Crc32cCodec()] if with_checksums else [compressor],
        chunk_key_encoding={"name": "default", "separator": "."},  # or each chunk would get folders of its own
    )
