"""Decide which array of a file goes to which input of the model, and how many samples it holds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

import h5py
import numpy as np

from lrp._base.errors import Error
from lrp._io.batch import Shape
from lrp._io.samples.origins import File, Rows, check_size
from lrp._io.samples.spec import Spec


@dataclass(frozen=True)
class ArrayHeader:
    """An ArrayHeader holds what is known of a stored array before its values are read."""

    shape: Shape
    dtype: np.dtype


class ArrayFile(File):
    """An ArrayFile is the base of the formats that store arrays: `.npy`, `.npz` and HDF5."""

    keys: list[str]  # for each input of the model, its array

    def requested_keys(self, key: str | None) -> list[str]:
        """Return the keys of the arrays that the user or the model names.

        A model with several inputs names one array for each, and the user's `key` is then the group that holds them.
        """
        if len(self.specs) > 1:
            return [f"{key}/{spec.name}" if key else spec.name for spec in self.specs]
        return [] if key is None else [key]

    def choose_arrays(self, headers: Mapping[str, ArrayHeader], key: str | None) -> None:
        """Choose an array for each input, and count the samples.

        An input gets the array that the user asks for, the one of its own name, or the only one that fits.
        """
        keys = self.requested_keys(key) or self._fitting_keys(headers)
        if any(name not in headers for name in keys):
            listing = _list_arrays(headers)
            if len(keys) > 1:
                raise Error(f"The file holds {listing}. Name its arrays as the model's inputs: {', '.join(keys)}.")
            raise Error(f"The file has no array '{key}'; it holds {listing}. Name one of those with --key.")
        if len(keys) != len(self.specs):
            raise Error(
                f"The file holds {_list_arrays(headers)}, and {len(keys) or 'none'} of them would fit the model's "
                f"input {self.spec.shape}. Name the right one with --key."
            )
        chosen = [headers[name] for name in keys]
        for spec, header in zip(self.specs, chosen, strict=True):
            _check_dtype(header.dtype, spec)
        self.keys = keys
        self.dtype = chosen[0].dtype
        self._count_samples([header.shape for header in chosen])

    def sample_shape(self, array_shape: Shape) -> Shape:
        """Return the shape of one sample in an array of this shape."""
        return array_shape[1:] if self.stacked else array_shape

    def copy_rows(self, rows: range, arrays: Iterable[np.ndarray | h5py.Dataset]) -> Rows:
        """Copy these rows of the chosen arrays into memory."""
        copies = {}
        for spec, array in zip(self.specs, arrays, strict=True):
            if self.stacked:
                copies[spec.name] = np.array(array[rows.start : rows.stop])
            else:
                copies[spec.name] = np.array(array[()])[None]
        return Rows(copies)

    def _fitting_keys(self, headers: Mapping[str, ArrayHeader]) -> list[str]:
        """Return the keys of the arrays that fit the model's input. A file's only array is taken in any case."""
        if len(headers) == 1:
            return list(headers)
        return [key for key, header in headers.items() if _fits(header, self.spec)]

    def _count_samples(self, shapes: list[Shape]) -> None:
        """Set `stacked` and `count` from the shapes of the chosen arrays."""
        self.stacked = any(spec.is_stack(shape) for spec, shape in zip(self.specs, shapes, strict=True))
        first_axes = {shape[:1] for shape in shapes}
        if self.stacked and len(first_axes) > 1:
            raise Error(f"The arrays have shapes {shapes}. Give each input the same number of samples.")
        if any(0 in shape for shape in shapes):
            raise Error(f"The array is empty, of shape {shapes[0]}. Leave the file out.")
        for shape in shapes:
            check_size("One sample", self.sample_shape(shape), item_bytes=4)
        self.count = shapes[0][0] if self.stacked else 1


def _list_arrays(headers: Mapping[str, ArrayHeader]) -> str:
    """List the first ten arrays for a message."""
    return ", ".join(f"'{key}' {header.shape}" for key, header in islice(headers.items(), 10)) or "no arrays"


def _fits(header: ArrayHeader, spec: Spec) -> bool:
    """Tell whether this input could take the array, as one sample or as many."""
    sample_shape = header.shape[1:] if spec.is_stack(header.shape) else header.shape
    return _dtype_fits(header.dtype, spec) and spec.fit(sample_shape) is not None


def _check_dtype(dtype: np.dtype, spec: Spec) -> None:
    if dtype.hasobject and not _is_text(dtype):
        raise Error("The array holds Python objects, which are never unpickled. Save it as an array of numbers.")
    if not _dtype_fits(dtype, spec):
        wanted = "text" if spec.is_text else "real numbers"
        raise Error(f"The array holds {dtype}, not {wanted}. Save it as an array of {wanted}.")


def _dtype_fits(dtype: np.dtype, spec: Spec) -> bool:
    return _is_text(dtype) if spec.is_text else dtype.kind in "biuf"


def _is_text(dtype: np.dtype) -> bool:
    return dtype.kind == "U" or h5py.check_string_dtype(dtype) is not None
