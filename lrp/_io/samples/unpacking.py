"""A file is opened once for all its rows. One that must be read from its start is unpacked, to a temporary file."""

import atexit
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import IO, Any, TypeVar

from lrp._base.errors import Error
from lrp._io.samples.remote import UnreachableError
from lrp._io.samples.samples import File, reason

Found = TypeVar("Found")

_KEPT = 2  # threads that read ahead are in one file, or at the border of two

_lock = threading.Lock()
_recent: dict[Hashable, tuple[ExitStack, Any]] = {}


@contextmanager
def kept(file: File, make: Callable[[ExitStack], Found]) -> Iterator[Found]:
    """Yield what `make` returned, now or for earlier rows. What it put on the stack stays open as long."""
    if file.count == 1:  # nothing is left to keep it for, and other threads need not wait
        with ExitStack() as stack:
            yield make(stack)
        return
    key = file.path, File.stamp(file), file.specs, file.hints  # a worker gets a new copy of `file` with each task
    with _lock:
        if key not in _recent:
            if len(_recent) == _KEPT:
                _recent.pop(next(iter(_recent)))[0].close()
            stack = ExitStack()
            try:
                _recent[key] = stack, make(stack)
            except UnreachableError:
                stack.close()
                raise
            except Exception as error:
                _recent[key] = stack, Error(reason(error))  # so that it is not tried again for each sample
        if isinstance(found := _recent[key][1], Error):
            raise Error(*found.args)
        yield found


def unpacked(file: File, unpack: Callable[[IO[bytes]], Found]) -> AbstractContextManager[tuple[IO[bytes], Found]]:
    """Yield the temporary file that `unpack` wrote, and what it returned."""

    def make(stack: ExitStack) -> tuple[IO[bytes], Found]:
        stream = stack.enter_context(tempfile.SpooledTemporaryFile(2**20))  # noqa: SIM115
        return stream, unpack(stream)

    return kept(file, make)


@atexit.register
def release() -> None:
    with _lock:
        while _recent:
            _recent.popitem()[1][0].close()
