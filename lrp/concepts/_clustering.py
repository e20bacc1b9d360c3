"""Group feature vectors by spectral clustering, and measure how far each vector and each group stands apart."""

from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

_MAX_CLUSTERS = 8
_MAX_FITTED = 2000  # vectors that are clustered; the others join their neighbours
_MAX_LEAK = 0.15  # of a cluster's links to nearest neighbours, the share that may lead out of it
_MIN_DISTANCE = 0.8  # between two clusters' centres, over the radius of all vectors
_MIN_CHANGE = 0.05  # that distance, over the length of the mean of all vectors
_MIN_NEIGHBOURS = 6
_MIN_COPIES = 10  # of one vector that make a cluster, as a multiple of the usual number where there are many vectors
_FAR = 2  # an outlier score from which a vector that has so many copies stands apart
_ROUNDING = 1e-5  # by which two copies of a vector may differ, over their length


class Clustering(NamedTuple):
    """A Clustering says which vectors belong together.

    Attributes:
        cluster: for each vector, the number of its cluster. 0 is the largest.
        outlier: for each vector, how far its nearest neighbours are, as a multiple of what is usual.
        is_copy: for each vector, whether an earlier one is equal to it.
        separation: for each cluster, its mean silhouette.
    """

    cluster: np.ndarray
    outlier: np.ndarray
    is_copy: np.ndarray
    separation: np.ndarray


def one_thread() -> AbstractContextManager:
    """Limit the numerical libraries to one thread.

    A class is a small problem, on which threads mostly wait for each other, above all on a busy machine.
    """
    import sklearn.cluster  # noqa: F401  (only the thread pools that are loaded get the limit)
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)


def cluster_vectors(vectors: np.ndarray) -> Clustering:
    """Cluster the rows of a matrix. Equal rows count as one, since they would be each other's only neighbours."""
    first_rows, distinct_of_row = _distinct_rows(vectors)
    distinct = vectors[first_rows]
    copies = np.bincount(distinct_of_row)
    fitted = np.sort(np.random.default_rng(0).permutation(len(distinct))[:_MAX_FITTED])
    if len(distinct) > _MIN_NEIGHBOURS + 1:
        cluster, outlier = _cluster_many(distinct, copies, fitted)
    else:
        cluster, outlier = _cluster_few(distinct, copies)
    cluster = _merge_close_clusters(cluster, distinct)
    cluster = _numbered_by_size(cluster, copies)
    return Clustering(
        cluster=cluster[distinct_of_row],
        outlier=outlier[distinct_of_row],
        is_copy=first_rows[distinct_of_row] != np.arange(len(vectors)),
        separation=_separation(distinct, cluster, fitted),
    )


def _distinct_rows(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each set of equal ones, and for each row the number of its set.

    A sample's map may be rounded differently in another batch. Along a random direction, such rows lie side by side.
    """
    direction = np.random.default_rng(0).standard_normal(vectors.shape[1])
    tolerance = _ROUNDING * np.linalg.norm(vectors, axis=1)
    order = np.argsort(vectors @ direction, kind="stable")
    leader_of_row = np.empty(len(vectors), int)  # a set's leader is the first of it along the direction
    leader = order[0]
    for row in order:
        if np.linalg.norm(vectors[row] - vectors[leader]) > tolerance[leader]:
            leader = row
        leader_of_row[row] = leader
    _, first_rows, set_of_row = np.unique(leader_of_row, return_index=True, return_inverse=True)
    return np.unique(first_rows[set_of_row], return_inverse=True)  # numbers the sets in the order of the rows


def _cluster_many(distinct: np.ndarray, copies: np.ndarray, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each vector's cluster and outlier score, from its nearest neighbours among the `fitted` vectors."""
    from sklearn.neighbors import NearestNeighbors

    centred = distinct - distinct.mean(0)
    neighbour_count = max(_MIN_NEIGHBOURS, round(len(fitted) ** 0.5 / 3))
    search = NearestNeighbors(n_neighbors=neighbour_count, algorithm="brute").fit(centred[fitted])
    distances, neighbours = search.kneighbors(centred)
    distances[fitted], neighbours[fitted] = search.kneighbors()  # without themselves
    mean_distances = distances.mean(1)
    usual_distance = np.median(mean_distances) or 1
    outlier = mean_distances / usual_distance

    fitted_cluster = _spectral_clusters(neighbours[fitted])
    cluster_count = fitted_cluster.max() + 1
    votes = np.eye(cluster_count, dtype="int8")[fitted_cluster[neighbours]].sum(1)
    cluster = votes.argmax(1)
    cluster[fitted] = fitted_cluster

    # A shortcut may give many samples the very same map, which then has no neighbours to form a cluster with.
    lone = np.flatnonzero((copies >= _MIN_COPIES * np.median(copies)) & (outlier > _FAR))
    most_copied_first = lone[np.argsort(-copies[lone], kind="stable")]
    promoted = most_copied_first[: _MAX_CLUSTERS - cluster_count]
    cluster[promoted] = cluster_count + np.arange(len(promoted))
    return _numbered_without_gaps(cluster), outlier


def _cluster_few(distinct: np.ndarray, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each vector's cluster and outlier score, where there are so few that all are neighbours.

    Each common vector is a cluster, which the rare ones near it join.
    """
    distances = _pairwise_distances(distinct)
    common = np.flatnonzero(copies >= _MIN_COPIES)
    cluster = distances[:, common].argmin(1) if len(common) else np.zeros(len(distinct), int)
    distance_to_all = distances @ copies
    usual_distance = np.median(distance_to_all.repeat(copies))
    outlier = distance_to_all / usual_distance if usual_distance else np.ones(len(distinct))
    return cluster, outlier


def _spectral_clusters(neighbours: np.ndarray) -> np.ndarray:
    """Return the finest spectral clustering in which each cluster holds nearly all the neighbours of its members."""
    from scipy.linalg import eigh
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize

    count = len(neighbours)
    links = np.zeros((count, count), "float32")
    np.put_along_axis(links, neighbours, values=1, axis=1)
    links += links.T
    degrees = links.sum(1)
    laplacian = np.eye(count, dtype="float32") - links / np.sqrt(np.outer(degrees, degrees))
    eigenvalues, eigenvectors = eigh(laplacian, subset_by_index=(0, min(count, _MAX_CLUSTERS) - 1))
    # There can be k such clusters only if the k-th eigenvalue is at most twice their leak.
    largest_k = np.sum(eigenvalues <= 2 * _MAX_LEAK)
    for k in range(largest_k, 1, -1):
        cluster = KMeans(k, n_init=2, random_state=0).fit_predict(normalize(eigenvectors[:, :k]))
        leaves_cluster = cluster[:, None] != cluster
        leaving_links = np.bincount(cluster, weights=(links * leaves_cluster).sum(1), minlength=k)
        all_links = np.bincount(cluster, weights=degrees, minlength=k)
        if (leaving_links < _MAX_LEAK * all_links).all():
            return cluster
    return np.zeros(count, int)


def _merge_close_clusters(cluster: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Merge the two closest clusters until all centres are far enough apart.

    Links know no scale, so a tight group may have been cut into parts that hardly differ.
    """
    radius = np.sqrt(vectors.var(0).sum())
    min_distance = max(_MIN_DISTANCE * radius, _MIN_CHANGE * np.linalg.norm(vectors.mean(0)))
    while cluster.max() > 0:
        centres = np.array([vectors[cluster == number].mean(0) for number in range(cluster.max() + 1)])
        distances = _pairwise_distances(centres) + np.diag([np.inf] * len(centres))
        if distances.min() > min_distance:
            break
        kept, merged = np.unravel_index(distances.argmin(), distances.shape)
        cluster = _numbered_without_gaps(np.where(cluster == merged, kept, cluster))
    return cluster


def _separation(distinct: np.ndarray, cluster: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return the mean silhouette of each cluster. A cluster of one vector gets it twice, as it has copies."""
    from sklearn.metrics import silhouette_samples

    if cluster.max() == 0:
        return np.zeros(1)
    cluster_sizes = np.bincount(cluster)
    lone = np.flatnonzero(cluster_sizes[cluster] == 1)
    used = np.concatenate([np.union1d(fitted, lone), lone])
    silhouettes = silhouette_samples(distinct[used] - distinct.mean(0), cluster[used])
    return np.bincount(cluster[used], weights=silhouettes) / np.bincount(cluster[used])


def _pairwise_distances(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors[:, None] - vectors, axis=2)


def _numbered_without_gaps(cluster: np.ndarray) -> np.ndarray:
    _, numbers = np.unique(cluster, return_inverse=True)
    return numbers


def _numbered_by_size(cluster: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Number the clusters from the largest to the smallest. A vector counts as often as it has copies."""
    largest_first = np.argsort(-np.bincount(cluster, weights=copies), kind="stable")
    new_numbers = np.argsort(largest_first)
    return new_numbers[cluster]
