"""A worker explains samples into a store, in one of Ray's processes.

This module must not import TensorFlow, which a worker starts only once it has its settings.
"""

from __future__ import annotations

import os
import pickle
import time
import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import ray

from lrp._base.backend import start_tensorflow
from lrp._base.errors import Error, show_only_our_warnings
from lrp._io.batch import PATIENCE, Batch, join
from lrp._io.samples.origins import SampleRange
from lrp._io.store.attributes import Attributes, rules_in
from lrp._io.store.location import Location
from lrp._io.store.store import Store

if TYPE_CHECKING:
    from lrp._export.pipeline import Pipeline


@dataclass(frozen=True)
class Setup:
    """A Setup has all that a worker needs in order to start."""

    parcel: ray.ObjectRef[bytes]  # pickled, so that it is opened only after TensorFlow has its settings
    environment: dict[str, str]
    folder: str
    has_gpu: bool


class Progress(NamedTuple):
    """Progress is what a worker has done since it last reported."""

    written: list[Batch] | None  # without their maps; None once there are no more
    warned: list[str]  # for the driver to show, since nobody sees a worker's output


class Worker:
    """A Worker is a Ray actor. Ray may restart it at any time, so each task brings the setup along.

    It is asked for its progress again and again, since a `ray://` client takes no generators.
    """

    def __init__(self) -> None:
        self._pipeline: Pipeline | None = None
        self._written: Iterator[list[Batch]] = iter(())
        self._warned: deque[str] = deque(maxlen=100)

    def start(self, setup: Setup) -> None:
        self._load(setup)

    def work(self, setup: Setup, location: Location, ranges: list[SampleRange]) -> Progress:
        """Begin to explain and write these samples, whose chunks no other worker has."""
        pipeline = self._pipeline or self._load(setup)
        store = Store.find(location, writable=True)
        if store is None:
            raise Error(f"A worker does not see {location}. Give --out a path that all machines share, or a URL.")
        self._check_fits(store.attributes)
        self._written = pipeline.write(store, ranges)
        return self.progress()

    def progress(self) -> Progress:
        """Work for about a second, and report it."""
        deadline = time.monotonic() + PATIENCE
        written: list[Batch] = []
        for batches in self._written:
            written += batches
            if written and time.monotonic() > deadline:
                break
        return Progress(list(join(written)) or None, [self._warned.popleft() for _ in range(len(self._warned))])

    def _check_fits(self, attributes: Attributes) -> None:
        has_other_rules = bool(self._rules) and self._rules != rules_in(attributes["plan"])  # references have none
        if self._weights != attributes["model"]["weights_sha256"] or has_other_rules:
            raise Error(
                "A worker's copy of the model has other weights or another plan. Save the model as .keras and export "
                "from that file, with its layers and their lrp.register() calls in --custom-objects."
            )
        ours = self._objective
        stored = attributes.get("objective")
        if ours and stored and ours["traced_with"] == stored["traced_with"] and ours != stored:
            raise Error(
                "A worker's copy of the target computes something else, as when it reads a variable of a module that "
                "this program has changed. Define the target in the program itself, or give it the value as a field."
            )

    def _load(self, setup: Setup) -> Pipeline:
        _enter_environment(setup)
        start_tensorflow()
        from lrp._base.models import weights_digest
        from lrp._export.description import describe_objective, describe_plan

        pipeline = pickle.loads(ray.get(setup.parcel)).open()
        self._weights = weights_digest(pipeline.explainer.analyzer.model)
        self._rules = rules_in(describe_plan(pipeline.example_job()))
        self._objective = describe_objective(pipeline)
        self._pipeline = pipeline
        show_only_our_warnings()
        warnings.showwarning = lambda message, *where, **more: self._warned.append(str(message))
        return pipeline


def _enter_environment(setup: Setup) -> None:
    for name, value in setup.environment.items():
        os.environ.setdefault(name, value)
    if not setup.has_gpu:  # Ray hides only the GPUs beside a worker's own
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    home = os.environ.pop("LRP_HOME", None)  # see `connection._start_local`
    if home:
        os.environ["HOME"] = home
        os.environ["USERPROFILE"] = home
    if os.path.isdir(setup.folder):
        os.chdir(setup.folder)
