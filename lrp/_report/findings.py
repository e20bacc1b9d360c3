"""Work out what there is to say about an export: each class's strategies, concepts and outliers, and the mistakes.

A strategy is a cluster of similar maps in one class, and a concept is a channel of a stored layer. A row is the index
of one map in the export.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lrp._base.errors import Error
from lrp._base.progress import progress_bar
from lrp._io.store.maps import Maps
from lrp.concepts._clustering import one_thread
from lrp.concepts._features import channel_shares, feature_vectors
from lrp.concepts._strategies import find_strategies

EXAMPLE_COUNT = 6  # samples that the page puts side by side, and findings of each kind
_CONCEPT_COUNT = 3  # of a class, besides the first of each strategy
_SUSPECT_SEPARATION = 0.28  # the mean silhouette from which a strategy deserves a look
_USUAL_SHARE = 2 / 3  # the share from which a strategy is simply how its class is decided


class ConceptShare(NamedTuple):
    """A ConceptShare is a channel with its mean share of the layer's absolute relevance in some samples."""

    channel: int
    share: float


@dataclass(eq=False)
class Strategy:
    """A Strategy is a group of samples of one class that the model decided in the same way."""

    target: int
    number: int
    rows: np.ndarray  # in a seeded random order, so that the first few are a fair sample
    share: float  # of its class
    prototype: int | None = None  # None for a whole class that could not be clustered
    separation: float = 0
    is_suspect: bool = False  # whether it stands apart from the rest of its class, and so may be a shortcut
    concepts: list[ConceptShare] = field(default_factory=list)  # the largest first

    @property
    def examples(self) -> list[int]:
        """Return the rows of the prototype and of a few random members."""
        members = self.rows[:EXAMPLE_COUNT].tolist()
        if self.prototype is None:
            return members
        others = [row for row in members if row != self.prototype]
        return [self.prototype, *others][:EXAMPLE_COUNT]


@dataclass
class ClassFindings:
    """ClassFindings holds what was found among the samples that were explained for one class."""

    target: int
    size: int
    strategies: list[Strategy]
    outliers: list[int] = field(default_factory=list)  # rows, the strangest first
    concepts: list[ConceptShare] = field(default_factory=list)  # the largest first

    @property
    def has_suspect(self) -> bool:
        return any(strategy.is_suspect for strategy in self.strategies)


class Findings:
    """Findings holds all that the report says about an export, apart from the pictures.

    Samples that a running export finishes after this object is made are left out, so that all counts agree.

    Attributes:
        rows: the rows that have a map.
        all_classes: each class that is the target, the label or the prediction of such a row.
        labelled_rows: a row for each sample that has a label and a prediction.
        mistakes: those of them where the two differ, the surest first.
        classes, strategy_of_row, outlier_of_row, top_samples: the results of `find_strategies_and_concepts`. The last
            has, for each channel that the page lists, the rows in which its share is largest.
        left_out: sentences that tell the reader what the report lacks, and why.
    """

    def __init__(self, maps: Maps, layer: str | None) -> None:
        self.maps = maps
        self.layer = layer
        self.target = maps.target
        self.rows = np.flatnonzero(self.target >= 0)
        self.failures = {row: reason for row, reason in maps.failures.items() if self.target[row] < 0}
        self.label = maps.label
        self.predicted = maps.predicted
        self.confidence = maps.confidence
        self.maps_per_sample = maps.attributes["explained"].get("top") or 1
        self.all_classes = self._all_classes()
        self.labelled_rows, self.mistakes = self._labelled_rows_and_mistakes()

        self.classes: list[ClassFindings] = []
        self.strategy_of_row = np.full(len(maps), -1)
        self.outlier_of_row = np.full(len(maps), np.nan)
        self.top_samples: dict[int, list[int]] = {}
        self.left_out: list[str] = []

    @property
    def strategies(self) -> list[Strategy]:
        """Return the strategies of all classes."""
        return strategies_of(self.classes)

    @property
    def suspects(self) -> list[Strategy]:
        """Return the strategies that stand apart, the clearest first."""
        suspects = [strategy for strategy in self.strategies if strategy.is_suspect]
        return sorted(suspects, key=lambda strategy: -strategy.separation)

    def find_strategies_and_concepts(self) -> None:
        """Do the long work. It reads the channels, or else the maps, once for all classes."""
        if not len(self.rows):
            return
        try:
            features = feature_vectors(self.maps, self.rows, self.layer)
        except Error as error:
            features = None
            self.left_out.append(f"There are no strategies or outliers. {error}")

        random = np.random.default_rng(0)
        targets = self.target[self.rows]
        with one_thread(), progress_bar(len(self.rows), "Finding strategies") as advance:
            for target in np.unique(targets).tolist():
                is_in_class = targets == target
                rows = self.rows[is_in_class]
                if features is None:
                    whole_class = Strategy(target=target, number=0, rows=random.permutation(rows), share=1)
                    self.classes.append(ClassFindings(target=target, size=len(rows), strategies=[whole_class]))
                else:
                    self._add_clustered_class(target, rows, features[is_in_class], random)
                advance(len(rows))
        if self.layer is not None:
            self._find_concepts(self.layer)

    def _all_classes(self) -> list[int]:
        columns = [column[self.rows] for column in (self.target, self.label, self.predicted) if column is not None]
        return [index for index in np.unique(columns).tolist() if index >= 0]

    def _is_best_class(self, rows: np.ndarray) -> np.ndarray:
        """Tell for each row whether it is its sample's first, where a sample has a map for each of its best classes."""
        return rows % self.maps_per_sample == 0

    def _labelled_rows_and_mistakes(self) -> tuple[np.ndarray, np.ndarray]:
        if self.label is None or self.predicted is None or self.confidence is None:
            no_rows = np.array([], int)
            return no_rows, no_rows
        rows = np.flatnonzero((self.target >= 0) & (self.label >= 0) & (self.predicted >= 0))
        rows = rows[self._is_best_class(rows)]  # a sample with several rows counts once
        wrong = rows[self.label[rows] != self.predicted[rows]]
        return rows, wrong[np.argsort(-self.confidence[wrong], kind="stable")]

    def _add_clustered_class(
        self, target: int, rows: np.ndarray, features: np.ndarray, random: np.random.Generator
    ) -> None:
        clusters = find_strategies(self.maps, rows, features)
        self.strategy_of_row[rows] = clusters.cluster
        self.outlier_of_row[rows] = clusters.outlier
        suspects = _suspect_clusters(clusters.cluster, clusters.separation, self._is_best_class(rows))
        strategies = []
        for number, prototype in enumerate(clusters.prototypes):
            members = random.permutation(rows[clusters.cluster == number])
            strategy = Strategy(
                target=target,
                number=number,
                rows=members,
                share=len(members) / len(rows),
                prototype=int(prototype),
                separation=clusters.separation[number],
                is_suspect=number in suspects,
            )
            strategies.append(strategy)
        strangest_first = rows[np.argsort(-clusters.outlier, kind="stable")]
        outliers = strangest_first[:EXAMPLE_COUNT].tolist()
        self.classes.append(ClassFindings(target=target, size=len(rows), strategies=strategies, outliers=outliers))

    def _find_concepts(self, layer: str) -> None:
        """Find the channels that each strategy and class relies on most, and those channels' top samples."""
        share_sums, ranking = self._read_channels(layer)
        for found in self.classes:
            for strategy in found.strategies:
                strategy.concepts = _largest_concepts(share_sums[strategy] / len(strategy.rows))

            mean_shares = np.sum([share_sums[strategy] for strategy in found.strategies], axis=0) / found.size
            channels = [concept.channel for concept in _largest_concepts(mean_shares)]
            for channel in main_channels(found.strategies):
                if channel not in channels:
                    channels.append(channel)
            concepts = [ConceptShare(channel, float(mean_shares[channel])) for channel in channels]
            found.concepts = sorted(concepts, key=lambda concept: -concept.share)
            for channel in channels:
                self.top_samples[channel] = ranking.top_rows(channel)

    def _read_channels(self, layer: str) -> tuple[dict[Strategy, np.ndarray], "_ChannelRanking"]:
        """Add up each channel's share for each strategy, and rank each channel's rows, in one pass over the store."""
        strategies = self.strategies
        strategy_index = np.zeros(len(self.target), int)  # for each row, its place in `strategies`
        for index, strategy in enumerate(strategies):
            strategy_index[strategy.rows] = index

        channel_count = self.maps.channels[layer].shape[1]
        sums = np.zeros((len(strategies), channel_count))
        ranking = _ChannelRanking(channel_count)
        start = 0
        for shares in channel_shares(self.maps, self.rows, layer):
            rows = self.rows[start : start + len(shares)]
            start += len(shares)
            for index in np.unique(strategy_index[rows]):
                sums[index] += shares[strategy_index[rows] == index].sum(0)
            ranking.add(rows, shares)
        return dict(zip(strategies, sums, strict=True)), ranking


class _ChannelRanking:
    """A _ChannelRanking keeps, for each channel, the few rows in which it has the largest share so far."""

    def __init__(self, channel_count: int) -> None:
        self._shares = np.full((EXAMPLE_COUNT, channel_count), -np.inf)  # the largest first
        self._rows = np.full((EXAMPLE_COUNT, channel_count), -1)

    def add(self, rows: np.ndarray, shares: np.ndarray) -> None:
        """Take in more rows, with their shares as rows x channels."""
        beats_last = shares > self._shares[-1]
        for channel in np.flatnonzero(beats_last.any(0)).tolist():
            is_better = beats_last[:, channel]
            candidate_shares = np.append(self._shares[:, channel], shares[is_better, channel])
            candidate_rows = np.append(self._rows[:, channel], rows[is_better])
            best = np.argsort(-candidate_shares, kind="stable")[:EXAMPLE_COUNT]
            self._shares[:, channel] = candidate_shares[best]
            self._rows[:, channel] = candidate_rows[best]

    def top_rows(self, channel: int) -> list[int]:
        """Return a channel's best rows, without those in which its share is not positive."""
        return self._rows[self._shares[:, channel] > 0, channel].tolist()


def strategies_of(classes: list[ClassFindings]) -> list[Strategy]:
    """Return the strategies of one class after another."""
    strategies = []
    for found in classes:
        strategies.extend(found.strategies)
    return strategies


def main_channels(strategies: list[Strategy]) -> list[int]:
    """Return the channel with the largest share in each of the strategies that have concepts."""
    return [strategy.concepts[0].channel for strategy in strategies if strategy.concepts]


def _suspect_clusters(cluster: np.ndarray, separation: np.ndarray, is_best_class: np.ndarray) -> list[int]:
    """Return the numbers of the clusters that stand apart from the rest of their class.

    Maps of a class that was only a sample's runner-up differ as a matter of course, and show no decision. So only
    those clusters count in which most maps are of their sample's best class.
    """
    sizes = np.bincount(cluster)
    decision_counts = np.bincount(cluster, weights=is_best_class)
    candidates = np.flatnonzero(decision_counts > sizes / 2).tolist()
    if len(candidates) < 2:
        return []
    # The largest strategy is normally the usual way. But a shortcut may be in half of a class, and so be the largest.
    largest = max(candidates, key=lambda number: decision_counts[number])
    is_below_usual_share = decision_counts[largest] / decision_counts.sum() < _USUAL_SHARE
    is_furthest_apart = separation[largest] == separation[candidates].max()
    if not (is_below_usual_share and is_furthest_apart):
        candidates.remove(largest)
    return [number for number in candidates if separation[number] >= _SUSPECT_SEPARATION and sizes[number] > 2]


def _largest_concepts(mean_shares: np.ndarray) -> list[ConceptShare]:
    """Return the few channels with the largest positive shares, the largest first."""
    largest = np.argsort(-mean_shares, kind="stable")[:_CONCEPT_COUNT]
    return [ConceptShare(int(channel), float(mean_shares[channel])) for channel in largest if mean_shares[channel] > 0]
