"""Getting ready: the model, the samples, and one sample explained, all before anything is written."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module, metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lrp._base import nest
from lrp._base.backend import require_tensorflow
from lrp._base.errors import Error
from lrp._base.urls import is_url
from lrp._base.version import __version__
from lrp._export import classes
from lrp._export.arguments import Arguments
from lrp._export.ranking import chooser
from lrp._export.scaling import has_raw_pixels, refuse_unscaled_pixels, warn_if_scaled_twice
from lrp._export.stream import Question, Stream
from lrp._io.models import load_model
from lrp._io.samples import preprocessing
from lrp._io.samples.batch import Arrays
from lrp._io.samples.labels import DATASET
from lrp._io.samples.ranks import with_ranks
from lrp._io.samples.reading import Reader
from lrp._io.samples.references import References
from lrp._io.samples.remote import located, open_file
from lrp._io.samples.samples import abridged
from lrp._io.samples.source import Source, open_source
from lrp._io.samples.spec import preprocessor_of, raw_spec
from lrp._io.store.attributes import FORMAT_VERSION, Attributes, RuleFile

if TYPE_CHECKING:
    import keras

    from lrp._explain import Analyzer

    Model: TypeAlias = keras.Model | Analyzer | str | os.PathLike

Say = Callable[[str], None]


def prepare(
    model: Model, inputs: object, arguments: Arguments, say: Say, known_classes: list[str] | None = None
) -> tuple[Source, Stream]:
    """`known_classes` are the names of the classes in the store that is being resumed."""
    how = preprocessing.resolve(arguments.preprocess)
    arguments = _with_files_located(arguments)
    analyzer = analyzer_for(model, arguments)
    wants_own = _wants_own(analyzer, arguments)
    samples = open_source(inputs, analyzer.model, arguments.hints, say, wants_own)
    analyzer = _settled(analyzer, samples, wants_own)
    how = preprocessing.resolve("model") if samples.is_raw else how
    if len(samples.specs) > 1 and how.function is None and how.name != "none":
        raise Error(f"The model has several inputs, and '{how.name}' does not say which to scale. Give a function.")
    if arguments.ray is None:  # otherwise the workers have the devices
        from lrp._base.devices import describe_device

        say(f"Device: {describe_device()}")
    say(f"Preprocessing: {how.name} ({how.meaning})")
    if samples.resizing:
        say(f"Images are first {samples.resizing}")

    target = classes.targets(arguments.target, samples)
    labels = classes.listed_labels(arguments.labels, samples)
    classes.keep_in_step(inputs, samples, target, labels.values)
    references = References(analyzer.model, samples, Reader(samples.specs, how), say, arguments.storage_options)
    question = Question(
        target,
        bool(arguments.contrast),
        arguments.output,
        arguments.position,
        arguments.batch_size,
        region=_region(arguments.region),
        baseline=references.baseline(arguments.baseline),
        background=references.background(arguments.background),
    )
    top, source = arguments.top or 1, samples
    if top > 1:
        question = replace(question, top=top, chooser=chooser)
        source = with_ranks(samples, top)
    takes_labels = classes.says(arguments.target, DATASET) or classes.says(arguments.labels, DATASET)
    stream = Stream.open(analyzer, question, source, Reader(source.specs, how, top=top, takes_labels=takes_labels))
    if top > 1 and stream.example.head == "regression":
        raise Error("The output is taken for a regression, which has no best classes. Leave out --top, or give --head.")

    warn_if_scaled_twice(stream)
    if wants_own is None and not samples.is_raw and any(map(has_raw_pixels, [samples, *references.opened])):
        refuse_unscaled_pixels(stream)

    # The layers and the labels can be checked only once the model has seen a sample.
    question = replace(question, layers=_layers(stream, arguments, say))
    if takes_labels:
        count = _class_count(stream)
        names = classes.dataset_class_names(inputs, source, count)
        question = replace(question, classes=count)
        if classes.says(arguments.labels, DATASET):
            question = replace(question, keeps_own_labels=True, class_names=names)
    if arguments.labels is not None and not question.keeps_own_labels:
        values, names = classes.fitted_labels(labels, samples, _class_count(stream), known_classes)
        question = replace(question, labels=values.repeat(top), class_names=names)
    if question.class_names:
        say(f"Labels: {abridged([f'{name} {index}' for index, name in enumerate(question.class_names)], 5)}")
    if question.layers or question.has_labels:
        stream = replace(stream, question=question)
        stream = replace(stream, example=stream.explainer.attempt(stream.example))
    return source, stream


def _with_files_located(arguments: Arguments) -> Arguments:
    given: dict[str, Any] = {name: getattr(arguments, name) for name in ("target", "labels", "region")}
    given |= {name: located(path, arguments.storage_options) for name, path in given.items() if is_url(path)}
    return replace(arguments, **given)


def _layers(stream: Stream, arguments: Arguments, say: Say) -> tuple[str, ...]:
    """The names of the layers whose channels are stored, with "auto" replaced."""
    from lrp._explain.summaries import last_with_positions

    names = arguments.layer_names
    if "auto" in names:
        x = stream.explainer.pack(stream.example.inputs)
        last = last_with_positions(stream.analyzer, x, stream.question.output)
        names = tuple(last if name == "auto" else name for name in names)
        say(f"Layers: {', '.join(names)}")
    return tuple(dict.fromkeys(names))


def _class_count(stream: Stream) -> int | None:
    from lrp._explain.summaries import class_count

    return class_count(stream.analyzer, stream.explainer.pack(stream.example.inputs), stream.question.output)


def _wants_own(analyzer: Analyzer, arguments: Arguments) -> bool | None:
    """Whether the samples go through the model's own preprocessor; None if that depends on what they are."""
    from lrp._explain import options_of

    said = options_of(analyzer)["preprocess"]
    wanted = said if arguments.preprocess is None else arguments.preprocess == "model"
    if said not in (None, wanted):
        raise Error(f"The analyzer has preprocess={said}, and the export's `preprocess` says otherwise. Leave one out.")
    if wanted and raw_spec(analyzer.model) is None:
        raise Error("The model has no preprocessor of its own for texts or images. Choose another --preprocess.")
    return wanted


def _settled(analyzer: Analyzer, source: Source, wants_own: bool | None) -> Analyzer:
    """One that need not guess what it gets, since reading has turned tables and images into plain arrays."""
    from lrp._explain import Analyzer, options_of

    options, known = options_of(analyzer), dict[str, Any]()
    if len(source.specs) > 1 and source.features and options["masks"] is None:
        known["masks"] = ()  # a column is data, whatever its name and type
    if preprocessor_of(analyzer.model) is not None and options["preprocess"] is None:
        known["preprocess"] = source.is_raw
    raw = raw_spec(analyzer.model)
    if wants_own is None and not source.is_raw and raw is not None and not raw.is_text:  # token ids leave no doubt
        raise Error(
            "The model carries a preprocessor, which predict() applies, and pixels that are not uint8 may be raw or "
            "preprocessed already. Choose --preprocess model for raw ones, or --preprocess none for the others. "
            "In Python, that is preprocess=."
        )
    return Analyzer(analyzer.model, **options | known) if known else analyzer


def analyzer_for(model: Model, arguments: Arguments) -> Analyzer:
    require_tensorflow()
    from lrp._explain import Analyzer
    from lrp.rules import from_json

    if isinstance(model, str | os.PathLike):
        model = load_model(
            model, weights=arguments.weights, custom_objects=arguments.custom_objects, trust=arguments.trust
        )
    if isinstance(model, Analyzer):
        if arguments.rules is not None:
            raise Error("An analyzer has its rules already. Pass the model with rules, or the analyzer alone.")
        return model
    try:
        rules = from_json(Path(arguments.rules_file).read_bytes()) if arguments.rules_file else arguments.rules
    except Error as error:
        raise Error(f"{arguments.rules_file}: {error}") from error
    return Analyzer(model, rules, head=arguments.head)


def describe(source: Source, stream: Stream, arguments: Arguments) -> Attributes:
    model, question, how = stream.analyzer.model, stream.question, stream.reader.preprocessing
    meaning = f"{how.meaning}; images are first {source.resizing}" if source.resizing else how.meaning
    hints = {name: getattr(arguments.hints, name) for name in ("size", "key", "columns", "decimal", "header")}
    hints["resize"] = source.resize
    asked = {name: getattr(question, name) for name in ("contrast", "output", "position")}
    asked |= {name: _summary(getattr(question, name)) for name in ("region", "baseline", "background")}
    asked["top"] = question.top if question.top > 1 else None
    hints["sampling_rate"] = source.hints.sampling_rate
    extra = {"base": not np.isnan(stream.example.base[0]), "tokens": stream.example.tokens[0]}
    extra |= dict.fromkeys(("label", "predicted", "confidence"), question.has_labels)
    versions = {package: _version(package) for package in ("keras", "tensorflow", "numpy", "zarr", "pillow")}
    attributes: Attributes = {
        "library": "lrp",
        "format_version": FORMAT_VERSION,
        "format": arguments.format,
        "samples": source.count,
        "input_names": [spec.name for spec in source.specs],
        "structure": source.given_structure,
        "keeps_inputs": bool(arguments.keep_inputs) and arguments.format == "zarr",
        "model": {"name": model.name, "weights_sha256": fingerprint(model)},
        "plan": describe_plan(stream),
        "head": stream.example.head,
        "classes": _class_count(stream),
        "features": features_of(source, stream),
        "extra_arrays": [name for name, is_set in extra.items() if is_set],
        "layers": list(question.layers),
        "class_names": question.class_names,
        "explained": {"target": "per sample" if isinstance(question.target, np.ndarray) else question.target, **asked},
        "preprocessing": {"name": how.name, "meaning": meaning, **hints},
        "versions": {"lrp": __version__, **versions},
    }
    return json.loads(json.dumps(attributes, default=lambda value: np.asarray(value).tolist()))


def features_of(source: Source, stream: Stream) -> list[str] | None:
    """The columns' names, if the maps have one value for each. A function may have put them in any order."""
    if stream.example.features:
        return list(stream.example.features)
    shapes = [x.shape[1:] for x in stream.example.relevance.values()]
    if len(shapes) > 1:
        fits = set(shapes) <= {(), (1,)}
    else:
        fits = shapes == [(len(source.features),)] and stream.reader.preprocessing.function is None
    return list(source.features) if source.features and fits and not stream.example.tokens[0] else None


def describe_plan(stream: Stream) -> RuleFile:
    """The plan as a rule file, which is empty for maps against references, since those use no rules.

    A rule of the user's own has no form in a rule file, and is noted by its repr.
    """
    from lrp.rules._json import to_json

    described = json.loads(to_json({}))
    if stream.question.baseline is not None or stream.question.background is not None:
        return described
    plan = stream.analyzer.plan(stream.explainer.pack(stream.example.inputs), output=stream.question.output)
    for step, rule in plan.rules.items():
        try:
            described["rules"] += json.loads(to_json({step: rule}))["rules"]
        except Error:
            described["rules"].append({"step": step, "custom": repr(rule)})
    return described


def fingerprint(model: keras.Model) -> str:
    """The SHA-256 of the weights' shapes and values, in order."""
    digest = hashlib.sha256()
    for weight in model.weights:
        values = np.ascontiguousarray(weight.numpy())
        digest.update(str(tuple(weight.shape)).encode())
        digest.update(values.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _region(region: np.ndarray | str | os.PathLike | None) -> np.ndarray | str | None:
    if region is None or (isinstance(region, str) and region == "predicted"):
        return region
    try:
        if not isinstance(region, str | os.PathLike):
            return np.asarray(region)
        with open_file(os.fspath(region)) as stream:
            return np.asarray(np.load(stream, allow_pickle=False))
    except (OSError, ValueError, EOFError) as error:
        raise Error("The region cannot be read as an array. Give a mask that numpy.save wrote.") from error


def _summary(value: Arrays | np.ndarray | str | float | None) -> str | float | None:
    """Arrays as the SHA-256 of their shapes and values."""
    if not isinstance(value, dict | np.ndarray):
        return value
    digest = hashlib.sha256()
    for array in nest.leaves(value):
        digest.update(str(array.shape).encode())
        digest.update(json.dumps(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return f"sha256:{digest.hexdigest()}"


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # as under the name tensorflow-cpu
        return getattr(import_module(package), "__version__", "unknown")
