"""Start or join a Ray cluster."""

from __future__ import annotations

import logging
import os
import secrets
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from unittest import mock

import ray

from lrp._base.errors import Error, UnfinishedError
from lrp._export.analyzers import Model
from lrp._export.cluster.parcel import Parcel
from lrp._export.cluster.pool import WorkerPool
from lrp._export.options import ExportOptions
from lrp._export.pipeline import Pipeline
from lrp._io.messages import Say, reason

_init_quietly = partial(ray.init, logging_level=logging.ERROR, log_to_driver=False)


@contextmanager
def connect(model: Model, pipeline: Pipeline, options: ExportOptions, say: Say) -> Iterator[WorkerPool]:
    """Yield workers of which at least one has loaded the model. A connection that the user made is used and kept."""
    try:
        parcel = ray.cloudpickle.dumps(Parcel.of(model, pipeline, options))
    except Exception as error:
        raise Error(
            f"The job cannot be sent to the workers ({reason(error)}). Pass the model as a .keras file, and "
            "`preprocess` and `target` as functions that can be pickled."
        ) from error
    with ExitStack() as stack:
        if not ray.is_initialized():
            _forget_token()
            stack.callback(_forget_token)
            stack.callback(ray.shutdown)
            on_termination = signal.getsignal(signal.SIGTERM)
            try:
                if options.ray == "local":
                    _start_local(stack.enter_context(tempfile.TemporaryDirectory(prefix="lrp-ray-")))
                else:
                    _init_quietly(options.ray)
            except Exception as error:
                raise Error(
                    f"Ray did not start at '{options.ray}' ({reason(error)}). Check the cluster with `ray status`."
                ) from error
            with suppress(ValueError, TypeError):  # Ray has replaced the handler, if this is the main thread
                signal.signal(signal.SIGTERM, on_termination)
        elif options.ray == "local":
            raise Error("This process is connected to Ray already. Pass ray='auto' to use that cluster.")
        try:
            pool = stack.enter_context(closing(WorkerPool(parcel, pipeline.example, options, say)))
            pool.wait_for_one()
            yield pool
        except ConnectionError as error:
            if isinstance(error, BrokenPipeError) or "://" not in str(options.ray):
                raise
            raise UnfinishedError(f"A connection was lost ({reason(error)}). Run the same export again.") from error


def _forget_token() -> None:
    """Make Ray forget the first token that it saw, which would not open the next cluster that this process uses."""
    import_module("ray._raylet").AuthenticationTokenLoader.instance().reset_cache()


def _start_local(home: str) -> None:
    """Start a cluster that listens on loopback and contacts nobody. Its processes inherit the environment."""
    # Even with usage statistics off, Ray asks the clouds' metadata servers where it is, unless this file exists.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    environment = {
        "HOME": home,
        "USERPROFILE": home,
        "LRP_HOME": os.path.expanduser("~"),  # the workers go back to it
        "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path),
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # keeps this machine's other users out
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this means loopback only
        "RAY_USAGE_STATS_ENABLED": "0",
        # By default, any other work on the machine would starve the workers.
        "RAY_worker_niceness": os.environ.get("RAY_worker_niceness", "0"),  # noqa: SIM112
    }
    # Ray has read that setting for this process on import. Should it be renamed, this fails rather than listens.
    with mock.patch.dict(os.environ, environment), mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False):
        _init_quietly("local", include_dashboard=False)
