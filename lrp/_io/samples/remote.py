"""Read files at URLs, where each request takes long and may fail."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from lrp._base.errors import Error
from lrp._base.urls import SafeUrl, is_url, parse_url
from lrp._io.driver import DeniedError, Driver, FileInfo, Options

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_BLOCK = 2**20  # the least that a request fetches
_WHOLE = 16 * _BLOCK  # the most that is fetched again for each part, from a server that sends no parts
_SUFFIXES = (".npy", ".csv", ".tsv", ".txt")  # of the files that hold classes or a region
_VERSIONS = ("ETag", "etag", "generation", "LastModified", "last_modified", "Last-Modified", "mtime", "created")


class Remote(SafeUrl):
    """A Remote is a listed file at a URL. It stands wherever a local path does, and ends in its extension."""

    options: Options
    size: int | None
    stamp: int  # as `Origin.stamp`

    @classmethod
    def listed(cls, url: SafeUrl, options: Options, info: FileInfo, suffixes: Iterable[str]) -> Remote:
        """Name a file. Of a query, only an ending among the `suffixes` is kept, as in `get?name=cat.png`."""
        suffix = next(filter(url.whole.lower().endswith, suffixes), "")
        name = url.without_query if url.without_query.lower().endswith(suffix) else url + suffix
        file = cls.showing(name, url.whole)
        file.options = options
        file.size = info.get("size")
        # Other files may have the same size and the same time to the second, so a stamp includes the name. It must not
        # include a secret, and the name does not tell two queries apart, so such a file is known by its content alone.
        versions = [info[key] for key in _VERSIONS if info.get(key)]
        has_stamp = versions and not url.has_query
        file.stamp = 1 + zlib.crc32(ascii((name, file.size, versions)).encode()) if has_stamp else 0
        return file

    def renamed(self, name: str) -> Remote:
        """Return the same file under a name that another one may have next time, and so without a stamp."""
        file = Remote.showing(name, self.whole)
        file.options = self.options
        file.size = self.size
        file.stamp = 0
        return file


class _RemoteStream(io.RawIOBase):
    """A _RemoteStream reads the parts of a file that are asked for.

    fsspec's own files ask for the size again, fetch 50 MB for a header, and raise their drivers' errors.
    """

    def __init__(self, file: Remote) -> None:
        self._size = size_of(file)
        self._at = 0
        self._driver = Driver(file, file.options)

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._at)) or b""

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer)
        count = min(len(view), self._size - self._at)
        if count <= 0:
            return 0
        part = {} if count == self._size else {"start": self._at, "end": self._at + count}
        try:
            content = self._driver.request("cat_file", self._driver.root, **part)
        except DeniedError as error:  # which is about this file, as on a disk
            raise Error(f"The file may not be read ({error.reason}). Check its rights and the credentials.") from error
        if count < len(content) == self._size <= _WHOLE:
            content = content[self._at : self._at + count]
        if len(content) != count:
            raise Error(
                "The file has changed since it was listed, or its server sends no parts of files. Copy it here."
            )
        view[:count] = content
        self._at += count
        return count


def located(path: str | os.PathLike, options: Options) -> str:
    """Look up the one file of this name, for `open_file`."""
    path = os.fspath(path).removeprefix("file://")
    if not is_url(path):
        return path
    url = parse_url(path)
    driver = Driver(url, options)
    with suppress(FileNotFoundError):
        info = driver.request("info", driver.root)
        if info["type"] == "file":
            return Remote.listed(url, options, info, _SUFFIXES)
    raise Error(f"There is no file {url}. Check the URL and the storage options.")


def open_file(path: str, block: int = _BLOCK) -> io.BufferedReader:
    return io.BufferedReader(_RemoteStream(path), block) if isinstance(path, Remote) else open(path, "rb")


def size_of(path: str) -> int:
    size = path.size if isinstance(path, Remote) else os.path.getsize(path)
    if size is None:
        raise Error("The server does not tell the file's size. Copy the file here.")
    return size


@contextmanager
def local_copy(path: str) -> Iterator[str]:
    """Yield a local path of the file, for a library that takes nothing else."""
    if not isinstance(path, Remote):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder, open_file(path) as stream:
        name = os.path.join(folder, "file" + "".join(PurePosixPath(path).suffixes[-2:]))
        with open(name, "wb") as copy:
            shutil.copyfileobj(stream, copy, 16 * _BLOCK)
        yield name
