"""Which pictures the report holds. The most telling come first, until the bytes or the reading allowed are used up."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np

from lrp._base.errors import Error, warn
from lrp._base.progress import progress_bar
from lrp._report.means import means
from lrp._report.pictures import Painter, Part, as_json
from lrp._report.reading import Reader
from lrp._report.survey import SHOWN, Strategy, Survey
from lrp.concepts._views import conditioned, crop
from lrp.plot._image import Image
from lrp.plot._text import Tokens

FILE_BYTES, LEAST_BYTES, MOST_BYTES = 22e6, 3e6, 12e6  # the pictures get what the samples' list leaves of the first
MAX_PICTURES, MAX_CONDITIONED = 6000, 32  # samples, and concepts
FEW = 300  # samples, up to which they all get large pictures

Keyed = Iterator[tuple[str, list[Part]]]


class Album:
    def __init__(self, survey: Survey, painter: Painter, model: object) -> None:
        """It tries one sample, so that a wrong option or model is refused before the long work."""
        self.survey, self.maps, self.painter = survey, survey.maps, painter
        self.pictures: dict[str, list[Part]] = {}  # by "ROW", "mean/CLASS/STRATEGY" or "concept/CHANNEL/ROW"
        self.averaged: dict[Strategy, int] = {}
        self.left_out: list[str] = []
        self._kinds: list[type] = []  # of a sample's pictures; none if there is nothing to draw
        if len(survey.rows) and self.maps.attributes["format"] == "png":
            self.left_out.append("There are no pictures: the export holds PNG files, and no numbers to draw from.")
        elif len(survey.rows):
            first = self.maps[survey.rows[0]]
            self._reader = Reader(self.maps, first)
            if first.inputs is None and first.tokens is None:
                self.left_out.append("The maps are shown without their inputs, which the export does not hold.")
            try:
                self._kinds = list(map(type, painter.pictures(first)))
            except Error as error:
                if painter.options:
                    raise
                self.left_out.append(f"There are no pictures. {error}")
        if model is not None and survey.layer is None:
            warn("The model is not used, since the export has no layers. Export with --layers (layers=) for concepts.")
        self._model = None if model is None else _checked_model(model, self.maps.attributes["model"]["weights_sha256"])

    def fill(self, taken: int) -> None:
        """`taken` is the size of the page without pictures."""
        if not self._kinds:
            return
        survey, room = self.survey, float(np.clip(FILE_BYTES - taken, LEAST_BYTES, MOST_BYTES))
        if len(survey.rows) > FEW:
            self.painter.side //= 2
        by_size = sorted(survey.classes, key=lambda each: -each.size)
        leading = survey.suspects[:SHOWN]
        beside = [each.strategies[:2] for each in by_size if not set(leading).isdisjoint(each.strategies)]
        strategies = _once(leading, *beside, *(each.strategies for each in by_size))
        channels = _once(
            (channel for strategy in leading for channel, _ in strategy.concepts[:1]),
            _in_turn([channel for channel, _ in each.concepts] for each in by_size),
        )

        room -= self._add_means(strategies, room / 4)
        room -= self._add_concepts(channels, room / 4)
        strangest = survey.rows[np.argsort(-survey.outlier[survey.rows], kind="stable")]
        queues = [survey.mistakes, strangest, *(strategy.rows for strategy in leading)]
        rows = _once(
            *(strategy.examples for strategy in leading),
            survey.mistakes[:SHOWN].tolist(),
            _in_turn([strategy.examples[0] for strategy in each.strategies] for each in by_size),
            _in_turn(
                [strategy.examples for strategy in strategies]
                + [each.outliers for each in by_size]
                + [survey.top_samples[channel] for channel in channels]
            ),
            _in_turn([each.tolist() for each in queues], MAX_PICTURES // 3),
            np.random.default_rng(0).permutation(survey.rows).tolist(),
        )
        self._add_samples(rows[: min(MAX_PICTURES, max(SHOWN, self._reader.allowed))], room)

    def _add_means(self, strategies: list[Strategy], room: float) -> int:
        try:
            found = means(strategies, self._reader, self.painter, of_words=Tokens in self._kinds)
        except Error as error:
            self.left_out.append(f"There are no mean maps. {error}")
            return 0
        if Tokens in self._kinds and set(self._kinds) != {Tokens}:
            self.left_out.append("The mean maps show the text alone, without the model's other inputs.")
        self.averaged = {strategy: mean.count for strategy, mean in found.items()}
        keys, used = self._take(((f"mean/{s.target}/{s.number}", mean.picture()) for s, mean in found.items()), room)
        if len(keys) < len(strategies):
            self.left_out.append(f"Only {len(keys):,} of {len(strategies):,} strategies have a mean map.")
        return used

    def _add_concepts(self, channels: list[int], room: float) -> int:
        if (layer := self.survey.layer) is None or not channels:
            return 0
        whole = "A concept's samples show their whole maps."
        if self._model is None:
            also = "" if self.maps.attributes["keeps_inputs"] else " and a Zarr export that holds the inputs"
            self.left_out.append(f"{whole} With --model{also}, they show the concept's own part.")
            return 0
        try:
            keys, used = self._take(self._conditioned(layer, channels[:MAX_CONDITIONED]), room)
        except Error as error:  # the weights are the export's, so the rest of the report is still worth having
            warn(note := f"{whole} They could not be explained again as in the export: {error}")
            self.left_out.append(note)
            return 0
        if (count := len({key.split("/")[1] for key in keys})) < len(channels):
            self.left_out.append(f"Only {count} of {len(channels):,} concepts show their own part of each map.")
        return used

    def _add_samples(self, rows: list[int], room: float) -> None:
        keys, _ = self._take(self._samples(rows), room)
        if len(keys) < len(self.survey.rows):
            self.left_out.append(
                f"Only {len(keys):,} of {len(self.survey.rows):,} maps have a picture: the findings, prototypes, "
                "outliers and mistakes first, then a random choice. All are counted, and listed in the gallery."
            )

    def _take(self, pictures: Keyed, room: float) -> tuple[list[str], int]:
        """The keys of those that fit, and their bytes. If one fails, none is taken."""
        taken, used = {}, 0
        for key, picture in pictures:
            if used + (size := len(as_json(picture).encode(errors="replace"))) > room:
                break
            taken[key], used = picture, used + size
        self.pictures |= taken
        return list(taken), used

    def _samples(self, rows: list[int]) -> Keyed:
        with progress_bar(len(rows), "Drawing") as advance:
            for piece, samples in self._reader.pieces(rows):
                for row, sample in zip(piece, samples, strict=True):
                    yield str(row), self.painter.paint(sample)
                    advance(1)

    def _conditioned(self, layer: str, channels: list[int]) -> Keyed:
        with progress_bar(len(channels), "Explaining concepts") as advance:
            for channel in channels:
                rows = self.survey.top_samples[channel]
                samples = conditioned(self.maps, self._model, layer, channel, np.array(rows))
                for row, sample in zip(rows, samples, strict=True):
                    box = crop(sample) if self._kinds == [Image] else ()
                    yield f"concept/{channel}/{row}", self.painter.paint(sample, box)
                advance(1)


def _checked_model(model: Any, weights: str) -> Any:
    from lrp._explain import Analyzer
    from lrp._export.preparing import fingerprint
    from lrp._io.models import load_model

    model = load_model(model) if isinstance(model, str | os.PathLike) else model
    network = (model if isinstance(model, Analyzer) else Analyzer(model)).model  # which is one of Keras 3
    if fingerprint(network) != weights:
        raise Error("The model's weights are not those that made the export. Give that model, or none.")
    return model if isinstance(model, Analyzer) else network


def _once(*lists: Iterable) -> list:
    return list(dict.fromkeys(chain(*lists)))


def _in_turn(lists: Iterable[list[int]], most: int | None = None) -> list[int]:
    """The first of each list, then the second of each, and so on."""
    return list(islice((item for items in zip_longest(*lists) for item in items if item is not None), most))
