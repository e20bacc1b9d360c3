"""Pack an export's pipeline, so that another process can make the same one."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path

import keras

from lrp._base.nest import Nest
from lrp._base.private_api import all_layers
from lrp._engine.trace.registry import Propagate, lookup, register
from lrp._explain import Analyzer, options_of
from lrp._export.analyzers import Model
from lrp._export.explainer import Explainer
from lrp._export.options import ExportOptions
from lrp._export.pipeline import Pipeline
from lrp._io.batch import Batch
from lrp._io.models import load_model
from lrp._io.samples import preprocessing
from lrp._io.samples.reading import Reader

_LayerKey = tuple[int, str]  # a layer's position in the model, and its class


@dataclass(frozen=True, kw_only=True)
class Parcel:
    """A Parcel holds all that makes a pipeline, in a form that can be pickled.

    Attributes:
        model: the content of the model's file, which `load` opens.
        registered, masking: what a file does not keep of the layers.
        reader: without its preprocessing.
        preprocess: as it was given, since a function from a file is found only by importing that.
    """

    model: bytes
    load: Callable[[Path], keras.Model]
    registered: dict[_LayerKey, Propagate]
    masking: dict[_LayerKey, bool]
    make_analyzer: Callable[[keras.Model], Analyzer]
    make_explainer: Callable[[Analyzer], Explainer]
    reader: Reader
    preprocess: str | Callable[[Nest], Nest] | None
    example: Batch

    @classmethod
    def of(cls, model: Model, pipeline: Pipeline, options: ExportOptions) -> Parcel:
        explainer = pipeline.explainer
        layers = _layers(explainer.analyzer.model)
        registered = {}
        if isinstance(model, str | os.PathLike) and Path(model).expanduser().is_file() and not options.weights:
            content = Path(model).expanduser().read_bytes()
            load = partial(load_model, custom_objects=options.custom_objects, trust=options.trust)
        else:
            content = _saved(explainer.analyzer.model)
            load = partial(load_model, custom_objects=dict(_own_objects(layers.values())), trust=True)
            for key, layer in layers.items():
                propagate = lookup(layer)
                if propagate:
                    registered[key] = propagate
        rest = {field.name: getattr(explainer, field.name) for field in fields(explainer) if field.name != "analyzer"}
        return cls(
            model=content,
            load=load,
            registered=registered,
            masking={key: layer.supports_masking for key, layer in layers.items()},
            make_analyzer=partial(Analyzer, **options_of(explainer.analyzer)),
            make_explainer=partial(Explainer, **rest),
            reader=replace(pipeline.reader, preprocessing=preprocessing.resolve(None)),
            preprocess=options.preprocess,
            example=pipeline.example,
        )

    def open(self) -> Pipeline:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model")
            path.write_bytes(self.model)
            model = self.load(path)
        layers = _layers(model)
        for key in layers.keys() & self.masking.keys():
            layers[key].supports_masking = self.masking[key]
        for key, propagate in self.registered.items():
            register(layers[key], propagate)
        reader = replace(self.reader, preprocessing=preprocessing.resolve(self.preprocess))
        return Pipeline(reader, self.make_explainer(self.make_analyzer(model)), self.example)


def _saved(model: keras.Model) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        model.save(path)
        return path.read_bytes()


def _layers(model: keras.Model) -> dict[_LayerKey, keras.Layer]:
    return {(at, type(layer).__name__): layer for at, layer in enumerate(all_layers(model))}


def _own_objects(layers: Iterable[keras.Layer]) -> Iterator[tuple[str, object]]:
    """Yield the classes and functions of a model that Keras cannot find by itself."""
    for layer in layers:
        functions = [getattr(layer, name, None) for name in ("activation", "recurrent_activation", "function")]
        for thing in (type(layer), *functions):
            if hasattr(thing, "__name__") and not (thing.__module__ or "").startswith("keras"):
                yield keras.saving.get_registered_name(thing), thing
