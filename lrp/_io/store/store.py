"""The Zarr group of an export, as docs/format.md describes it. Where maps are files, it holds only their record."""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np
import zarr
from numpy.typing import DTypeLike
from zarr import Array
from zarr.codecs import BloscCodec, Crc32cCodec

from lrp._base.errors import Error
from lrp._io.batch import Batch, Shape, join, rows_per_megabyte
from lrp._io.marks import OUTPUT_MARK
from lrp._io.parallel import Item
from lrp._io.store.attributes import FORMAT_VERSION, Attributes
from lrp._io.store.chunks import CHUNK, DAMAGE, Chunks, settled
from lrp._io.store.location import Location

INDEX = "index.csv"
METADATA = "zarr.json"
STAGE, JOURNAL = ".lrp-next", "journal.json"  # see rewriting.py
BLOCK = 4096  # samples in a chunk of the arrays that have one value for each

Layout = tuple[Shape, DTypeLike, object]  # a chunk's shape, the type and the fill value

# The arrays with one value for each sample, by the field of `Batch` that they store.
_COLUMNS: dict[str, tuple[DTypeLike, object]] = {
    "source": (str, ""),
    "error": (str, ""),
    "score": ("float32", np.nan),
    "target": ("int64", -1),
    "target_name": (str, ""),
    "base": ("float32", np.nan),
    "tokens": (str, ""),
    "label": ("int64", -1),
    "predicted": ("int64", -2),  # -1 is for an output that has no one class
    "confidence": ("float32", -1),
    "digest": ("int64", 0),
    "stamp": ("int64", 0),
    "done": ("bool", False),  # always made, grown and written last
}
# These are only in a store whose attributes name them.
_EXTRA = ("base", "tokens", "target_name", "label", "predicted", "confidence")
RESULTS = ("score", "target", *_EXTRA)  # set wherever a sample is done


class FoundExport(NamedTuple):
    """A FoundExport is the group of an export that lies at a location, with its attributes."""

    home: Location
    attributes: Attributes


class Store:
    def __init__(self, location: Location, home: Location, *, writable: bool) -> None:
        self.location, self.home, self._writable = location, home, writable  # the output, and the group in it
        self.open()

    def __getstate__(self) -> dict[str, Any]:
        """It is opened again for reading. The first two keys are all that older pickles have."""
        return {"place": self.location, "home": self.home, "edition": self.edition}

    def __setstate__(self, state: dict[str, Any]) -> None:
        location, home = state["place"], state["home"]
        if "edition" in state and not _holds(location, home, state["edition"]):
            raise _replaced(location)
        Store.__init__(self, location, home, writable=False)

    def open(self) -> None:
        try:
            self.group = _group(self.home, self._writable)
            self.attributes = cast(Attributes, self.group.attrs.asdict())
            paths = array_paths(self.attributes)
            arrays = dict(zip(paths, self.home.each(partial(_array, self.group), paths), strict=True))
            self.columns = {name: arrays[name] for name in _columns(self.attributes)}
            self.maps = {
                kind: {name: arrays[_path(kind, name)] for name in self.attributes["input_names"]}
                for kind in _kinds(self.attributes)
            }
            self.channels = {layer: arrays[path] for layer, path in _channels(self.attributes).items()}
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
        """In a location that has been cleared. The attributes come first, and mark the folder as ours."""
        home = location if attributes["format"] == "zarr" else location / OUTPUT_MARK
        write_attributes(home, new_edition(attributes))
        for other, _ in homes(location):
            if str(other) != str(home):
                other.remove(METADATA)
        location.prune(OUTPUT_MARK)
        group, layouts = _group(home, writable=True), _layouts(attributes, example)

        def make(path: str) -> None:
            array = _create(group, path, attributes["samples"] or 0, layouts[path])
            for start, block in in_blocks(names if path == "source" else ()):
                array[start : start + len(block)] = np.array(block, object)

        _done_last(home, make, layouts)
        return cls(location, home, writable=True)

    @classmethod
    def restore(cls, location: Location, home: Location, example: Batch, *, shapes_known: bool) -> Store:
        """Open a store for writing, and describe again any array that has lost its description."""
        group = _group(home, writable=True)
        attributes = cast(Attributes, group.attrs.asdict())
        layouts, intact = _layouts(attributes, example), {}
        for path in layouts:
            with suppress(KeyError, ValueError, TypeError):
                intact[path] = _array(group, path)
        count = attributes["samples"] or min((array.shape[0] for array in intact.values()), default=0)
        summed = any(len(array.compressors) > 1 for array in intact.values())  # the first release had no checksums
        for path, layout in layouts.items():
            if path not in intact and (shapes_known or not path.startswith(("relevance", "inputs"))):
                home.remove(f"{path}/{METADATA}")
                _create(group, path, count, layout, summed=summed)
        return cls(location, home, writable=True)

    @property
    def edition(self) -> str | None:
        """It changes whenever the rows get another meaning. The stores of release 0.1.0 have none."""
        return self.attributes.get("edition")

    @property
    def is_current(self) -> bool:
        return _holds(self.location, self.home, self.edition)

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
    def wide(self) -> list[Array]:
        """The arrays that are too large to be read whole."""
        return [array for arrays in (*self.maps.values(), self.channels) for array in arrays.values()]

    @property
    def arrays(self) -> list[Array]:
        """With `done` last."""
        return [*self.wide, *self.columns.values()]

    @property
    def names_dimensions(self) -> bool:
        return all(array.metadata.to_dict().get("dimension_names") for array in self.arrays)

    def __len__(self) -> int:
        return self.columns["done"].shape[0]

    @property
    def shapes(self) -> dict[str, Shape] | None:
        """The shape that each input must have; files allow any."""
        return {name: array.shape[1:] for name, array in self.maps["relevance"].items()} if self.maps else None

    def grow(self, count: int) -> None:
        """Make room for the samples of an iterable, whose number is not known beforehand."""
        if count > len(self):
            _done_last(self.home, lambda array: array.resize((count, *array.shape[1:])), self.arrays)

    def record(self, receipts: list[Batch]) -> None:
        """Note the samples that have failed, and those whose maps are safely written."""
        for batch in join(sorted(receipts, key=lambda receipt: receipt.index[0])):
            self._record(batch)

    @settled()
    def _record(self, batch: Batch) -> None:
        self.grow(int(batch.index.max()) + 1)
        rows, values = selection(batch.index), {**vars(batch), "done": np.full(len(batch), not batch.failed)}
        for layer, sums in batch.channels.items():
            self.channels[layer].with_config({"write_empty_chunks": True}).oindex[rows] = sums
        names = ["source", "error", "done"] if batch.failed else list(self.columns)
        if self.attributes["samples"] is not None:  # then it was written at the start
            names.remove("source")
        _done_last(self.home, lambda name: self.columns[name].set_orthogonal_selection(rows, values[name]), names)

    def finish(self, count: int) -> None:
        """Note that the inputs have ended, and tidy up."""
        if self.attributes["samples"] is None:
            self.attributes["samples"] = self.group.attrs["samples"] = count
        for location in (self.location, self.home, *(self.home / array.path for array in self.arrays)):
            location.sweep()

    def update_attributes(self, attributes: Attributes) -> None:
        """For a change that leaves the rows' meaning as it is."""
        if attributes != self.attributes:
            write_attributes(self.home, attributes)
            self.open()

    def blocks(self, *names: str) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Yield a first index, and the values of these columns from there, a chunk at a time."""
        for start in range(0, len(self), BLOCK):
            stop = min(start + BLOCK, len(self))
            yield start, [self.read(name, slice(start, stop)) for name in names]

    def read(self, name: str, rows: slice | np.ndarray) -> np.ndarray:
        done = self.read("done", rows) if name in ("source", *RESULTS) else None
        try:
            values = read_rows(self.columns[name], rows)
        except DAMAGE as error:
            raise self.damaged(f"in '{name}'") from error
        if done is not None and is_unset(name, values[done]).any():
            raise self.damaged(f"in '{name}'")
        return values

    def damaged(self, where: str) -> Error:
        return Error(f"{self.location} is damaged {where}. Copy it again, or run the same export again to repair it.")


def locate(location: Location) -> FoundExport | None:
    """The group of the export at this location, and its attributes; None if there is none, or it never got started."""
    if (location / STAGE).read(JOURNAL) is not None:
        raise Error(f"An export is rearranging {location}, or was stopped at it. Wait for it, or run it again.")
    for home, attributes in homes(location):
        if not isinstance(version := attributes.get("format_version"), int) or version > FORMAT_VERSION:
            raise Error(
                f"{location} has format version {version}, and this release reads {FORMAT_VERSION}. Upgrade lrp."
            )
        results = (name for path in array_paths(attributes) if path != "source" for name in (home / path).entries())
        if home.read(f"done/{METADATA}") is not None or any(map(CHUNK.fullmatch, results)):
            return FoundExport(home, attributes)
    return None


def homes(location: Location) -> Iterator[tuple[Location, Attributes]]:
    """The groups here that an export made. There are two only if a change of format was cut short."""
    for home in (location, location / OUTPUT_MARK):
        attributes = _attributes_in(home)
        if attributes is not None:
            yield home, attributes


def _attributes_in(home: Location) -> Attributes | None:
    try:
        attributes = json.loads(home.read(METADATA) or "{}")["attributes"]
        return attributes if attributes["library"] == "lrp" else None
    except (ValueError, KeyError, TypeError):
        return None


def _holds(location: Location, home: Location, edition: str | None) -> bool:
    """Whether the location has this edition of an export, and no other is being moved in."""
    if (location / STAGE).read(JOURNAL) is not None:
        return False
    attributes = _attributes_in(home)
    return attributes is not None and attributes.get("edition") == edition


def _replaced(location: Location) -> Error:
    return Error(
        f"The export at {location} has been replaced, rearranged or removed since these maps were opened. "
        "Open it again with lrp.load()."
    )


def is_export(location: Location) -> bool:
    return any(homes(location))


def is_unset(column: str, values: np.ndarray) -> np.ndarray:
    """Where a column has the value that stands for none, as all of a lost chunk does."""
    return np.isnan(values) if column in ("score", "base") else values == _COLUMNS[column][1]


def array_paths(attributes: Attributes) -> list[str]:
    maps = (_path(kind, name) for kind in _kinds(attributes) for name in attributes["input_names"])
    return [*maps, *_channels(attributes).values(), *_columns(attributes)]


def dimensions(path: str, count: int) -> list[str]:
    """An input and its map share their names, which xarray needs."""
    name = path.partition("/")[2]
    return ["sample", *(f"{name}_axis_{axis}".removeprefix("_") for axis in range(1, count))]


def new_edition(attributes: Attributes) -> Attributes:
    return {**attributes, "edition": uuid.uuid4().hex}


def write_attributes(home: Location, attributes: Attributes) -> None:
    root = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    home.write(METADATA, json.dumps(root, indent=2).encode())


def selection(index: np.ndarray) -> slice | np.ndarray:
    """A slice where one will do, since Zarr is much faster with those."""
    return slice(int(index[0]), int(index[-1]) + 1) if (np.diff(index) == 1).all() else index


def read_rows(array: Array, rows: slice | np.ndarray) -> np.ndarray:
    if not _needs_slices(array):
        return np.asarray(array.oindex[rows])
    if isinstance(rows, slice):
        return np.asarray(array[rows], object)
    values = np.empty((len(rows), *array.shape[1:]), object)
    for span, inside in _by_chunk(array, rows):
        values[inside] = read_rows(array, span)[rows[inside] - span.start]
    return values


@settled()
def write_rows(array: Array, rows: slice | np.ndarray, values: np.ndarray) -> None:
    if isinstance(rows, slice) or not _needs_slices(array):
        array.oindex[rows] = values
        return
    for span, inside in _by_chunk(array, rows):
        block = read_rows(array, span)
        block[rows[inside] - span.start] = values[inside]
        array[span] = block


def _needs_slices(array: Array) -> bool:
    """NumPy 2.0 garbles long strings when it picks rows of them by an array of indices."""
    return array.dtype.kind == "T" and array.ndim > 1


def _by_chunk(array: Array, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """For each chunk, the slice that spans its share of the rows, and which of them those are."""
    numbers = rows // array.chunks[0]
    for number in np.unique(numbers):
        inside = numbers == number
        yield slice(int(rows[inside].min()), int(rows[inside].max()) + 1), inside


def in_blocks(names: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    remaining, start = iter(names), 0
    while block := list(islice(remaining, BLOCK)):
        yield start, block
        start += len(block)


def _done_last(home: Location, function: Callable[[Item], object], items: Iterable[Item]) -> None:
    """Call the function on all but the last at once, and then on that."""
    *others, last = items
    list(home.each(function, others))
    function(last)


def _path(kind: str, name: str) -> str:
    return f"{kind}/{name}" if name else kind


def _columns(attributes: Attributes) -> list[str]:
    return [name for name in _COLUMNS if name not in _EXTRA or name in attributes.get("extra_arrays", ())]


def _channels(attributes: Attributes) -> dict[str, str]:
    """The path of each layer's array."""
    return {layer: _path("channels", layer.replace("/", ".")) for layer in attributes.get("layers", ())}


def _kinds(attributes: Attributes) -> list[str]:
    return ["relevance", *["inputs"] * attributes["keeps_inputs"]] * (attributes["format"] == "zarr")


def _group(home: Location, writable: bool) -> zarr.Group:
    """A reader asks only for maps that are done, so their chunks must be there."""
    chunks = Chunks(home, writable=writable, required=() if writable else ("relevance/", "inputs/"))
    return zarr.open_group(chunks, mode="r+" if writable else "r", zarr_format=3, use_consolidated=False)


def _layouts(attributes: Attributes, example: Batch) -> dict[str, Layout]:
    layouts: dict[str, Layout] = {}
    for kind in _kinds(attributes):
        for name, array in getattr(example, kind).items():
            dtype, fill = (str, "") if array.dtype.kind in "OSUT" else (array.dtype, 0)
            chunk = rows_per_megabyte(example.relevance), *array.shape[1:]
            layouts[_path(kind, name)] = chunk, dtype, np.nan if array.dtype.kind == "f" else fill
    for layer, path in _channels(attributes).items():
        sums = example.channels[layer]
        layouts[path] = (rows_per_megabyte({layer: sums}), sums.shape[1]), sums.dtype, np.nan
    columns = _COLUMNS | dict.fromkeys(("score", "base"), (example.score.dtype, np.nan))
    names = _columns(attributes)
    return layouts | {name: ((BLOCK,), dtype, fill) for name, (dtype, fill) in columns.items() if name in names}


def _array(group: zarr.Group, path: str) -> Array:
    return cast(Array, group[path])


def _create(group: zarr.Group, path: str, count: int, layout: Layout, summed: bool = True) -> Array:
    chunk, dtype, fill = layout
    return group.create_array(
        path,
        shape=(count, *chunk[1:]),
        chunks=chunk,
        dtype=dtype,
        fill_value=fill,
        dimension_names=dimensions(path, len(chunk)),
        compressors=[BloscCodec(cname="lz4", clevel=1, shuffle="shuffle"), *[Crc32cCodec()] * summed],
        chunk_key_encoding={"name": "default", "separator": "."},  # or each chunk would get folders of its own
    )
