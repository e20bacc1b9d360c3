"""Say which arrays a store has, where they lie, and how they are cut into chunks. docs/format.md describes them."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from lrp._io.batch import Batch, Shape, rows_per_megabyte
from lrp._io.store.attributes import Attributes

INDEX = "index.csv"
METADATA = "zarr.json"
STAGE = ".lrp-next"  # the folder in which a store gets other rows; see rewriting.py
JOURNAL = "journal.json"  # in that folder, once they are complete
BLOCK = 4096  # samples in a chunk of a column


class ArrayLayout(NamedTuple):
    """An ArrayLayout has all that is needed to make one of the store's arrays."""

    chunk: Shape
    dtype: DTypeLike
    fill: object  # what reads where nothing has been written


# A column is an array with one value for each sample. Each stores the field of `Batch` that has its name.
_COLUMNS = {
    "source": ArrayLayout((BLOCK,), str, ""),
    "error": ArrayLayout((BLOCK,), str, ""),
    "score": ArrayLayout((BLOCK,), "float32", np.nan),
    "target": ArrayLayout((BLOCK,), "int64", -1),
    "target_name": ArrayLayout((BLOCK,), str, ""),
    "base": ArrayLayout((BLOCK,), "float32", np.nan),
    "tokens": ArrayLayout((BLOCK,), str, ""),
    "detection": ArrayLayout((BLOCK,), str, ""),
    "label": ArrayLayout((BLOCK,), "int64", -1),
    "predicted": ArrayLayout((BLOCK,), "int64", -2),  # -1 is for an output that has no one class
    "confidence": ArrayLayout((BLOCK,), "float32", -1),
    "digest": ArrayLayout((BLOCK,), "int64", 0),
    "stamp": ArrayLayout((BLOCK,), "int64", 0),
    "done": ArrayLayout((BLOCK,), "bool", False),  # always made, grown and written last
}
# These are only in a store whose attributes name them.
_EXTRA = ("base", "tokens", "target_name", "detection", "label", "predicted", "confidence")
RESULTS = ("score", "target", *_EXTRA)  # these are set wherever a sample is done


def column_names(attributes: Attributes) -> list[str]:
    return [name for name in _COLUMNS if name not in _EXTRA or name in attributes.get("extra_arrays", ())]


def map_paths(attributes: Attributes) -> dict[str, dict[str, str]]:
    """Return the paths of the arrays of "relevance" and "inputs", as far as there are any, by the input's name."""
    if attributes["format"] != "zarr":
        return {}
    kinds = ["relevance", "inputs"] if attributes["keeps_inputs"] else ["relevance"]
    return {kind: {name: f"{kind}/{name}" if name else kind for name in attributes["input_names"]} for kind in kinds}


def channel_paths(attributes: Attributes) -> dict[str, str]:
    """Return the path of each layer's array."""
    return {layer: f"channels/{layer.replace('/', '.')}" for layer in attributes.get("layers", ())}


def array_paths(attributes: Attributes) -> list[str]:
    """Return the paths of all arrays, with `done` last."""
    maps = (path for paths in map_paths(attributes).values() for path in paths.values())
    return [*maps, *channel_paths(attributes).values(), *column_names(attributes)]


def layouts_for(attributes: Attributes, example: Batch) -> dict[str, ArrayLayout]:
    """Return the layout of each array, by its path, for samples like the example."""
    layouts = {}
    for kind, paths in map_paths(attributes).items():
        for name, array in getattr(example, kind).items():
            chunk = rows_per_megabyte(example.relevance), *array.shape[1:]
            if array.dtype.kind in "OSUT":
                layouts[paths[name]] = ArrayLayout(chunk, str, "")
            else:
                layouts[paths[name]] = ArrayLayout(chunk, array.dtype, np.nan if array.dtype.kind == "f" else 0)
    for layer, path in channel_paths(attributes).items():
        sums = example.channels[layer]
        layouts[path] = ArrayLayout((rows_per_megabyte({layer: sums}), sums.shape[1]), sums.dtype, np.nan)
    for name in column_names(attributes):
        layout = _COLUMNS[name]
        layouts[name] = layout._replace(dtype=example.score.dtype) if name in ("score", "base") else layout
    if "objective" in attributes:  # then a target of -1 is no loss, but a map that is about no one class
        layouts["target"] = _COLUMNS["target"]._replace(fill=-2)
    return layouts


def dimension_names(path: str, count: int) -> list[str]:
    """Name an array's axes. An input and its map share their names, which xarray needs."""
    name = path.partition("/")[2]
    return ["sample", *(f"{name}_axis_{axis}".removeprefix("_") for axis in range(1, count))]


def in_blocks(names: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield as many names at a time as fill a column's chunk, with the index of the first."""
    remaining = iter(names)
    for number, block in enumerate(iter(lambda: list(islice(remaining, BLOCK)), [])):
        yield number * BLOCK, block
