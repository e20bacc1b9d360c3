"""The ways in which a model decides for one class, found by spectral clustering."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from lrp._base.errors import Error
from lrp._io.store.maps import Maps
from lrp.concepts._features import describe, kind_of, opened
from lrp.plot import grid
from lrp.plot._inputs import inputs_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CLUSTERS = 8
_MOST_FITTED = 2000  # samples; the others join their neighbours
_MOST_LEAK = 0.15  # of a cluster's links to nearest neighbours, the share that may lead out of it
_LEAST_DISTANCE = 0.8  # between two clusters' centres, over the class's own radius
_LEAST_CHANGE = 0.05  # that distance, over the length of the class's mean
_LEAST_NEIGHBOURS = 6
_LEAST_COPIES = 10  # of one map that make a strategy, as a multiple of the usual number where there are many maps
_FAR = 2  # an outlier score from which a map that has so many copies stands apart
_ROUNDING = 1e-5  # by which two copies of a map may differ, over their length
_EXAMPLES = 3


@dataclass(frozen=True, eq=False, repr=False)
class Strategies:
    """The samples of one class, grouped by how the model decided.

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

    def plot(self, **options: Any) -> Figure:
        """A row for each strategy, with its most typical samples. `lrp.plot.heatmap` lists the options."""
        shown, sizes = self._maps[self._examples.ravel()], np.bincount(self.cluster)
        are_images = shown.tokens is None and [*map(kind_of, inputs_of(shown, True).values())] == ["image"]
        stride = self._examples.shape[1]
        columns = {column: shown[column::stride] for column in range(stride if are_images else 1)}
        heads = [f"strategy {index}: {size:,} samples ({size / sizes.sum():.0%})" for index, size in enumerate(sizes)]
        if shown.tokens is None and len(inputs_of(shown, True)) > 1:  # there is a block of rows for each input
            return grid({"": columns[0]}, **{"title": "; ".join(heads)} | options)
        titles = [head if column == 0 else "" for head in heads for column in columns]
        return grid(columns, **{"title": titles} | options)

    def __repr__(self) -> str:
        sizes, separation = np.bincount(self.cluster).tolist(), self.separation.round(2).tolist()
        return f"Strategies(sizes={sizes}, separation={separation}, prototypes={self.prototypes.tolist()})"


def strategies(maps: Maps | str | os.PathLike, target: int, layer: str | None = None) -> Strategies:
    """How the model decides for one class: clusters of the samples that were explained for it.

    Samples are compared by the relevance of a stored layer's channels (PCX: Dreyer et al. 2024, "Understanding the
    (Extra-)Ordinary"), or without a layer by their coarsened maps (SpRAy: Lapuschkin et al. 2019, "Unmasking Clever
    Hans predictors"). The same export always gives the same result.
    """
    maps = opened(maps)
    targets = maps.target
    if not isinstance(target, Integral) or int(target) < 0 or not len(rows := np.flatnonzero(targets == target)):
        known = np.unique(targets[targets >= 0]).tolist()
        raise Error(f"No finished sample was explained for class {target!r}. Pass one of {known!s:.200}.")
    features = describe(maps, rows, layer)
    with one_thread():
        return find(maps, rows, features)


def one_thread() -> AbstractContextManager:
    """A class is a small problem, on which threads mostly wait for each other, above all on a busy machine."""
    import sklearn.cluster  # noqa: F401  (only the thread pools that are loaded get the limit)
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)


def find(maps: Maps, rows: np.ndarray, features: np.ndarray) -> Strategies:
    """Equal maps are clustered as one, since they would be each other's only neighbours."""
    firsts, which = _distinct(features)
    distinct, copies = features[firsts], np.bincount(which)
    fitted = np.sort(np.random.default_rng(0).permutation(len(distinct))[:_MOST_FITTED])
    if len(distinct) > _LEAST_NEIGHBOURS + 1:
        cluster, outlier = _among_many(distinct, copies, fitted)
    else:
        cluster, outlier = _among_few(distinct, copies)
    cluster = _merged(cluster, distinct)
    cluster = np.argsort(np.argsort(-np.bincount(cluster, copies), kind="stable"))[cluster]
    separation = _separation(distinct, cluster, fitted)

    cluster, typical = cluster[which], []
    is_copy = firsts[which] != np.arange(len(rows))
    for members in (cluster == index for index in range(len(separation))):
        distances = np.linalg.norm(features[members] - features[members & ~is_copy].mean(0), axis=1)
        order = np.lexsort((distances, is_copy[members]))
        typical.append(rows[members][order[: min(_EXAMPLES, np.bincount(cluster).min())]])
    examples = np.array(typical)
    return Strategies(rows, cluster, outlier[which], examples[:, 0], separation, examples, maps)


def _distinct(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each set of equal ones, and for each row the number of its set.

    A sample's map may be rounded differently in another batch. Along a random direction, such rows lie side by side.
    """
    direction = np.random.default_rng(0).standard_normal(features.shape[1])
    allowed = _ROUNDING * np.linalg.norm(features, axis=1)
    order = np.argsort(features @ direction, kind="stable")
    leaders, leader = np.empty(len(features), int), order[0]
    for row in order:
        if np.linalg.norm(features[row] - features[leader]) > allowed[leader]:
            leader = row
        leaders[row] = leader
    _, firsts, which = np.unique(leaders, return_index=True, return_inverse=True)
    return np.unique(firsts[which], return_inverse=True)


def _among_many(distinct: np.ndarray, copies: np.ndarray, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cluster and the outlier score of each distinct map, from its nearest neighbours among the `fitted` ones."""
    from sklearn.neighbors import NearestNeighbors

    centred = distinct - distinct.mean(0)
    neighbours = max(_LEAST_NEIGHBOURS, round(len(fitted) ** 0.5 / 3))
    search = NearestNeighbors(n_neighbors=neighbours, algorithm="brute").fit(centred[fitted])
    distances, nearest = search.kneighbors(centred)
    distances[fitted], nearest[fitted] = search.kneighbors()  # without themselves
    outlier = distances.mean(1) / (np.median(distances.mean(1)) or 1)

    own = _split(nearest[fitted])
    cluster = np.eye(own.max() + 1, dtype="int8")[own[nearest]].sum(1).argmax(1)
    cluster[fitted] = own
    # A shortcut may give many samples the very same map, which then has no neighbours to form a cluster with.
    lone = np.flatnonzero((copies >= _LEAST_COPIES * np.median(copies)) & (outlier > _FAR))
    lone = lone[np.argsort(-copies[lone], kind="stable")][: _MOST_CLUSTERS - own.max() - 1]
    cluster[lone] = own.max() + 1 + np.arange(len(lone))
    return np.unique(cluster, return_inverse=True)[1], outlier


def _among_few(distinct: np.ndarray, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same where all maps are neighbours. Each common one is a cluster, which the rare ones near it join."""
    distances = np.linalg.norm(distinct[:, None] - distinct, axis=2)
    common = np.flatnonzero(copies >= _LEAST_COPIES)
    cluster = distances[:, common].argmin(1) if len(common) else np.zeros(len(distinct), int)
    to_all = distances @ copies
    usual = np.median(to_all.repeat(copies))
    return cluster, to_all / usual if usual else np.ones(len(distinct))


def _separation(distinct: np.ndarray, cluster: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """The mean silhouette of each cluster. A cluster of one map gets it twice, as it has copies."""
    from sklearn.metrics import silhouette_samples

    if not cluster.any():
        return np.zeros(1)
    lone = np.flatnonzero(np.bincount(cluster)[cluster] == 1)
    used = np.concatenate([np.union1d(fitted, lone), lone])
    silhouettes = silhouette_samples(distinct[used] - distinct.mean(0), cluster[used])
    return np.bincount(cluster[used], silhouettes) / np.bincount(cluster[used])


def _split(nearest: np.ndarray) -> np.ndarray:
    """The finest spectral clustering in which every cluster's members have nearly all their neighbours inside it."""
    from scipy.linalg import eigh
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize

    count = len(nearest)
    links = np.zeros((count, count), "float32")
    np.put_along_axis(links, nearest, 1, 1)
    links += links.T
    degree = links.sum(1)
    laplacian = np.eye(count, dtype="float32") - links / np.sqrt(np.outer(degree, degree))
    values, vectors = eigh(laplacian, subset_by_index=(0, min(count, _MOST_CLUSTERS) - 1))
    # There can be k such clusters only if the k-th eigenvalue is at most twice their leak.
    for k in range(np.sum(values <= 2 * _MOST_LEAK), 1, -1):
        found = KMeans(k, n_init=2, random_state=0).fit_predict(normalize(vectors[:, :k]))
        leaving = (links * (found[:, None] != found)).sum(1)
        if (np.bincount(found, leaving, k) < _MOST_LEAK * np.bincount(found, degree, k)).all():
            return found
    return np.zeros(count, int)


def _merged(cluster: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Links know no scale, so a tight group may have been cut into parts that hardly differ."""
    least = max(_LEAST_DISTANCE * np.sqrt(features.var(0).sum()), _LEAST_CHANGE * np.linalg.norm(features.mean(0)))
    while cluster.any():
        centres = np.array([features[cluster == index].mean(0) for index in range(cluster.max() + 1)])
        distances = np.linalg.norm(centres[:, None] - centres, axis=2) + np.diag([np.inf] * len(centres))
        if distances.min() > least:
            break
        kept, joined = np.unravel_index(distances.argmin(), distances.shape)
        cluster = np.unique(np.where(cluster == joined, kept, cluster), return_inverse=True)[1]
    return cluster
