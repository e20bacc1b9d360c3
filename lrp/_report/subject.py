"""Say what the maps of an export explain, which decides the report's words and what it leads with."""

from dataclasses import dataclass

import numpy as np

NO_CLASS = -1  # the target of a map that explains no one class


@dataclass(frozen=True)
class MapSubject:
    """A MapSubject is the kind of thing that the maps explain, with the page's words for it.

    Attributes:
        unit, units: what a map's target is called. They are empty where the maps have no target.
        red, blue: what the two colours do, as the two halves of a sentence.
        score: what the explained value is called.
        is_class: whether the target is a class that a sample may belong to, and not a quantity.
        is_error: whether the score is an error, whose largest values are the anomalies.
    """

    unit: str
    units: str
    red: str
    blue: str
    score: str = "score"
    is_class: bool = False
    is_error: bool = False


_CLASS = MapSubject("class", "classes", red="speaks for a map's class", blue="against it", is_class=True)
_LABEL = MapSubject("label", "labels", red="speaks for a map's label", blue="against it", is_class=True)
_OUTPUT = MapSubject("output", "outputs", red="raises the output", blue="lowers it", score="value")
_SCORE = MapSubject("", "", red="raises the score", blue="lowers it")
_ERROR = MapSubject("", "", red="adds to the error", blue="lessens it", score="error", is_error=True)


def subject_of(asked_target: object, head: str | None, targets: np.ndarray) -> MapSubject:
    """Return the subject of an export, from the target that it was asked for and those that its maps have."""
    if asked_target == "reconstruction-error":
        return _ERROR
    if len(targets) and np.all(targets == NO_CLASS):
        return _SCORE
    if head == "regression":
        return _OUTPUT
    if head == "multilabel":
        return _LABEL
    return _CLASS
