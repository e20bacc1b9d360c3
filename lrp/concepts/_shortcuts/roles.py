"""Choose, for each class, the samples that may carry a shortcut and those that it is pasted into."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lrp._base.errors import Error
from lrp._io.store.maps import Maps
from lrp.concepts._shortcuts.experiment import Experiment, Trial

MIN_CARRIERS = 5
MIN_HOSTS = 15
_MAX_SEARCH_HOSTS = 24
_MAX_PROOF_HOSTS = 100
_ROWS_TO_TRY = 200  # as hosts of one class
_MAX_DISAGREEMENT = 0.05  # with the export's answers; a near tie may fall otherwise on another machine


@dataclass(frozen=True)
class Roles:
    """Roles holds the rows that take part in the experiments for one class, each list in a random order.

    Attributes:
        donors: those of the class, whose parts are cut out.
        search_hosts: those of other classes, on which parts are chosen.
        proof_hosts: more of those, on which nothing is chosen, so that an effect measured on them is not inflated.
    """

    target: int
    donors: list[int]
    search_hosts: list[int]
    proof_hosts: list[int]


def roles_by_class(experiment: Experiment, targets: Sequence[int] | None, random: np.random.Generator) -> list[Roles]:
    """Return the roles for each of the `targets`, or for all classes, as far as they have enough samples."""
    maps = experiment.samples.maps
    explained = maps.target
    is_first_of_sample = np.arange(len(maps)) % (maps.attributes["explained"].get("top") or 1) == 0
    rows = random.permutation(np.flatnonzero((explained >= 0) & is_first_of_sample))
    answers = _stored_answers(maps) if experiment.classifier.are_rivals else None
    if answers is None:
        experiment.classifier.check_weights()
    else:
        _check_model(experiment, rows[:_ROWS_TO_TRY], answers)
    known_classes = [column[rows] for column in (maps.label, answers) if column is not None]

    found = []
    for target in np.unique(explained[rows]).tolist() if targets is None else targets:
        is_of_class = np.any([np.zeros(len(rows)), *(column == target for column in known_classes)], axis=0)
        is_donor = explained[rows] == target
        if answers is not None:
            is_donor &= is_of_class
        if is_donor.sum() < MIN_CARRIERS:
            continue
        others = rows[~is_of_class][:_ROWS_TO_TRY]
        margins = experiment.margins([Trial(row) for row in others.tolist()], target)
        hosts = others[(margins < 0) & np.isfinite(margins)].tolist()
        if len(hosts) >= MIN_HOSTS:
            split = min(_MAX_SEARCH_HOSTS, len(hosts) // 3)
            found.append(Roles(target, rows[is_donor].tolist(), hosts[:split], hosts[split:][:_MAX_PROOF_HOSTS]))
    _check_enough(found, targets)
    return found


def _stored_answers(maps: Maps) -> np.ndarray | None:
    """Return the model's answer for each row, if the export tells."""
    if maps.predicted is not None:
        return maps.predicted
    return maps.target if maps.attributes["explained"]["target"] is None else None


def _check_model(experiment: Experiment, rows: np.ndarray, answers: np.ndarray) -> None:
    differs = experiment.logits([Trial(row) for row in rows.tolist()]).argmax(1) != answers[rows]
    if differs.mean() > _MAX_DISAGREEMENT:
        raise Error(
            f"This model gives another class than the export's for {differs.sum()} of {len(rows)} samples, so the maps "
            "do not say where it looks. Pass the model that made the export, or export this one."
        )


def _check_enough(found: list[Roles], targets: Sequence[int] | None) -> None:
    need = f"{MIN_CARRIERS} samples that were explained for it and {MIN_HOSTS} of other classes"
    if targets is None and not found:
        raise Error(f"No class can be tested, which takes {need}. Export more samples, of several classes.")
    untested = set(targets or ()) - {roles.target for roles in found}
    if untested:
        raise Error(f"Class {min(untested)} cannot be tested, which takes {need}. Leave it out, or export more.")
