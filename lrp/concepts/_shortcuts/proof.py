"""Measure what a mark does to hosts that played no part in finding it, beside what other parts do."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lrp.concepts._shortcuts.carriers import comparison_of
from lrp.concepts._shortcuts.experiment import Experiment, Trial
from lrp.concepts._shortcuts.parts import Part
from lrp.concepts._shortcuts.roles import Roles

_TIMES_CONTROL = 2
_MAX_CHANCE = 0.01  # that the part beats the control by luck, which matters only with few hosts


@dataclass(frozen=True, eq=False)
class Proof:
    """A Proof is the result of pasting a carrier's part into each host.

    Attributes:
        before, after: the model's logits, as trials x classes.
        has_turned: for each trial, whether the target has become the answer.
        control: the share of the same hosts that turn in the control experiment that turns the most.
    """

    trials: list[Trial]
    before: np.ndarray
    after: np.ndarray
    has_turned: np.ndarray
    control: float

    @property
    def effect(self) -> float:
        return float(self.has_turned.mean())


def prove(
    carried: Sequence[Part], known: Sequence[Part], roles: Roles, experiment: Experiment, random: np.random.Generator
) -> Proof | None:
    """Paste the carriers' parts into the proof hosts. Return the result if they decide alone, and otherwise None.

    The `known` parts are those of other shortcuts, and so are no controls.
    """
    from scipy.stats import fisher_exact

    hosts = roles.proof_hosts
    parts = [carried[index] for index in np.resize(random.permutation(len(carried)), len(hosts)).tolist()]
    trials = [Trial(host, part) for host, part in zip(hosts, parts, strict=True)]
    has_turned = experiment.margins(trials, roles.target) > 0
    effect = has_turned.mean()
    cutter = experiment.cutters[parts[0].input]
    if effect < cutter.min_effect(parts[0], comparison_of(carried, roles, experiment.samples)):
        return None

    trials_by_control = defaultdict(list)
    for host, part in zip(hosts, parts, strict=True):
        for name, others in cutter.controls(part, experiment.samples[part.row]).items():
            usable = [other for other in others if not any(map(other.overlaps, known))]
            if usable:
                trials_by_control[name].append(Trial(host, usable[random.integers(len(usable))]))
    effects = [np.mean(experiment.margins(each, roles.target) > 0) for each in trials_by_control.values()]
    control = float(max(effects, default=0))

    counts = np.round(len(hosts) * np.array([[effect, 1 - effect], [control, 1 - control]]))
    if effect < _TIMES_CONTROL * control or fisher_exact(counts, alternative="greater").pvalue > _MAX_CHANCE:
        return None
    before = experiment.logits([Trial(host) for host in hosts])
    return Proof(trials, before=before, after=experiment.logits(trials), has_turned=has_turned, control=control)
