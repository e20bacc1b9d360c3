"""Progress, rate and time left: a bar in a terminal or a notebook, and a line now and then in a log."""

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
    """Yield `advance(receipts)`. With `show=None`, only a terminal or a notebook shows anything."""
    console = Console(stderr=True)
    watched = console.is_terminal or "ipykernel" in sys.modules
    columns = BarColumn(), TextColumn("{task.description}")
    bar = Progress(*columns, console=console, redirect_stdout=False, redirect_stderr=False)
    bar.add_task("", total=total, completed=done)
    task, failed, logged = bar.tasks[0], 0, 0.0

    def advance(receipts: list[Batch]) -> None:
        nonlocal failed, logged
        failed += sum(len(batch) for batch in receipts if batch.failed)
        bar.update(task.id, advance=sum(map(len, receipts)))
        # Rich's own rate spans the latest updates, which come in bursts.
        rate = (task.completed - done) / (seconds := task.elapsed or 1e-6)
        parts = [f"{task.completed:,}" + (f" of {total:,}" if total else "") + " samples"]
        parts += [f"{failed:,} failed"] if failed else []
        parts += [f"{rate:,.{0 if rate >= 100 else 1 if rate >= 1 else 3}f} samples/s"] if rate else []
        parts += [f"{timedelta(seconds=round((total - task.completed) / rate))} left"] if rate and total else []
        bar.update(task.id, description=", ".join(parts))
        if show and not watched and seconds - logged > _LOG_EVERY:
            logged = seconds
            print(task.description, file=sys.stderr, flush=True)

    advance([])
    try:
        with bar if watched and show is not False else nullcontext():
            yield advance
    finally:
        if show and not watched and task.completed > done:
            print(task.description, file=sys.stderr, flush=True)
