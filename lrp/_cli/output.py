"""Print what the commands say, and end them with the right status."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console

from lrp._base.errors import Error, UnfinishedError

# The exit statuses
SOME_FAILED = 1
NOT_STARTED = 2
INTERRUPTED = 130


def say(message: str) -> None:
    Console(soft_wrap=True).print(_harmless(message), markup=False, highlight=False, emoji=False)


def warn(message: str, heading: str = "Warning: ", style: str = "yellow") -> None:
    console = Console(stderr=True, soft_wrap=True)
    console.print(heading + _harmless(message), style=style, markup=False, highlight=False, emoji=False)


def complain(message: str, heading: str = "") -> None:
    warn(message, heading, "red")


@contextmanager
def plain_errors(after_interrupt: str = "") -> Iterator[None]:
    """Turn a user's mistake into a message and a status. Only a fault of ours is a traceback."""
    try:
        yield
    except Error as error:
        complain(str(error), "Error: ")
        raise typer.Exit(SOME_FAILED if isinstance(error, UnfinishedError) else NOT_STARTED) from error
    except BrokenPipeError:
        raise
    except OSError as error:
        complain(f"{error}. Put that right and run the command again.", "Error: ")
        raise typer.Exit(NOT_STARTED) from error
    except KeyboardInterrupt:
        complain(f"Interrupted. {after_interrupt}".strip())
        raise typer.Exit(INTERRUPTED) from None


def _harmless(text: str) -> str:
    """Replace control characters, so that a file's name cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)
