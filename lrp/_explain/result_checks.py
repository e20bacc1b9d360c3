"""Refuse a result that is wrong, by what the engine has measured."""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from lrp._base import nest
from lrp._base.devices import may_use_tf32
from lrp._base.errors import Error
from lrp._base.tensors import Tensor
from lrp._engine.result import Result

IDS_IN_RANGE = "Pass ids in range, from the model's own vocabulary, and no longer sequences than it has positions for."
DOES_NOT_ADD_UP = (
    "The relevance of some samples does not add up to score - base. Perhaps a step is infinite or nearly so "
    "between them and a reference; `audit` shows which. Choose a reference that is like the data."
)


def check_ids(id_ranges: Mapping[str, np.ndarray]) -> None:
    """Check that no layer has looked up an id beyond its table, which not every device refuses by itself."""
    for path, rows in id_ranges.items():
        for lowest, highest, length in rows:
            if lowest < 0 or highest >= length:
                who = f"Layer {path!r}" if path else "The model"
                wrong = highest if highest >= length else lowest
                raise Error(f"{who} looks up the id {wrong} in a table of {length} rows. {IDS_IN_RANGE}")


def check_finite(result: Result, samples: np.ndarray) -> None:
    if result.base is not None and not np.isfinite(result.base).all():
        raise Error("The model's score of a reference is not finite. Choose one that it can take, and not a blank one.")
    arrays = [result.score, *result.relevance, *nest.leaves(result.layers), *(result.accounts or ())]
    if not all(np.isfinite(array).all() for array in arrays):
        where = "" if len(samples) == 1 and samples[0] == 0 else f" somewhere in samples {samples[0]} to {samples[-1]}"
        raise Error(
            f"The score or the relevance is not finite{where}. "
            "Check the model for NaN weights and overflow; `audit` on a float64 copy may show the step."
        )


def check_sums(result: Result) -> None:
    """Check that each map against a reference adds up to the difference of the scores."""
    assert result.measurements is not None
    terms = result.measurements.rounding_scale
    if terms is None or result.base is None:
        return
    cells = [relevance.reshape(result.score.size, -1) for relevance in result.relevance]
    total = sum(part.sum(1, np.float64) for part in cells)
    size = sum(abs(part).sum(1) for part in cells)
    if misses_difference(result.score.ravel(), result.base.ravel(), total=total, size=size, terms=terms).any():
        raise Error(DOES_NOT_ADD_UP)


def misses_difference(
    score: Tensor, base: Tensor, *, total: Tensor, size: Tensor, terms: Tensor, numpy: ModuleType = np
) -> Tensor:
    """Tell for each sample whether its map's `total` is further from score - base than rounding explains.

    `size` is the sum of the map's absolute values. For tensors in place of arrays, `numpy` is TensorFlow's.
    """
    difference = score - base
    scale = abs(score) + abs(base)
    allowed = 1e-2 * abs(difference) + 1e-4 * scale + 1e-5 * terms
    # The map's own rounding counts only where all of it cancels. Elsewhere it would excuse a map that has blown up.
    allowed = allowed + numpy.where(abs(difference) <= allowed, 1e-6 * size, numpy.zeros_like(size))
    if may_use_tf32():  # it rounds every term
        allowed += 2e-3 * terms + numpy.minimum(2e-3 * size, 0.05 * numpy.max(scale))
    return abs(difference - total) > allowed
