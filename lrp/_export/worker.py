"""Explaining samples into a store: in this process, or in one of Ray's that sets itself up from a parcel."""

from __future__ import annotations

import os
import pickle
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lrp._base.backend import start_tensorflow
from lrp._base.errors import Error, show_only_our_warnings
from lrp._export.arguments import Arguments
from lrp._export.preparing import describe_plan, fingerprint
from lrp._export.stream import PATIENCE, Groups, Stream
from lrp._io.models import load_model
from lrp._io.samples import preprocessing
from lrp._io.samples.batch import Batch, join
from lrp._io.samples.samples import Run
from lrp._io.store.attributes import rules_in
from lrp._io.store.location import Location
from lrp._io.store.store import Store
from lrp._io.store.writers import writer_for

if TYPE_CHECKING:
    import keras
    import ray

    from lrp._engine.trace.registry import Propagate
    from lrp._explain import Analyzer
    from lrp._export.preparing import Model


def write_maps(stream: Stream, store: Store, runs: Iterable[Run]) -> Groups:
    """Yield the receipts of samples that are safely written or have failed."""
    return writer_for(store).write_all(stream.explain(runs, store.shapes))


@dataclass(frozen=True)
class Parcel:
    """What makes the same stream in another process."""

    model: bytes  # the content of its file
    load: Callable[[Path], keras.Model]
    registered: dict[tuple[int, str], Propagate]  # by a layer's position and class
    masking: dict[tuple[int, str], bool]  # which a file does not keep
    analyzer: Callable[[keras.Model], Analyzer]
    stream: Callable[[Analyzer], Stream]  # without preprocessing
    preprocess: str | Callable | None  # as it was given, since a function from a file is found only by importing that

    @classmethod
    def of(cls, model: Model, stream: Stream, arguments: Arguments) -> Parcel:
        from lrp._engine.trace.registry import lookup
        from lrp._explain import Analyzer, options_of

        if isinstance(model, str | os.PathLike) and Path(model).expanduser().is_file() and not arguments.weights:
            content, registered = Path(model).expanduser().read_bytes(), {}
            load = partial(load_model, custom_objects=arguments.custom_objects, trust=arguments.trust)
        else:
            with tempfile.TemporaryDirectory() as folder:
                stream.analyzer.model.save(path := Path(folder, "model.keras"))
                content = path.read_bytes()
            layers = _layers(stream.analyzer.model)
            load = partial(load_model, custom_objects=dict(_own_objects(layers.values())), trust=True)
            registered = {key: propagate for key, layer in layers.items() if (propagate := lookup(layer))}
        reader = replace(stream.reader, preprocessing=preprocessing.resolve(None))
        rest = partial(
            Stream, question=stream.question, structure=stream.structure, reader=reader, example=stream.example
        )
        options = options_of(stream.analyzer)
        masking = {key: layer.supports_masking for key, layer in _layers(stream.analyzer.model).items()}
        return cls(content, load, registered, masking, partial(Analyzer, **options), rest, arguments.preprocess)

    def open(self) -> Stream:
        from lrp._engine.trace.registry import register

        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model")).write_bytes(self.model)
            model = self.load(path)
        layers = _layers(model)
        for key in layers.keys() & self.masking.keys():
            layers[key].supports_masking = self.masking[key]
        for key, propagate in self.registered.items():
            register(layers[key], propagate)
        stream = self.stream(self.analyzer(model))
        return replace(stream, reader=replace(stream.reader, preprocessing=preprocessing.resolve(self.preprocess)))


@dataclass(frozen=True)
class Setup:
    parcel: ray.ObjectRef[bytes]  # pickled, so that it is opened only after TensorFlow has its settings
    environment: dict[str, str]
    folder: str
    has_gpu: bool


class Progress(NamedTuple):
    receipts: list[Batch] | None  # None once there are no more
    warned: list[str]  # for the driver to show, since nobody sees a worker's output


class Worker:
    """Ray may restart it at any time, so each call brings the setup along. A `ray://` client takes no generators."""

    stream: Stream | None = None
    _groups: Iterator[list[Batch]] = iter(())

    def __init__(self) -> None:
        self._warned: deque[str] = deque(maxlen=100)

    def start(self, setup: Setup) -> None:
        self._load(setup)

    def work(self, setup: Setup, location: Location, runs: list[Run]) -> Progress:
        """Begin to explain and write these samples, whose chunks no other worker has."""
        stream, store = self.stream or self._load(setup), Store.find(location, writable=True)
        if store is None:
            raise Error(f"A worker does not see {location}. Give --out a path that all machines share, or a URL.")
        weights, rules = self.identity
        has_other_rules = bool(rules) and rules != rules_in(store.attributes["plan"])  # with references there are none
        if weights != store.attributes["model"]["weights_sha256"] or has_other_rules:
            raise Error(
                "A worker's copy of the model has other weights or another plan. Save the model as .keras and export "
                "from that file, with its layers and their lrp.register() calls in --custom-objects."
            )
        self._groups = write_maps(stream, store, runs)
        return self.progress()

    def progress(self) -> Progress:
        """That of the next second's work."""
        deadline, found = time.monotonic() + PATIENCE, list[Batch]()
        for group in self._groups:
            found += group
            if found and time.monotonic() > deadline:
                break
        return Progress(list(join(found)) or None, [self._warned.popleft() for _ in range(len(self._warned))])

    def _load(self, setup: Setup) -> Stream:
        import ray

        for name, value in setup.environment.items():
            os.environ.setdefault(name, value)
        if not setup.has_gpu:  # Ray hides only the GPUs beside a worker's own
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        if home := os.environ.pop("LRP_HOME", None):  # see `cluster._start_local`
            os.environ["HOME"] = os.environ["USERPROFILE"] = home
        if os.path.isdir(setup.folder):
            os.chdir(setup.folder)
        start_tensorflow()
        stream = self.stream = pickle.loads(ray.get(setup.parcel)).open()
        self.identity = fingerprint(stream.analyzer.model), rules_in(describe_plan(stream))
        show_only_our_warnings()
        warnings.showwarning = lambda message, *where, **more: self._warned.append(str(message))
        return stream


def _layers(model: keras.Model) -> dict[tuple[int, str], keras.Layer]:
    from lrp._base.private_api import all_layers

    return {(at, type(layer).__name__): layer for at, layer in enumerate(all_layers(model))}


def _own_objects(layers: Iterable[keras.Layer]) -> Iterator[tuple[str, object]]:
    """The classes and functions of a model that Keras cannot find by itself."""
    import keras

    for layer in layers:
        functions = [getattr(layer, name, None) for name in ("activation", "recurrent_activation", "function")]
        for thing in (type(layer), *functions):
            if hasattr(thing, "__name__") and not (thing.__module__ or "").startswith("keras"):
                yield keras.saving.get_registered_name(thing), thing
