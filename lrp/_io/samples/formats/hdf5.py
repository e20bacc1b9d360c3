"""Arrays in HDF5 files, also behind links."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from importlib import import_module

import h5py
import numpy as np

from lrp._base.errors import Error
from lrp._io.samples.formats._arrays import ArrayFile
from lrp._io.samples.formats._hdf5_storage import check_readable, follow, missing_rows
from lrp._io.samples.remote import Remote, open_file
from lrp._io.samples.samples import Rows
from lrp._io.samples.unpacking import kept

_CACHE_BYTES = 2**30  # at most, of one array's unpacked chunks
_NOT_AT_URL = "The file refers to other files, which HDF5 does not follow at a URL. Name those, or copy them all here."


class Hdf5(ArrayFile):
    title = "HDF5"
    suffixes = (".h5", ".hdf5", ".hdf")
    has_named_arrays = True

    def open(self) -> None:
        wanted = self.hints.key and self.hints.key.strip("/")
        with ExitStack() as stack:
            file = self._file(stack)
            if isinstance(self.path, Remote) and file.visititems_links(_leads_out):  # h5py would read this file again
                raise Error(_NOT_AT_URL)
            if "model_config" in file.attrs:
                raise Error("This is a Keras model, not data. Give the model first, then the inputs.")
            items, asked_for = dict(_members(file, {file})), self.asked_for(wanted)
            # What is asked for may be a second name of its array.
            items |= {key: item for key in asked_for if (item := follow(file, key)) is not None}
            broken = [key for key, item in items.items() if item is None]
            found = {key: (x.shape, x.dtype) for key, x in items.items() if getattr(x, "shape", None) is not None}
            if broken and (not found or set(broken) & set(asked_for)):
                links = ", ".join(broken[:10])
                raise Error(f"The link '{links}' leads nowhere. Put back the file or array it points to.")
            self.choose(found, wanted)
            chosen = [items[key] for key in self.keys]
            self._lies_elsewhere = any(x.is_virtual or x.external or x.file.filename != file.filename for x in chosen)
            if self._lies_elsewhere and isinstance(self.path, Remote):
                raise Error(_NOT_AT_URL)
            for array in chosen:
                check_readable(array)
            self._caches = [_cache(array, self.stacked) for array in chosen]
        self.omissions = [("HDF5 links that lead nowhere", f"'{key}' in {self.label}") for key in broken]

    def stamp(self) -> int:
        return 0 if self._lies_elsewhere else super().stamp()

    def read(self, rows: range) -> Rows:
        with kept(self, self._arrays) as (arrays, missing_in):
            taken = self.take(rows, arrays)
            for key, array, values in zip(self.keys, arrays, taken.arrays.values(), strict=True):
                # Looking for gaps is slow at a URL, so it waits for a sample that is nothing but filler.
                if array.is_virtual or np.all((values == array.fillvalue).reshape(len(rows), -1), 1).any():
                    missing = missing_in(key)[rows.start : rows.stop] if self.stacked else missing_in(key).all()
                    problem = f"The array '{key}' has no values stored for this sample. Write them, or leave it out."
                    taken.problems |= dict.fromkeys(np.flatnonzero(missing).tolist(), problem)
            return taken

    def _file(self, stack: ExitStack) -> h5py.File:
        with suppress(ImportError):
            import_module("hdf5plugin")  # which gives HDF5 its filters
        source = stack.enter_context(open_file(self.path)) if isinstance(self.path, Remote) else self.path
        return stack.enter_context(h5py.File(source, "r"))

    def _arrays(self, stack: ExitStack) -> tuple[list[h5py.Dataset], Callable[[str], np.ndarray]]:
        """The chosen arrays, and a function that gives each one's missing rows by its key."""
        file = self._file(stack)
        arrays = []
        for key, chunk_cache in zip(self.keys, self._caches, strict=True):
            access = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
            access.set_chunk_cache(*chunk_cache, 0.75)
            arrays.append(h5py.Dataset(h5py.h5d.open(file.id, key.encode(), access), readonly=True))
            stack.callback(arrays[-1].id.close)  # it may lie in another file
        return arrays, cache(lambda key: missing_rows(file[key]))


def _cache(array: h5py.Dataset, stacked: bool) -> tuple[int, int]:
    """Slots and bytes for the chunks of two runs of samples, so that a chunk is not unpacked again for each sample."""
    if not (array.chunks and stacked):
        return 521, 2**20
    count = 2 * math.prod(math.ceil(size / side) for size, side in zip(array.shape[1:], array.chunks[1:], strict=True))
    return min(10**6, 100 * count) + 1, min(_CACHE_BYTES, count * math.prod(array.chunks) * array.dtype.itemsize)


def _leads_out(name: str, link: object) -> bool | None:
    return isinstance(link, h5py.ExternalLink) or None  # None goes on


def _members(group: h5py.Group, seen: set[h5py.HLObject], prefix: str = "") -> Iterator[tuple[str, h5py.Dataset]]:
    """Each array once, also those behind links; None for a link that leads nowhere."""
    for name in group:
        if (item := follow(group, name)) is None:
            yield prefix + name, None
        elif item not in seen:
            seen.add(item)
            yield from (
                _members(item, seen, f"{prefix}{name}/") if isinstance(item, h5py.Group) else [(prefix + name, item)]
            )
