"""From paths, globs and folders to the files in them, in a fixed order."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from lrp._errors import Error
from lrp._readers import arrays, images, tables, volumes
from lrp._readers.origin import File, Unreadable, printable, reason
from lrp._readers.spec import Hints, Spec

_Opener = Callable[[str, str, Sequence[Spec], Hints], File]
_OPENERS: dict[str, _Opener] = {
    ".npy": arrays.open_npy,
    ".npz": arrays.open_npz,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), arrays.open_hdf5),
    **dict.fromkeys(images.SUFFIXES, images.open_image),
    **dict.fromkeys(volumes.SUFFIXES, volumes.open_volume),
    **dict.fromkeys(tables.SUFFIXES, tables.open_table),
}
_ONLY_BY_NAME = (".txt", ".dat")  # in a folder, these are more often notes than tables
_TABLES = (*tables.SUFFIXES, *_ONLY_BY_NAME)
_KNOWN = "images, .npy, .npz, HDF5, NIfTI or CSV"

OUTPUT_MARK = ".lrp"  # in a folder of maps, which is never searched for inputs


@dataclass(frozen=True)
class Listing:
    labels: list[str]
    named: frozenset[str]  # those that were given one by one
    ignored: int  # files of other kinds

    def open(self, specs: Sequence[Spec], hints: Hints, say: Callable[[str], None] = lambda _: None) -> list[File]:
        """The files' samples, unread. A table of labels that lies among images is passed over."""
        base, labels = os.getcwd(), self.labels
        if not tables.takes_tables(specs[0]):
            others = [label for label in labels if label in self.named or not label.lower().endswith(tables.SUFFIXES)]
            labels = others or labels
        elif table := next(
            (label for label in labels if label.lower().endswith(_TABLES) and os.path.isfile(label)), ""
        ):
            hints = replace(hints, headings=tables.headings(table, specs[0], hints))
            if hints.headings:
                say(f"Columns: {', '.join(hints.headings[:12])}{', ...' * (len(hints.headings) > 12)}")
        return [_open(base, label, specs, hints) for label in labels]


def find(patterns: Iterable[str | os.PathLike], leave_out: Iterable[str | os.PathLike] = ()) -> Listing:
    """List the input files. Folders and globs pass over hidden files, earlier output, and what is in `leave_out`."""
    left_out = {os.path.realpath(path) for path in leave_out}
    labels, named, ignored = [], set(), 0
    for pattern in (os.path.expanduser(os.fspath(pattern)) for pattern in patterns):
        if os.path.lexists(pattern) and not os.path.isdir(pattern):
            labels.append(_tidy(pattern))
            named.add(labels[-1])
            continue
        matches = [pattern] if os.path.isdir(pattern) else sorted(glob.glob(pattern, recursive=True), key=_natural)
        if not matches:
            raise Error(f"There is no file or folder {printable(pattern)}. Check the path, from {os.getcwd()}.")
        seen, literal = set[str](), os.path.isdir(pattern)
        found = [
            _tidy(path)
            for match in matches
            if literal or not _is_in_output(match)
            for path in _walk(match, left_out, seen)
        ]
        suffixes = (*_OPENERS, *_ONLY_BY_NAME) if pattern.lower().endswith(_ONLY_BY_NAME) else tuple(_OPENERS)
        usable = [path for path in dict.fromkeys(found) if path.lower().endswith(suffixes)]
        if not usable:
            raise Error(f"{printable(pattern)} has no files that can be read. Give {_KNOWN}.")
        labels += usable
        ignored += len(set(found)) - len(usable)
    if not labels:
        raise Error(f"There are no inputs. Give {_KNOWN}.")
    if any(label.lower().endswith(volumes.SUFFIXES) for label in labels):
        volumes.import_nibabel()
    return Listing(labels, frozenset(named), ignored)


def _walk(path: str, left_out: set[str], seen: set[str]) -> Iterator[str]:
    if not os.path.isdir(path):
        if os.path.realpath(path) not in left_out:
            yield path
        return
    real = os.path.realpath(path)
    if real in seen or (seen and (real in left_out or _is_output(path))):  # links can form a loop
        return
    seen.add(real)
    try:
        entries = sorted((entry.name for entry in os.scandir(path)), key=_natural)
    except OSError as error:
        raise Error(
            f"The folder {printable(path)} cannot be listed: {error.strerror}. Check its permissions."
        ) from error
    for name in entries:
        if name.startswith((".", "~$")) or name == "__MACOSX":
            continue
        child = os.path.join(path, name)
        if os.path.isdir(child):
            yield from _walk(child, left_out, seen)
        elif os.path.join(real, name) not in left_out:
            yield child


def _is_output(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in (OUTPUT_MARK, "zarr.json"))


def _is_in_output(path: str) -> bool:
    return _is_output(path) or _is_output(os.path.dirname(path))


def _tidy(path: str) -> str:
    return path if ".." in path else os.path.normpath(path)  # after a link, .. is not the folder before it


def _natural(name: str) -> tuple[list[int | str], str]:
    """2.png before 10.png."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))], name


def _open(base: str, label: str, specs: Sequence[Spec], hints: Hints) -> File:
    name = label.lower()
    opener = _OPENERS.get(".nii.gz" if name.endswith(".nii.gz") else os.path.splitext(name)[1])
    opener = tables.open_table if name.endswith(_ONLY_BY_NAME) else opener
    try:
        if not os.path.isfile(label):
            raise Error("This is a broken link, or no ordinary file. Replace it with the file itself.")
        if opener is None:
            raise Error(f"Files of this kind cannot be read. Give {_KNOWN}.")
        if len(specs) > 1 and opener not in (arrays.open_npz, arrays.open_hdf5):
            names = ", ".join(spec.name for spec in specs)
            raise Error(f"The model has several inputs. Give an .npz or HDF5 file with the arrays {names}.")
        return opener(base, label, specs, hints)
    except Exception as error:
        return Unreadable(base, label, reason(error))
