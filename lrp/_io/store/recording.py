"""Mark samples as done once their maps are written."""

import time
from collections.abc import Callable
from contextlib import closing, suppress

from lrp._base.errors import Error
from lrp._io.batch import PATIENCE, Batch, BatchStream
from lrp._io.store.store import Store
from lrp._io.store.writers import FileWriter, writer_for


def record(store: Store, written: BatchStream, advance: Callable[[list[Batch]], None]) -> None:
    """Record the samples about once a second, in at most a tenth of the time, and whenever the work ends."""
    backlog = _Backlog(store)
    try:
        with closing(written):
            for batches in written:
                backlog.add(batches)
                advance(batches)
                backlog.flush_if_due()
    except BaseException:
        with suppress(Error):
            backlog.flush(with_index=backlog.has_had_samples)
        raise
    backlog.flush(with_index=True)


class _Backlog:
    """A _Backlog collects samples, since each write to the store's columns takes long whatever its size."""

    def __init__(self, store: Store) -> None:
        self.has_had_samples = False
        self._store = store
        self._writer = writer_for(store)
        self._waiting: list[Batch] = []
        self._next_record = time.monotonic()
        self._next_index = time.monotonic()

    def add(self, batches: list[Batch]) -> None:
        self._waiting += batches
        self.has_had_samples |= bool(batches)

    def flush_if_due(self) -> None:
        now = time.monotonic()
        if self._waiting and now >= self._next_record:
            self.flush(with_index=now >= self._next_index)

    def flush(self, with_index: bool) -> None:
        # Zarr may still be at work on a write that Ctrl-C cut short, so that one must not be made again.
        batches = self._waiting
        self._waiting = []
        started = time.monotonic()
        self._store.record(batches)
        self._next_record = started + max(PATIENCE, 10 * (time.monotonic() - started))
        if with_index and isinstance(self._writer, FileWriter):
            started = time.monotonic()
            self._writer.write_index(self._store)
            self._next_index = started + 50 * (time.monotonic() - started)  # so that it takes 2% of the time
