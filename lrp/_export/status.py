"""Show the progress, the rate and the time left: as a bar in a terminal or a notebook, and now and then in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from lrp._io.batch import Batch

_LOG_EVERY = 15.0  # seconds


@contextmanager
def showing_status(total: int | None, done: int, show: bool | None) -> Iterator[Callable[[list[Batch]], None]]:
    """Yield a function to call with the samples as they end. With `show=None`, a log gets nothing."""
    console = Console(stderr=True)
    is_watched = console.is_terminal or "ipykernel" in sys.modules
    is_logged = show and not is_watched
    columns = BarColumn(), TextColumn("{task.description}")
    bar = Progress(*columns, console=console, redirect_stdout=False, redirect_stderr=False)
    bar.add_task("", total=total, completed=done)
    task = bar.tasks[0]
    failed = 0
    last_logged = 0.0

    def advance(batches: list[Batch]) -> None:
        nonlocal failed, last_logged
        failed += sum(len(batch) for batch in batches if batch.failed)
        bar.update(task.id, advance=sum(map(len, batches)))
        seconds = task.elapsed or 1e-6
        rate = (task.completed - done) / seconds  # Rich's own spans the latest updates, which come in bursts
        bar.update(task.id, description=_status(int(task.completed), total, failed, rate))
        if is_logged and seconds - last_logged > _LOG_EVERY:
            last_logged = seconds
            print(task.description, file=sys.stderr, flush=True)

    advance([])
    try:
        with bar if is_watched and show is not False else nullcontext():
            yield advance
    finally:
        if is_logged and task.completed > done:
            print(task.description, file=sys.stderr, flush=True)


def _status(completed: int, total: int | None, failed: int, rate: float) -> str:
    parts = [f"{completed:,} of {total:,} samples" if total else f"{completed:,} samples"]
    if failed:
        parts.append(f"{failed:,} failed")
    if rate:
        parts.append(f"{rate:,.{_decimals(rate)}f} samples/s")
    if rate and total:
        parts.append(f"{timedelta(seconds=round((total - completed) / rate))} left")
    return ", ".join(parts)


def _decimals(rate: float) -> int:
    if rate >= 100:
        return 0
    return 1 if rate >= 1 else 3
