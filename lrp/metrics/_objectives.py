"""Find the objective that a metric is about, in its keywords or in an explanation.

The metrics know three kinds. One is about a class, which they choose and vary. A `LastStep` is run behind the model.
Any other one is taken as fixed weights.
"""

import numpy as np
from numpy.typing import ArrayLike

from lrp._explain.keywords import Position, Target, objective_of
from lrp._results import Explanation, asked_of
from lrp.targets._classes import PREDICTED, Class, Contrast, with_target
from lrp.targets._objective import Objective, in_same_place, unplaced


def objective_and_classes(
    target: Target, position: Position, region: ArrayLike | None, weights: ArrayLike | None = None
) -> tuple[Objective | None, ArrayLike | None]:
    """Return the objective that a metric's keywords describe, and apart from it the classes. Either may be unsaid.

    The classes are not checked here, since they mean more than in `explain`: a regression has the classes 0 and 1.
    """
    if weights is not None:
        all_weights = np.atleast_1d(weights) if np.isscalar(weights) else weights
        return objective_of(target, False, all_weights, position, region), None
    if not isinstance(target, Objective) and not callable(target):
        if position is None and region is None:
            return None, target
        return objective_of(None, False, None, position, region), target

    objective = objective_of(target, False, None, position, region)
    asked = unplaced(objective)
    if is_about_a_class(objective) and isinstance(asked, Class) and not asked.asks_for_prediction:
        return with_target(objective, PREDICTED), asked.target
    return objective, None


def explained_objective(explanation: Explanation | None) -> Objective | None:
    """Return the objective that an explanation was made with, if that is known."""
    asked = None if explanation is None else asked_of(explanation)
    if asked is not None and isinstance(asked.objective, Objective):
        return asked.objective
    return None


def is_about_a_class(objective: Objective) -> bool:
    return type(unplaced(objective)) in (Class, Contrast)


def is_contrast(explanation: Explanation | None) -> bool:
    """Tell whether there is an explanation that is known to have been made with `contrast=True`."""
    objective = explained_objective(explanation)
    return objective is not None and isinstance(unplaced(objective), Contrast)


def without_class(objective: Objective) -> Objective:
    """Return a question about a class with only its position or region. Any other objective stays as it is."""
    return in_same_place(objective, Class()) if is_about_a_class(objective) else objective
