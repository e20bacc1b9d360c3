"""List all the samples of an export, whatever they were given as."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, tee

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.labels import AxisLabels
from lrp._base.nest import Nest
from lrp._io.driver import Options
from lrp._io.messages import Say
from lrp._io.samples import files, memory
from lrp._io.samples.formats.images import ImageFile
from lrp._io.samples.origins import Origin, SampleRange, Unreadable, cut, ranges_of
from lrp._io.samples.spec import Hints, Spec, input_specs, names_in, raw_spec, same_names

_NOTHING = "There are no samples. Pass at least one."


@dataclass
class Samples:
    """Samples has the origins of all samples in their order, and what is known about them before they are read."""

    specs: tuple[Spec, ...]
    model_structure: Nest  # the inputs' names, as the model takes the inputs
    given_structure: Nest  # and as the user gave them
    origins: Iterable[Origin]
    count: int | None  # not known for an iterable, which can be gone through only once
    passed_over: str = ""  # the summary of the files and lines that are no samples
    hints: Hints = Hints()  # with what the first files have settled
    features: tuple[str, ...] = ()  # the columns' names, if the samples are rows of tables that agree on them
    labels: Mapping[str, AxisLabels] = field(default_factory=dict)  # the names along the axes of each input
    is_raw: bool = False  # whether the samples are for the model's own preprocessor
    resize: str | None = None  # how image files are read, also by default; without any, what the user has said

    @property
    def resizing(self) -> str:
        """This says how images are brought to size, if any are."""
        origins = self.origins if self.count is not None else ()
        return next((origin.resizing for origin in origins if origin.resizing), "")

    def ranges(self) -> Iterator[SampleRange]:
        """Yield a range for each origin. This uses up the samples of an iterable."""
        origins = self.origins
        if self.count is None:
            self.origins = ()
        return ranges_of(origins)

    def preview(self) -> Iterator[SampleRange]:
        """Yield the same ranges, without using them up."""
        if self.count is not None:
            return ranges_of(self.origins)
        self.origins, copy = tee(self.origins)
        return ranges_of(copy)

    def names(self) -> Iterator[str]:
        """Yield the samples' names, where they are known beforehand."""
        parts = cut(self.ranges(), 4096) if self.count is not None else ()
        return (name for part in parts for name in part.names)


def list_files(inputs: Nest, model: object, leave_out: Iterable[str | os.PathLike], options: Options = None) -> object:
    """Return a `Listing` in place of paths, and any other inputs as they are."""
    if _is_path(inputs):
        return files.find([inputs], leave_out, options)
    if isinstance(inputs, Iterator):
        start = list(islice(inputs, 1))
        inputs = [*start, *inputs] if any(map(_is_path, start)) else chain(start, inputs)
    is_array = getattr(getattr(inputs, "dtype", None), "kind", "") in ("U", "O")
    if is_array and _takes_text(model):
        return inputs
    if (is_array or isinstance(inputs, Sequence | set)) and len(inputs) and all(map(_is_path, inputs)):
        if _takes_text(model) and not any(map(_may_name_files, inputs)):
            raise Error("A list of strings names files, and none of these exists. Pass texts as np.array(texts).")
        return files.find(sorted(inputs) if isinstance(inputs, set) else inputs, leave_out, options)
    return inputs


def open_samples(inputs: object, model: object, hints: Hints, say: Say, wants_own: bool | None = False) -> Samples:
    """List the samples for a model.

    `wants_own` says whether they are for the model's own preprocessor. With None, texts and 8-bit pixels are.
    """
    are_files = isinstance(inputs, files.Listing)
    if not are_files and hints != Hints():
        raise Error(
            "size, resize, key, columns, decimal and header tell how to read files. Leave them out for other inputs."
        )
    specs, structure = input_specs(model, None if are_files else inputs)
    is_iterable = not are_files and not memory.is_whole(inputs, specs)
    example = inputs
    if is_iterable:
        example, inputs = _first_and_all(inputs)

    raw = raw_spec(model)
    if raw is not None and wants_own is not False:
        is_raw = _is_raw(memory.unlabelled(example, [raw]) if is_iterable else example, raw, hints)
        if not is_raw and not raw.is_text:
            raw = replace(raw, dtype="float32")
        if is_raw or wants_own:
            return replace(open_as(inputs, (raw,), "", hints, say), is_raw=True)
    if is_iterable:
        example = memory.unlabelled(example, specs)
        specs, structure = input_specs(model, example)
    samples = replace(open_as(inputs, specs, structure, hints, say), given_structure=_as_given(example, specs))
    return samples if are_files else replace(samples, labels=memory.labels_in(example, specs))


def open_as(inputs: object, specs: tuple[Spec, ...], structure: Nest, hints: Hints, say: Say) -> Samples:
    """List the samples for these inputs of a model."""
    if isinstance(inputs, files.Listing):
        return _open_files(inputs, specs, structure, hints, say)
    if not memory.is_whole(inputs, specs):
        return Samples(specs, structure, structure, memory.origins_of(memory.elements(inputs), specs), count=None)
    origin = memory.whole(inputs, specs)
    if not origin.count:
        raise Error(_NOTHING)
    return Samples(specs, structure, structure, [origin], origin.count, features=origin.features)


def _open_files(listing: files.Listing, specs: tuple[Spec, ...], structure: Nest, hints: Hints, say: Say) -> Samples:
    opened = listing.open(specs, hints, say)
    first, *others = [file.features for file in opened if not isinstance(file, Unreadable)] or [()]
    headings = opened[-1].hints.headings
    are_channels = headings and not first and len(specs) == 1  # each table is one signal
    return Samples(
        specs,
        structure,
        structure,
        origins=opened,
        count=sum(file.count for file in opened),
        passed_over=str(listing.omissions),
        hints=opened[-1].hints,
        features=first if all(same_names(first, other) for other in others) else (),
        labels={specs[0].name: {1: tuple(headings)}} if are_channels else {},
        resize=next((file.resize for file in opened if isinstance(file, ImageFile)), hints.resize),
    )


def _first_and_all(iterable: object) -> tuple[object, Iterator[object]]:
    """Return the first item of a data set, and an iterator that still begins with it."""
    items = memory.elements(iterable)
    start = list(islice(items, 1))
    if not start:
        raise Error(_NOTHING)
    return start[0], chain(start, items)


def _is_raw(data: Nest, raw: Spec, hints: Hints) -> bool:
    """Tell whether this is text or 8-bit pixels, whichever the preprocessor takes."""
    if isinstance(data, files.Listing):
        dtypes = data.dtypes(raw, hints)
    else:
        leaves = [data.to_numpy()] if nest.is_pandas(data) else nest.leaves(data)
        dtypes = (np.asarray(x[:1] if getattr(x, "shape", ()) else x).dtype for x in leaves if len(leaves) == 1)
    return any(dtype.kind in "OSTU" if raw.is_text else dtype == "uint8" for dtype in dtypes)


def _as_given(data: object, specs: Sequence[Spec]) -> Nest:
    """Return the inputs' names in the structure that the user's data has."""
    names = [spec.name for spec in specs]
    if len(names) == 1:
        return names_in(data) if isinstance(data, Mapping) and len(nest.leaves(data)) == 1 else ""
    return names if isinstance(data, list | tuple) else {name: name for name in names}


def _takes_text(model: object) -> bool:
    if _is_path(model):  # a model that is still a file does not say
        return False
    model = getattr(model, "model", model)
    specs, _ = input_specs(model, None)
    return (raw_spec(model) or specs[0]).is_text


def _may_name_files(path: str | os.PathLike) -> bool:
    return os.path.lexists(path) or glob.has_magic(str(path)) or bool(re.fullmatch(r"\w+://\S+", str(path)))


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)
