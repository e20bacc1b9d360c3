"""Find out whether the values of an HDF5 array exist.

For those that do not, HDF5 silently gives zeros or another filler. The values of a virtual array lie in other arrays,
its sources, which may be missing or unwritten in their turn.
"""

import os
from typing import NamedTuple

import h5py
import numpy as np

from lrp._base.errors import Error


class _VirtualSource(NamedTuple):
    """A _VirtualSource describes an array from which a virtual array takes values."""

    shape: tuple[int, ...]
    missing_rows: np.ndarray


# The sources by file and key. A source is None while it is being checked, which ends a circle of virtual arrays.
_CheckedSources = dict[tuple[str, str], _VirtualSource | None]


def follow_link(group: h5py.Group, key: str) -> h5py.HLObject | None:
    """Return the member of this name, or None for a link that leads nowhere."""
    try:
        return group[key]
    except (KeyError, RuntimeError):  # the second, for links in a circle
        return None


def check_readable(array: h5py.Dataset) -> None:
    """Refuse an array that needs a filter, a file or another array that is not there."""
    _check_filters(array)
    _check_raw_files(array)
    if array.is_virtual:
        _missing_virtual_rows(array, checked={})


def missing_rows(array: h5py.Dataset, checked: _CheckedSources | None = None) -> np.ndarray:
    """Tell for each place along the first axis whether nothing was written there.

    This reads the index of all chunks.
    """
    if array.is_virtual:
        return _missing_virtual_rows(array, checked or {})
    status = array.id.get_space_status()
    length = array.shape[0] if array.shape else 1
    missing = np.full(length, status != h5py.h5d.SPACE_STATUS_ALLOCATED)
    if array.chunks and status == h5py.h5d.SPACE_STATUS_PART_ALLOCATED:
        starts: set[int] = set()
        array.id.chunk_iter(lambda chunk: starts.add(chunk.chunk_offset[0]))
        for start in starts:
            missing[start : start + array.chunks[0]] = False
    return missing


def _check_filters(array: h5py.Dataset) -> None:
    """Refuse an array that was compressed with a filter that is not installed."""
    properties = array.id.get_create_plist()
    for index in range(properties.get_nfilters()):
        number, _flags, _options, name = properties.get_filter(index)
        if not h5py.h5z.filter_avail(number):
            title = name.decode(errors="replace").partition(";")[0] or "unnamed"
            raise Error(
                f"The array '{array.name}' needs HDF5's filter {number} ({title}). "
                "Install hdf5plugin, or set HDF5_PLUGIN_PATH to the filter's folder."
            )


def _check_raw_files(array: h5py.Dataset) -> None:
    """Refuse an array whose raw files are missing or cut short.

    With external storage, the array's bytes fill a part of each of these files in turn.
    """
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


def _missing_virtual_rows(array: h5py.Dataset, checked: _CheckedSources) -> np.ndarray:
    """Tell for each row of a virtual array whether it has no source, or one that is too short or was never written."""
    length = array.shape[0] if array.shape else 1
    has_source = np.zeros(length, bool)
    is_faulty = np.zeros(length, bool)
    for mapping in array.virtual_sources():
        rows = _selected_rows(mapping.vspace, length)
        has_source[rows] = True
        source = _check_source(array, mapping.file_name, mapping.dset_name, checked)
        if source is None:
            continue
        source_rows = _selected_rows(mapping.src_space, len(source.missing_rows))
        if mapping.src_space.get_select_type() == h5py.h5s.SEL_ALL:
            is_short = np.prod(source.shape) < mapping.vspace.get_select_npoints()
        else:
            is_short = source_rows.max(initial=0) >= len(source.missing_rows)
        if is_short:
            is_faulty[rows] = True
        elif len(source_rows) == len(rows):
            is_faulty[rows] |= source.missing_rows[source_rows]
        else:
            is_faulty[rows] |= source.missing_rows[source_rows].all()
    return is_faulty | ~has_source


def _check_source(array: h5py.Dataset, file_name: str, key: str, checked: _CheckedSources) -> _VirtualSource | None:
    """Check that a source of a virtual array can be read, and describe it.

    The result is None for a series of files, whose names have a % for the number, and for a source in a circle.
    """
    if "%" in file_name or "%" in key:
        return None
    path = _find_source_file(array, file_name)
    if (path, key) not in checked:
        checked[path, key] = None
        with h5py.File(path, "r") as file:
            source = follow_link(file, key)
            if not isinstance(source, h5py.Dataset):
                raise Error(
                    f"Part of the array '{array.name}' is '{key}' in {file_name}, which is missing. Put it back."
                )
            _check_filters(source)
            _check_raw_files(source)
            checked[path, key] = _VirtualSource(source.shape, missing_rows(source, checked))
    return checked[path, key]


def _find_source_file(array: h5py.Dataset, file_name: str) -> str:
    """Return the path of a file that a virtual array names. A dot stands for the array's own file."""
    if file_name == ".":
        return array.file.filename
    folder = os.path.dirname(array.file.filename)
    for path in (os.path.join(folder, file_name), file_name, os.path.join(folder, os.path.basename(file_name))):
        if os.path.isfile(path):
            return path
    raise Error(f"Part of the array '{array.name}' lies in {file_name}, which is missing. Put that file back.")


def _selected_rows(space: h5py.h5s.SpaceID, length: int) -> np.ndarray:
    """Return the places along the first axis that a selection touches. One that is unlimited ends at `length`."""
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        return np.arange(length)
    if not space.is_regular_hyperslab():
        first, last = space.get_select_bounds()
        return np.arange(first[0], last[0] + 1)
    # Along the first axis, there are `count` blocks of `block` rows, which begin `stride` rows apart.
    start, stride, count, block = (by_axis[0] for by_axis in space.get_regular_hyperslab())
    if block == h5py.h5s.UNLIMITED:
        return np.arange(start, length)
    if count == h5py.h5s.UNLIMITED:
        rows = np.arange(start, length)
        return rows[(rows - start) % stride < block]
    block_starts = start + stride * np.arange(count)
    return np.add.outer(block_starts, np.arange(block)).ravel()
