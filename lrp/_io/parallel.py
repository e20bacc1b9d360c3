"""Make several requests to a server at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

REQUESTS = 10  # at a time: as many connections as botocore keeps


def overlapped(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Do what `map` does, with several items at a time. `Executor.map` would start on all of them at once."""
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(REQUESTS, "lrp-request") as pool:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) == REQUESTS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
