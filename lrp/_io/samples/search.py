"""Find what a path, a URL, a glob or a folder holds, in an order that is the same on a disk and at a URL."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

from lrp._base.errors import Error
from lrp._base.urls import SafeUrl, parse_url, without_secrets
from lrp._io.driver import Driver, FileInfo, Options
from lrp._io.marks import OUTPUT_MARK
from lrp._io.messages import printable
from lrp._io.samples import formats
from lrp._io.samples.remote import Remote

# For each file, and each folder that is not entered, why it is passed over. That is empty for a possible input.
Found = dict[str, str]

_OUTPUTS = "earlier exports and Zarr stores"
_HIDDEN = "hidden files and folders"
_SEEN_BEFORE = "second names of folders that were read"
_IN_OUTPUT = re.compile(rf"(?P<output>.+?)/({re.escape(OUTPUT_MARK)}/|zarr\.json$)")


def search(pattern: str, left_out: set[str], options: Options) -> str | Found:
    """Return the file of this name, or else what the folder or glob holds."""
    if isinstance(pattern, SafeUrl):
        return _search_url(pattern, left_out, options)
    if os.path.lexists(pattern) and not os.path.isdir(pattern):
        return _tidy(pattern)
    matches = [pattern] if os.path.isdir(pattern) else sorted(glob.glob(pattern, recursive=True), key=_natural)
    if not matches:
        raise Error(
            f"There is no file or folder {printable(without_secrets(pattern))}. Check the path, from {os.getcwd()}."
        )
    seen: dict[str, str] = {}
    found = Found()
    for match in matches:
        output = None if match == pattern else _output_around(match)
        if output is None:
            found |= {_tidy(path): omission for path, omission in _walk(match, left_out, seen)}
        elif os.path.realpath(output) not in left_out:
            found[_tidy(output)] = _OUTPUTS
    return found


def _walk(path: str, left_out: set[str], seen: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the items of `Found` below a path. `seen` has the name of each entered folder, by its real path."""
    real = os.path.realpath(path)
    if not os.path.isdir(path):
        if real not in left_out:
            yield path, ""
        return
    if seen and (real in left_out or seen.get(real) == _tidy(path)):  # a glob also matches what its folders hold
        return
    if real in seen or (seen and _is_output(path)):  # links can form a loop
        yield path, _SEEN_BEFORE if real in seen else _OUTPUTS
        return
    seen[real] = _tidy(path)
    try:
        entries = sorted((entry.name for entry in os.scandir(path)), key=_natural)
    except OSError as error:
        raise Error(
            f"The folder {printable(path)} cannot be listed: {error.strerror}. Check its permissions."
        ) from error
    for name in entries:
        child = os.path.join(path, name)
        if os.path.join(real, name) in left_out:
            continue
        if _is_hidden(name):
            yield child, _HIDDEN
        elif os.path.isdir(child):
            yield from _walk(child, left_out, seen)
        else:
            yield child, ""


def _search_url(url: SafeUrl, left_out: set[str], options: Options) -> str | Found:
    """Search one listing of everything below the folder, or below the part before the first wildcard."""
    driver = Driver(url, options)
    root = driver.root
    listing: dict[str, FileInfo] = {}
    with suppress(FileNotFoundError):
        info = driver.request("info", root)
        if info["type"] == "file":
            return Remote.listed(url, options, info, formats.by_suffix())
        listing = driver.request("find", root, detail=True)
    top = root
    wanted = re.compile("")
    if not listing and glob.has_magic(root):
        from fsspec.utils import glob_translate

        top = re.split(r"[*?[]", root)[0].rpartition("/")[0]
        wanted = re.compile(glob_translate(root[len(top) :]))
        with suppress(FileNotFoundError):
            listing = driver.request("find", top, detail=True)
    folder = parse_url(url.whole.removesuffix(root[len(top) :]))
    inside = {path.removeprefix(top): info for path, info in listing.items() if not path.endswith("/")}
    found = _found_in(folder, inside, wanted, left_out, options)
    if not found:
        raise Error(f"There is no file or folder {url}. Check the URL and the storage options.")
    return found


def _found_in(
    folder: SafeUrl, inside: dict[str, FileInfo], wanted: re.Pattern[str], left_out: set[str], options: Options
) -> Found:
    """Pick from the listing of a folder at a URL what `_walk` would yield for the `wanted` paths."""
    outputs = {mark["output"] for mark in map(_IN_OUTPUT.match, inside) if mark}

    def order(path: str) -> list[tuple[list[int | str], str]]:
        # This is as on a disk, since a file of targets may go by it: by what the glob matches, then folder by folder.
        matched = next(filter(wanted.match, _steps_to(path)), "")
        return [_natural(part) for part in (matched, *path.split("/"))]

    found = Found()
    for path in sorted(inside, key=order):
        steps = _steps_to(path)
        if not any(map(wanted.match, steps)) or left_out.intersection(folder.whole + step for step in steps):
            continue
        closed = next((step for step in steps if step in outputs or _is_hidden(step.rpartition("/")[2])), None)
        if closed:
            found[folder.joined(closed)] = _OUTPUTS if closed in outputs else _HIDDEN
        else:
            found[Remote.listed(folder.joined(path), options, inside[path], formats.by_suffix())] = ""
    return found


def _steps_to(path: str) -> list[str]:
    """Return the folders above a path that begins with a slash, and the path itself."""
    return list(accumulate(path.split("/"), "{}/{}".format))[1:]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name == "__MACOSX"


def _is_output(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in (OUTPUT_MARK, "zarr.json"))


def _output_around(path: str) -> str | None:
    """Return the store or export that this path is, or lies in."""
    folder = path if _is_output(path) else os.path.dirname(path) or os.curdir
    if not _is_output(folder):
        return None
    while os.path.dirname(folder) not in ("", folder) and _is_output(os.path.dirname(folder)):
        folder = os.path.dirname(folder)
    return folder


def _tidy(path: str) -> str:
    return path if ".." in path else os.path.normpath(path)  # after a link, .. is not the folder before it


def _natural(name: str) -> tuple[list[int | str], str]:
    """Return a key that sorts 2.png before 10.png."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))], name
