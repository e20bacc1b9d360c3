"""Find out which outputs of a detector are its boxes, its scores and its classes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import keras

from lrp._base import nest
from lrp._base.errors import Error
from lrp._engine.graph.graph import Graph, Level, Node, Value
from lrp._engine.graph.operations import CombinedSuppression, Identity
from lrp._engine.plan.outputs import choose_output
from lrp._engine.trace.record import Trace

# What an output's name may contain. Where there are several patterns, an earlier one wins.
_BOXES = ("box",)
_SCORES = ("score|conf", "prob", "logit")
_CLASSES = ("class|label|cls",)
_COUNT = ("num|valid|count",)
_MASK = ("valid|mask|keep",)


@dataclass(frozen=True)
class ScoresOfDetector:
    """A ScoresOfDetector stands in the place of `output=`, and asks for what a detector's scores were before it chose.

    Attributes:
        output: the name or index of the scores, if the user has given it.
    """

    output: str | int | None


@dataclass(frozen=True)
class DetectorOutputs:
    """DetectorOutputs holds what a detector returns. Each has an axis of samples, and all but `count` axes of boxes.

    Attributes:
        boxes: four numbers for each box.
        scores: a score for each box, or for each box and class.
        classes: the class of each box, or a number for each box and class.
        count: how many of each sample's boxes are no padding.
        mask: which boxes are no padding.
        box_format: what the four numbers are, if the model tells.
    """

    boxes: Value
    scores: Value
    classes: Value | None
    count: Value | None
    mask: Value | None
    box_format: str | None

    @property
    def values(self) -> tuple[Value, ...]:
        """All outputs that there are, with the scores first."""
        outputs = (self.scores, self.boxes, self.classes, self.count, self.mask)
        return tuple(value for value in outputs if value is not None)


def detector_outputs(trace: Trace, output: str | int | None) -> DetectorOutputs:
    """Tell the outputs apart by their shapes and types, and where that is not enough, by their names."""
    graph = trace.graph
    outputs = _by_name(trace)
    chosen = None if output is None else choose_output(trace, output)

    with_four = {name: y for name, y in outputs.items() if y.shape.rank and y.shape[-1] == 4 and y is not chosen}
    boxes = _named_or_only(with_four, _BOXES)
    if boxes is None or boxes.shape.rank < 2:
        raise _unclear(outputs, "boxes", "Return them under the key 'boxes', with a last axis of 4, beside 'scores'")

    for_each_box = {name: y for name, y in outputs.items() if y is not boxes and _is_for_each_box(y, boxes)}
    measured = {name: y for name, y in for_each_box.items() if _may_be_scores(graph, y)}
    scores = chosen or _named_or_only(measured, _SCORES)
    if scores is None or scores not in measured.values():
        raise _unclear(outputs, "scores", "Choose with output= the floats that have a score for each box")

    flags = {name: y for name, y in for_each_box.items() if y.dtype.is_bool and y.shape.rank < boxes.shape.rank}
    others = {name: y for name, y in for_each_box.items() if y is not scores and not y.dtype.is_bool}
    whole_numbers = {name: y for name, y in others.items() if name not in measured}
    per_sample = {name: y for name, y in outputs.items() if y.shape.rank == 1 and name not in for_each_box}
    classes = _named(whole_numbers, _CLASSES) or _named(others, _CLASSES) or _only_unnamed(trace, whole_numbers)
    count = _named(per_sample, _COUNT) or _only_unnamed(trace, _integers(per_sample))

    suppression = _combined_suppression(graph, boxes)
    if suppression is not None:  # which knows these, whether or not the model returns them
        classes = classes or suppression.outputs[2]
        count = count or suppression.outputs[3]
    mask = _named(flags, _MASK) or _only_unnamed(trace, flags)
    return DetectorOutputs(boxes, scores, classes, count, mask, _box_format(trace, boxes))


def _by_name(trace: Trace) -> dict[str, Value]:
    """Return the outputs by their keys. Those of a list go by the names that Keras or a named tuple has for them."""
    by_key = nest.named(trace.outputs)
    if not isinstance(trace.outputs, Mapping):
        names = getattr(trace.outputs, "_fields", None) or getattr(trace.model, "output_names", None) or ()
        if len(set(names)) == len(by_key):
            by_key = dict(zip(names, by_key.values(), strict=True))
    return {name: y for name, y in by_key.items() if isinstance(y, Value)}


def _named(candidates: dict[str, Value], patterns: tuple[str, ...]) -> Value | None:
    """Return the one candidate whose name has the first of these patterns that any name has."""
    for pattern in patterns:
        matches = {name: y for name, y in candidates.items() if re.search(pattern, name, re.IGNORECASE)}
        if matches:
            return _only(matches)
    return None


def _named_or_only(candidates: dict[str, Value], patterns: tuple[str, ...]) -> Value | None:
    return _named(candidates, patterns) or _only(candidates)


def _only_unnamed(trace: Trace, candidates: dict[str, Value]) -> Value | None:
    """Return the only candidate, unless the outputs have keys, which would have said so if it were what is sought."""
    return None if isinstance(trace.outputs, Mapping) else _only(candidates)


def _only(candidates: dict[str, Value]) -> Value | None:
    return next(iter(candidates.values())) if len(candidates) == 1 else None


def _integers(candidates: dict[str, Value]) -> dict[str, Value]:
    return {name: y for name, y in candidates.items() if y.dtype.is_integer}


def _is_for_each_box(value: Value, boxes: Value) -> bool:
    """Tell whether a value has the boxes' axes, and at most one more in the place of their four numbers."""
    axes = boxes.shape.rank - 1
    return value.shape.rank in (axes, axes + 1) and value.shape[:axes].is_compatible_with(boxes.shape[:axes])


def _may_be_scores(graph: Graph, value: Value) -> bool:
    """Tell scores from classes, which may be floats too."""
    suppression = _combined_suppression(graph, value)
    if suppression is not None:
        return graph.behind(value, Identity) is suppression.outputs[1]
    return value.dtype.is_floating and value.level == Level.SIGNAL


def _combined_suppression(graph: Graph, value: Value) -> Node | None:
    node = graph[graph.behind(value, Identity)]
    return node if isinstance(node.op, CombinedSuppression) else None


def _box_format(trace: Trace, boxes: Value) -> str | None:
    """Return the format that the layer or the operation which made these boxes has promised, if it has."""
    graph = trace.graph
    source = graph.behind(boxes, Identity)
    for call, results in trace.calls.items():
        box_format = getattr(call.layer, "bounding_box_format", None)
        # A model's format is that of its `predict`, and its call may return offsets from anchors.
        if not isinstance(box_format, str) or isinstance(call.layer, keras.Model):
            continue
        if any(isinstance(y, Value) and graph.behind(y, Identity) is source for y in keras.tree.flatten(results)):
            return box_format
    maker = graph[source].op
    return "rel_yxyx" if isinstance(maker, CombinedSuppression) and maker.clip_boxes else None


def _unclear(outputs: dict[str, Value], what: str, fix: str) -> Error:
    shapes = ", ".join(f"{name} {y.shape}".strip() for name, y in outputs.items())
    return Error(f"It is not clear which of the model's outputs are a detector's {what}: {shapes}. {fix}.")
