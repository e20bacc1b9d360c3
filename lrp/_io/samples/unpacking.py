"""Open a file once for all its rows, and unpack one that must be read from its start to a temporary file.

Threads take turns in one file, and never wait for each other in different files.
"""

import atexit
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import IO, Any, Generic, TypeVar

from lrp._base.errors import Error
from lrp._io.driver import UnreachableError
from lrp._io.messages import reason
from lrp._io.samples.origins import File

Content = TypeVar("Content")

_FILES_KEPT = 2  # threads that read ahead are in one file, or at the border of two


class _KeptFile(Generic[Content]):
    """A _KeptFile holds what came of opening one file, for all the threads that read its rows."""

    def __init__(self) -> None:
        self.users = 0  # the threads that read it or wait for it, counted under `_bookkeeping_lock`
        self.lock = threading.Lock()  # held to open it and to read it, since a stream has only one position
        self.resources = ExitStack()
        self._is_open = False
        self._content: Content
        self._problem: str | None = None

    def content(self, open_content: Callable[[ExitStack], Content]) -> Content:
        """Return what `open_content` returns, and call it only the first time. The caller holds `lock`."""
        if not self._is_open and self._problem is None:
            try:
                with ExitStack() as stack:
                    self._content = open_content(stack)
                    self.resources = stack.pop_all()
                self._is_open = True
            except UnreachableError:
                raise  # the file is not at fault, so the next reader tries again
            except Exception as error:
                self._problem = reason(error)  # so that it is not tried again for each sample
        if self._problem is not None:
            raise Error(self._problem)
        return self._content


_kept_files: dict[Hashable, _KeptFile[Any]] = {}  # the oldest first
_bookkeeping_lock = threading.Lock()  # never held while a file is opened, unpacked, read or closed


@contextmanager
def kept_open(file: File, open_content: Callable[[ExitStack], Content]) -> Iterator[Content]:
    """Yield what `open_content` returned for this file, now or for earlier rows.

    What it puts on the stack stays open until newer files take its place, or until `release`.
    """
    if file.count == 1:  # nothing is left to keep it for
        with ExitStack() as stack:
            yield open_content(stack)
        return

    # The key is not `file` itself, because a worker gets a new copy of that with each task.
    key = (file.path, File.stamp(file), file.specs, file.hints)
    with _bookkeeping_lock:
        kept = _kept_files.setdefault(key, _KeptFile())
        kept.users += 1
    try:
        _close_old_files()
        with kept.lock:
            yield kept.content(open_content)
    finally:
        _leave(key, kept)


def unpacked(file: File, unpack: Callable[[IO[bytes]], Content]) -> AbstractContextManager[tuple[IO[bytes], Content]]:
    """Yield the temporary file that `unpack` wrote, now or for earlier rows, and what it returned."""

    def open_content(stack: ExitStack) -> tuple[IO[bytes], Content]:
        stream = stack.enter_context(tempfile.SpooledTemporaryFile(2**20))  # noqa: SIM115
        return stream, unpack(stream)

    return kept_open(file, open_content)


@atexit.register
def release() -> None:
    """Close all the files that are kept open. One that is in use is closed by the last thread that leaves it."""
    with _bookkeeping_lock:
        unused = [kept for kept in _kept_files.values() if not kept.users]
        _kept_files.clear()
    for kept in unused:
        kept.resources.close()


def _leave(key: Hashable, kept: _KeptFile) -> None:
    """Note that a thread is done with a file, and close what was open only for that thread's sake."""
    with _bookkeeping_lock:
        kept.users -= 1
        is_released = not kept.users and _kept_files.get(key) is not kept
    if is_released:
        kept.resources.close()
    _close_old_files()


def _close_old_files() -> None:
    """Close the files that are neither among the newest nor in use."""
    with _bookkeeping_lock:
        old_keys = list(_kept_files)[:-_FILES_KEPT]
        unused = [_kept_files.pop(key) for key in old_keys if not _kept_files[key].users]
    for kept in unused:
        kept.resources.close()
