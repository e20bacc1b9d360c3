"""Find the ways in which a model decides for one class, by clustering the maps of its samples."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from lrp._base.errors import Error
from lrp._io.store.maps import Maps
from lrp.concepts._clustering import Clustering, cluster_vectors, one_thread
from lrp.concepts._features import MapsOrPath, as_maps, feature_vectors
from lrp.plot import grid
from lrp.plot._inputs import inputs_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_EXAMPLES = 3  # of each strategy


@dataclass(frozen=True, eq=False, repr=False)
class Strategies:
    """Strategies holds the samples of one class, grouped by how the model decided.

    Attributes:
        samples: their indices in the export.
        cluster: for each of them, its strategy. 0 is the most common.
        outlier: for each of them, how far its nearest neighbours are, as a multiple of what is usual. Its own
            copies are no neighbours.
        prototypes: for each strategy, the index in the export of its most typical sample.
        separation: for each strategy, how far it stands apart: its mean silhouette, up to 1. 0 for a lone one.
    """

    samples: np.ndarray
    cluster: np.ndarray
    outlier: np.ndarray
    prototypes: np.ndarray
    separation: np.ndarray
    _examples: np.ndarray  # strategies x their most typical samples
    _maps: Maps

    def plot(self, **options: object) -> Figure:
        """Draw a row for each strategy, with its most typical samples. `lrp.plot.heatmap` lists the options."""
        examples = self._maps[self._examples.ravel()]
        examples_per_strategy = self._examples.shape[1]
        kinds = ["text"]
        if examples.tokens is None:
            kinds = [batch.layout.kind for batch in inputs_of(examples, join_columns=True).values()]

        headings = self._headings()
        if len(kinds) > 1:  # there is a block of rows for each input, so one heading names all strategies
            return grid({"": examples[::examples_per_strategy]}, **{"title": "; ".join(headings), **options})

        column_count = examples_per_strategy if kinds == ["image"] else 1
        columns = {column: examples[column::examples_per_strategy] for column in range(column_count)}
        titles = []
        for heading in headings:
            titles.append(heading)
            titles.extend([""] * (column_count - 1))
        return grid(columns, **{"title": titles, **options})

    def _headings(self) -> list[str]:
        sizes = np.bincount(self.cluster)
        return [f"strategy {number}: {size:,} samples ({size / sizes.sum():.0%})" for number, size in enumerate(sizes)]

    def __repr__(self) -> str:
        sizes = np.bincount(self.cluster).tolist()
        separation = self.separation.round(2).tolist()
        return f"Strategies(sizes={sizes}, separation={separation}, prototypes={self.prototypes.tolist()})"


def strategies(maps: MapsOrPath, target: int, layer: str | None = None) -> Strategies:
    """Find how the model decides for one class, by clustering the samples that were explained for it.

    Samples are compared by the relevance of a stored layer's channels (PCX: Dreyer et al. 2024, "Understanding the
    (Extra-)Ordinary"), or without a layer by their coarsened maps (SpRAy: Lapuschkin et al. 2019, "Unmasking Clever
    Hans predictors"). The same export always gives the same result.
    """
    maps = as_maps(maps)
    rows = _rows_of_class(maps, target)
    features = feature_vectors(maps, rows, layer)
    with one_thread():
        return find_strategies(maps, rows, features)


def find_strategies(maps: Maps, rows: np.ndarray, features: np.ndarray) -> Strategies:
    """Group these rows of an export by their feature vectors, and pick each group's most typical samples."""
    clustering = cluster_vectors(features)
    sizes = np.bincount(clustering.cluster)
    example_count = min(_MAX_EXAMPLES, sizes.min())
    typical = [_most_typical_first(features, clustering, number)[:example_count] for number in range(len(sizes))]
    examples = rows[np.array(typical)]
    return Strategies(
        samples=rows,
        cluster=clustering.cluster,
        outlier=clustering.outlier,
        prototypes=examples[:, 0],
        separation=clustering.separation,
        _examples=examples,
        _maps=maps,
    )


def _rows_of_class(maps: Maps, target: int) -> np.ndarray:
    targets = maps.target  # which is -1 for a sample that is not finished
    if isinstance(target, Integral) and int(target) >= 0:
        rows = np.flatnonzero(targets == target)
        if len(rows):
            return rows
    known = np.unique(targets[targets >= 0]).tolist()
    raise Error(f"No finished sample was explained for class {target!r}. Pass one of {known!s:.200}.")


def _most_typical_first(features: np.ndarray, clustering: Clustering, number: int) -> np.ndarray:
    """Return the indices of a cluster's members, from its centre outwards. Copies of other members come last."""
    members = np.flatnonzero(clustering.cluster == number)
    is_copy = clustering.is_copy[members]
    centre = features[members[~is_copy]].mean(0)
    distances = np.linalg.norm(features[members] - centre, axis=1)
    return members[np.lexsort((distances, is_copy))]
