"""This package has a module for each format of input files.

A format is a subclass of `File` that has `suffixes`. It is found by itself, and need not be listed anywhere.
"""

import inspect
import pkgutil
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module

from lrp._io.samples.origins import File


@cache
def by_suffix() -> dict[str, type[File]]:
    """Return the format of each known suffix.

    The longest suffix comes first, so that .nii.gz goes before .gz.
    """
    formats: dict[str, type[File]] = {}
    for file_class in _file_classes():
        for suffix in (*file_class.suffixes, *file_class.suffixes_if_named):
            owner = formats.setdefault(suffix, file_class)
            if owner is not file_class:
                raise TypeError(f"Both {owner.__name__} and {file_class.__name__} claim {suffix} files.")
    return {suffix: formats[suffix] for suffix in sorted(formats, key=len, reverse=True)}


def format_of(path: str) -> type[File] | None:
    """Return the format that a path's suffix stands for, or None."""
    name = path.lower()
    for suffix, file_class in by_suffix().items():
        if name.endswith(suffix):
            return file_class
    return None


def titles(file_classes: Iterable[type[File]] = ()) -> str:
    """List these formats, or else all, for a message, as in "CSV, HDF5 or images"."""
    distinct = {file_class.title for file_class in file_classes or by_suffix().values()}
    *others, last = sorted(distinct, key=str.casefold)
    return f"{', '.join(others)} or {last}" if others else last


def _file_classes() -> Iterator[type[File]]:
    """Yield the subclasses of `File` that the modules of this package define or import."""
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        for _, member in inspect.getmembers(import_module(module.name)):
            if isinstance(member, type) and issubclass(member, File):
                yield member
