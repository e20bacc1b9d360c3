"""What there is to say about an export: each class's strategies, concepts and outliers, and the mistakes."""

from dataclasses import dataclass, field

import numpy as np

from lrp._base.errors import Error
from lrp._base.progress import progress_bar
from lrp._io.store.maps import Maps
from lrp.concepts._features import describe, shares
from lrp.concepts._strategies import find, one_thread

SHOWN = 6  # samples in a row, and findings of each kind
CONCEPTS = 3  # of a class, besides the first of each strategy
APART = 0.28  # the mean silhouette from which a strategy deserves a look
USUAL = 2 / 3  # the share from which a strategy is simply how its class is decided

Shares = list[tuple[int, float]]  # channels, with their mean share of the layer's absolute relevance


@dataclass(eq=False)
class Strategy:
    target: int
    number: int
    rows: np.ndarray  # in a seeded random order, so that the first few are a fair sample
    share: float  # of its class
    prototype: int | None = None  # None for a whole class that could not be clustered
    separation: float = 0
    is_suspect: bool = False
    concepts: Shares = field(default_factory=list)

    @property
    def examples(self) -> list[int]:
        first = [] if self.prototype is None else [self.prototype]
        return list(dict.fromkeys(first + self.rows[:SHOWN].tolist()))[:SHOWN]


@dataclass
class Class:
    target: int
    size: int
    strategies: list[Strategy]
    outliers: list[int] = field(default_factory=list)
    concepts: Shares = field(default_factory=list)

    @property
    def has_suspect(self) -> bool:
        return any(strategy.is_suspect for strategy in self.strategies)


class Survey:
    """Samples that a running export finishes from now on are left out, so that all counts agree."""

    def __init__(self, maps: Maps, layer: str | None) -> None:
        self.maps, self.layer = maps, layer
        self.target = maps.target
        self.rows = np.flatnonzero(self.target >= 0)
        self.failures = {row: why for row, why in maps.failures.items() if self.target[row] < 0}
        self.label, self.predicted, self.confidence = maps.label, maps.predicted, maps.confidence
        self.top = maps.attributes["explained"].get("top") or 1
        columns = [column[self.rows] for column in (self.target, self.label, self.predicted) if column is not None]
        self.all_classes = [index for index in np.unique(columns).tolist() if index >= 0]

        self.judged = self.mistakes = self.rows[:0]  # the samples with a label, and the surest mistakes first
        if self.label is not None and self.predicted is not None and self.confidence is not None:
            # A sample with several rows counts once.
            known = (self.target >= 0) & (self.label >= 0) & (self.predicted >= 0)
            self.judged = np.flatnonzero(known & (np.arange(len(known)) % self.top == 0))
            wrong = self.judged[self.label[self.judged] != self.predicted[self.judged]]
            self.mistakes = wrong[np.argsort(-self.confidence[wrong], kind="stable")]

        self.classes: list[Class] = []
        self.strategy, self.outlier = np.full(len(maps), -1), np.full(len(maps), np.nan)
        self.top_samples: dict[int, list[int]] = {}
        self.left_out: list[str] = []

    @property
    def strategies(self) -> list[Strategy]:
        return [strategy for each in self.classes for strategy in each.strategies]

    @property
    def suspects(self) -> list[Strategy]:
        """Strategies that stand apart, the clearest first."""
        return sorted((each for each in self.strategies if each.is_suspect), key=lambda each: -each.separation)

    def explore(self) -> None:
        """Read the channels, or else the maps, once for all classes."""
        if not len(self.rows):
            return
        features, random = None, np.random.default_rng(0)
        try:
            features = describe(self.maps, self.rows, self.layer)
        except Error as error:
            self.left_out.append(f"There are no strategies or outliers. {error}")
        targets = self.target[self.rows]
        with one_thread(), progress_bar(len(self.rows), "Finding strategies") as advance:
            for target in np.unique(targets).tolist():
                rows = self.rows[targets == target]
                self.classes.append(each := Class(target, len(rows), []))
                if features is None:
                    each.strategies.append(Strategy(target, 0, random.permutation(rows), 1))
                    continue
                found = find(self.maps, rows, features[targets == target])
                self.strategy[found.samples], self.outlier[found.samples] = found.cluster, found.outlier
                each.outliers = found.samples[np.argsort(-found.outlier, kind="stable")[:SHOWN]].tolist()
                suspects = _apart(found.cluster, found.separation, rows % self.top == 0)
                for number, prototype in enumerate(found.prototypes):
                    own, apart = random.permutation(found.samples[found.cluster == number]), found.separation[number]
                    share, is_suspect = len(own) / len(rows), number in suspects
                    each.strategies.append(Strategy(target, number, own, share, int(prototype), apart, is_suspect))
                advance(len(rows))
        if self.layer is not None:
            self._find_concepts(self.layer)

    def _find_concepts(self, layer: str) -> None:
        strategies, width = self.strategies, self.maps.channels[layer].shape[1]
        group, sums = np.zeros(len(self.target), int), np.zeros((len(strategies), width))
        for number, strategy in enumerate(strategies):
            group[strategy.rows] = number
        best, best_rows = np.full((SHOWN, width), -np.inf), np.full((SHOWN, width), -1)
        start = 0
        for piece in shares(self.maps, self.rows, layer):
            rows = self.rows[start : (start := start + len(piece))]
            for number in np.unique(group[rows]):
                sums[number] += piece[group[rows] == number].sum(0)
            for channel in np.flatnonzero((piece > best[-1]).any(0)).tolist():
                better = piece[:, channel] > best[-1, channel]
                values = np.append(best[:, channel], piece[better, channel])
                order = np.argsort(-values, kind="stable")[:SHOWN]
                best[:, channel] = values[order]
                best_rows[:, channel] = np.append(best_rows[:, channel], rows[better])[order]

        totals = dict(zip(strategies, sums, strict=True))
        for each in self.classes:
            for strategy in each.strategies:
                strategy.concepts = _largest(totals[strategy] / len(strategy.rows))
            mean = np.sum([totals[strategy] for strategy in each.strategies], axis=0) / each.size
            chosen = dict(_largest(mean) + [pair for strategy in each.strategies for pair in strategy.concepts[:1]])
            each.concepts = sorted(((channel, float(mean[channel])) for channel in chosen), key=lambda pair: -pair[1])
            for channel in chosen:
                self.top_samples[channel] = best_rows[best[:, channel] > 0, channel].tolist()


def _apart(cluster: np.ndarray, separation: np.ndarray, is_best: np.ndarray) -> list[int]:
    """Maps of a class that was only a sample's runner-up differ as a matter of course, and show no decision."""
    sizes, best = np.bincount(cluster), np.bincount(cluster, is_best)
    deciding = sorted(np.flatnonzero(best > sizes / 2).tolist(), key=lambda number: -best[number])
    if len(deciding) < 2:
        return []
    # A shortcut may be in half of a class, and so happen to be its largest strategy.
    largest = deciding[0]
    is_odd = best[largest] / best.sum() < USUAL and separation[largest] == separation[deciding].max()
    return [number for number in deciding[0 if is_odd else 1 :] if separation[number] >= APART and sizes[number] > 2]


def _largest(means: np.ndarray) -> Shares:
    order = np.argsort(-means, kind="stable")[:CONCEPTS]
    return [(int(channel), float(means[channel])) for channel in order if means[channel] > 0]
