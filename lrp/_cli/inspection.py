"""Make the plan of a model in a file, with no data at hand."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lrp._base import nest
from lrp._base.backend import start_tensorflow
from lrp._base.errors import Error
from lrp._export.options import ExportOptions
from lrp._io.models.files import identify
from lrp._io.samples.spec import Spec, input_specs

if TYPE_CHECKING:
    from lrp._engine.plan.plan import Plan

_USUAL_SIZES = {1: 128, 2: 224}  # by the number of open axes


def plan_of(path: str, options: ExportOptions, shapes: Sequence[str]) -> "Plan":
    """Return the plan. `shapes` has a sample's shape for each input, such as "224x224x3", or is empty."""
    if not all(re.fullmatch(r"[1-9]\d*([x,][1-9]\d*)*", shape) for shape in shapes):
        raise Error(f"The shape is {' '.join(shapes)}. Write it as in --shape 224x224x3.")
    identify(path, trust=options.trust, weights=options.weights)
    start_tensorflow()
    from lrp._explain import Analyzer, options_of
    from lrp._export.analyzers import analyzer_for

    loaded = analyzer_for(path, options)
    settings = options_of(loaded)
    settings["preprocess"] = False  # the zeros are the model's inputs
    analyzer = Analyzer(loaded.model, **settings)
    sizes = [[int(size) for size in re.split("[x,]", shape)] for shape in shapes]
    sizes = sizes or _any_sizes(path, input_specs(analyzer.model, None)[0])
    zeros = [np.zeros((1, *size), "float32") for size in sizes]
    specs, structure = input_specs(analyzer.model, zeros if len(zeros) > 1 else None)
    if len(specs) != len(zeros):
        raise Error(f"The model has {len(specs)} inputs. Give --shape once for each.")
    arrays = {
        spec.name: x.astype(str if spec.is_text else spec.dtype or x.dtype)
        for spec, x in zip(specs, zeros, strict=True)
    }
    return analyzer.plan(nest.apply(arrays.__getitem__, structure), output=options.keywords.get("output"))


def _any_sizes(path: str, specs: Sequence[Spec]) -> list[list[int]]:
    """Choose usual lengths for those that a model leaves open, on which a plan does not depend."""
    shapes = [spec.shape for spec in specs]
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        raise Error(f"{path} does not say what input it takes. Give a sample's shape, as in --shape 224x224x3.")
    return [[size or _USUAL_SIZES.get(shape.count(None), 64) for size in shape] for shape in known]
