"""Open a model's HDF5 file safely, since its links and arrays could lead to any other file on the machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from lrp._base.errors import Error
from lrp._io.models.advice import TRUST


@contextmanager
def open_hdf5(path: Path, trust: bool, owner: Path | None = None) -> Iterator[h5py.File]:
    """Open the file for reading. Unless it is trusted, everything in it must be stored in the file itself.

    `owner` is the name for messages, if the file was unpacked from another.
    """
    with h5py.File(path, "r") as file:
        if not trust:
            name = _first_outside_reference(file)
            if name is not None:
                raise Error(f"{owner or path} refers to another file at '{name}', which loading would read. {TRUST}")
        yield file


def _first_outside_reference(file: h5py.File) -> str | None:
    """Return the name of a link or an object that may lead to another file, or None. No link is followed for it."""
    links: list[tuple[bytes, int]] = [(b"/", h5py.h5l.TYPE_HARD)]
    file.id.links.visit(lambda name, link: links.append((name, link.type)), info=True)
    # A soft link stays inside the file, unless it goes through another kind of link, and so these come first.
    for name, kind in links:
        if kind not in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT):
            return name.decode(errors="replace")
    for name, kind in links:
        if kind == h5py.h5l.TYPE_HARD and _may_refer_outside(file[name]):
            return name.decode(errors="replace")
    return None


def _may_refer_outside(item: h5py.HLObject) -> bool:
    """Tell whether an array or a group could bring in values from another file."""
    if isinstance(item, h5py.Dataset) and (item.external or item.is_virtual):
        return True
    # Weights are looked up by what attributes say, and a reference there can reach an array that has no name.
    return any(item.attrs.get_id(name).get_type().detect_class(h5py.h5t.REFERENCE) for name in item.attrs)
