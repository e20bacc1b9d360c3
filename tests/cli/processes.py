"""The `lrp` command as a real process."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import lrp

PATIENCE = 600  # seconds; only so that a hang ends


def environment(**settings):
    """That of a user who has set nothing, and has no display."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "MPLBACKEND"))}
    inherited.pop("DISPLAY", None)
    return {**inherited, "PYTHONPATH": str(Path(lrp.__file__).parents[1]), **settings}


@contextmanager
def started(*arguments, env=None, **options):
    """The running command. Whatever it has started ends with the block."""
    command = [sys.executable, "-m", "lrp", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell makes its background jobs ignore Ctrl-C, and their children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(command, env=env or environment(), start_new_session=True, **pipes, **options)
    signal.signal(signal.SIGINT, before)
    with process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finish(process):
    stdout, stderr = process.communicate(timeout=PATIENCE)
    assert "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(*arguments, **options):
    with started(*arguments, **options) as process:
        return finish(process)


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def count_done(out):
    time.sleep(0.25)  # so that watching does not take the export's processor
    try:
        return int(lrp.load(out).done.sum())
    except lrp.Error:
        return 0
