"""Where in its samples a channel looks."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lrp._base.errors import Error
from lrp._io.models import load_model
from lrp._io.samples import texts
from lrp._io.store.maps import Maps, model_inputs
from lrp._results import Explanation
from lrp.concepts._features import channels_of, kind_of, opened, shares
from lrp.concepts._ranking import top_samples
from lrp.plot._inputs import inputs_of
from lrp.plot._shapes import SPATIAL_AXES, channels_last

if TYPE_CHECKING:
    import keras

    from lrp._explain import Analyzer

    Model: TypeAlias = keras.Model | Analyzer | str | os.PathLike

_CROPPED = ("signal", "image", "volume")


def examples(
    maps: Maps | str | os.PathLike, layer: str, channel: int, model: Model, k: int
) -> tuple[Explanation, dict[str, Any]]:
    """The channel's top samples in crops of one size, and the options to draw them with."""
    rows = top_samples(maps := opened(maps), layer, channel, k)
    explanation = conditioned(maps, model, layer, channel, rows)
    share = np.concatenate([*shares(maps, rows, layer)])[:, channel]
    titles = [f"sample {row}, share {value:.0%}" for row, value in zip(rows, share, strict=True)]
    part, *others = inputs_of(explanation, join_columns=True).values()
    if others or not (boxes := np.array([[(s.start, s.stop) for s in crop(each)] for each in explanation])).size:
        return explanation, {"title": f"Channel {channel} of {layer}" if others else titles}
    kind = kind_of(part)
    whole = [[channels_last(sample, kind, None) for sample in each] for each in (part.relevance, explanation.inputs)]
    lengths = np.array(whole[0][0].shape[:-1])
    size = np.minimum(np.median(np.ptp(boxes, axis=2).max(1)).astype(int), lengths)
    starts = np.clip((boxes.sum(2) - size) // 2, 0, lengths - size)
    windows = [tuple(map(slice, start, start + size)) for start in starts]
    relevance, inputs = (np.stack([x[window] for x, window in zip(each, windows, strict=True)]) for each in whole)
    titles = [f"{title}\ncropped at {', '.join(map(str, start))}" for title, start in zip(titles, starts, strict=True)]
    return replace(explanation, relevance=relevance, inputs=inputs), {"title": titles, "kind": kind, "channel_axis": -1}


def crop(explanation: Explanation) -> tuple[slice, ...]:
    """For one sample, the positions that hold nearly all of its map's energy, with a margin. Tables have none."""
    part, *others = inputs_of(explanation, join_columns=True).values()
    if others or explanation.tokens is not None or (kind := kind_of(part)) not in _CROPPED:
        return ()
    energy = channels_last(part.relevance[0], kind, None).sum(-1, "float64") ** 2
    box = []
    for axis in range(SPATIAL_AXES[kind]):
        held = np.moveaxis(energy, axis, 0).reshape(length := energy.shape[axis], -1).sum(1).cumsum()
        first, last = np.searchsorted(held, held[-1] * np.array([0.05, 0.95])) if held[-1] else (0, length)
        margin = -(-length // 10)
        box.append(slice(int(max(0, first - margin)), int(min(length, last + 1 + margin))))
    return tuple(box)


def conditioned(maps: Maps, model: Model, layer: str, channel: int, rows: np.ndarray) -> Explanation:
    """These samples explained again as in the export, but through one channel alone."""
    analyzer = _analyzer(maps, model)
    if maps[rows[0]].tokens is None:
        return _through(maps, analyzer, layer, channel, rows)
    # Texts go alone, as in the export, since padding to the longest may change the model's answer.
    found = [_through(maps, analyzer, layer, channel, row) for row in np.reshape(rows, (-1, 1))]
    return texts.unpack(maps[rows], np.concatenate([*map(texts.pack, found)]))


def _through(maps: Maps, analyzer: Analyzer, layer: str, channel: int, rows: np.ndarray) -> Explanation:
    from lrp._explain.summaries import summarise

    stored, asked = channels_of(maps, layer)[rows], maps.attributes["explained"]
    options = {name: asked.get(name) for name in ("contrast", "output", "position", "region", "baseline", "background")}
    if unkept := [name for name, value in options.items() if str(value).startswith("sha256:")]:
        raise Error(f"The export does not keep its {unkept[0]}. Use Analyzer.explain_concepts on the top samples.")
    options = {name: tuple(value) if isinstance(value, list) else value for name, value in options.items()}
    x = model_inputs(maps, np.asarray(rows))
    target = None if maps.attributes.get("head") == "regression" and asked["target"] is None else maps.target[rows]
    found = summarise(analyzer, x, target, layers=[layer], condition={layer: [channel]}, progress=False, **options)
    if np.any(abs(found.layers[layer][:, channel] - stored[:, channel]) > 1e-2 * abs(stored).max(1) + 1e-9):
        raise Error("This model, with these rules, does not give the export's relevance. Pass the one that made it.")
    return replace(found, layers={}, features=found.features or maps.attributes.get("features"))


def _analyzer(maps: Maps, model: Model) -> Analyzer:
    from lrp._base.models import preprocessor_of
    from lrp._explain import Analyzer, options_of
    from lrp.rules import from_json

    made = maps.attributes
    preprocess = made["preprocessing"]["name"] == "model"  # as the stored inputs went in, whatever their dtype
    if isinstance(model, Analyzer):
        options = options_of(model)
        if options["preprocess"] is None and preprocessor_of(model.model) is not None:
            return Analyzer(model.model, **options | {"preprocess": preprocess})
        return model
    if any("custom" in entry for entry in made["plan"]["rules"]):
        raise Error("The export was made with a rule of your own. Pass its Analyzer in place of the model.")
    return Analyzer(
        load_model(model) if isinstance(model, str | os.PathLike) else model,
        None if "base" in made.get("extra_arrays", ()) else from_json(json.dumps(made["plan"])),
        head=made.get("head"),
        masks=() if made.get("features") else None,
        preprocess=preprocess,
    )
