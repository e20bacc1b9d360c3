"""Compute the mean map of each strategy in one pass over the store, and from those the mean map of each class."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple, Self, TypeVar

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.progress import progress_bar
from lrp._report.encoding import EncodedPicture, PictureEncoder, encode_bars
from lrp._report.groups import ClassFindings, Strategy
from lrp._report.reading import BudgetedReader
from lrp._report.texts import Text, without_padding
from lrp._results import Explanation
from lrp.plot._text import TextPicture

_MIN_AVERAGED = 16  # samples that the budget must have for a strategy
_MAX_TEXTS = 10_000
_MAX_WORDS = 15  # in the picture of a mean
# A word is pointed out if it dominates at least this share and this number of a class's texts.
_MIN_DOMINATED_SHARE = 0.1
_MIN_DOMINATED_COUNT = 3
_MAX_DOMINANT_WORDS = 3


class DominantWord(NamedTuple):
    """A DominantWord holds more than half of the positive relevance in a `share` of some texts."""

    word: str
    share: float


class MeanByPosition:
    """A MeanByPosition averages maps position by position, and the inputs too unless they are strings.

    Attributes:
        count: the number of samples that were read.
    """

    def __init__(self, encoder: PictureEncoder) -> None:
        self.count = 0
        self._weight = 0.0
        self._encoder = encoder
        self._total: Explanation | None = None  # one sample, whose relevance and inputs are the sums so far

    def add(self, samples: Explanation) -> None:
        relevance = _sum_over_samples(samples.relevance)
        inputs = _sum_over_samples(samples.inputs) if _are_numbers(samples.inputs) else None
        self._add_sums(replace(samples[0], relevance=relevance, inputs=inputs, detection=None))
        self.count += len(samples)
        self._weight += len(samples)

    def add_mean(self, other: Self, weight: float) -> None:
        """Take in another mean, as if it were of `weight` samples."""
        self._add_sums(other.sample(scale=weight))
        self.count += other.count
        self._weight += weight

    def sample(self, scale: float = 1) -> Explanation:
        """Return the mean map and the mean input, times `scale`."""
        assert self._total is not None
        factor = scale / self._weight
        relevance = _scaled(self._total.relevance, factor)
        inputs = None if self._total.inputs is None else _scaled(self._total.inputs, factor)
        return replace(self._total, relevance=relevance, inputs=inputs)

    def picture(self) -> EncodedPicture:
        return self._encoder.encode(self.sample())

    def _add_sums(self, sums: Explanation) -> None:
        if self._total is None:
            self._total = sums
            return
        if nest.apply(np.shape, self._total.relevance) != nest.apply(np.shape, sums.relevance):
            raise Error("Maps that differ in shape have no mean.")
        relevance = nest.apply(np.add, sums.relevance, self._total.relevance)
        inputs = None if sums.inputs is None else nest.apply(np.add, sums.inputs, self._total.inputs)
        self._total = replace(sums, relevance=relevance, inputs=inputs)


class MeanByWord:
    """A MeanByWord averages the relevance of texts word by word, since a position holds another word in each text.

    Attributes:
        count: the number of samples that were read.
    """

    def __init__(self, encoder: PictureEncoder) -> None:
        self.count = 0
        self._weight = 0.0
        self._encoder = encoder
        self._totals: dict[str, float] = defaultdict(float)
        self._dominated: dict[str, float] = defaultdict(float)  # the weight of the texts that each word dominates

    def add(self, samples: Explanation) -> None:
        for sample in samples:
            pictures = self._encoder.pictures(sample)
            self._add_sample([without_padding(picture) for picture in pictures if isinstance(picture, TextPicture)])
        self.count += len(samples)
        self._weight += len(samples)

    def add_mean(self, other: Self, weight: float) -> None:
        """Take in another mean, as if it were of `weight` samples."""
        factor = weight / other._weight
        for word, total in other._totals.items():
            self._totals[word] += factor * total
        for word, dominated in other._dominated.items():
            self._dominated[word] += factor * dominated
        self.count += other.count
        self._weight += weight

    def picture(self) -> EncodedPicture:
        strongest = sorted(self._totals, key=lambda word: -abs(self._totals[word]))[:_MAX_WORDS]
        means = np.array([self._totals[word] for word in strongest]) / self._weight
        return [encode_bars(strongest, means)]

    def dominant_words(self) -> list[DominantWord]:
        """Return the few words that dominate many of the texts, the commonest first."""
        minimum = max(_MIN_DOMINATED_SHARE * self._weight, _MIN_DOMINATED_COUNT)
        words = [word for word, dominated in self._dominated.items() if dominated >= minimum]
        words.sort(key=lambda word: -self._dominated[word])
        return [DominantWord(word, self._dominated[word] / self._weight) for word in words[:_MAX_DOMINANT_WORDS]]

    def _add_sample(self, texts: list[Text]) -> None:
        positive: dict[str, float] = defaultdict(float)
        for text in texts:
            for word, value in zip(text.words, text.values.tolist(), strict=True):
                self._totals[word] += value
                positive[word] += max(value, 0)
        half = sum(positive.values()) / 2
        for word, value in positive.items():
            if value > half:
                self._dominated[word] += 1


Mean = TypeVar("Mean", MeanByPosition, MeanByWord)


def strategy_means(
    mean_type: type[Mean], strategies: list[Strategy], reader: BudgetedReader, encoder: PictureEncoder
) -> dict[Strategy, Mean]:
    """Return the mean map of each strategy.

    If the samples are too many, each mean is of a random choice, and the last strategies may get none.
    """
    max_samples = min(_MAX_TEXTS, reader.max_samples) if mean_type is MeanByWord else reader.max_samples
    strategies = strategies[: max(1, max_samples // _MIN_AVERAGED)]  # which also bounds the memory of the sums
    strategy_of_row = _rows_to_average(strategies, max_samples)
    means = {strategy: mean_type(encoder) for strategy in strategies}
    with progress_bar(len(strategy_of_row), "Averaging") as advance:
        for rows, samples in reader.pieces(sorted(strategy_of_row)):
            indices_by_strategy = defaultdict(list)
            for index, row in enumerate(rows):
                indices_by_strategy[strategy_of_row[row]].append(index)
            for strategy, indices in indices_by_strategy.items():
                means[strategy].add(samples[indices])
            advance(len(rows))
    return means


def class_mean(found: ClassFindings, means: dict[Strategy, Mean], encoder: PictureEncoder) -> Mean | None:
    """Return the mean map of a class, in which each strategy counts by its size. It is None if a strategy has none."""
    if any(strategy not in means for strategy in found.strategies):
        return None
    mean = type(means[found.strategies[0]])(encoder)
    for strategy in found.strategies:
        mean.add_mean(means[strategy], weight=len(strategy.rows))
    return mean


def _rows_to_average(strategies: list[Strategy], max_samples: int) -> dict[int, Strategy]:
    """Return the rows to read, each with its strategy: all of them, or else an equal quota of each strategy."""
    all_fit = sum(len(strategy.rows) for strategy in strategies) <= max_samples
    strategy_of_row = {}
    for strategy in strategies:
        rows = strategy.rows if all_fit else strategy.rows[: max_samples // len(strategies)]
        for row in rows.tolist():
            strategy_of_row[row] = strategy
    return strategy_of_row


def _are_numbers(inputs: Nest) -> bool:
    return all(array is not None and array.dtype.kind in "biuf" for array in nest.leaves(inputs))


def _sum_over_samples(batch: Nest) -> Nest:
    """Return the sum as a batch of one sample."""
    return nest.apply(lambda array: array.sum(0, dtype="float64", keepdims=True), batch)


def _scaled(arrays: Nest, factor: float) -> Nest:
    return nest.apply(lambda array: factor * array, arrays)
