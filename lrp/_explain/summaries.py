"""What an export keeps beside the maps: each channel's relevance, and the model's own verdict."""

from collections import Counter
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from lrp._base.errors import Error, explained
from lrp._base.kinds import VERDICT, Kind
from lrp._base.nest import Nest
from lrp._engine.graph.graph import Call, Value
from lrp._engine.plan.build import Program
from lrp._engine.rewrite.head import channel_axis
from lrp._explain import hidden
from lrp._explain.analyzer import Analyzer, job_of, options_of
from lrp._results import Explanation


@explained("The export", "Check that the model runs on these samples.")
def summarise(analyzer: Analyzer, x: Nest, target: object, **options: Any) -> Explanation:
    """As `explain`, but each of `layers` is samples x channels, and `VERDICT` has a class and its probability."""
    job = job_of(analyzer, x, target=target, summary=True, **options)
    (explanation,) = job.explanations(options_of(analyzer)["jit_compile"])
    sums = {name: _summed(name, keras.tree.flatten(parts)) for name, parts in explanation.layers.items()}
    if job.meaning.head == "regression" or job.request.mode.start != "position":
        sums[VERDICT] = np.tile([-1, np.nan], (len(explanation), 1))
    return replace(explanation, layers=sums)


def _summed(name: str, parts: list[np.ndarray]) -> np.ndarray:
    """Over a layer's calls and outputs, all of which a condition on it would select."""
    if len({part.shape[-1] for part in parts}) > 1:
        raise Error(f"layers= names {name!r}, whose outputs differ in their number of channels. Name another layer.")
    return np.sum([part.reshape(len(part), -1, part.shape[-1]).sum(1) for part in parts], 0)


def class_count(analyzer: Analyzer, x: Nest, output: str | int | None) -> int | None:
    """None for a regression, and where the output's length depends on the input."""
    job = job_of(analyzer, x, output=output)
    if job.meaning.head in ("binary", "regression"):
        return 2 if job.meaning.head == "binary" else None
    return job.program.graph.output.shape[job.program.class_axis]


def last_with_positions(analyzer: Analyzer, x: Nest, output: str | int | None) -> str:
    """The name of the last layer that has positions, and weights above it: the last weights' channels are classes."""
    program = job_of(analyzer, x, output=output).program
    below = set[Value]()
    for step in program.reached:
        if step.kind in (Kind.CONV, Kind.DENSE, Kind.RECURRENT) or not below.isdisjoint(step.node.outputs):
            below.update(step.inputs)
    names = Counter(layer.name for layer in {call.layer for call in program.calls})
    callers = {call.parent for call in program.calls}
    for call in reversed(list(program.calls)):
        if call.parent and call not in callers:
            name = call.layer.name if names[call.layer.name] == 1 else call.path
            if _has_positions(program, call) and _reaches(program, name, below):
                return name
    raise Error("No hidden layer of the model has positions, so layers='auto' finds none. Give a layer's name.")


def _has_positions(program: Program, call: Call) -> bool:
    value = program.calls[call]
    if not isinstance(value, Value) or not value.live:
        return False
    channels = channel_axis(program.graph, value)
    return any(length != 1 for axis, length in enumerate(value.shape) if axis not in (0, channels))


def _reaches(program: Program, name: str, below: set[Value]) -> bool:
    try:
        return below.issuperset(keras.tree.flatten(hidden.outputs_of(program, name, "layers=")))
    except Error:  # no relevance passes it
        return False
