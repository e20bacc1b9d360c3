"""Give Zarr access to a location. A write is whole or absent, and a chunk that is not whole is never decoded."""

from __future__ import annotations

import asyncio
import os
import posixpath
import re
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store

from lrp._io.store.location import Location

CHUNK = re.compile(r"c\.(\d+)(\.0)*")  # with its number along the samples
DAMAGE = (RuntimeError, ValueError, EOFError, zipfile.BadZipFile, zlib.error)  # what decoding a broken file raises
_loops: set[asyncio.AbstractEventLoop] = set()  # those in which Zarr has written
_finishing = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_loops.clear)  # their threads stay behind


@contextmanager
def writes_finished() -> Iterator[None]:
    """Let an error out only once all of Zarr's writes have ended.

    Zarr raises at the first chunk that fails, and would go on with the others after the lease is given up.
    """

    async def others() -> None:
        while len(asyncio.all_tasks()) > 1:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            await asyncio.gather(*tasks, return_exceptions=True)

    try:
        yield
    except Exception:
        with _finishing:  # two at once would wait for each other
            for loop in [loop for loop in list(_loops) if loop.is_running()]:
                asyncio.run_coroutine_threadsafe(others(), loop).result()
        raise


class _LastChunk(NamedTuple):
    number: int
    key: str
    content: bytes | None


_NO_CHUNK = _LastChunk(0, "", None)


class Chunks(Store):
    """Chunks is a Zarr store on a `Location`.

    Under the `required` paths, a missing chunk is an error rather than the array's fill value.

    It wraps none of Zarr's stores. They do not wait for the disk, and a wrapper hands on whichever ways to read and
    write a release adds, such as `set_sync`.
    """

    supports_writes = supports_deletes = True
    supports_listing = False

    def __init__(self, location: Location, *, writable: bool = False, required: tuple[str, ...] = ()) -> None:
        super().__init__(read_only=not writable)
        self._location = location
        self._required = required
        # Each array's last chunk, which its only writer need not fetch again in order to add to it.
        self._last: dict[str, _LastChunk] = {}

    def __eq__(self, other: object) -> bool:
        return self is other

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        if byte_range is not None:
            self._unused()
        last = self._last.get(posixpath.dirname(key), _NO_CHUNK)
        content = last.content
        if key != last.key:
            content = await asyncio.to_thread(self._location.read, key)
            self._note(key, content)
        is_checked = CHUNK.fullmatch(posixpath.basename(key)) and (
            content is not None or key.startswith(self._required)
        )
        # Blosc trusts the length in its header, and would read past the end of a shorter chunk.
        if is_checked and (content is None or len(content) < max(16, int.from_bytes(content[12:16], "little"))):
            raise EOFError(f"{key} is missing or cut short")
        return None if content is None else prototype.buffer.from_bytes(content)

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(self._location.read, key) is not None

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()
        _loops.add(asyncio.get_running_loop())
        content = value.as_numpy_array().tobytes()
        await asyncio.to_thread(self._location.write, key, content)
        self._note(key, content)

    async def delete(self, key: str) -> None:
        self._check_writable()
        last = self._last.get(posixpath.dirname(key), _NO_CHUNK)
        if last.key != key or last.content is not None:
            await asyncio.to_thread(self._location.remove, key)
            self._note(key, None)

    def _note(self, key: str, content: bytes | None) -> None:
        folder, name = posixpath.split(key)
        chunk = CHUNK.fullmatch(name)
        if not self.read_only and chunk and int(chunk[1]) >= self._last.get(folder, _NO_CHUNK).number:
            self._last[folder] = _LastChunk(int(chunk[1]), key, content)

    def _unused(self, *arguments: object, **options: object) -> NoReturn:
        raise ValueError("The arrays of an export are opened by name, and their chunks are read whole.")

    get_partial_values = list = list_prefix = list_dir = _unused
