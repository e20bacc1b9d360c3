"""The plan of a model in a file, with no data at hand."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lrp import _nest
from lrp._errors import Error
from lrp._export.explaining import input_specs
from lrp._export.job import analyzer_for
from lrp._export.options import Options
from lrp._loading.files import identify


def plan_of(path: str, options: Options, shapes: Sequence[str], start_tensorflow: Callable[[], None]) -> Any:
    """`shapes` has a sample's shape for each input, such as "224x224x3", or is empty."""
    if not all(re.fullmatch(r"[1-9]\d*([x,][1-9]\d*)*", shape) for shape in shapes):
        raise Error(f"The shape is {' '.join(shapes)}. Write it as in --shape 224x224x3.")
    identify(path, trust=options.trust)
    start_tensorflow()
    analyzer = analyzer_for(path, options)
    if not shapes:
        return analyzer.plan(output=options.output)
    zeros = [np.zeros((1, *map(int, re.split("[x,]", shape))), "float32") for shape in shapes]
    specs, structure = input_specs(analyzer.model, zeros if len(zeros) > 1 else None)
    if len(specs) != len(zeros):
        raise Error(f"The model has {len(specs)} inputs. Give --shape once for each.")
    arrays = {spec.name: x.astype(spec.dtype or x.dtype) for spec, x in zip(specs, zeros, strict=True)}
    return analyzer.plan(_nest.apply(arrays.__getitem__, structure), output=options.output)
