"""Choose the report's pictures. The most telling come first, until the bytes or the reading allowed are used up."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lrp._base.errors import Error, warn
from lrp._base.progress import progress_bar
from lrp._report.encoding import EncodedPicture, PictureEncoder, as_json, size_in_bytes
from lrp._report.findings import Findings
from lrp._report.groups import EXAMPLE_COUNT, ClassFindings, Concept, Strategy
from lrp._report.layouts import Kind, assumed_alphabets, kind_and_names
from lrp._report.means import DominantWord, Mean, MeanByPosition, MeanByWord, class_mean, strategy_means
from lrp._report.priorities import concepts_by_priority, rows_by_priority, strategies_by_priority
from lrp._report.reading import BudgetedReader
from lrp.concepts._views import explain_through_channel, relevant_box

if TYPE_CHECKING:
    from lrp.concepts._views import ModelOrPath

# The pictures get what the list of samples leaves of the file's bytes, within the two bounds.
_FILE_BYTES = 22e6
_MIN_PICTURE_BYTES = 3e6
_MAX_PICTURE_BYTES = 12e6
_MAX_SAMPLE_PICTURES = 6000
_MAX_EXPLAINED_CONCEPTS = 32
_FEW_SAMPLES = 300  # up to which they all get large pictures


class _Candidate(NamedTuple):
    """A _Candidate is a picture that the report holds if there is room for it."""

    key: str  # by which the script finds it: "ROW", "mean/CLASS", "mean/CLASS/STRATEGY" or "concept/CHANNEL/ROW"
    owner: int | Strategy | Concept  # the row, strategy or concept that it is counted for
    picture: EncodedPicture


class PictureSelection:
    """A PictureSelection makes the pictures of a report: mean maps, concepts and single samples.

    It tries one sample when it is made, so that a wrong option is refused before the long work.

    Attributes:
        pictures: the encoded pictures, by their keys.
        kinds: the kind of each input of a sample. There are none if there is nothing to draw.
        dominant_words: for each class of texts, the words that dominate many of them.
        averaged_counts: for each strategy, the number of samples in its mean map.
        left_out: sentences that tell the reader which pictures the report lacks, and why.
    """

    def __init__(self, findings: Findings, encoder: PictureEncoder, model: ModelOrPath | None) -> None:
        self.pictures: dict[str, EncodedPicture] = {}
        self.kinds: list[Kind] = []
        self.dominant_words: dict[ClassFindings, list[DominantWord]] = {}
        self.averaged_counts: dict[Strategy, int] = {}
        self.left_out: list[str] = []
        self._findings = findings
        self._maps = findings.maps
        self._encoder = encoder
        self._model = model
        if len(findings.rows):
            self._try_first_sample()

    def fill(self, page_bytes: int) -> None:
        """Make the pictures that fit in the file, whose page takes `page_bytes` without them."""
        if not self.kinds:
            return
        if len(self._findings.rows) > _FEW_SAMPLES:
            self._encoder.max_side //= 2
        strategies = strategies_by_priority(self._findings)
        concepts = concepts_by_priority(self._findings)
        rows = rows_by_priority(self._findings, strategies, concepts)
        max_rows = min(_MAX_SAMPLE_PICTURES, max(EXAMPLE_COUNT, self._reader.max_samples))

        free_bytes = float(np.clip(_FILE_BYTES - page_bytes, _MIN_PICTURE_BYTES, _MAX_PICTURE_BYTES))
        free_bytes -= self._add_means(strategies, max_bytes=free_bytes / 4)
        free_bytes -= self._add_concepts(concepts, max_bytes=free_bytes / 4)
        self._add_samples(rows[:max_rows], max_bytes=free_bytes)

    def _try_first_sample(self) -> None:
        """Find out which pictures a sample has, or why it has none."""
        if self._maps.attributes["format"] == "png":
            self.left_out.append("No map is drawn: the export holds PNG files, and no numbers to draw from.")
            return
        sample = self._maps[self._findings.rows[0]]
        self._reader = BudgetedReader(self._maps, sample)
        if sample.inputs is None and sample.tokens is None:
            self.left_out.append("The maps are shown without their inputs, which the export does not hold.")
        try:
            pictures = self._encoder.pictures(sample)
            self.kinds = [kind_and_names(picture).kind for picture in pictures]
            self.left_out += assumed_alphabets(pictures)
        except Error as error:
            if self._encoder.options:  # the user asked for something that cannot be drawn
                raise
            self.left_out.append(f"No map is drawn. {error}")

    def _add_means(self, strategies: list[Strategy], max_bytes: float) -> int:
        """Add the mean maps of the strategies and their classes, and return the bytes used."""
        try:
            if "text" in self.kinds:
                word_means = strategy_means(MeanByWord, strategies, self._reader, self._encoder)
                self._find_dominant_words(word_means)
                candidates = self._mean_pictures(word_means)
            else:
                candidates = self._mean_pictures(
                    strategy_means(MeanByPosition, strategies, self._reader, self._encoder)
                )
            count, used_bytes = self._add_what_fits(candidates, max_bytes)
        except Error as error:
            self.left_out.append(f"There are no mean maps. {error}")
            return 0
        if "text" in self.kinds and set(self.kinds) != {"text"}:
            self.left_out.append("The mean maps show the text alone, without the model's other inputs.")
        if count < len(strategies):
            self.left_out.append(f"Only {count:,} of {len(strategies):,} strategies have a mean map.")
        return used_bytes

    def _find_dominant_words(self, means: dict[Strategy, MeanByWord]) -> None:
        for found in self._findings.classes:
            mean = class_mean(found, means, self._encoder)
            if mean is not None:
                self.dominant_words[found] = mean.dominant_words()

    def _mean_pictures(self, means: dict[Strategy, Mean]) -> Iterator[_Candidate]:
        """Yield the mean of each strategy, and after a class's last that of the class, if it has several."""
        class_of_target = {found.target: found for found in self._findings.classes}
        for strategy, mean in means.items():
            self.averaged_counts[strategy] = mean.count
            yield _Candidate(f"mean/{strategy.target}/{strategy.number}", strategy, mean.picture())

            found = class_of_target[strategy.target]
            if len(found.strategies) > 1 and strategy is found.strategies[-1]:
                whole = class_mean(found, means, self._encoder)
                if whole is not None:
                    yield _Candidate(f"mean/{found.target}", strategy, whole.picture())

    def _add_concepts(self, concepts: list[Concept], max_bytes: float) -> int:
        """Add each concept's own part of the maps of its top samples, and return the bytes used."""
        layer = self._findings.layer
        if layer is None or not concepts:
            return 0
        fallback = "A concept's samples show their whole maps."
        if not self._findings.subject.unit:
            self.left_out.append(f"{fallback} The report cannot compute this {self._findings.subject.score} again.")
            return 0
        if self._model is None:
            needs = "--model"
            if not self._maps.attributes["keeps_inputs"]:
                needs += " and a Zarr export that holds the inputs"
            self.left_out.append(f"{fallback} With {needs}, they show the concept's own part.")
            return 0
        try:
            candidates = self._concept_pictures(layer, concepts[:_MAX_EXPLAINED_CONCEPTS])
            count, used_bytes = self._add_what_fits(candidates, max_bytes)
        except Error as error:  # the weights are the export's, so the rest of the report is still worth having
            note = f"{fallback} They could not be explained again as in the export: {error}"
            warn(note)
            self.left_out.append(note)
            return 0
        if count < len(concepts):
            self.left_out.append(f"Only {count} of {len(concepts):,} concepts show their own part of each map.")
        return used_bytes

    def _add_samples(self, rows: list[int], max_bytes: float) -> None:
        count, _ = self._add_what_fits(self._sample_pictures(rows), max_bytes)
        if count < len(self._findings.rows):
            self.left_out.append(
                f"Only {count:,} of {len(self._findings.rows):,} maps are drawn: the overview's, the prototypes and "
                "the outliers first, then a random choice. All are counted, and listed in the gallery."
            )

    def _add_what_fits(self, candidates: Iterator[_Candidate], max_bytes: float) -> tuple[int, int]:
        """Add pictures until one does not fit. Return the number of their owners, and the bytes used.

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
        owners = {candidate.owner for candidate in accepted}
        return len(owners), used_bytes

    def _sample_pictures(self, rows: list[int]) -> Iterator[_Candidate]:
        with progress_bar(len(rows), "Drawing") as advance:
            for piece, samples in self._reader.pieces(rows):
                for row, sample in zip(piece, samples, strict=True):
                    yield _Candidate(str(row), row, self._encoder.encode(sample))
                    advance(1)

    def _concept_pictures(self, layer: str, concepts: list[Concept]) -> Iterator[_Candidate]:
        is_lone_image = self.kinds == ["image"]
        with progress_bar(len(concepts), "Explaining concepts") as advance:
            for concept in concepts:
                samples = explain_through_channel(
                    self._maps, self._model, layer=layer, channel=concept.channel, rows=np.array(concept.top_rows)
                )
                for row, sample in zip(concept.top_rows, samples, strict=True):
                    crop = relevant_box(sample) if is_lone_image else ()
                    yield _Candidate(f"concept/{concept.channel}/{row}", concept, self._encoder.encode(sample, crop))
                advance(1)
