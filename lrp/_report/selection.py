"""Choose the report's pictures. The most telling come first, until the bytes or the reading allowed are used up."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from lrp._base.errors import Error, warn
from lrp._base.progress import progress_bar
from lrp._report.encoding import EncodedPicture, PictureEncoder, as_json, size_in_bytes
from lrp._report.findings import EXAMPLE_COUNT, ClassFindings, Findings, Strategy, main_channels, strategies_of
from lrp._report.means import mean_maps
from lrp._report.reading import BudgetedReader
from lrp.concepts._views import explain_through_channel, relevant_box
from lrp.plot._image import ImagePicture
from lrp.plot._text import TextPicture

if TYPE_CHECKING:
    import keras

    from lrp._explain import Analyzer
    from lrp.concepts._views import ModelOrPath

# The pictures get what the list of samples leaves of the file's bytes, within the two bounds.
_FILE_BYTES = 22e6
_MIN_PICTURE_BYTES = 3e6
_MAX_PICTURE_BYTES = 12e6
_MAX_SAMPLE_PICTURES = 6000
_MAX_EXPLAINED_CONCEPTS = 32
_FEW_SAMPLES = 300  # up to which they all get large pictures

_Choice = TypeVar("_Choice")  # a strategy, a channel or a row


class _Candidate(NamedTuple):
    """A _Candidate is a picture that the report holds if there is room for it."""

    key: str  # by which the script finds it: "ROW", "mean/CLASS/STRATEGY" or "concept/CHANNEL/ROW"
    subject: object  # the row, strategy or channel that it shows
    picture: EncodedPicture


class PictureSelection:
    """A PictureSelection makes the pictures of a report: mean maps, concepts and single samples.

    It tries one sample when it is made, so that a wrong option or model is refused before the long work.

    Attributes:
        pictures: the encoded pictures, by their keys.
        averaged_counts: for each strategy, the number of samples in its mean map.
        left_out: sentences that tell the reader which pictures the report lacks, and why.
    """

    def __init__(self, findings: Findings, encoder: PictureEncoder, model: ModelOrPath | None) -> None:
        self.pictures: dict[str, EncodedPicture] = {}
        self.averaged_counts: dict[Strategy, int] = {}
        self.left_out: list[str] = []
        self._findings = findings
        self._maps = findings.maps
        self._encoder = encoder
        self._picture_types: list[type] = []  # one for each input of a sample; none if there is nothing to draw
        if len(findings.rows):
            self._try_first_sample()

        self._model = None
        if model is not None:
            if findings.layer is None:
                warn(
                    "The model is not used, since the export has no layers. "
                    "Export with --layers (layers=) for concepts."
                )
            self._model = _checked_model(model, self._maps.attributes["model"]["weights_sha256"])

    def fill(self, page_bytes: int) -> None:
        """Make the pictures that fit in the file, whose page takes `page_bytes` without them."""
        if not self._picture_types:
            return
        if len(self._findings.rows) > _FEW_SAMPLES:
            self._encoder.max_side //= 2
        strategies = _strategies_by_priority(self._findings)
        channels = _channels_by_priority(self._findings)
        rows = _rows_by_priority(self._findings, strategies, channels)
        max_rows = min(_MAX_SAMPLE_PICTURES, max(EXAMPLE_COUNT, self._reader.max_samples))

        free_bytes = float(np.clip(_FILE_BYTES - page_bytes, _MIN_PICTURE_BYTES, _MAX_PICTURE_BYTES))
        free_bytes -= self._add_means(strategies, max_bytes=free_bytes / 4)
        free_bytes -= self._add_concepts(channels, max_bytes=free_bytes / 4)
        self._add_samples(rows[:max_rows], max_bytes=free_bytes)

    def _try_first_sample(self) -> None:
        """Find out which pictures a sample has, or why it has none."""
        if self._maps.attributes["format"] == "png":
            self.left_out.append("There are no pictures: the export holds PNG files, and no numbers to draw from.")
            return
        sample = self._maps[self._findings.rows[0]]
        self._reader = BudgetedReader(self._maps, sample)
        if sample.inputs is None and sample.tokens is None:
            self.left_out.append("The maps are shown without their inputs, which the export does not hold.")
        try:
            self._picture_types = [type(picture) for picture in self._encoder.pictures(sample)]
        except Error as error:
            if self._encoder.options:  # the user asked for something that cannot be drawn
                raise
            self.left_out.append(f"There are no pictures. {error}")

    def _add_means(self, strategies: list[Strategy], max_bytes: float) -> int:
        """Add the mean maps of the strategies, and return the bytes used."""
        has_text = TextPicture in self._picture_types
        try:
            means = mean_maps(strategies, self._reader, self._encoder, by_word=has_text)
        except Error as error:
            self.left_out.append(f"There are no mean maps. {error}")
            return 0
        if has_text and set(self._picture_types) != {TextPicture}:
            self.left_out.append("The mean maps show the text alone, without the model's other inputs.")
        self.averaged_counts = {strategy: mean.count for strategy, mean in means.items()}
        candidates = (
            _Candidate(f"mean/{strategy.target}/{strategy.number}", strategy, mean.picture())
            for strategy, mean in means.items()
        )
        count, used_bytes = self._add_what_fits(candidates, max_bytes)
        if count < len(strategies):
            self.left_out.append(f"Only {count:,} of {len(strategies):,} strategies have a mean map.")
        return used_bytes

    def _add_concepts(self, channels: list[int], max_bytes: float) -> int:
        """Add each channel's own part of the maps of its top samples, and return the bytes used."""
        layer = self._findings.layer
        if layer is None or not channels:
            return 0
        fallback = "A concept's samples show their whole maps."
        if self._model is None:
            needs = "--model"
            if not self._maps.attributes["keeps_inputs"]:
                needs += " and a Zarr export that holds the inputs"
            self.left_out.append(f"{fallback} With {needs}, they show the concept's own part.")
            return 0
        try:
            candidates = self._concept_pictures(layer, channels[:_MAX_EXPLAINED_CONCEPTS])
            count, used_bytes = self._add_what_fits(candidates, max_bytes)
        except Error as error:  # the weights are the export's, so the rest of the report is still worth having
            note = f"{fallback} They could not be explained again as in the export: {error}"
            warn(note)
            self.left_out.append(note)
            return 0
        if count < len(channels):
            self.left_out.append(f"Only {count} of {len(channels):,} concepts show their own part of each map.")
        return used_bytes

    def _add_samples(self, rows: list[int], max_bytes: float) -> None:
        count, _ = self._add_what_fits(self._sample_pictures(rows), max_bytes)
        if count < len(self._findings.rows):
            self.left_out.append(
                f"Only {count:,} of {len(self._findings.rows):,} maps have a picture: the findings, prototypes, "
                "outliers and mistakes first, then a random choice. All are counted, and listed in the gallery."
            )

    def _add_what_fits(self, candidates: Iterator[_Candidate], max_bytes: float) -> tuple[int, int]:
        """Add pictures until one does not fit. Return the number of subjects that they show, and the bytes used.

        If making one of them fails, none is added.
        """
        accepted = []
        used_bytes = 0
        for candidate in candidates:
            size = size_in_bytes(as_json(candidate.picture))
            if used_bytes + size > max_bytes:
                break
            accepted.append(candidate)
            used_bytes += size
        for candidate in accepted:
            self.pictures[candidate.key] = candidate.picture
        subjects = {candidate.subject for candidate in accepted}
        return len(subjects), used_bytes

    def _sample_pictures(self, rows: list[int]) -> Iterator[_Candidate]:
        with progress_bar(len(rows), "Drawing") as advance:
            for piece, samples in self._reader.pieces(rows):
                for row, sample in zip(piece, samples, strict=True):
                    yield _Candidate(str(row), row, self._encoder.encode(sample))
                    advance(1)

    def _concept_pictures(self, layer: str, channels: list[int]) -> Iterator[_Candidate]:
        is_lone_image = self._picture_types == [ImagePicture]
        with progress_bar(len(channels), "Explaining concepts") as advance:
            for channel in channels:
                rows = self._findings.top_samples[channel]
                samples = explain_through_channel(
                    self._maps, self._model, layer=layer, channel=channel, rows=np.array(rows)
                )
                for row, sample in zip(rows, samples, strict=True):
                    crop = relevant_box(sample) if is_lone_image else ()
                    yield _Candidate(f"concept/{channel}/{row}", channel, self._encoder.encode(sample, crop))
                advance(1)


def _checked_model(model: ModelOrPath, weights_sha256: str) -> keras.Model | Analyzer:
    """Return the user's analyzer or model, after checking that it has the weights which made the export."""
    from lrp._explain import Analyzer
    from lrp._export.description import weights_digest
    from lrp._io.models import load_model

    if isinstance(model, str | os.PathLike):
        model = load_model(model)
    analyzer = model if isinstance(model, Analyzer) else Analyzer(model)  # whose model is always one of Keras 3
    if weights_digest(analyzer.model) != weights_sha256:
        raise Error("The model's weights are not those that made the export. Give that model, or none.")
    return model if isinstance(model, Analyzer) else analyzer.model


def _strategies_by_priority(findings: Findings) -> list[Strategy]:
    """Return all strategies: the leading suspects, the two largest of each one's class, and then the others."""
    suspects = _leading_suspects(findings)
    classes = _largest_classes_first(findings)
    for_comparison = []
    for found in classes:
        if any(strategy in suspects for strategy in found.strategies):
            for_comparison.extend(found.strategies[:2])
    return _without_repeats(suspects, for_comparison, strategies_of(classes))


def _channels_by_priority(findings: Findings) -> list[int]:
    """Return the main concept of each leading suspect, and then the concepts of all classes in turn."""
    channels_by_class = []
    for found in _largest_classes_first(findings):
        channels_by_class.append([concept.channel for concept in found.concepts])
    return _without_repeats(main_channels(_leading_suspects(findings)), _in_turn(channels_by_class))


def _rows_by_priority(findings: Findings, strategies: list[Strategy], channels: list[int]) -> list[int]:
    """Return all rows: those on the overview, those on the classes' pages, the gallery's first, and then the others."""
    suspects = _leading_suspects(findings)
    classes = _largest_classes_first(findings)

    on_overview = []
    for suspect in suspects:
        on_overview.extend(suspect.examples)
    on_overview.extend(findings.mistakes[:EXAMPLE_COUNT].tolist())

    prototypes_by_class = []
    for found in classes:
        prototypes_by_class.append([strategy.examples[0] for strategy in found.strategies])

    on_class_pages = [strategy.examples for strategy in strategies]
    on_class_pages += [found.outliers for found in classes]
    on_class_pages += [findings.top_samples[channel] for channel in channels]

    strangest_first = findings.rows[np.argsort(-findings.outlier_of_row[findings.rows], kind="stable")]
    gallery_lists = [findings.mistakes.tolist(), strangest_first.tolist()]
    gallery_lists += [suspect.rows.tolist() for suspect in suspects]

    return _without_repeats(
        on_overview,
        _in_turn(prototypes_by_class),
        _in_turn(on_class_pages),
        islice(_in_turn(gallery_lists), _MAX_SAMPLE_PICTURES // 3),
        np.random.default_rng(0).permutation(findings.rows).tolist(),
    )


def _leading_suspects(findings: Findings) -> list[Strategy]:
    return findings.suspects[:EXAMPLE_COUNT]


def _largest_classes_first(findings: Findings) -> list[ClassFindings]:
    return sorted(findings.classes, key=lambda found: -found.size)


def _without_repeats(*lists: Iterable[_Choice]) -> list[_Choice]:
    """Join the lists, and keep each item only where it comes first."""
    return list(dict.fromkeys(chain(*lists)))


def _in_turn(lists: Sequence[list[int]]) -> Iterator[int]:
    """Yield the first item of each list, then the second of each, and so on."""
    for items in zip_longest(*lists):
        yield from (item for item in items if item is not None)
