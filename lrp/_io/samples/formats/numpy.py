"""Arrays in `.npy` and `.npz` files. Nothing is ever unpickled."""

import math
import shutil
from collections.abc import Callable
from functools import partial
from typing import IO, Literal
from zipfile import ZipFile

import numpy as np

from lrp._base.errors import Error
from lrp._io.samples.formats._arrays import ArrayFile
from lrp._io.samples.remote import Remote, open_file, size_of
from lrp._io.samples.samples import Rows, check_size
from lrp._io.samples.spec import Shape
from lrp._io.samples.unpacking import unpacked


class Npy(ArrayFile):
    title = ".npy"
    suffixes = (".npy",)

    def open(self) -> None:
        with open_file(self.path, 4096) as stream:
            shape, dtype, order = _header(stream)
            self._layout = dtype, stream.tell(), shape, order
            if size_of(self.path) - stream.tell() < math.prod(shape) * dtype.itemsize:
                raise Error("The file is cut short. Copy or save it again.")
        self.choose({"": (shape, dtype)}, None)

    def read(self, rows: range) -> Rows:
        if not isinstance(self.path, Remote):
            # A map that stayed open would keep every page that was ever read in this process's memory.
            return self.take(rows, [np.load(self.path, mmap_mode="r", allow_pickle=False)])
        dtype, start, shape, order = self._layout
        if self.stacked and order == "F":  # a sample lies all over the file
            with unpacked(self, self._download) as (copy, _):
                return self.take(rows, [np.memmap(copy, dtype, "r", start, shape, order)])
        shape = shape[self.stacked :]
        size = math.prod(shape) * dtype.itemsize
        with open_file(self.path, 1) as stream:
            stream.seek(start + rows.start * size)
            values = np.frombuffer(stream.read(len(rows) * size), dtype)
        return Rows({self.spec.name: values.reshape(len(rows), *shape, order=order)})

    def _download(self, copy: IO[bytes]) -> None:
        with open_file(self.path) as stream:
            shutil.copyfileobj(stream, copy, 2**24)


class Npz(ArrayFile):
    title = ".npz"
    suffixes = (".npz",)
    has_named_arrays = True

    def open(self) -> None:
        found = {}
        with open_file(self.path) as file, ZipFile(file) as archive:
            for member in archive.namelist():
                if member.endswith(".npy"):
                    with archive.open(member) as stream:
                        found[member.removesuffix(".npy")] = _header(stream)[:2]
            self.choose(found, self.hints.key)
            for key in self.keys:
                check_size(f"Unpacked, the array '{key}'", [archive.getinfo(key + ".npy").file_size], 1)

    def read(self, rows: range) -> Rows:
        with unpacked(self, self._unpack) as (_, mappers):
            return self.take(rows, (mapper() for mapper in mappers))

    def _unpack(self, stream: IO[bytes]) -> list[Callable[[], np.ndarray]]:
        mappers: list[Callable[[], np.ndarray]] = []
        with open_file(self.path) as file, ZipFile(file) as archive:
            for key in self.keys:
                with archive.open(key + ".npy") as member:
                    (shape, dtype, order), start = _header(member), stream.tell()
                    shutil.copyfileobj(member, stream, 2**20)
                if stream.tell() - start < math.prod(shape) * dtype.itemsize:
                    raise Error(f"The array '{key}' is cut short. Save the file again.")
                mappers.append(partial(np.memmap, stream, dtype, "r", start, shape, order))
        return mappers


def _header(stream: IO[bytes]) -> tuple[Shape, np.dtype, Literal["C", "F"]]:
    try:
        version = np.lib.format.read_magic(stream)
        read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, fortran_order, dtype = read(stream)
    except ValueError as error:
        raise Error("This is not an array in NumPy's format, or it is damaged. Save it with numpy.save.") from error
    return shape, dtype, "F" if fortran_order else "C"
