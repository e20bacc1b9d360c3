"""Whether the values of an HDF5 array exist. For those that do not, HDF5 silently gives zeros or another filler."""

import os

import h5py
import numpy as np

from lrp._base.errors import Error

# For each source of a virtual array, by file and name: its shape and missing rows, or None while it is being checked.
Sources = dict[tuple[str, str], tuple[tuple[int, ...], np.ndarray] | None]


def follow(group: h5py.Group, key: str) -> h5py.HLObject | None:
    """The member of this name, or None for a link that leads nowhere."""
    try:
        return group[key]
    except (KeyError, RuntimeError):  # the second, for links in a circle
        return None


def check_readable(array: h5py.Dataset) -> None:
    """Refuse an array that needs a filter, a file or another array that is not there."""
    _check_filters(array)
    _check_raw_files(array)
    if array.is_virtual:
        _missing_virtual_rows(array, {})


def missing_rows(array: h5py.Dataset, sources: Sources | None = None) -> np.ndarray:
    """For each place along the first axis, whether nothing was written there. This reads the index of all chunks."""
    if array.is_virtual:
        return _missing_virtual_rows(array, sources or {})
    status = array.id.get_space_status()
    missing = np.full(array.shape[:1] or 1, status != h5py.h5d.SPACE_STATUS_ALLOCATED)
    if array.chunks and status == h5py.h5d.SPACE_STATUS_PART_ALLOCATED:
        starts: set[int] = set()
        array.id.chunk_iter(lambda chunk: starts.add(chunk.chunk_offset[0]))
        for start in starts:
            missing[start : start + array.chunks[0]] = False
    return missing


def _check_filters(array: h5py.Dataset) -> None:
    made = array.id.get_create_plist()
    for number, *_, name in map(made.get_filter, range(made.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            title = name.decode(errors="replace").partition(";")[0] or "unnamed"
            raise Error(
                f"The array '{array.name}' needs HDF5's filter {number} ({title}). "
                "Install hdf5plugin, or set HDF5_PLUGIN_PATH to the filter's folder."
            )


def _check_raw_files(array: h5py.Dataset) -> None:
    """With external storage, the array's bytes fill a part of each of these files in turn."""
    remaining = array.nbytes
    for name, offset, size in array.external or ():
        needed = min(size, remaining)
        remaining -= needed
        path = os.path.join(os.fsdecode(array.id.get_access_plist().get_efile_prefix()), name)
        if needed and not os.path.isfile(path):
            raise Error(
                f"Part of the array '{array.name}' lies in {os.path.abspath(path)}, which is missing. "
                "Put that file back, or set HDF5_EXTFILE_PREFIX to its folder."
            )
        if needed and os.path.getsize(path) < offset + needed:
            raise Error(f"Part of the array '{array.name}' lies in {path}, which is cut short. Copy that file again.")


def _missing_virtual_rows(array: h5py.Dataset, sources: Sources) -> np.ndarray:
    """The rows that have no source, or whose source is too short or was never written."""
    length = array.shape[0] if array.shape else 1
    mapped = np.zeros(length, bool)
    faulty = np.zeros(length, bool)
    for source in array.virtual_sources():
        rows = _selected_rows(source.vspace, length)
        mapped[rows] = True
        if (found := _source(array, source.file_name, source.dset_name, sources)) is None:
            continue
        shape, missing = found
        taken = _selected_rows(source.src_space, len(missing))
        if source.src_space.get_select_type() == h5py.h5s.SEL_ALL:
            is_short = np.prod(shape) < source.vspace.get_select_npoints()
        else:
            is_short = taken.max(initial=0) >= len(missing)
        if is_short:
            faulty[rows] = True
        else:
            faulty[rows] |= missing[taken] if len(taken) == len(rows) else missing[taken].all()
    return faulty | ~mapped


def _source(array: h5py.Dataset, name: str, key: str, sources: Sources) -> tuple[tuple[int, ...], np.ndarray] | None:
    """A source's shape and missing rows. It is None for a series of files, whose names have a % for the number."""
    if "%" in name + key:
        return None
    here = array.file.filename
    folder = os.path.dirname(here)
    places = os.path.join(folder, name), name, os.path.join(folder, os.path.basename(name))
    path = here if name == "." else next(filter(os.path.isfile, places), None)
    if path is None:
        raise Error(f"Part of the array '{array.name}' lies in {name}, which is missing. Put that file back.")
    if (path, key) not in sources:
        sources[path, key] = None
        with h5py.File(path, "r") as file:
            if not isinstance(part := follow(file, key), h5py.Dataset):
                raise Error(f"Part of the array '{array.name}' is '{key}' in {name}, which is missing. Put it back.")
            _check_filters(part)
            _check_raw_files(part)
            sources[path, key] = part.shape, missing_rows(part, sources)
    return sources[path, key]


def _selected_rows(space: h5py.h5s.SpaceID, length: int) -> np.ndarray:
    """The places along the first axis that a selection touches. One that is unlimited ends at `length`."""
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        return np.arange(length)
    if not space.is_regular_hyperslab():
        first, last = space.get_select_bounds()
        return np.arange(first[0], last[0] + 1)
    start, stride, count, block = (axes[0] for axes in space.get_regular_hyperslab())
    if block == h5py.h5s.UNLIMITED:
        return np.arange(start, length)
    if count == h5py.h5s.UNLIMITED:
        rows = np.arange(start, length)
        return rows[(rows - start) % stride < block]
    return np.add.outer(start + stride * np.arange(count), np.arange(block)).ravel()
