"""Compute the mean map of each strategy, in one pass over the store."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.progress import progress_bar
from lrp._report.encoding import EncodedPicture, PictureEncoder, encode_bars
from lrp._report.findings import Strategy
from lrp._report.reading import BudgetedReader
from lrp._results import Explanation
from lrp.plot._text import TextPicture

_MIN_AVERAGED = 16  # samples that the budget must have for a strategy
_MAX_TEXTS = 10_000
_MAX_WORDS = 15  # in the picture of a mean


class MeanByPosition:
    """A MeanByPosition averages maps position by position, and the inputs too unless they are strings."""

    def __init__(self, encoder: PictureEncoder) -> None:
        self.count = 0
        self._encoder = encoder
        self._total: Explanation | None = None  # one sample, whose relevance and inputs are the sums so far

    def add(self, samples: Explanation) -> None:
        relevance = _sum_over_samples(samples.relevance)
        inputs = _sum_over_samples(samples.inputs) if _are_numbers(samples.inputs) else None
        if self._total is not None:
            if nest.apply(np.shape, self._total.relevance) != nest.apply(np.shape, relevance):
                raise Error("Maps that differ in shape have no mean.")
            relevance = nest.apply(np.add, relevance, self._total.relevance)
            if inputs is not None:
                inputs = nest.apply(np.add, inputs, self._total.inputs)
        self._total = replace(samples[0], relevance=relevance, inputs=inputs, detection=None)
        self.count += len(samples)

    def picture(self) -> EncodedPicture:
        assert self._total is not None
        relevance = self._divided_by_count(self._total.relevance)
        inputs = None if self._total.inputs is None else self._divided_by_count(self._total.inputs)
        return self._encoder.encode(replace(self._total, relevance=relevance, inputs=inputs))

    def _divided_by_count(self, sums: Nest) -> Nest:
        return nest.apply(lambda array: array / self.count, sums)


class MeanByWord:
    """A MeanByWord averages the relevance of texts word by word, since a position holds another word in each text."""

    def __init__(self, encoder: PictureEncoder) -> None:
        self.count = 0
        self._encoder = encoder
        self._totals: dict[str, float] = defaultdict(float)

    def add(self, samples: Explanation) -> None:
        for sample in samples:
            for picture in self._encoder.pictures(sample):
                if isinstance(picture, TextPicture):
                    self._add_text(picture)
        self.count += len(samples)

    def picture(self) -> EncodedPicture:
        strongest = sorted(self._totals, key=lambda word: -abs(self._totals[word]))[:_MAX_WORDS]
        means = np.array([self._totals[word] for word in strongest]) / self.count
        return [encode_bars(strongest, means)]

    def _add_text(self, text: TextPicture) -> None:
        for word, value in zip(text.words, text.values.tolist(), strict=True):
            self._totals[word] += value


def mean_maps(
    strategies: list[Strategy], reader: BudgetedReader, encoder: PictureEncoder, *, by_word: bool
) -> dict[Strategy, MeanByPosition | MeanByWord]:
    """Return the mean map of each strategy.

    If the samples are too many, each mean is of a random choice, and the last strategies may get none.
    """
    max_samples = min(_MAX_TEXTS, reader.max_samples) if by_word else reader.max_samples
    strategies = strategies[: max(1, max_samples // _MIN_AVERAGED)]  # which also bounds the memory of the sums
    strategy_of_row = _rows_to_average(strategies, max_samples)
    mean_class = MeanByWord if by_word else MeanByPosition
    means = {strategy: mean_class(encoder) for strategy in strategies}
    with progress_bar(len(strategy_of_row), "Averaging") as advance:
        for rows, samples in reader.pieces(sorted(strategy_of_row)):
            indices_by_strategy = defaultdict(list)
            for index, row in enumerate(rows):
                indices_by_strategy[strategy_of_row[row]].append(index)
            for strategy, indices in indices_by_strategy.items():
                means[strategy].add(samples[indices])
            advance(len(rows))
    return means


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
