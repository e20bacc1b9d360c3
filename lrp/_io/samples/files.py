"""List the input files, in a fixed order, and open each in its format."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lrp._base.errors import Error
from lrp._base.urls import is_url, parse_url
from lrp._io.driver import Options, UnreachableError
from lrp._io.messages import Say, abridged, printable, reason
from lrp._io.parallel import Result, overlapped
from lrp._io.samples import formats
from lrp._io.samples.omissions import Omissions
from lrp._io.samples.origins import File, Unreadable
from lrp._io.samples.remote import Remote, open_file
from lrp._io.samples.search import Found, search
from lrp._io.samples.spec import Hints, Spec

_HEATMAP_MARK = b"tEXtSoftware\0lrp"  # in the header of a PNG, so that it is known in any folder and by any name


@dataclass(frozen=True)
class Listing:
    """A Listing has the input files, before it is known what the model takes."""

    names: list[str]  # their paths as the user gave them
    given_singly: frozenset[str]  # those that did not come from a folder or a glob
    omissions: Omissions

    def open(self, specs: tuple[Spec, ...], hints: Hints, say: Say = lambda _: None) -> list[File]:
        """Open the files for a model with these inputs, without reading their samples."""
        base = os.getcwd()
        opened = []

        def open_ahead(name: str) -> tuple[Hints, File]:
            assumed = hints
            return assumed, _open(base, name, specs, assumed)

        for assumed, file in _for_each(open_ahead, self._fitting(specs[0])):
            if assumed != hints:  # It was opened ahead of its turn, and did not know what those before it settled.
                file = _open(base, file.name, specs, hints)
            opened.append(file)
            for kind, where in file.omissions:
                self.omissions.add(kind, where)
            if file.hints.headings != hints.headings:
                say(f"Columns: {abridged(file.hints.headings)}")
            if file.hints.sampling_rate != hints.sampling_rate:
                say(f"Sound: {file.hints.sampling_rate} Hz, from -1 to 1")
            hints = file.hints
        return opened

    def dtypes(self, spec: Spec, hints: Hints) -> Iterator[np.dtype]:
        """Yield the types of the values in the files that such an input could take."""
        for name in self.names:
            file_class = formats.format_of(name)
            if file_class and not _misfit(name, spec):
                yield file_class.reader_for(name, (spec,)).dtype  # which holds even if the file does not open
                yield _open(os.getcwd(), name, (spec,), hints).dtype

    def _fitting(self, spec: Spec) -> list[str]:
        """Return the files that the model can take. A table of labels that lies among images is passed over."""
        misfits = {name: _misfit(name, spec) for name in self.names if name not in self.given_singly}
        fitting = [name for name in self.names if not misfits.get(name)]
        if not fitting:  # then each fails, and says why
            return self.names
        for name in self.names:
            if misfits.get(name):
                self.omissions.add(misfits[name], name)
        return fitting


def find(
    patterns: Iterable[str | os.PathLike], leave_out: Iterable[str | os.PathLike] = (), options: Options = None
) -> Listing:
    """List the input files. Folders and globs count what they pass over, except the paths in `leave_out`."""
    left_out = {parse_url(path).whole if is_url(path) else os.path.realpath(path) for path in leave_out}
    parsed = list(map(_parsed, patterns))
    names: list[str] = []
    given_singly = set()
    omissions = Omissions()
    searches = _for_each(lambda pattern: search(pattern, left_out, options), parsed)
    for pattern, found in zip(parsed, searches, strict=True):
        if isinstance(found, str):
            names.append(found)
            given_singly.add(found)
        else:
            names += _inputs_among(found, pattern, omissions)
    if not names:
        raise Error(f"There are no inputs. Give {formats.titles()}.")
    for file_class in filter(None, dict.fromkeys(map(formats.format_of, names))):
        file_class.check_installed()
    return Listing(_told_apart(names), frozenset(given_singly), omissions)


def _parsed(pattern: str | os.PathLike) -> str:
    """Return a local path, or a `SafeUrl`."""
    text = os.fspath(pattern).removeprefix("file://")
    return parse_url(text.rstrip("/")) if is_url(text) else os.path.expanduser(text)


def _inputs_among(found: Found, pattern: str, omissions: Omissions) -> list[str]:
    """Return the files of a folder or glob that hold samples, and count the others."""
    inputs = []
    kinds = _for_each(lambda path: found[path] or _omission(path, pattern), list(found))
    for path, kind in zip(found, kinds, strict=True):
        if kind:
            omissions.add(kind, path)
        else:
            inputs.append(path)
    if not inputs:
        problem = f"{printable(pattern)} has no files that can be read. Give {formats.titles()}."
        raise Error(f"{problem}\n{omissions}".strip())
    return inputs


def _told_apart(names: list[str]) -> list[str]:
    """Number the URLs that differ only in what is hidden, as in `cat (1).png` and `cat (2).png`."""
    numbers = defaultdict[str, dict[str, int]](dict)  # by the name, and then by the whole URL
    for name in names:
        if isinstance(name, Remote):
            namesakes = numbers[str(name)]
            namesakes.setdefault(name.whole, len(namesakes) + 1)

    def numbered(name: str) -> str:
        if not isinstance(name, Remote) or len(numbers[str(name)]) == 1:
            return name
        suffix = next(filter(name.lower().endswith, formats.by_suffix()), "")
        end = len(name) - len(suffix)
        return name.renamed(f"{name[:end]} ({numbers[str(name)][name.whole]}){name[end:]}")

    return list(map(numbered, names))


def _omission(path: str, pattern: str) -> str:
    """Return what to call a file that is passed over, or an empty string for an input."""
    name = path.lower()
    file_class = formats.format_of(path)
    if file_class is None and name.endswith((".heic", ".heif")):
        return "HEIC photographs, which must be converted to JPEG first"
    if file_class is None:
        return "files of other kinds"
    if not (name.endswith(file_class.suffixes) or pattern.lower().endswith(file_class.suffixes_if_named)):
        return "files of other kinds"
    return "earlier heatmaps" if name.endswith(".png") and _is_heatmap(path) else ""


def _is_heatmap(path: str) -> bool:
    if not _is_file(path):
        return False
    try:
        with open_file(path, 256) as stream:
            return _HEATMAP_MARK in stream.read(256)
    except UnreachableError:
        raise
    except (OSError, Error):  # it fails later, as a sample
        return False


def _misfit(path: str, spec: Spec) -> str:
    """Return what to call this file if the input cannot take its format, and else an empty string."""
    file_class = formats.format_of(path)
    return file_class.misfit(spec) if file_class and path.lower().endswith(file_class.suffixes) else ""


def _for_each(function: Callable[[str], Result], paths: Sequence[str]) -> Iterator[Result]:
    """Call the function on each path, and on several at a time if that waits for a server."""
    return overlapped(function, paths) if any(map(is_url, paths)) else map(function, paths)


def _is_file(path: str) -> bool:
    return isinstance(path, Remote) or os.path.isfile(path)


def _open(base: str, name: str, specs: tuple[Spec, ...], hints: Hints) -> File:
    """Open a file in its format. One that does not open keeps its place, with the reason."""
    try:
        if not _is_file(name):
            raise Error("This is a broken link, or no ordinary file. Replace it with the file itself.")
        file_class = formats.format_of(name)
        if file_class is None:
            raise Error(f"Files of this kind cannot be read. Give {formats.titles()}.")
        file_class = file_class.reader_for(name, specs)
        if len(specs) > 1 and not file_class.has_named_arrays:
            able = formats.titles(each for each in formats.by_suffix().values() if each.has_named_arrays)
            arrays = ", ".join(spec.name for spec in specs)
            raise Error(f"The model has several inputs. Give an {able} file with the arrays {arrays}.")
        file = file_class(base, name, specs, hints)
        file.open()
        return file
    except UnreachableError:
        raise
    except Exception as error:
        return Unreadable(base, name, specs, hints, reason(error))
