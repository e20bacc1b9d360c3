"""A progress bar that appears only once work has turned out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE = 3.0  # seconds


@contextmanager
def progress_bar(total: int, description: str, show: bool | None = None) -> Iterator[Callable[[int], None]]:
    """Yield `advance(count)`. With `show=None`, the bar appears after a few seconds, in a terminal or a notebook."""
    started = time.monotonic()
    done = 0
    bar = None

    def advance(count: int) -> None:
        nonlocal done, bar
        done += count
        is_wanted = (done < total and _worth_showing(started)) if show is None else show
        if bar is None and is_wanted:
            from rich.console import Console
            from rich.progress import Progress

            # In a notebook, Rich would need ipywidgets, but a terminal's bar works there too.
            console = Console(stderr=True, force_jupyter=False, force_terminal="ipykernel" in sys.modules or None)
            bar = Progress(console=console, transient=not show, redirect_stdout=False, redirect_stderr=False)
            bar.add_task(description, total=total)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    try:
        advance(0)
        yield advance
    finally:
        if bar is not None:
            bar.stop()


def _worth_showing(started: float) -> bool:
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return watched and time.monotonic() - started > PATIENCE
