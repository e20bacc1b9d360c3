"""All the samples of an export, whatever they were given as."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, tee
from typing import Any

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._io.driver import Options
from lrp._io.samples import files, memory
from lrp._io.samples.formats.images import ImageFile
from lrp._io.samples.origins import Origin, SampleRange, Unreadable, cut, ranges_of
from lrp._io.samples.spec import Hints, Spec, input_specs, names_in, raw_spec, same_names

_NOTHING = "There are no samples. Pass at least one."


@dataclass
class Samples:
    specs: tuple[Spec, ...]
    model_structure: Nest  # the inputs' names, as the model takes the inputs
    given_structure: Nest  # and as the user gave them
    origins: Iterable[Origin]
    count: int | None  # not known for an iterable, which can be gone through only once
    passed_over: str = ""  # the summary of the files and lines that are no samples
    hints: Hints = Hints()  # with what the first files have settled
    features: tuple[str, ...] = ()  # the columns' names, if the samples are rows of tables that agree on them
    is_raw: bool = False  # whether the samples are for the model's own preprocessor
    resize: str | None = None  # how image files are read, also by default; without any, what the user has said

    @property
    def resizing(self) -> str:
        """How images are brought to size, if any are."""
        origins = self.origins if self.count is not None else ()
        return next((origin.resizing for origin in origins if origin.resizing), "")

    def preview(self) -> Iterator[SampleRange]:
        """The runs, without using them up."""
        if self.count is not None:
            return ranges_of(self.origins)
        self.origins, copy = tee(self.origins)
        return ranges_of(copy)

    def ranges(self) -> Iterator[SampleRange]:
        origins, self.origins = self.origins, self.origins if self.count is not None else ()
        return ranges_of(origins)

    def names(self) -> Iterator[str]:
        """The samples' names, where they are known beforehand."""
        runs = cut(self.ranges(), 4096) if self.count is not None else ()
        return (name for run in runs for name in run.names)


def list_files(inputs: Any, model: object, leave_out: Iterable[str | os.PathLike], options: Options = None) -> object:
    """A `Listing` in place of paths; other inputs are returned as they are."""
    if _is_path(inputs):
        return files.find([inputs], leave_out, options)
    if isinstance(inputs, Iterator):
        for first in inputs:
            inputs = [first, *inputs] if _is_path(first) else chain([first], inputs)
            break
    is_array = getattr(getattr(inputs, "dtype", None), "kind", "") in ("U", "O")
    if is_array and _takes_text(model):
        return inputs
    if (is_array or isinstance(inputs, Sequence | set)) and len(inputs) and all(map(_is_path, inputs)):
        if _takes_text(model) and not any(map(_may_name_files, inputs)):
            raise Error("A list of strings names files, and none of these exists. Pass texts as np.array(texts).")
        return files.find(sorted(inputs) if isinstance(inputs, set) else inputs, leave_out, options)
    return inputs


def open_samples(
    inputs: object, model: object, hints: Hints, say: Callable[[str], None], own: bool | None = False
) -> Samples:
    """`own` says whether the samples are for the model's own preprocessor; with None, texts and bytes are."""
    raw, (specs, structure) = raw_spec(model), input_specs(model, None if isinstance(inputs, files.Listing) else inputs)
    if not isinstance(inputs, files.Listing) and hints != Hints():
        raise Error(
            "size, resize, key, columns, decimal and header tell how to read files. Leave them out for other inputs."
        )
    example = inputs
    if is_iterable := not isinstance(inputs, files.Listing) and not memory.is_whole(inputs, specs):
        items = memory.elements(inputs)
        if not (start := list(islice(items, 1))):
            raise Error(_NOTHING)
        inputs, example = chain(start, items), start[0]
    if raw is not None and own is not False:
        example_if_raw = memory.unlabelled(example, [raw]) if is_iterable else example
        if (is_raw := _is_raw(example_if_raw, raw, hints)) or own:
            raw = raw if is_raw or raw.is_text else replace(raw, dtype="float32")
            return replace(open_as(inputs, (raw,), "", hints, say), is_raw=True)
    if is_iterable:
        specs, structure = input_specs(model, example := memory.unlabelled(example, specs))
    return replace(open_as(inputs, specs, structure, hints, say), given_structure=_as_given(example, specs))


def open_as(
    inputs: object, specs: tuple[Spec, ...], structure: Nest, hints: Hints, say: Callable[[str], None]
) -> Samples:
    if isinstance(inputs, files.Listing):
        opened = inputs.open(specs, hints, say)
        count = sum(file.count for file in opened)
        first, *others = [file.features for file in opened if not isinstance(file, Unreadable)] or [()]
        features = first if all(same_names(first, other) for other in others) else ()
        resize = next((file.resize for file in opened if isinstance(file, ImageFile)), hints.resize)
        passed_over, hints = str(inputs.omissions), opened[-1].hints
        return Samples(specs, structure, structure, opened, count, passed_over, hints, features, resize=resize)
    if not memory.is_whole(inputs, specs):
        return Samples(specs, structure, structure, memory.stream(memory.elements(inputs), specs), None)
    if not (arrays := memory.whole(inputs, specs)).count:
        raise Error(_NOTHING)
    return Samples(specs, structure, structure, [arrays], arrays.count, features=arrays.features)


def _is_raw(data: Any, raw: Spec, hints: Hints) -> bool:
    """Whether this is text or 8-bit pixels, whichever the preprocessor takes."""
    if isinstance(data, files.Listing):
        dtypes = data.dtypes(raw, hints)
    else:
        leaves = [data.to_numpy()] if nest.is_pandas(data) else nest.leaves(data)
        dtypes = (np.asarray(x[:1] if getattr(x, "shape", ()) else x).dtype for x in leaves if len(leaves) == 1)
    return any(dtype.kind in "OSTU" if raw.is_text else dtype == "uint8" for dtype in dtypes)


def _as_given(data: object, specs: Sequence[Spec]) -> Nest:
    names = [spec.name for spec in specs]
    if len(names) == 1:
        return names_in(data) if isinstance(data, Mapping) and len(nest.leaves(data)) == 1 else ""
    return names if isinstance(data, list | tuple) else {name: name for name in names}


def _takes_text(model: object) -> bool:
    """A model that is still a file does not say."""
    if _is_path(model):
        return False
    model = getattr(model, "model", model)
    return (raw_spec(model) or input_specs(model, None)[0][0]).is_text


def _may_name_files(path: str | os.PathLike) -> bool:
    return os.path.lexists(path) or glob.has_magic(str(path)) or bool(re.fullmatch(r"\w+://\S+", str(path)))


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)
