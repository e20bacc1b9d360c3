"""Get an export ready: load the model, list the samples, and explain one of them, all before anything is written."""

import os
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrp._base import nest
from lrp._base.devices import describe_device
from lrp._base.errors import Error
from lrp._base.urls import is_url
from lrp._explain import Analyzer, Question, inspection
from lrp._explain.vocabulary import with_token_ids
from lrp._export import analyzers, classes, scaling
from lrp._export.analyzers import Model
from lrp._export.classes import Labels
from lrp._export.explainer import Explainer
from lrp._export.options import ExportOptions, Keywords, says
from lrp._export.pipeline import Pipeline
from lrp._io.messages import Say, abridged
from lrp._io.samples import preprocessing
from lrp._io.samples.collection import Samples, open_samples
from lrp._io.samples.labels import DATASET
from lrp._io.samples.preprocessing import Preprocessing
from lrp._io.samples.ranks import with_ranks
from lrp._io.samples.reading import Reader
from lrp._io.samples.references import ReferenceReader
from lrp._io.samples.remote import located, open_file


class PreparedExport(NamedTuple):
    """A PreparedExport is ready to run.

    Attributes:
        samples: with `top`, each is there once for each of its best classes.
        keywords: what is asked, with the content of each file in the place of its path.
    """

    samples: Samples
    pipeline: Pipeline
    keywords: Keywords


def prepare(
    model: Model, inputs: object, options: ExportOptions, say: Say, known_classes: list[str] | None = None
) -> PreparedExport:
    """Prepare an export. `known_classes` are the names of the classes in the store that is being resumed."""
    how = preprocessing.resolve(options.preprocess)
    options = _with_urls_located(options)
    analyzer = analyzers.analyzer_for(model, options)
    wants_own = analyzers.wants_own_preprocessor(analyzer, options)
    samples = open_samples(inputs, analyzer.model, options.hints, say, wants_own)
    analyzer = analyzers.for_samples(analyzer, samples, wants_own)
    if samples.is_raw:
        how = preprocessing.resolve("model")
    if len(samples.specs) > 1 and how.function is None and how.name != "none":
        raise Error(f"The model has several inputs, and '{how.name}' does not say which to scale. Give a function.")
    _announce(samples, how, options, say)

    references = ReferenceReader(analyzer.model, samples, Reader(samples.specs, how), say, options.storage_options)
    keywords = _read_keywords(options.keywords, analyzer, samples, references)
    explainer = _explainer(analyzer, samples, keywords, options)
    listed = classes.listed_labels(options.labels, samples)
    classes.keep_in_step(inputs, samples, explainer.question, listed)

    rows = with_ranks(samples, explainer.top) if explainer.top > 1 else samples
    takes_labels = explainer.targets_from_dataset or listed.from_dataset
    pipeline = Pipeline.open(explainer, rows, Reader(rows.specs, how, top=explainer.top, takes_labels=takes_labels))
    if explainer.top > 1 and pipeline.example.head == "regression":
        raise Error("The output is taken for a regression, which has no best classes. Leave out --top, or give --head.")
    scaling.warn_if_scaled_twice(pipeline)
    if wants_own is None and not samples.is_raw and any(map(scaling.has_raw_pixels, [samples, *references.opened])):
        scaling.refuse_unscaled_pixels(pipeline)

    # The tokens, the layers and the labels can be checked only once the model has seen a sample.
    job = pipeline.example_job()
    question = replace(
        explainer.question,
        objective=with_token_ids(explainer.question.objective, job.vocabulary),
        layers=_layers(pipeline, options, say),
    )
    labels = Labels()
    if takes_labels:
        labels = classes.dataset_labels(inputs, rows, inspection.class_count(job), are_kept=listed.from_dataset)
    if options.labels is not None and not listed.from_dataset:
        values, names = classes.fitted_labels(listed, samples, inspection.class_count(job), known_classes)
        labels = replace(labels, values=values.repeat(explainer.top), names=names)
    if labels.names:
        say(f"Labels: {abridged([f'{name} {index}' for index, name in enumerate(labels.names)], 5)}")
    explainer = replace(explainer, question=question, labels=labels)
    example = explainer.attempt(pipeline.example) if explainer.needs_summary else pipeline.example
    return PreparedExport(rows, replace(pipeline, explainer=explainer, example=example), keywords)


def _with_urls_located(options: ExportOptions) -> ExportOptions:
    """Look up the files of targets, regions and labels that lie at a URL."""

    def locate(given: object) -> object:
        return located(given, options.storage_options) if isinstance(given, str) and is_url(given) else given

    files = {name: locate(options.keywords.get(name)) for name in ("target", "region")}
    return replace(options, keywords={**options.keywords, **files}, labels=locate(options.labels))


def _announce(samples: Samples, how: Preprocessing, options: ExportOptions, say: Say) -> None:
    if options.ray is None:  # otherwise the workers have the devices
        say(f"Device: {describe_device()}")
    say(f"Preprocessing: {how.name} ({how.meaning})")
    if samples.resizing:
        say(f"Images are first {samples.resizing}")


def _read_keywords(given: Keywords, analyzer: Analyzer, samples: Samples, references: ReferenceReader) -> Keywords:
    """Return the keywords with arrays in the place of files. References are read and preprocessed as samples are."""
    keywords = dict(given)
    keywords["target"] = classes.read_target(given.get("target"), samples, analyzer.model)
    keywords["region"] = _read_region(given.get("region"))
    keywords["baseline"] = references.baseline(given.get("baseline"))
    keywords["background"] = references.background(given.get("background"))
    for name in ("baseline", "background"):
        if isinstance(keywords[name], dict):
            keywords[name] = nest.apply(keywords[name].__getitem__, samples.model_structure)
    return keywords


def _explainer(analyzer: Analyzer, samples: Samples, keywords: Keywords, options: ExportOptions) -> Explainer:
    asked = dict(keywords)
    asked.update(layers=None, progress=False)  # "auto" is no layer's name
    from_dataset = says(keywords["target"], DATASET)
    if from_dataset:
        asked["target"] = None
    return Explainer(analyzer, samples.model_structure, Question.of(**asked), from_dataset, top=options.top or 1)


def _layers(pipeline: Pipeline, options: ExportOptions, say: Say) -> tuple[str, ...]:
    """Return the names of the layers whose channels are stored, with "auto" replaced."""
    names = options.layer_names
    if "auto" in names:
        last = inspection.last_layer_with_positions(pipeline.example_job())
        names = tuple(last if name == "auto" else name for name in names)
        say(f"Layers: {', '.join(names)}")
    return tuple(dict.fromkeys(names))


def _read_region(region: np.ndarray | str | os.PathLike | None) -> np.ndarray | str | None:
    if region is None:
        return None
    if says(region, "predicted"):
        return "predicted"
    try:
        if not isinstance(region, str | os.PathLike):
            return np.asarray(region)
        with open_file(os.fspath(region)) as stream:
            return np.asarray(np.load(stream, allow_pickle=False))
    except (OSError, ValueError, EOFError) as error:
        raise Error("The region cannot be read as an array. Give a mask that numpy.save wrote.") from error
