"""This is the `lrp` command. Whatever is slow is imported only when needed, so that `--help` answers at once."""

import signal
import sys
import warnings

from lrp._base.errors import show_only_our_warnings
from lrp._cli.commands import app
from lrp._cli.output import warn


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's Ctrl-C
    warnings.showwarning = lambda message, *where, **more: warn(str(message))
    if not sys.warnoptions:
        show_only_our_warnings()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    app(prog_name="lrp", windows_expand_args=False)  # a glob's files would count as named one by one
