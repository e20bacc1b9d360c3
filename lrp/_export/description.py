"""Describe an export in the attributes of its store."""

import hashlib
import json
import re
from importlib import import_module, metadata

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.models import weights_digest
from lrp._base.nest import Nest
from lrp._base.version import __version__
from lrp._explain import inspection
from lrp._explain.job import Job
from lrp._explain.objective_digest import ObjectiveDigest, digest_of_objective
from lrp._export.layouts import layouts_to_store
from lrp._export.options import ExportOptions, Keywords
from lrp._export.pipeline import Pipeline
from lrp._io.samples.collection import Samples
from lrp._io.samples.labels import DATASET
from lrp._io.store.attributes import FORMAT_VERSION, Attributes, ObjectiveRecord, RuleFile, record_of
from lrp.rules._json import to_json
from lrp.targets._classes import Class
from lrp.targets._last_step import FunctionOfOutputs
from lrp.targets._objective import Objective, arrays_of, unplaced

_LIBRARIES = ("keras", "tensorflow", "numpy", "zarr", "pillow")


def describe(samples: Samples, pipeline: Pipeline, keywords: Keywords, options: ExportOptions) -> Attributes:
    explainer = pipeline.explainer
    model = explainer.analyzer.model
    job = pipeline.example_job()
    layouts = layouts_to_store(samples, pipeline, options.kind)
    extra_arrays = list(pipeline.example.extras)
    if explainer.labels.are_kept:
        extra_arrays += ["label", "predicted", "confidence"]
    attributes: Attributes = {
        "library": "lrp",
        "format_version": FORMAT_VERSION,
        "format": options.format,
        "samples": samples.count,
        "input_names": [spec.name for spec in samples.specs],
        "structure": samples.given_structure,
        "keeps_inputs": bool(options.keep_inputs) and options.format == "zarr",
        "model": {"name": model.name, "weights_sha256": weights_digest(model)},
        "plan": describe_plan(job),
        "head": pipeline.example.head,
        "classes": inspection.class_count(job),
        "features": features_of(samples, pipeline),
        "layouts": {name: record_of(layout) for name, layout in layouts.items()},
        "kind": options.kind,
        "output_name": pipeline.example.output_name,
        "extra_arrays": extra_arrays,
        "layers": list(explainer.question.layers),
        "class_names": explainer.labels.names,
        "explained": _describe_question(pipeline, keywords),
        "preprocessing": _describe_preprocessing(samples, pipeline, options),
        "versions": {"lrp": __version__, **{package: _version(package) for package in _LIBRARIES}},
    }
    objective = describe_objective(pipeline)
    if objective is not None:
        attributes["objective"] = objective
    return json.loads(json.dumps(attributes, default=lambda value: np.asarray(value).tolist()))


def features_of(samples: Samples, pipeline: Pipeline) -> list[str] | None:
    """Return the columns' names, if the maps have one value for each."""
    example = pipeline.example
    if example.features:
        return list(example.features)
    shapes = [x.shape[1:] for x in example.relevance.values()]
    if len(shapes) > 1:
        fits = set(shapes) <= {(), (1,)}
    else:  # A function may have put the columns in any order.
        fits = shapes == [(len(samples.features),)] and pipeline.reader.preprocessing.function is None
    return list(samples.features) if samples.features and fits and not example.tokens[0] else None


def describe_plan(job: Job) -> RuleFile:
    """Return the plan as a rule file. It is empty for maps against references, since those use no rules.

    A rule of the user's own has no form in a rule file, and is noted by its repr.
    """
    described = json.loads(to_json({}))
    if job.references:
        return described
    for step, rule in job.program.rules.items():
        try:
            described["rules"] += json.loads(to_json({step: rule}))["rules"]
        except Error:
            described["rules"].append({"step": step, "custom": repr(rule)})
    return described


def describe_objective(pipeline: Pipeline) -> ObjectiveRecord | None:
    """Return what tells the objective from all others, or None for a class, which its number does."""
    objective = unplaced(pipeline.explainer.question.objective)
    if type(objective).__module__ == Class.__module__:
        return None
    if objective.runs_users_code:
        digest = digest_of_objective(pipeline.example_job())
    else:  # the code is this release's, so the fields say all
        digest = ObjectiveDigest(hashlib.sha256(repr(objective).encode()).hexdigest(), traced_with="")
    arrays = [np.asarray(array, "float64") for array in arrays_of(objective)]
    return {
        "name": _name_of(objective),
        "code_sha256": digest.sha256,
        "traced_with": digest.traced_with,
        "arrays_sha256": _arrays_digest(arrays) if arrays else None,
    }


def _describe_question(pipeline: Pipeline, keywords: Keywords) -> dict[str, object]:
    """Note the keywords as they were given, which is how every release has compared them."""
    explainer = pipeline.explainer
    target = DATASET if explainer.targets_from_dataset else _describe_target(unplaced(explainer.question.objective))
    described: dict[str, object] = {"target": target, "contrast": bool(keywords.get("contrast"))}
    for name in ("output", "position"):
        described[name] = keywords.get(name)
    for name in ("region", "baseline", "background"):
        value = keywords.get(name)
        described[name] = value if isinstance(value, str | float | None) else f"sha256:{_arrays_digest(value)}"
    return {**described, "top": explainer.top if explainer.top > 1 else None}


def _describe_target(objective: Objective) -> str | int | None:
    if isinstance(objective, FunctionOfOutputs):
        return "function"
    if objective.runs_users_code:
        return "objective"
    if not isinstance(objective, Class):  # ReconstructionError becomes "reconstruction-error"
        return re.sub("(?<=.)(?=[A-Z])", "-", type(objective).__name__).lower()
    if np.ndim(objective.target):
        return "per sample"
    return None if objective.asks_for_prediction else int(objective.target)


def _name_of(objective: Objective) -> str:
    """Name an objective for the reader of a store. The repr of a user's may hold anything, and is not stored."""
    if not objective.runs_users_code:
        return repr(objective)
    named = objective.function if isinstance(objective, FunctionOfOutputs) else objective
    return getattr(named, "__qualname__", type(named).__qualname__)


def _describe_preprocessing(samples: Samples, pipeline: Pipeline, options: ExportOptions) -> dict[str, object]:
    how = pipeline.reader.preprocessing
    hints = options.hints
    return {
        "name": how.name,
        "meaning": f"{how.meaning}; images are first {samples.resizing}" if samples.resizing else how.meaning,
        "size": hints.size,
        "key": hints.key,
        "columns": hints.columns,
        "decimal": hints.decimal,
        "header": hints.header,
        "resize": samples.resize,
        "sampling_rate": samples.hints.sampling_rate,
    }


def _arrays_digest(arrays: Nest) -> str:
    """Return the SHA-256 of the arrays' shapes and values."""
    digest = hashlib.sha256()
    for array in nest.leaves(arrays):
        digest.update(str(array.shape).encode())
        digest.update(json.dumps(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return digest.hexdigest()


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # as under the name tensorflow-cpu
        return getattr(import_module(package), "__version__", "unknown")
