"""Show where in its samples a channel looks, by explaining them again through that channel alone."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lrp._base.errors import Error
from lrp._io.models import load_model
from lrp._io.store import texts
from lrp._io.store.maps import Maps, model_inputs
from lrp._results import Explanation
from lrp._results.layout import layout_along
from lrp.concepts._features import MapsOrPath, as_maps, channel_shares, channels_of
from lrp.concepts._ranking import top_samples
from lrp.plot._inputs import inputs_of

if TYPE_CHECKING:
    import keras

    from lrp._explain import Analyzer
    from lrp.targets import Objective

    ModelOrPath: TypeAlias = keras.Model | Analyzer | str | os.PathLike

_REPEATED_OPTIONS = ("contrast", "output", "position", "region", "baseline", "background")  # of the export
_DIGEST_PREFIX = "sha256:"  # an export keeps only such a digest of an option that is an array


def concept_examples(
    maps: MapsOrPath, *, layer: str, channel: int, model: ModelOrPath, k: int
) -> tuple[Explanation, dict[str, object]]:
    """Return a channel's top samples in crops of one size, and the options of `heatmap` to draw them with."""
    maps = as_maps(maps)
    rows = top_samples(maps, layer, channel, k)
    explanation = explain_through_channel(maps, model, layer=layer, channel=channel, rows=rows)
    batch, *other_inputs = inputs_of(explanation, join_columns=True).values()
    if other_inputs:
        return explanation, {"title": f"Channel {channel} of {layer}"}

    shares = np.concatenate(list(channel_shares(maps, rows, layer)))[:, channel]
    titles = [f"sample {row}, share {share:.0%}" for row, share in zip(rows, shares, strict=True)]
    boxes = [relevant_box(sample) for sample in explanation]
    if not any(boxes):
        return explanation, {"title": titles}

    relevance = list(batch.layout.arranged(batch.relevance))
    inputs = list(batch.layout.arranged(np.asarray(batch.values)))
    windows = _windows_of_one_size(boxes, lengths=relevance[0].shape[:-1])
    for index, window in enumerate(windows):
        relevance[index] = relevance[index][window]
        inputs[index] = inputs[index][window]
        corner = ", ".join(str(side.start) for side in window)
        titles[index] += f"\ncropped at {corner}"
    rank = relevance[0].ndim
    layout = replace(batch.layout, axes=layout_along(batch.layout.kind, range(rank - 1), rank).axes)
    cropped = replace(explanation, relevance=np.stack(relevance), inputs=np.stack(inputs), layout=layout)
    options: dict[str, object] = {"title": titles}
    if layout.kind == "signal":
        options["lags"] = False  # a crop does not end now
    return cropped, options


def _windows_of_one_size(boxes: list[tuple[slice, ...]], lengths: Sequence[int]) -> list[tuple[slice, ...]]:
    """Return a window around the centre of each box. Its sides are the median of the boxes' longest sides.

    The windows stay inside a sample that has these lengths.
    """
    starts = np.zeros((len(boxes), len(lengths)), int)
    stops = np.zeros_like(starts)
    for index, box in enumerate(boxes):
        starts[index] = [side.start for side in box]
        stops[index] = [side.stop for side in box]
    longest_sides = (stops - starts).max(1)
    size = np.minimum(int(np.median(longest_sides)), lengths)
    corners = np.clip((starts + stops - size) // 2, 0, np.array(lengths) - size)

    windows = []
    for corner in corners:
        windows.append(tuple(slice(start, start + side) for start, side in zip(corner, size, strict=True)))
    return windows


def relevant_box(sample: Explanation) -> tuple[slice, ...]:
    """Return the positions that hold nearly all of the energy of one sample's map, with a margin.

    The result has a slice for each axis of positions. It is empty for a table, a text or several inputs.
    """
    batch, *other_inputs = inputs_of(sample, join_columns=True).values()
    if other_inputs or not batch.layout.has_positions:
        return ()
    energy = batch.layout.arranged(batch.relevance)[0].sum(-1, dtype="float64") ** 2
    return tuple(_relevant_range(energy, axis) for axis in range(energy.ndim))


def _relevant_range(energy: np.ndarray, axis: int) -> slice:
    """Return the part of an axis that holds the middle 90% of the energy, with a tenth of its length on each side."""
    length = energy.shape[axis]
    cumulative = np.moveaxis(energy, axis, 0).reshape(length, -1).sum(1).cumsum()
    total = cumulative[-1]
    if not total:
        return slice(0, length)
    first, last = np.searchsorted(cumulative, total * np.array([0.05, 0.95]))
    margin = math.ceil(length / 10)
    return slice(int(max(0, first - margin)), int(min(length, last + 1 + margin)))


def explain_through_channel(
    maps: Maps, model: ModelOrPath, *, layer: str, channel: int, rows: np.ndarray
) -> Explanation:
    """Explain these samples again as in the export, but with only the relevance that flows through one channel."""
    analyzer = analyzer_of_export(maps, model)
    if maps[rows[0]].tokens is None:
        return _explain_batch(maps, analyzer, layer=layer, channel=channel, rows=rows)
    # Texts go alone, as in the export, since padding to the longest may change the model's answer.
    packed = []
    for row in rows:
        explanation = _explain_batch(maps, analyzer, layer=layer, channel=channel, rows=np.array([row]))
        packed.append(texts.pack(explanation))
    return texts.unpack(maps[rows], np.concatenate(packed))


def _explain_batch(maps: Maps, analyzer: Analyzer, *, layer: str, channel: int, rows: np.ndarray) -> Explanation:
    """Explain these rows in one call, and check that the channel gets the relevance that the export holds."""
    from lrp._explain import Question, job_of
    from lrp._explain.summaries import summarise

    stored = channels_of(maps, layer)[rows]
    options = _options_of_export(maps)
    x = model_inputs(maps, np.asarray(rows))
    target = _target_of_export(maps, rows)
    question = Question.of(target, layers=[layer], condition={layer: [channel]}, progress=False, **options)
    summary = summarise(job_of(analyzer, x, question))
    explanation = summary.explanation

    difference = abs(summary.channels[layer][:, channel] - stored[:, channel])
    tolerance = 1e-2 * abs(stored).max(1) + 1e-9
    if np.any(difference > tolerance):
        raise Error("This model, with these rules, does not give the export's relevance. Pass the one that made it.")
    return replace(explanation, features=explanation.features or maps.attributes.get("features"))


def _target_of_export(maps: Maps, rows: np.ndarray) -> Objective | np.ndarray | None:
    """Return the `target=` that these rows were explained for."""
    from lrp.targets import reconstruction_error

    attributes = maps.attributes
    target = attributes["explained"]["target"]
    if target == "reconstruction-error":
        return reconstruction_error()
    if "objective" in attributes:
        raise Error(
            f"The export does not keep its target, {attributes['objective']['name']}, so it cannot be explained again. "
            "Leave out the model, or use Analyzer.explain_concepts on the top samples."
        )
    return None if target is None and attributes.get("head") == "regression" else maps.target[rows]


def _options_of_export(maps: Maps) -> dict[str, Any]:
    """Return the keywords of `explain` that the export was made with."""
    options = {}
    for name in _REPEATED_OPTIONS:
        value = maps.attributes["explained"].get(name)
        if str(value).startswith(_DIGEST_PREFIX):
            raise Error(f"The export does not keep its {name}. Use Analyzer.explain_concepts on the top samples.")
        options[name] = tuple(value) if isinstance(value, list) else value  # JSON has no tuples
    return options


def analyzer_of_export(maps: Maps, model: ModelOrPath) -> Analyzer:
    """Return the user's analyzer, or make one with the rules and settings that the export was made with."""
    from lrp._explain import Analyzer
    from lrp.rules import from_json

    attributes = maps.attributes
    preprocess = attributes["preprocessing"]["name"] == "model"  # as the stored inputs went in, whatever their dtype
    if isinstance(model, Analyzer):
        return _with_default_preprocess(model, preprocess)
    if any("custom" in entry for entry in attributes["plan"]["rules"]):
        raise Error("The export was made with a rule of your own. Pass its Analyzer in place of the model.")
    if isinstance(model, str | os.PathLike):
        model = load_model(model)
    is_against_references = "base" in attributes.get("extra_arrays", ())  # such maps have no rules
    rules = None if is_against_references else from_json(json.dumps(attributes["plan"]))
    return Analyzer(
        model,
        rules,
        head=attributes.get("head"),
        masks=() if attributes.get("features") else None,
        preprocess=preprocess,
    )


def _with_default_preprocess(analyzer: Analyzer, preprocess: bool) -> Analyzer:
    """Return the analyzer with this value of `preprocess`, if its model has a preprocessor and the user chose none."""
    from lrp._base.models import preprocessor_of
    from lrp._explain import Analyzer, options_of

    options = options_of(analyzer)
    if options["preprocess"] is None and preprocessor_of(analyzer.model) is not None:
        options["preprocess"] = preprocess
        return Analyzer(analyzer.model, **options)
    return analyzer
