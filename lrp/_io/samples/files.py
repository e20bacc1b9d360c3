"""From paths, URLs, globs and folders to the files in them, in a fixed order."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from lrp._base.errors import Error
from lrp._base.urls import SafeUrl, is_url, parse_url, without_secrets
from lrp._io.driver import Driver, Options, UnreachableError
from lrp._io.marks import OUTPUT_MARK
from lrp._io.messages import abridged, printable, reason
from lrp._io.parallel import overlapped
from lrp._io.samples import formats
from lrp._io.samples.omissions import Omissions
from lrp._io.samples.origins import File, Unreadable
from lrp._io.samples.remote import Remote, open_file
from lrp._io.samples.spec import Hints, Spec

_OUTPUTS, _HIDDEN = "earlier exports and Zarr stores", "hidden files and folders"

_HEATMAP_MARK = b"tEXtSoftware\0lrp"  # in the header of a PNG, so that it is known in any folder and by any name


@dataclass(frozen=True)
class Listing:
    labels: list[str]
    named: frozenset[str]  # those that were given one by one
    omissions: Omissions

    def open(self, specs: tuple[Spec, ...], hints: Hints, say: Callable[[str], None] = lambda _: None) -> list[File]:
        """The files' samples, unread. A table of labels that lies among images is passed over."""
        base, opened = os.getcwd(), []
        misfits = {label: _misfit(label, specs[0]) for label in self.labels if label not in self.named}
        if all(map(misfits.get, self.labels)):  # then each fails, and says why
            misfits = {}
        for label in filter(misfits.get, self.labels):
            self.omissions.add(misfits[label], label)
        labels = [label for label in self.labels if not misfits.get(label)]

        def attempt(label: str) -> tuple[Hints, File]:
            return (assumed := hints), _open(base, label, specs, assumed)

        for assumed, file in _mapper(labels)(attempt, labels):
            # A file that was opened ahead of its turn may not have known what those before it settled.
            opened.append(file := file if assumed == hints else _open(base, file.label, specs, hints))
            for kind, where in file.omissions:
                self.omissions.add(kind, where)
            if file.hints.headings != hints.headings:
                say(f"Columns: {abridged(file.hints.headings)}")
            if file.hints.sampling_rate != hints.sampling_rate:
                say(f"Sound: {file.hints.sampling_rate} Hz, from -1 to 1")
            hints = file.hints
        return opened

    def dtypes(self, spec: Spec, hints: Hints) -> Iterator[np.dtype]:
        """Those of the files that such an input could take."""
        for label in self.labels:
            if (kind := formats.format_of(label)) and not _misfit(label, spec):
                yield kind.reader_for(label, (spec,)).dtype  # which holds even if the file does not open
                yield _open(os.getcwd(), label, (spec,), hints).dtype


def find(
    patterns: Iterable[str | os.PathLike], leave_out: Iterable[str | os.PathLike] = (), options: Options = None
) -> Listing:
    """List the input files. Folders and globs count what they pass over, except the paths in `leave_out`."""
    left_out = {parse_url(path).whole if is_url(path) else os.path.realpath(path) for path in leave_out}
    labels, named, omissions = list[str](), set(), Omissions()
    parsed = list(map(_parsed, patterns))
    mapper = _mapper(parsed)
    searches = mapper(lambda pattern: _search(pattern, left_out, options), parsed)
    for pattern, found in zip(parsed, searches, strict=True):
        if isinstance(found, str):
            labels.append(found)
            named.add(found)
            continue
        before, kinds = len(labels), mapper(lambda path: found[path] or _kind_of_file(path, pattern), found)  # noqa: B023
        for path, kind in zip(found, kinds, strict=True):
            if kind:
                omissions.add(kind, path)
            else:
                labels.append(path)
        if len(labels) == before:
            problem = f"{printable(pattern)} has no files that can be read. Give {formats.titles()}."
            raise Error(f"{problem}\n{omissions}".strip())
    if not labels:
        raise Error(f"There are no inputs. Give {formats.titles()}.")
    for used in filter(None, dict.fromkeys(map(formats.format_of, labels))):
        used.check_installed()
    return Listing(_told_apart(labels), frozenset(named), omissions)


def _parsed(pattern: str | os.PathLike) -> str:
    """A local path, or a `SafeUrl`."""
    text = os.fspath(pattern).removeprefix("file://")
    return parse_url(text.rstrip("/")) if is_url(text) else os.path.expanduser(text)


def _told_apart(labels: list[str]) -> list[str]:
    """Number the URLs that differ only in what is hidden, as in `cat (1).png` and `cat (2).png`."""
    numbers = defaultdict[str, dict[str, int]](dict)  # by the name, and then by the whole URL
    for label in labels:
        if isinstance(label, Remote):
            namesakes = numbers[str(label)]
            namesakes.setdefault(label.whole, len(namesakes) + 1)

    def numbered(label: str) -> str:
        if not isinstance(label, Remote) or len(numbers[str(label)]) == 1:
            return label
        suffix = next(filter(label.lower().endswith, formats.by_suffix()), "")
        end = len(label) - len(suffix)
        return label.renamed(f"{label[:end]} ({numbers[str(label)][label.whole]}){label[end:]}")

    return list(map(numbered, labels))


def _search(pattern: str, left_out: set[str], options: Options) -> str | dict[str, str]:
    """The file of this name; or else what the folder or glob holds, as `_walk` yields it."""
    if isinstance(pattern, SafeUrl):
        return _search_url(pattern, left_out, options)
    if os.path.lexists(pattern) and not os.path.isdir(pattern):
        return _tidy(pattern)
    matches = [pattern] if os.path.isdir(pattern) else sorted(glob.glob(pattern, recursive=True), key=_natural)
    if not matches:
        raise Error(
            f"There is no file or folder {printable(without_secrets(pattern))}. Check the path, from {os.getcwd()}."
        )
    seen, found = dict[str, str](), dict[str, str]()
    for match in matches:
        if output := match != pattern and _output_around(match):
            found |= {} if os.path.realpath(output) in left_out else {_tidy(output): _OUTPUTS}
        else:
            found |= {_tidy(path): kind for path, kind in _walk(match, left_out, seen)}
    return found


def _search_url(url: SafeUrl, left_out: set[str], options: Options) -> str | dict[str, str]:
    """As `_search`, from one listing of everything below the folder, or below the part before the first wildcard."""
    driver = Driver(url, options)
    root = driver.root
    top, listing = root, {}
    with suppress(FileNotFoundError):
        info = driver.request("info", root)
        if info["type"] == "file":
            return Remote.listed(url, options, info, formats.by_suffix())
        listing = driver.request("find", root, detail=True)
    if is_glob := not listing and glob.has_magic(root):
        top = re.split(r"[*?[]", root)[0].rpartition("/")[0]
        with suppress(FileNotFoundError):
            listing = driver.request("find", top, detail=True)
    from fsspec.utils import glob_translate

    folder = parse_url(url.whole.removesuffix(root[len(top) :]))
    found: dict[str, str] = {}
    wanted = re.compile(glob_translate(root[len(top) :]) if is_glob else "")
    inside = {path.removeprefix(top): info for path, info in listing.items() if not path.endswith("/")}
    outputs = {
        mark[1] for path in inside if (mark := re.match(rf"(.+?)/({re.escape(OUTPUT_MARK)}/|zarr\.json$)", path))
    }

    def steps_to(path: str) -> list[str]:
        return list(accumulate(path.split("/"), "{}/{}".format))[1:]  # its folders, and itself

    def order(path: str) -> list:
        """As on a disk, since a file of targets may go by it: by what the glob matches, then folder by folder."""
        return list(map(_natural, (next(filter(wanted.match, steps_to(path)), ""), *path.split("/"))))

    for path in sorted(inside, key=order):
        steps = steps_to(path)
        if any(map(wanted.match, steps)) and not left_out.intersection(folder.whole + step for step in steps):
            if stop := next((step for step in steps if step in outputs or _is_hidden(step.rpartition("/")[2])), None):
                found[folder.joined(stop)] = _OUTPUTS if stop in outputs else _HIDDEN
            else:
                found[Remote.listed(folder.joined(path), options, inside[path], formats.by_suffix())] = ""
    if not found:
        raise Error(f"There is no file or folder {url}. Check the URL and the storage options.")
    return found


def _walk(path: str, left_out: set[str], seen: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each file, and each folder that is not entered, with the kind of omission that it is, if any."""
    real = os.path.realpath(path)
    if not os.path.isdir(path):
        yield from [(path, "")] * (real not in left_out)
        return
    if seen and (real in left_out or seen.get(real) == _tidy(path)):  # a glob also matches what its folders hold
        return
    if real in seen or (seen and _is_output(path)):  # links can form a loop
        yield path, "second names of folders that were read" if real in seen else _OUTPUTS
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


def _kind_of_file(path: str, pattern: str) -> str:
    """Empty for an input."""
    name, kind = path.lower(), formats.format_of(path)
    if kind is None and name.endswith((".heic", ".heif")):
        return "HEIC photographs, which must be converted to JPEG first"
    if kind is None or not (name.endswith(kind.suffixes) or pattern.lower().endswith(kind.suffixes_if_named)):
        return "files of other kinds"
    if name.endswith(".png") and _is_file(path):
        try:
            with open_file(path, 256) as stream:
                return "earlier heatmaps" * (_HEATMAP_MARK in stream.read(256))
        except UnreachableError:
            raise
        except (OSError, Error):  # it fails later, as a sample
            return ""
    return ""


def _misfit(path: str, spec: Spec) -> str:
    kind = formats.format_of(path)
    return kind.misfit(spec) if kind and path.lower().endswith(kind.suffixes) else ""


def _mapper(paths: Iterable[Any]) -> Callable[..., Iterator]:
    return overlapped if any(map(is_url, paths)) else map


def _is_file(path: str) -> bool:
    return isinstance(path, Remote) or os.path.isfile(path)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name == "__MACOSX"


def _is_output(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in (OUTPUT_MARK, "zarr.json"))


def _output_around(path: str) -> str:
    """The store or export that this is, or lies in; else nothing."""
    folder = path if _is_output(path) else os.path.dirname(path) or os.curdir
    if not _is_output(folder):
        return ""
    while (parent := os.path.dirname(folder)) not in ("", folder) and _is_output(parent):
        folder = parent
    return folder


def _tidy(path: str) -> str:
    return path if ".." in path else os.path.normpath(path)  # after a link, .. is not the folder before it


def _natural(name: str) -> tuple[list[int | str], str]:
    """2.png before 10.png."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))], name


def _open(base: str, label: str, specs: tuple[Spec, ...], hints: Hints) -> File:
    try:
        if not _is_file(label):
            raise Error("This is a broken link, or no ordinary file. Replace it with the file itself.")
        if (kind := formats.format_of(label)) is None:
            raise Error(f"Files of this kind cannot be read. Give {formats.titles()}.")
        kind = kind.reader_for(label, specs)
        if len(specs) > 1 and not kind.has_named_arrays:
            able = formats.titles(each for each in formats.by_suffix().values() if each.has_named_arrays)
            names = ", ".join(spec.name for spec in specs)
            raise Error(f"The model has several inputs. Give an {able} file with the arrays {names}.")
        file = kind(base, label, specs, hints)
        file.open()
        return file
    except UnreachableError:
        raise
    except Exception as error:
        return Unreadable(base, label, specs, hints, reason(error))
