"""List the samples that come from Python: arrays, lists and dicts of arrays, data sets and other iterables."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.labels import AxisLabels, labels_of
from lrp._base.nest import Nest
from lrp._io.messages import reason
from lrp._io.samples import frames, masked
from lrp._io.samples.labels import classes_in
from lrp._io.samples.origins import Origin, Rows
from lrp._io.samples.spec import Spec


@dataclass(frozen=True, eq=False)
class InMemory(Origin):
    """InMemory holds anything that can be sliced like an array. Its samples are named by their place among all."""

    arrays: dict[str, Nest]
    count: int
    first: int = 0
    offset: int = 0  # the row that `arrays` begins with
    problem: str = ""
    features: tuple[str, ...] = ()
    labels: np.ndarray | None = None  # the classes that a data set has yielded with them, as `classes_in` gives them
    one_hot_length: int | None = None  # of those, if they were one-hot

    def names(self, rows: range) -> list[str]:
        return [str(self.first + row) for row in rows]

    def read(self, rows: range) -> Rows:
        if self.problem:
            raise Error(self.problem)
        part = slice(rows.start - self.offset, rows.stop - self.offset)
        labels = None if self.labels is None else self.labels[part]
        return Rows({name: masked.as_array(array[part]) for name, array in self.arrays.items()}, labels=labels)

    def portable(self, rows: range) -> Origin:
        try:
            read = self.read(rows)
            return InMemory(read.arrays, self.count, self.first, rows.start, labels=read.labels)
        except Exception as error:
            return InMemory({}, self.count, self.first, problem=reason(error))


def is_whole(data: object, specs: Sequence[Spec]) -> bool:
    """Tell whether this is the model's input for all samples at once, rather than something to iterate over."""
    if isinstance(data, list | tuple):
        several = len(data) == len(specs) > 1 or (len(data) > 1 and specs[0].shape is None)
        return several and all(_is_array(leaf) for leaf in data)
    return isinstance(data, Mapping) or _is_array(data)


def whole(data: object, specs: Sequence[Spec]) -> InMemory:
    data, features = frames.as_arrays(data, specs) if nest.is_pandas(data) else (data, ())
    arrays = _by_name(data, specs)
    # A lone sample that lacks its batch axis would otherwise fail row by row.
    alone = all(spec.fit(tuple(arrays[spec.name].shape)) is not None for spec in specs)
    return replace(_origin(arrays, specs, 0, stacked=not alone), features=features)


def labels_in(data: object, specs: Sequence[Spec]) -> dict[str, AxisLabels]:
    """Return the names that this batch or sample has along the axes of each input."""
    try:
        arrays = _by_name(data, specs)
    except (Error, ValueError, TypeError):  # a DataFrame of several inputs, or an item that will fail by itself
        return {}
    labels: dict[str, AxisLabels] = {}
    for spec in specs:
        shape = tuple(arrays[spec.name].shape)
        is_batch = spec.is_stack(shape)
        sample_shape = shape[1:] if is_batch else shape
        shift = 1 if spec.fit(sample_shape) == (1, *sample_shape) else 0  # a lone channel's axis is added in front
        labels[spec.name] = {axis + shift: names for axis, names in labels_of(arrays[spec.name], is_batch).items()}
    return labels


def elements(data: object) -> Iterator[object]:
    """Iterate over the items of a data set or another iterable."""
    tensorflow = sys.modules.get("tensorflow")
    keras = sys.modules.get("keras")
    endless = "The data set never ends. Export one pass over it, without repeat()."
    if tensorflow is not None and isinstance(data, tensorflow.data.Dataset):
        if data.cardinality() == tensorflow.data.INFINITE_CARDINALITY:
            raise Error(endless)
        return data.as_numpy_iterator()
    if keras is not None and isinstance(data, keras.utils.PyDataset):
        if data.num_batches is None:
            raise Error(endless)
        return (data[index] for index in range(data.num_batches))
    shapes = [x.shape[1:] for x in data] if isinstance(data, tuple) and all(map(_is_array, data)) else []
    if len(shapes) == 2 and shapes[0] != shapes[1]:
        raise Error("The inputs look like (x, y). Pass x alone, and y as `target` if those are the classes to explain.")
    if not isinstance(data, Iterable):
        raise Error(f"The inputs are a {type(data).__name__}. Pass paths, arrays, a data set or another iterable.")
    return iter(data)


def origins_of(items: Iterable[object], specs: Sequence[Spec]) -> Iterator[InMemory]:
    """Yield an origin for each item, which is a batch or one sample, perhaps with labels as in (x, y)."""
    first = 0
    columns: tuple[str, ...] = ()  # of the first DataFrame, which names those of all
    for item in items:
        try:
            # A generator may fill the same buffer again for its next item.
            x = unlabelled(item, specs)
            ordered = x
            if nest.is_pandas(x):
                columns = columns or labels_of(x, is_batch=True).get(0, ())
                ordered = frames.picked(x, columns) if columns else x
            arrays = {name: masked.as_array(array).copy() for name, array in _by_name(ordered, specs).items()}
            origin = _origin(arrays, specs, first)
            if isinstance(item, tuple) and x is not item and len(item) > 1:
                labels, length = classes_in(item[1], origin.count)
                origin = replace(origin, labels=labels, one_hot_length=length)
        except (Error, ValueError, TypeError) as error:
            origin = InMemory({}, 1, first, problem=reason(error))
        first += origin.count
        yield origin


def unlabelled(item: object, specs: Sequence[Spec]) -> object:
    """Return the x of an item that is (x, y) or (x, y, weights), and any other item as it is."""
    if not isinstance(item, tuple) or not 1 <= len(item) <= 3:
        return item
    is_inputs = len(item) == len(specs) > 1 and not isinstance(item[0], Mapping | list | tuple)
    return item if is_inputs or (np.isscalar(item[0]) and specs[0].shape == (len(item),)) else item[0]


def _by_name(data: object, specs: Sequence[Spec]) -> dict[str, Nest]:
    names = [spec.name for spec in specs]
    if len(specs) == 1:
        if isinstance(data, Mapping) and len(data) != 1:
            raise Error(f"The model has one input, but the data has {', '.join(map(str, data))}. Pass that one alone.")
        found = {names[0]: next(iter(data.values())) if isinstance(data, Mapping) else data}
    elif isinstance(data, Mapping) and all(name in data for name in names):
        found = {name: data[name] for name in names}
    elif isinstance(data, list | tuple) and len(data) == len(names):
        found = dict(zip(names, data, strict=True))
    else:
        found = nest.named(data)
    if found.keys() != set(names):
        raise Error(f"The data does not have the model's inputs. Pass a dict with the keys {', '.join(names)}.")
    return {name: array if _is_array(array) else masked.as_array(array) for name, array in found.items()}


def _origin(arrays: dict[str, Nest], specs: Sequence[Spec], first: int, stacked: bool = False) -> InMemory:
    shapes = [tuple(arrays[spec.name].shape) for spec in specs]
    if not (stacked or any(map(Spec.is_stack, specs, shapes))):
        return InMemory({name: masked.as_array(array)[None] for name, array in arrays.items()}, 1, first)
    if len({shape[:1] for shape in shapes}) > 1 or not shapes[0]:
        raise Error(f"The inputs have shapes {shapes}. Give each the same number of samples along its first axis.")
    return InMemory(arrays, shapes[0][0], first)


def _is_array(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "__getitem__")
