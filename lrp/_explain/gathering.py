"""Put the results of the batches together into one for all samples."""

from collections.abc import Callable, Iterable

import numpy as np

from lrp._base import nest
from lrp._base.nest import Nest
from lrp._engine.result import Result


def gather(
    batches: Iterable[tuple[np.ndarray, Result]], count: int, rows_per_sample: int, dtype: np.dtype
) -> list[Result]:
    """Return one result for `count` samples, or one for each class or concept. Its numbers have this `dtype`.

    Where a sample has a row for each of several references, its maps and its base are the means of those rows.
    """
    wholes: list[Result] = []
    for samples, result in batches:
        parts = [_by_row(part, len(samples)) for part in _for_each_walk(result)]
        if not wholes:
            wholes = [_empty_like(part, count, dtype) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            _add(whole, part, samples, rows_per_sample)
    return wholes


def _for_each_walk(result: Result) -> list[Result]:
    """Split the result of several classes or concepts into one for each."""
    result = result._replace(measurements=None, accounts=None)
    if result.score.ndim == 1:
        return [result]
    stacked = Result(result.relevance, result.layers, result.score, result.target, result.base)
    return [_apply(lambda array, walk=walk: array[walk], stacked) for walk in range(len(result.score))]


def _by_row(result: Result, rows: int) -> Result:
    """Give all arrays a first axis of rows, without those that only filled a batch of a fixed size."""
    size = len(result.score)

    def by_row(array: np.ndarray) -> np.ndarray:
        if len(array) != size:  # inside `TimeDistributed`, a tensor has a row for each sample and time step
            array = array.reshape(size, -1, *array.shape[1:])
        return array[:rows]

    return _apply(by_row, result)


def _empty_like(part: Result, count: int, dtype: np.dtype) -> Result:
    def zeros(array: np.ndarray) -> np.ndarray:
        return np.zeros((count, *array.shape[1:]), np.int64 if array.dtype.kind == "i" else dtype)

    return _apply(zeros, part)


def _add(whole: Result, part: Result, samples: np.ndarray, rows_per_sample: int) -> None:
    place = slice(samples[0], samples[-1] + 1)
    first_rows = np.flatnonzero(np.diff(samples, prepend=-1))

    def copy(into: np.ndarray, rows: np.ndarray) -> None:
        into[place] = rows if rows_per_sample == 1 else rows[first_rows]

    def add_to_mean(into: np.ndarray, rows: np.ndarray) -> None:
        into[place] += np.add.reduceat(rows, first_rows) / rows_per_sample

    _apply(copy, _same_for_all_references(whole), _same_for_all_references(part))
    _apply(copy if rows_per_sample == 1 else add_to_mean, _of_each_reference(whole), _of_each_reference(part))


def _same_for_all_references(result: Result) -> Nest:
    return result.score, result.target, result.predicted, result.confidence


def _of_each_reference(result: Result) -> Nest:
    return result.base, result.relevance, result.layers


def _apply(function: Callable[..., object], first: Nest, *others: Nest) -> Nest:
    """Call the function on the matching arrays of these structures, and leave each None as it is."""
    return nest.apply(lambda array, *more: None if array is None else function(array, *more), first, *others)
