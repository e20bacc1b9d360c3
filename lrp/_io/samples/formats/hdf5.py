"""Read arrays from HDF5 files, also those behind links."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from importlib import import_module
from typing import NamedTuple

import h5py
import numpy as np

from lrp._base.errors import Error
from lrp._io.samples.formats._arrays import ArrayFile, ArrayHeader
from lrp._io.samples.formats._hdf5_storage import check_readable, follow_link, missing_rows
from lrp._io.samples.origins import Rows
from lrp._io.samples.remote import Remote, open_file
from lrp._io.samples.unpacking import kept_open

_MAX_CACHE_BYTES = 2**30  # of one array's unpacked chunks
_NOT_AT_URL = "The file refers to other files, which HDF5 does not follow at a URL. Name those, or copy them all here."


class _ChunkCacheSize(NamedTuple):
    """A _ChunkCacheSize says how much room HDF5 gets for the unpacked chunks of one array."""

    slots: int
    nbytes: int


class Hdf5File(ArrayFile):
    """An Hdf5File reads rows of a file's arrays, and fails the samples whose values were never written."""

    title = "HDF5"
    suffixes = (".h5", ".hdf5", ".hdf")
    has_named_arrays = True

    def open(self) -> None:
        is_remote = isinstance(self.path, Remote)
        key = None if self.hints.key is None else self.hints.key.strip("/")
        with ExitStack() as stack:
            file = self._open_file(stack)
            if is_remote and _has_external_link(file):  # h5py would read this file again
                raise Error(_NOT_AT_URL)
            if "model_config" in file.attrs:
                raise Error("This is a Keras model, not data. Give the model first, then the inputs.")
            arrays, broken_links = _find_arrays(file, self.requested_keys(key))
            self.choose_arrays({name: ArrayHeader(array.shape, array.dtype) for name, array in arrays.items()}, key)

            chosen = [arrays[name] for name in self.keys]
            self._uses_other_files = any(_lies_outside(array, file) for array in chosen)
            if self._uses_other_files and is_remote:
                raise Error(_NOT_AT_URL)
            for array in chosen:
                check_readable(array)
            self._cache_sizes = [_chunk_cache_size(array, self.stacked) for array in chosen]
        self.omissions = [("HDF5 links that lead nowhere", f"'{link}' in {self.name}") for link in broken_links]

    def stamp(self) -> int:
        """Return no stamp if the values lie in other files, which can change while this one stays the same."""
        return 0 if self._uses_other_files else super().stamp()

    def read(self, rows: range) -> Rows:
        with kept_open(self, self._open_arrays) as (arrays, missing_rows_of):
            samples = self.copy_rows(rows, arrays)
            for key, array, values in zip(self.keys, arrays, samples.arrays.values(), strict=True):
                # Looking for gaps is slow at a URL, so it waits for a sample that is nothing but filler.
                if array.is_virtual or _has_sample_of_filler(values, array):
                    in_array = missing_rows_of(key)
                    is_missing = in_array[rows.start : rows.stop] if self.stacked else in_array.all()
                    problem = f"The array '{key}' has no values stored for this sample. Write them, or leave it out."
                    samples.problems |= dict.fromkeys(np.flatnonzero(is_missing).tolist(), problem)
            return samples

    def _open_file(self, stack: ExitStack) -> h5py.File:
        with suppress(ImportError):
            import_module("hdf5plugin")  # which gives HDF5 its filters
        source = stack.enter_context(open_file(self.path)) if isinstance(self.path, Remote) else self.path
        return stack.enter_context(h5py.File(source, "r"))

    def _open_arrays(self, stack: ExitStack) -> tuple[list[h5py.Dataset], Callable[[str], np.ndarray]]:
        """Return the chosen arrays, and a function that gives each one's missing rows by its key."""
        file = self._open_file(stack)
        arrays = []
        for key, cache_size in zip(self.keys, self._cache_sizes, strict=True):
            access = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
            access.set_chunk_cache(cache_size.slots, cache_size.nbytes, 0.75)  # the last is HDF5's default policy
            array = h5py.Dataset(h5py.h5d.open(file.id, key.encode(), access), readonly=True)
            stack.callback(array.id.close)  # it may lie in another file
            arrays.append(array)
        return arrays, cache(lambda key: missing_rows(file[key]))


def _find_arrays(file: h5py.File, requested_keys: list[str]) -> tuple[dict[str, h5py.Dataset], list[str]]:
    """Return the file's arrays by their keys, and the links that lead nowhere.

    Such a link is an error if it is requested, or if the file has no arrays.
    """
    members = dict(_walk(file, seen={file}))
    for key in requested_keys:  # which may be a second name of its array, and the walk gives only the first
        member = follow_link(file, key)
        if member is not None:
            members[key] = member
    broken_links = [key for key, member in members.items() if member is None]
    arrays = {key: member for key, member in members.items() if getattr(member, "shape", None) is not None}
    if broken_links and (not arrays or set(broken_links) & set(requested_keys)):
        links = ", ".join(broken_links[:10])
        raise Error(f"The link '{links}' leads nowhere. Put back the file or array it points to.")
    return arrays, broken_links


def _walk(group: h5py.Group, seen: set[h5py.HLObject], prefix: str = "") -> Iterator[tuple[str, h5py.Dataset | None]]:
    """Yield each array once with its key, also those behind links, and None for a link that leads nowhere."""
    for name in group:
        key = prefix + name
        member = follow_link(group, name)
        if member is None:
            yield key, None
        elif member not in seen:
            seen.add(member)
            if isinstance(member, h5py.Group):
                yield from _walk(member, seen, prefix=f"{key}/")
            else:
                yield key, member


def _has_external_link(file: h5py.File) -> bool:
    def stop_if_external(name: str, link: object) -> bool | None:
        return True if isinstance(link, h5py.ExternalLink) else None  # h5py goes on as long as it gets None

    return bool(file.visititems_links(stop_if_external))


def _lies_outside(array: h5py.Dataset, file: h5py.File) -> bool:
    """Tell whether an array's values may be stored in another file than this one."""
    return bool(array.is_virtual or array.external or array.file.filename != file.filename)


def _has_sample_of_filler(samples: np.ndarray, array: h5py.Dataset) -> bool:
    """Tell whether a sample holds only the value that HDF5 gives where nothing was written."""
    is_filler = (samples == array.fillvalue).reshape(len(samples), -1)
    return bool(is_filler.all(axis=1).any())


def _chunk_cache_size(array: h5py.Dataset, stacked: bool) -> _ChunkCacheSize:
    """Make room for the chunks of two runs of samples, so that a chunk is not unpacked again for each sample."""
    if not (array.chunks and stacked):
        return _ChunkCacheSize(slots=521, nbytes=2**20)  # HDF5's defaults
    chunks_along_axes = [math.ceil(size / side) for size, side in zip(array.shape[1:], array.chunks[1:], strict=True)]
    chunk_count = 2 * math.prod(chunks_along_axes)
    chunk_bytes = math.prod(array.chunks) * array.dtype.itemsize
    return _ChunkCacheSize(
        slots=min(10**6, 100 * chunk_count) + 1, nbytes=min(_MAX_CACHE_BYTES, chunk_count * chunk_bytes)
    )
