"""Arrays in `.npy`, `.npz` and HDF5 files. Nothing is ever unpickled."""

import math
import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

import h5py
import numpy as np

from lrp._errors import Error
from lrp._readers import spool
from lrp._readers.origin import File, Rows, check_size
from lrp._readers.spec import Hints, Shape, Spec


@dataclass(frozen=True, slots=True)
class Npy(File):
    name: str

    def read(self, rows: range) -> Rows:
        # A map that stayed open would keep every page that was ever read in this process's memory.
        return Rows({self.name: _take(np.load(self.path, mmap_mode="r", allow_pickle=False), rows, self.stacked)})


@dataclass(frozen=True, slots=True)
class Hdf5(File):
    keys: tuple[tuple[str, str], ...]  # for each input of the model, its array

    def read(self, rows: range) -> Rows:
        with h5py.File(self.path, "r") as file:
            return Rows({name: _take(file[key], rows, self.stacked) for name, key in self.keys})


@dataclass(frozen=True, slots=True)
class Npz(File):
    keys: tuple[tuple[str, str], ...]

    def read(self, rows: range) -> Rows:
        with spool.unpacked(self, self._unpack) as (stream, layouts):
            return Rows({name: _take(np.memmap(stream, mode="r", **at), rows, self.stacked) for name, at in layouts})

    def _unpack(self, stream: IO[bytes]) -> list[tuple[str, dict]]:
        layouts = []
        with zipfile.ZipFile(self.path) as archive:
            for name, key in self.keys:
                with archive.open(key + ".npy") as member:
                    shape, order, dtype = _header(member)
                    start = stream.tell()
                    layouts.append((name, {"shape": shape, "order": order, "dtype": dtype, "offset": start}))
                    shutil.copyfileobj(member, stream, 2**20)
                if stream.tell() - start < math.prod(shape) * dtype.itemsize:
                    raise Error(f"The array '{key}' is cut short. Save the file again.")
        return layouts


def open_npy(base: str, label: str, specs: Sequence[Spec], hints: Hints) -> File:
    file = Npy(base, label, specs[0].name)
    with open(file.path, "rb") as stream:
        shape, _, dtype = _header(stream)
        start = stream.tell()
        if stream.seek(0, 2) - start < math.prod(shape) * dtype.itemsize:
            raise Error("The file is cut short. Copy or save it again.")
    _check_numbers(dtype)
    count, stacked = _count(specs, [shape])
    return Npy(base, label, specs[0].name, count=count, stacked=stacked)


def open_npz(base: str, label: str, specs: Sequence[Spec], hints: Hints) -> File:
    found = {}
    with zipfile.ZipFile(Npz(base, label, ()).path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as stream:
                    shape, _, dtype = _header(stream)
                found[member.removesuffix(".npy")] = shape, dtype
        keys = _choose(found, specs, hints.key)
        for _, key in keys:
            check_size(f"Unpacked, the array '{key}'", [archive.getinfo(key + ".npy").file_size], 1)
    count, stacked = _count(specs, [found[key][0] for _, key in keys])
    return Npz(base, label, keys, count=count, stacked=stacked)


def open_hdf5(base: str, label: str, specs: Sequence[Spec], hints: Hints) -> File:
    found = {}

    def note(key: str, item: object) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            found[key] = item.shape, item.dtype

    with h5py.File(Hdf5(base, label, ()).path, "r") as file:
        if "model_config" in file.attrs:
            raise Error("This is a Keras model, not data. Give the model first, then the inputs.")
        file.visititems(note)
    keys = _choose(found, specs, hints.key and hints.key.strip("/"))
    count, stacked = _count(specs, [found[key][0] for _, key in keys])
    return Hdf5(base, label, keys, count=count, stacked=stacked)


def _header(stream: IO[bytes]) -> tuple[Shape, str, np.dtype]:
    try:
        version = np.lib.format.read_magic(stream)
        read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, fortran_order, dtype = read(stream)
    except ValueError as error:
        raise Error("This is not an array in NumPy's format, or it is damaged. Save it with numpy.save.") from error
    return shape, "F" if fortran_order else "C", dtype


def _check_numbers(dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise Error("The array holds Python objects, which are never unpickled. Save it as an array of numbers.")
    if dtype.kind not in "biuf":
        raise Error(f"The array holds {dtype}, not real numbers. Save it as an array of numbers.")


def _choose(
    found: dict[str, tuple[Shape, np.dtype]], specs: Sequence[Spec], key: str | None
) -> tuple[tuple[str, str], ...]:
    """Which array goes to which input: the one asked for, the one of its name, or the only one that fits."""
    listing = ", ".join(f"'{name}' {shape}" for name, (shape, _) in list(found.items())[:10]) or "no arrays"
    if len(specs) > 1:
        keys = [f"{key}/{spec.name}" if key else spec.name for spec in specs]
        if not all(name in found for name in keys):
            raise Error(f"The file holds {listing}. Name its arrays as the model's inputs: {', '.join(keys)}.")
    elif key is not None:
        keys = [key]
        if key not in found:
            raise Error(f"The file has no array '{key}'; it holds {listing}. Name one of those with --key.")
    else:
        keys = [name for name, (shape, dtype) in found.items() if len(found) == 1 or _fits(specs[0], shape, dtype)]
        if len(keys) != 1:
            raise Error(
                f"The file holds {listing}, and {len(keys) or 'none'} of them would fit the model's input "
                f"{specs[0].shape}. Name the right one with --key."
            )
    for name in keys:
        _check_numbers(found[name][1])
    return tuple((spec.name, name) for spec, name in zip(specs, keys, strict=True))


def _fits(spec: Spec, shape: Shape, dtype: np.dtype) -> bool:
    return dtype.kind in "biuf" and spec.fit(shape[1:] if spec.is_stack(shape) else shape) is not None


def _count(specs: Sequence[Spec], shapes: Sequence[Shape]) -> tuple[int, bool]:
    stacked = any(spec.is_stack(shape) for spec, shape in zip(specs, shapes, strict=True))
    if stacked and len({shape[:1] for shape in shapes}) > 1:
        raise Error(f"The arrays have shapes {list(shapes)}. Give each input the same number of samples.")
    if any(0 in shape for shape in shapes):
        raise Error(f"The array is empty, of shape {shapes[0]}. Leave the file out.")
    for shape in shapes:
        check_size("One sample", shape[stacked:], 4)
    return (shapes[0][0] if stacked else 1), stacked


def _take(array: np.ndarray | h5py.Dataset, rows: range, stacked: bool) -> np.ndarray:
    return np.array(array[rows.start : rows.stop]) if stacked else np.array(array[()])[None]
