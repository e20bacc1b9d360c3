"""Read and write files where an export goes. A file there is either whole or absent, whenever the writer dies."""

from __future__ import annotations

import glob
import os
import posixpath
import shutil
import uuid
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lrp._base.errors import Error, UnfinishedError
from lrp._base.urls import is_url, parse_url, was_url, without_secrets
from lrp._io.driver import Driver, Options, UnreachableError
from lrp._io.parallel import Item, Result, overlapped

PARTIAL = ".lrp-partial"  # the ending of a file that is still being written

Guard = Callable[[], None]  # raises if nothing more may be changed


class Location(ABC):
    """A Location is a folder or a URL. Names are relative to it, with "/" between their parts."""

    guard: Guard | None = None  # called before each change, here and in the folders below

    @abstractmethod
    def __truediv__(self, name: str) -> Location: ...

    @abstractmethod
    def beside(self) -> tuple[Location, str]:
        """Return the folder that holds this one, and this one's name."""

    @abstractmethod
    def read(self, name: str) -> bytes | None: ...

    @abstractmethod
    def _write(self, name: str, content: bytes) -> None: ...

    @abstractmethod
    def _move(self, name: str, to: str) -> None: ...

    @abstractmethod
    def _remove(self, name: str) -> None: ...

    @abstractmethod
    def entries(self) -> list[str]:
        """List what the folder holds, which is nothing if it does not exist."""

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Do what `map` does, for a function that spends its time waiting for this location."""
        return map(function, items)

    def write(self, name: str, content: bytes) -> None:
        with self._writing():
            self._write(name, content)

    def move(self, name: str, to: str) -> None:
        with self._writing():
            self._move(name, to)

    def remove(self, name: str) -> None:
        with self._writing():
            self._remove(name)

    def remove_folder(self, folder: str) -> None:
        self.remove(folder)

    def prune(self, folder: str) -> None:
        """Remove a folder if it is empty."""
        if not (self / folder).entries():
            self.remove_folder(folder)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if self.guard is not None:
            self.guard()
        try:
            yield
        except (OSError, UnreachableError) as error:
            reason = error.reason if isinstance(error, UnreachableError) else error.strerror or error
            raise UnfinishedError(
                f"Writing to {self} failed: {reason}. "
                "Put that right and run the same export again; it goes on where it stopped."
            ) from error

    def sweep(self, only: str | None = None) -> None:
        """Remove what a killed export was in the middle of writing, or only its attempts at one file."""
        for name in self.entries():
            if name.endswith(PARTIAL) and (only is None or name.startswith(_prefix(only))):
                self.remove(name)


class Folder(Location):
    def __init__(self, path: Path, label: str, guard: Guard | None = None) -> None:
        self.path = path
        self.label = label
        self.guard = guard

    def __str__(self) -> str:
        return self.label

    def __truediv__(self, name: str) -> Folder:
        return Folder(self.path / name, os.path.join(self.label, name), self.guard)

    def beside(self) -> tuple[Location, str]:
        return Folder(self.path.parent, str(self.path.parent)), self.path.name

    def read(self, name: str) -> bytes | None:
        try:
            return (self.path / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _write(self, name: str, content: bytes) -> None:
        path = self.path / name
        partial = path.with_name(_partial(name))
        _make_folder(path.parent)
        try:
            with partial.open("xb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
        _sync_folder(path.parent)

    def _move(self, name: str, to: str) -> None:
        _sync_folder((self.path / name).replace(self.path / to).parent)

    def _remove(self, name: str) -> None:
        path = self.path / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def entries(self) -> list[str]:
        return os.listdir(self.path) if self.path.is_dir() else []


class Url(Location):
    def __init__(self, url: str, options: Options = None, guard: Guard | None = None) -> None:
        self.url = parse_url(url)
        self.options = options
        self.guard = guard
        self._driver = Driver(self.url, options)

    def __str__(self) -> str:
        return str(self.url)

    def __reduce__(self) -> tuple:
        return Url, (self.url.whole, self.options, self.guard)

    def __truediv__(self, name: str) -> Url:
        return Url(self.url.joined(f"/{name}"), self.options, self.guard)

    def beside(self) -> tuple[Location, str]:
        # fsspec would move and remove whatever a glob matches, and a query would come between a folder and its files.
        if glob.has_magic(self._driver.root) or self.url.has_query:
            raise Error(f"{self} reads as a glob, or has a query. Give --out a URL without *, ? and [.")
        parent, _, name = self.url.rpartition("/")
        if parent.endswith(":/"):
            raise Error(f"{self} is the top of its file system. Give a folder in it, such as {self}/maps.zarr.")
        return Url(self.url.whole.removesuffix(f"/{name}"), self.options), name

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return overlapped(function, items)

    def read(self, name: str) -> bytes | None:
        self._forget_listings()
        with suppress(FileNotFoundError):
            return self._driver.request("cat_file", self._path(name))
        return None

    def _write(self, name: str, content: bytes) -> None:
        path = self._path(name)
        if self._driver.is_object_store:  # where an upload is whole or absent as it is
            self._driver.request("pipe_file", path, content)
            return
        partial = posixpath.join(posixpath.dirname(path), _partial(name))
        self._driver.request("makedirs", posixpath.dirname(path), exist_ok=True)
        self._driver.request("pipe_file", partial, content)
        self._driver.request("mv", partial, path)

    def _move(self, name: str, to: str) -> None:
        self._driver.request("mv", self._path(name), self._path(to))

    def _remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._driver.request("rm_file", self._path(name))  # `rm` would first look for what lies below it

    def remove_folder(self, folder: str) -> None:
        if not self._driver.is_object_store or (self / folder).entries():
            with self._writing(), suppress(FileNotFoundError):
                self._driver.request("rm", self._path(folder), recursive=True)

    def prune(self, folder: str) -> None:
        if not self._driver.is_object_store:  # which has no empty folders
            super().prune(folder)

    def entries(self) -> list[str]:
        self._forget_listings()
        root = self._driver.root
        with suppress(FileNotFoundError):
            paths = (path.rstrip("/") for path in self._driver.request("ls", root, detail=False))
            # A bucket's console makes a folder as an empty object of that name.
            return [posixpath.basename(path) for path in paths if path != root.rstrip("/")]
        return []

    def sweep(self, only: str | None = None) -> None:
        if not self._driver.is_object_store:
            super().sweep(only)

    def _path(self, name: str) -> str:
        return posixpath.join(self._driver.root, name)

    def _forget_listings(self) -> None:
        if not self._driver.is_object_store:  # whose driver is told to keep none
            self._driver.request("invalidate_cache")


def location_of(location: str | os.PathLike, options: Options = None) -> Location:
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        raise Error(
            f"{without_secrets(repr(location))} is no place for maps. Give a folder's path or a URL, such as maps.zarr."
        )
    text = os.fspath(location).removeprefix("file://")
    if is_url(text):
        return Url(text.rstrip("/"), options)
    if was_url(text):
        url = without_secrets(text.replace("\\", "/"))
        raise Error(f"{url} is a URL with one slash, as pathlib leaves it. Give it as a string, with both slashes.")
    return Folder(Path(text).expanduser().resolve(), text)


def _prefix(name: str) -> str:
    return f".{zlib.crc32(os.fsencode(name)):08x}"


def _partial(name: str) -> str:
    return f"{_prefix(name)}{uuid.uuid4().hex}{PARTIAL}"


def _make_folder(path: Path) -> None:
    if not path.is_dir():
        _make_folder(path.parent)
        path.mkdir(exist_ok=True)
        _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    """Make a folder's list of names survive a power cut, on the systems that let a folder be synchronised."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
