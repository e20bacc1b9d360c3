"""A module for each file format, with a subclass of `File` that has `suffixes`. Each is found by itself."""

import inspect
import pkgutil
from collections.abc import Iterable
from functools import cache
from importlib import import_module

from lrp._io.samples.samples import File


@cache
def by_suffix() -> dict[str, type[File]]:
    """The longest suffix comes first, so that .nii.gz goes before .gz."""
    found: dict[str, type[File]] = {}
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        for _, kind in inspect.getmembers(import_module(module.name), _is_format):
            for suffix in (*kind.suffixes, *kind.suffixes_if_named):
                if found.setdefault(suffix, kind) is not kind:
                    raise TypeError(f"Both {found[suffix].__name__} and {kind.__name__} claim {suffix} files.")
    return {suffix: found[suffix] for suffix in sorted(found, key=len, reverse=True)}


def of(path: str) -> type[File] | None:
    name = path.lower()
    return next((kind for suffix, kind in by_suffix().items() if name.endswith(suffix)), None)


def titles(kinds: Iterable[type[File]] = ()) -> str:
    """These formats, or else all, for a message."""
    *others, last = sorted({kind.title for kind in kinds or by_suffix().values()}, key=str.casefold)
    return f"{', '.join(others)} or {last}" if others else last


def _is_format(member: object) -> bool:
    return isinstance(member, type) and issubclass(member, File)
