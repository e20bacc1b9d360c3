"""Put names and errors into a form that can be printed and stored."""

from collections.abc import Callable, Sequence

from lrp._base.errors import Error

Say = Callable[[str], None]  # tells the user what is going on


def printable(name: str) -> str:
    """Return the name as valid Unicode, which a file's name need not be."""
    return name.encode(errors="backslashreplace").decode()


def abridged(names: Sequence[str], most: int = 12) -> str:
    """List the first few names, and show that there are more."""
    shown = ", ".join(names[:most])
    return f"{shown}, ..." if len(names) > most else shown


def reason(error: BaseException) -> str:
    """Say in one line why a sample failed."""
    text = printable(" ".join(str(error).split()))
    return text if isinstance(error, Error) else f"{type(error).__name__}: {text[:300]}"
