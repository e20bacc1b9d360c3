"""Cut texts into words. A model takes a text as token ids or as a string."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lrp._io.batch import Arrays
from lrp._results import Span
from lrp.concepts._shortcuts.parts import (
    RUNNER_UP_COUNT,
    CarriersAndHosts,
    Cutter,
    Lookalike,
    Matcher,
    Names,
    Part,
    StrongPart,
)
from lrp.concepts._shortcuts.samples import Sample
from lrp.plot._labels import printable, shortened
from lrp.plot._shortcut import TextTile, Tile

_PER_SAMPLE = 3  # candidates
_EVERYWHERE = 0.95  # the share of the texts that a special token is in


@dataclass(frozen=True)
class WordCutter(Cutter):
    """A WordCutter cuts one input into words. Its subclasses know how a text is spelt.

    Attributes:
        special: the words that frame a text and say nothing, such as padding and "[CLS]".
    """

    input: str
    special: frozenset[str] = frozenset()

    def words_of(self, sample: Sample) -> Sequence[Span]:
        """Return a text's words, with the positions of each in the map."""
        raise NotImplementedError

    def special_words(self, samples: Sequence[Sample]) -> frozenset[str]:
        """Return the words that are in nearly all of these texts, which should be of several classes."""
        counts: Counter[str] = Counter()
        for sample in samples:
            counts.update({span.word for span in self.words_of(sample)})
        return frozenset(word for word, count in counts.items() if count >= _EVERYWHERE * len(samples)) | {""}

    def candidates(self, samples: Sequence[Sample]) -> Iterator[StrongPart]:
        for sample in samples:
            total = sample.total_relevance
            for word, (part, relevance) in list(self._by_relevance(sample).items())[:_PER_SAMPLE]:
                yield StrongPart(part, relevance / total, family=self.input, likeness=word)

    def min_effect(self, part: Part, comparison: CarriersAndHosts) -> float:
        return 0.25

    def matchers(self, part: Part, donor: Sample) -> list[Matcher]:
        """Match the same word wherever it stands, and only where it stood."""
        wanted = self._word_at(part, donor)

        def anywhere(sample: Sample) -> Lookalike | None:
            found = self._by_relevance(sample).get(wanted)
            return None if found is None else Lookalike(found.part, 0.0)

        def in_place(sample: Sample) -> Lookalike | None:
            if Span(wanted, part.box[0].start, part.box[0].stop) not in self.words_of(sample):
                return None
            return Lookalike(Part(sample.row, self.input, part.start, part.shape), 0.0)

        return [anywhere, in_place]

    def controls(self, part: Part, donor: Sample) -> dict[str, list[Part]]:
        others = self._by_relevance(donor)
        del others[self._word_at(part, donor)]
        return {"runners-up": [match.part for match in others.values()][:RUNNER_UP_COUNT]}

    def _by_relevance(self, sample: Sample) -> dict[str, Lookalike]:
        """Return each of a text's words where it has the most relevance, the strongest word first."""
        relevance = sample.relevance[self.input].tolist()
        scored = [(sum(relevance[span.start : span.stop]), span) for span in self.words_of(sample)]
        found: dict[str, Lookalike] = {}
        for score, (word, start, stop) in sorted(scored, key=lambda pair: -pair[0]):
            if word not in found and word not in self.special:
                found[word] = Lookalike(Part(sample.row, self.input, (start,), (stop - start,)), score)
        return found

    def _word_at(self, part: Part, donor: Sample) -> str:
        return self.words_of(donor)[self._number_of(part, donor)].word

    def _number_of(self, part: Part, donor: Sample) -> int:
        """Return how many words come before this one."""
        return [span.start for span in self.words_of(donor)].index(part.start[0])


@dataclass(frozen=True)
class TokenIdCutter(WordCutter):
    """A TokenIdCutter pastes a token over one of the host's, since the length is fixed and a mask may go with it."""

    def words_of(self, sample: Sample) -> Sequence[Span]:
        return [Span(str(token), at, at + 1) for at, token in enumerate(sample.inputs[self.input].tolist())]

    def special_words(self, samples: Sequence[Sample]) -> frozenset[str]:
        """Add the padding, which long texts lack. It is the token that most often fills two places at an end."""
        ends: Counter[str] = Counter()
        for sample in samples:
            ids = sample.inputs[self.input].tolist()
            ends.update(str(pair[0]) for pair in (ids[:2], ids[-2:]) if len(set(pair)) == 1)
        padding = {token for token, count in ends.most_common(1) if count >= len(samples) / 4}
        return super().special_words(samples) | padding

    def paste(self, part: Part, donor: Sample, host: Sample) -> Arrays:
        changed = host.inputs[self.input].copy()
        changed[self._place_in(host, part)] = donor.inputs[self.input][part.start]
        return host.inputs | {self.input: changed}

    def subject(self, carried: Sequence[Part], donor: Sample, names: Names) -> str:
        token = int(donor.inputs[self.input][carried[0].start])
        if names.tokens is None:
            return f"The token {token}"
        return f"The word “{shortened(printable(names.tokens(token)))}”"

    def tile(self, part: Part, donor: Sample, host: Sample, names: Names, *, is_pasted: bool) -> Tile:
        inputs = self.paste(part, donor, host) if is_pasted else host.inputs
        words = [printable(names.tokens(token) if names.tokens else token) for token in inputs[self.input].tolist()]
        place = self._place_in(host, part)
        return TextTile(words, outlined=place if is_pasted else None, middle=place)

    def _place_in(self, host: Sample, part: Part) -> int:
        """Return the position nearest to the part's own that holds no special token."""
        free = np.array([span.start for span in self.words_of(host) if span.word not in self.special] or part.start)
        return int(free[np.abs(free - part.start[0]).argmin()])


@dataclass(frozen=True)
class RawTextCutter(WordCutter):
    """A RawTextCutter puts a word between two of the host's, as far from the start as it stood in the donor."""

    def words_of(self, sample: Sample) -> Sequence[Span]:
        return sample.words or ()

    def paste(self, part: Part, donor: Sample, host: Sample) -> Arrays:
        words = self._split(host)
        words.insert(self._number_of(part, donor), self._word_at(part, donor))
        return {self.input: np.full(host.inputs[self.input].shape, " ".join(words), object)}

    def subject(self, carried: Sequence[Part], donor: Sample, names: Names) -> str:
        return f"The word “{shortened(printable(self._word_at(carried[0], donor)))}”"

    def tile(self, part: Part, donor: Sample, host: Sample, names: Names, *, is_pasted: bool) -> Tile:
        place = self._number_of(part, donor)
        if host.row == donor.row:
            words = [span.word for span in self.words_of(donor)]
        else:
            words = self._split(host)
            place = min(place, len(words))
            if is_pasted:
                words.insert(place, self._word_at(part, donor))
        return TextTile(list(map(printable, words)), outlined=place if is_pasted else None, middle=place)

    def _split(self, sample: Sample) -> list[str]:
        """Split a text at its spaces alone, so that joining the pieces gives it back."""
        return str(sample.inputs[self.input].item()).split(" ")
