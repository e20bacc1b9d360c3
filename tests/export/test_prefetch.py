import itertools
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from lrp._export.prefetch import Prefetcher
from lrp._io.batch import Batch

MEGABYTE = 2**20
LONG = 60  # seconds; only so that a hang ends


def batch(first, count=1, nbytes=1):
    rows = range(first, first + count)
    return replace(Batch.of(rows, map(str, rows)), inputs={"": np.zeros((count, nbytes), "uint8")})


def indices(group):
    return [index for each in group for index in each.index.tolist()]


def test_groups_have_the_size_asked_for_and_an_error_comes_after_them():
    def batches():
        yield from (batch(first, 5) for first in (0, 5))
        raise KeyboardInterrupt

    groups = Prefetcher(batches(), MEGABYTE).groups(LONG, lambda: 4)
    assert [indices(next(groups)) for _ in range(3)] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    with pytest.raises(KeyboardInterrupt):
        next(groups)


def test_it_waits_when_full_and_ends_when_stopped():
    made = []
    prefetcher = Prefetcher((made.append(n) or batch(n, 1, MEGABYTE) for n in itertools.count()), 3 * MEGABYTE)
    while len(made) < 4:
        time.sleep(0.01)
    time.sleep(0.1)
    assert len(made) == 4  # three are ready, and one waits for room
    prefetcher.stop()
    prefetcher.thread.join(LONG)
    assert (prefetcher.thread.is_alive(), list(prefetcher.groups(LONG))) == (False, [])


@pytest.mark.parametrize(("unit", "megabytes", "size"), [(1, 0, 3), (2, 0, 2), (5, 9, 5), (5, 4, 4)])
def test_a_group_is_whole_units_as_far_as_memory_allows(unit, megabytes, size):
    prefetcher = Prefetcher((batch(first, 1, MEGABYTE) for first in range(20)), 3 * MEGABYTE)
    groups = [indices(group) for group in prefetcher.groups(LONG, unit=unit, unit_bytes=megabytes * MEGABYTE)]
    assert groups[:2] == [list(range(size)), list(range(size, 2 * size))]
    assert sum(groups, []) == list(range(20))


def test_what_is_ready_does_not_wait_for_a_source_that_is_stuck():
    released = threading.Event()

    def batches():
        yield batch(0)
        released.wait(LONG)
        yield batch(1)

    groups = filter(None, Prefetcher(batches(), MEGABYTE).groups(0.01, unit=8))
    assert indices(next(groups)) == [0]
    released.set()
    assert [indices(group) for group in groups] == [[1]]
