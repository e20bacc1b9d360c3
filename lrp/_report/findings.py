"""Work out what there is to say about an export: the mistakes, the extreme scores, and each class's strategies."""

import numpy as np

from lrp._base.errors import Error
from lrp._base.progress import progress_bar
from lrp._io.store.maps import Maps
from lrp._report.concepts import add_concepts
from lrp._report.groups import EXAMPLE_COUNT, ClassFindings, Strategy, strategies_of
from lrp._report.subject import subject_of
from lrp.concepts._clustering import one_thread
from lrp.concepts._features import feature_vectors
from lrp.concepts._strategies import find_strategies

_APART_SEPARATION = 0.28  # the mean silhouette from which a strategy stands apart
_USUAL_SHARE = 2 / 3  # the share from which a strategy is simply how its class is decided


class Findings:
    """Findings holds all that the report says about an export, apart from the pictures.

    Samples that a running export finishes after this object is made are left out, so that all counts agree.

    Attributes:
        done, rows: for each row whether it has a map, and the rows that have one.
        is_best_class: for each row, whether it is its sample's first, where a sample has a map for several classes.
        all_classes: each class that is the target, the label or the prediction of a row with a map.
        labelled_rows: a row for each sample that has a label and a prediction.
        mistakes: those of them where the two differ, the surest first.
        classes, strategy_of_row, outlier_of_row: the results of `find_strategies_and_concepts`.
        left_out: sentences that tell the reader what the report lacks, and why.
    """

    def __init__(self, maps: Maps, layer: str | None) -> None:
        attributes = maps.attributes
        self.maps = maps
        self.layer = layer
        self.done = maps.done  # before the other columns, which a running export then has filled for these rows
        self.rows = np.flatnonzero(self.done)
        self.failures = {row: reason for row, reason in maps.failures.items() if not self.done[row]}
        self.target = maps.target
        self.score = maps.score
        self.label = maps.label
        self.predicted = maps.predicted
        self.confidence = maps.confidence
        self.subject = subject_of(attributes["explained"]["target"], attributes.get("head"), self.target[self.rows])
        self.maps_per_sample = attributes["explained"].get("top") or 1
        self.is_best_class = np.arange(len(self.done)) % self.maps_per_sample == 0
        self.all_classes = self._all_classes()
        self.labelled_rows, self.mistakes = self._labelled_rows_and_mistakes()

        self.classes: list[ClassFindings] = []
        self.strategy_of_row = np.full(len(self.done), -1)
        self.outlier_of_row = np.full(len(self.done), np.nan)
        self.left_out: list[str] = []

    @property
    def strategies(self) -> list[Strategy]:
        """Return the strategies of all classes."""
        return strategies_of(self.classes)

    @property
    def are_clustered(self) -> bool:
        """Tell whether the maps could be compared, so that there are strategies and outliers."""
        return bool(np.any(self.strategy_of_row >= 0))

    @property
    def rankings(self) -> dict[str, np.ndarray]:
        """Return the orders of rows whose first few the overview shows, by the name that the page has for each."""
        rankings = {}
        scores = self.score[self.rows]
        if not self.subject.is_class:
            rankings["highest"] = self.rows[np.argsort(-scores, kind="stable")]
        if not self.subject.is_class and not self.subject.is_error:
            rankings["lowest"] = self.rows[np.argsort(scores, kind="stable")]
        rankings["mistakes"] = self.mistakes
        return {name: rows for name, rows in rankings.items() if len(rows)}

    def find_strategies_and_concepts(self) -> None:
        """Do the long work. It reads the channels, or else the maps, for all classes at once."""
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
                    whole_class = Strategy(target=target, number=0, rows=random.permutation(rows))
                    self.classes.append(ClassFindings(target=target, rows=rows, strategies=[whole_class]))
                else:
                    self._add_clustered_class(target, rows, features[is_in_class], random)
                advance(len(rows))
        if self.layer is not None:
            add_concepts(self.maps, self.layer, self.classes, self.is_best_class)

    def _all_classes(self) -> list[int]:
        columns = [column[self.rows] for column in (self.target, self.label, self.predicted) if column is not None]
        return [index for index in np.unique(columns).tolist() if index >= 0]

    def _labelled_rows_and_mistakes(self) -> tuple[np.ndarray, np.ndarray]:
        if self.label is None or self.predicted is None or self.confidence is None:
            no_rows = np.array([], int)
            return no_rows, no_rows
        # A sample with several rows counts once.
        rows = np.flatnonzero(self.done & self.is_best_class & (self.label >= 0) & (self.predicted >= 0))
        wrong = rows[self.label[rows] != self.predicted[rows]]
        # Many confidences are exactly 1, and their scores still differ.
        return rows, wrong[np.lexsort((-self.score[wrong], -self.confidence[wrong]))]

    def _add_clustered_class(
        self, target: int, rows: np.ndarray, features: np.ndarray, random: np.random.Generator
    ) -> None:
        clusters = find_strategies(self.maps, rows, features)
        self.strategy_of_row[rows] = clusters.cluster
        self.outlier_of_row[rows] = clusters.outlier
        apart = _clusters_apart(clusters.cluster, clusters.separation, self.is_best_class[rows])
        strategies = []
        for number, prototype in enumerate(clusters.prototypes):
            strategy = Strategy(
                target=target,
                number=number,
                rows=random.permutation(rows[clusters.cluster == number]),
                prototype=int(prototype),
                separation=clusters.separation[number],
                stands_apart=number in apart,
            )
            strategies.append(strategy)
        strangest_first = rows[np.argsort(-clusters.outlier, kind="stable")]
        outliers = strangest_first[:EXAMPLE_COUNT].tolist()
        self.classes.append(ClassFindings(target=target, rows=rows, strategies=strategies, outliers=outliers))


def _clusters_apart(cluster: np.ndarray, separation: np.ndarray, is_best_class: np.ndarray) -> list[int]:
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
    return [number for number in candidates if separation[number] >= _APART_SEPARATION and sizes[number] > 2]
