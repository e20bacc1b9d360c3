"""Make batches in another thread, a bounded number of bytes ahead of their use."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from queue import Empty, Queue

from lrp._io.batch import Batch


class _Buffer(Queue[Batch | None]):
    """A _Buffer is a queue whose size is in bytes, since batches differ so much in size. None marks its end."""

    nbytes = 0

    def _qsize(self) -> int:
        return self.nbytes + len(self.queue)

    def _put(self, batch: Batch | None) -> None:
        self.nbytes += 0 if batch is None else batch.nbytes
        self.queue.append(batch)

    def _get(self) -> Batch | None:
        batch = self.queue.popleft()
        self.nbytes -= 0 if batch is None else batch.nbytes
        return batch

    def end(self) -> None:
        """Wake whoever waits at either end, as `Queue.shutdown` does from Python 3.13 on."""
        with self.not_full:
            self.maxsize = sys.maxsize
            self.not_full.notify_all()
        self.put(None)


class Prefetcher:
    """A Prefetcher keeps about `capacity` bytes ready. What `batches` raises comes after all before it."""

    def __init__(self, batches: Generator[Batch, None, None], capacity: int) -> None:
        self._buffer = _Buffer(capacity)
        self._capacity = capacity
        self._stopped = False
        self._error: BaseException | None = None
        # An executor's thread is joined at exit, so a user's iterator that is stuck would outlast Ctrl-C.
        self.thread = threading.Thread(target=self._fill, args=(batches,), name="lrp-prefetch", daemon=True)
        self.thread.start()

    def groups(
        self, seconds: float, size: Callable[[], int] = lambda: sys.maxsize, unit: int = 1, unit_bytes: int = 0
    ) -> Iterator[list[Batch]]:
        """Yield `size()` samples at a time, or fewer once they fill the capacity or `seconds` have passed.

        A group is a multiple of `unit` samples where it can be, and takes up to `unit_bytes` to get that many.
        """
        held = deque[Batch]()
        has_ended = False
        while held or not has_ended:
            wanted = size()
            if not has_ended:
                has_ended = self._gather(held, seconds, wanted, unit, unit_bytes)
            if self._stopped:
                return
            count = sum(map(len, held))
            if not has_ended and count >= unit:
                count -= count % unit
            yield list(_take(held, min(wanted, count)))
        if self._error is not None:
            raise self._error

    def stop(self) -> None:
        self._stopped = True
        self._buffer.end()

    def _gather(self, held: deque[Batch], seconds: float, wanted: int, unit: int, unit_bytes: int) -> bool:
        """Add batches to those that are held until they make a group. Return whether there are no more."""
        deadline = time.monotonic() + seconds
        count = sum(map(len, held))
        nbytes = sum(batch.nbytes for batch in held)
        while count < wanted and (nbytes < self._capacity or (count < unit and nbytes < unit_bytes)):
            try:
                batch = self._buffer.get(timeout=max(0, deadline - time.monotonic()))
            except Empty:
                return False
            if batch is None:
                return True
            held.append(batch)
            count += len(batch)
            nbytes += batch.nbytes
        return False

    def _fill(self, batches: Generator[Batch, None, None]) -> None:
        try:
            with closing(batches):
                for batch in batches:
                    self._buffer.put(batch)
                    if self._stopped:
                        break
        except BaseException as error:
            self._error = error
        self._buffer.end()


def _take(batches: deque[Batch], count: int) -> Iterator[Batch]:
    """Remove so many samples from the front, and yield them."""
    while count:
        batch = batches.popleft()
        if len(batch) > count:
            batches.appendleft(batch[count:])
            batch = batch[:count]
        count -= len(batch)
        yield batch
