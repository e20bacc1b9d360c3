"""What the formats of arrays share: which array goes to which input, and how many samples it holds."""

from collections.abc import Iterable

import h5py
import numpy as np

from lrp._base.errors import Error
from lrp._io.samples.samples import File, Rows, check_size
from lrp._io.samples.spec import Shape, Spec

Contents = dict[str, tuple[Shape, np.dtype]]  # a file's arrays, by their keys


class ArrayFile(File):
    keys: list[str]  # for each input of the model, its array

    def asked_for(self, key: str | None) -> list[str]:
        """The arrays that the user or the model names."""
        if len(self.specs) > 1:
            return [f"{key}/{spec.name}" if key else spec.name for spec in self.specs]
        return [] if key is None else [key]

    def choose(self, found: Contents, key: str | None) -> None:
        """Each input gets the array asked for, the one of its name, or the only one that fits."""
        listing = ", ".join(f"'{name}' {shape}" for name, (shape, _) in list(found.items())[:10]) or "no arrays"
        keys = self.asked_for(key) or [name for name in found if len(found) == 1 or _fits(self.spec, *found[name])]
        if not found.keys() >= set(keys):
            if len(keys) > 1:
                raise Error(f"The file holds {listing}. Name its arrays as the model's inputs: {', '.join(keys)}.")
            raise Error(f"The file has no array '{key}'; it holds {listing}. Name one of those with --key.")
        if len(keys) != len(self.specs):
            raise Error(
                f"The file holds {listing}, and {len(keys) or 'none'} of them would fit the model's input "
                f"{self.spec.shape}. Name the right one with --key."
            )
        for spec, name in zip(self.specs, keys, strict=True):
            _check_type(found[name][1], spec)
        self.keys, self.dtype = keys, found[keys[0]][1]
        self._count([found[name][0] for name in keys])

    def take(self, rows: range, arrays: Iterable[np.ndarray | h5py.Dataset]) -> Rows:
        """A copy of these rows of the chosen arrays."""
        parts = (np.array(x[rows.start : rows.stop]) if self.stacked else np.array(x[()])[None] for x in arrays)
        return Rows({spec.name: part for spec, part in zip(self.specs, parts, strict=True)})

    def _count(self, shapes: list[Shape]) -> None:
        self.stacked = any(map(Spec.is_stack, self.specs, shapes))
        if self.stacked and len({shape[:1] for shape in shapes}) > 1:
            raise Error(f"The arrays have shapes {shapes}. Give each input the same number of samples.")
        if any(0 in shape for shape in shapes):
            raise Error(f"The array is empty, of shape {shapes[0]}. Leave the file out.")
        for shape in shapes:
            check_size("One sample", shape[self.stacked :], 4)
        self.count = shapes[0][0] if self.stacked else 1


def _fits(spec: Spec, shape: Shape, dtype: np.dtype) -> bool:
    return _suits(dtype, spec) and spec.fit(shape[1:] if spec.is_stack(shape) else shape) is not None


def _check_type(dtype: np.dtype, spec: Spec) -> None:
    if dtype.hasobject and not _is_text(dtype):
        raise Error("The array holds Python objects, which are never unpickled. Save it as an array of numbers.")
    if not _suits(dtype, spec):
        wanted = "text" if spec.is_text else "real numbers"
        raise Error(f"The array holds {dtype}, not {wanted}. Save it as an array of {wanted}.")


def _suits(dtype: np.dtype, spec: Spec) -> bool:
    return _is_text(dtype) if spec.is_text else dtype.kind in "biuf"


def _is_text(dtype: np.dtype) -> bool:
    return dtype.kind == "U" or h5py.check_string_dtype(dtype) is not None
