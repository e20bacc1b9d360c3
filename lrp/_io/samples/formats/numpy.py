"""Read arrays from `.npy` and `.npz` files, without ever unpickling anything."""

import math
import shutil
from dataclasses import dataclass, replace
from typing import IO, Literal
from zipfile import ZipFile

import numpy as np

from lrp._base.errors import Error
from lrp._io.samples.formats._arrays import ArrayFile, ArrayHeader
from lrp._io.samples.origins import Rows, check_size
from lrp._io.samples.remote import Remote, open_file, size_of
from lrp._io.samples.unpacking import unpacked


@dataclass(frozen=True)
class _NpyHeader(ArrayHeader):
    """An _NpyHeader also says where in a file the array's values lie, and in which order."""

    order: Literal["C", "F"]
    offset: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def map_values(self, stream: IO[bytes]) -> np.ndarray:
        """Map the array from this local file into memory."""
        return np.memmap(stream, self.dtype, mode="r", offset=self.offset, shape=self.shape, order=self.order)


class NpyFile(ArrayFile):
    """An NpyFile reads one array, and of that only the rows that are asked for."""

    title = ".npy"
    suffixes = (".npy",)

    def open(self) -> None:
        with open_file(self.path, 4096) as stream:
            self._header = _read_header(stream)
            if size_of(self.path) - self._header.offset < self._header.nbytes:
                raise Error("The file is cut short. Copy or save it again.")
        self.choose_arrays({"": self._header}, key=None)

    def read(self, rows: range) -> Rows:
        if not isinstance(self.path, Remote):
            # A map that stayed open would keep every page that was ever read in this process's memory.
            return self.copy_rows(rows, [np.load(self.path, mmap_mode="r", allow_pickle=False)])
        if self.stacked and self._header.order == "F":  # a sample lies all over the file
            with unpacked(self, self._download) as (copy, _):
                return self.copy_rows(rows, [self._header.map_values(copy)])
        return self._download_rows(rows)

    def _download(self, copy: IO[bytes]) -> None:
        with open_file(self.path) as stream:
            shutil.copyfileobj(stream, copy, 2**24)

    def _download_rows(self, rows: range) -> Rows:
        """Fetch only the bytes of these rows, which lie one after another."""
        header = self._header
        sample_shape = self.sample_shape(header.shape)
        sample_bytes = math.prod(sample_shape) * header.dtype.itemsize
        with open_file(self.path, 1) as stream:
            stream.seek(header.offset + rows.start * sample_bytes)
            values = np.frombuffer(stream.read(len(rows) * sample_bytes), header.dtype)
        return Rows({self.spec.name: values.reshape(len(rows), *sample_shape, order=header.order)})


class NpzFile(ArrayFile):
    """An NpzFile reads arrays from a zip archive of `.npy` files, and unpacks those that the model takes."""

    title = ".npz"
    suffixes = (".npz",)
    has_named_arrays = True

    def open(self) -> None:
        headers = {}
        with open_file(self.path) as file, ZipFile(file) as archive:
            for member in archive.namelist():
                if member.endswith(".npy"):
                    with archive.open(member) as stream:
                        headers[member.removesuffix(".npy")] = _read_header(stream)
            self.choose_arrays(headers, self.hints.key)
            for key in self.keys:
                check_size(f"Unpacked, the array '{key}'", [archive.getinfo(key + ".npy").file_size], item_bytes=1)

    def read(self, rows: range) -> Rows:
        with unpacked(self, self._unpack) as (stream, headers):
            return self.copy_rows(rows, (header.map_values(stream) for header in headers))

    def _unpack(self, stream: IO[bytes]) -> list[_NpyHeader]:
        """Write the values of the chosen arrays one after another, and return where each array lies."""
        headers = []
        with open_file(self.path) as file, ZipFile(file) as archive:
            for key in self.keys:
                with archive.open(key + ".npy") as member:
                    header = replace(_read_header(member), offset=stream.tell())
                    shutil.copyfileobj(member, stream, 2**20)
                if stream.tell() - header.offset < header.nbytes:
                    raise Error(f"The array '{key}' is cut short. Save the file again.")
                headers.append(header)
        return headers


def _read_header(stream: IO[bytes]) -> _NpyHeader:
    """Read the header of an `.npy` file, which leaves the stream at the first value."""
    try:
        if np.lib.format.read_magic(stream) == (1, 0):
            shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
        else:
            shape, is_fortran_order, dtype = np.lib.format.read_array_header_2_0(stream)
    except ValueError as error:
        raise Error("This is not an array in NumPy's format, or it is damaged. Save it with numpy.save.") from error
    return _NpyHeader(shape, dtype, order="F" if is_fortran_order else "C", offset=stream.tell())
