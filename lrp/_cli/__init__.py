"""The `lrp` command. Everything slow is imported by the command that needs it, so that `--help` answers at once."""

import signal
import sys
import warnings

from lrp._cli.commands import app
from lrp._cli.output import warn

_warned_at: set[tuple[str, int]] = set()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's Ctrl-C
    warnings.showwarning = _show_once
    if not sys.warnoptions:  # those of the libraries are no use to somebody who is not calling them
        warnings.simplefilter("ignore")
        warnings.filterwarnings("default", category=UserWarning, module=r"(?!keras|tensorflow|ray|PIL|zarr|matplotlib)")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    app(prog_name="lrp")


def _show_once(
    message: object, category: type, filename: str, lineno: int, file: object = None, line: object = None
) -> None:
    """A warning about the inputs would otherwise come again for each batch, with other numbers."""
    if (filename, lineno) not in _warned_at:
        _warned_at.add((filename, lineno))
        warn(str(message))
