"""Paste parts into hosts, and see what the model answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lrp._io.batch import Arrays
from lrp.concepts._shortcuts.classifier import Classifier
from lrp.concepts._shortcuts.parts import Cutter, Part
from lrp.concepts._shortcuts.samples import SampleReader


class Trial(NamedTuple):
    """A Trial is one host, by its row, with one part pasted into it. Without a part, it is the host as it is."""

    host: int
    part: Part | None = None


def inputs_of(trials: Sequence[Trial], samples: SampleReader, cutters: dict[str, Cutter]) -> list[Arrays]:
    """Return what the model gets in each of about a batch of trials."""
    hosts = samples.get([trial.host for trial in trials])
    donors = samples.get([trial.part.row if trial.part else trial.host for trial in trials])
    inputs = []
    for (_, part), donor, host in zip(trials, donors, hosts, strict=True):
        inputs.append(cutters[part.input].paste(part, donor, host) if part else host.inputs)
    return inputs


@dataclass(frozen=True)
class Experiment:
    """An Experiment runs trials, each at most once, and reports how many it has run to `advance`."""

    samples: SampleReader
    cutters: dict[str, Cutter]
    classifier: Classifier
    advance: Callable[[int], None]
    _logits: dict[Trial, np.ndarray] = field(default_factory=dict)

    @property
    def passes(self) -> int:
        """Return how many samples have gone through the model."""
        return len(self._logits)

    def logits(self, trials: Sequence[Trial]) -> np.ndarray:
        """Return the model's logits as trials x classes."""
        new = [trial for trial in dict.fromkeys(trials) if trial not in self._logits]
        for start in range(0, len(new), self.samples.batch_size):
            batch = new[start : start + self.samples.batch_size]
            x = self.samples.as_batch(inputs_of(batch, self.samples, self.cutters))
            self._logits.update(zip(batch, self.classifier.logits(x), strict=True))
            self.advance(len(batch))
        return np.array([self._logits[trial] for trial in trials])

    def margins(self, trials: Sequence[Trial], target: int) -> np.ndarray:
        """Return by how much the target wins in each trial."""
        return self.classifier.margins(self.logits(trials), target) if trials else np.empty(0)

    def paste_into_all(self, parts: Sequence[Part], hosts: Sequence[int], target: int) -> "Outcome":
        """Paste each of the parts into each of the hosts."""
        before = self.margins([Trial(host) for host in hosts], target)
        after = self.margins([Trial(host, part) for part in parts for host in hosts], target)
        return Outcome(before, after.reshape(len(parts), len(hosts)))


@dataclass(frozen=True)
class Outcome:
    """An Outcome holds the target's margins in some hosts: before pasting, and after it as parts x hosts."""

    before: np.ndarray
    after: np.ndarray

    @property
    def turned(self) -> np.ndarray:
        """Return for each part the share of the hosts in which the target now wins."""
        return (self.after > 0).mean(1)

    @property
    def progress(self) -> np.ndarray:
        """Return for each part how much of the way to the target it takes a host, from 0 to 1.

        This tells parts apart with fewer hosts than `turned` needs.
        """
        return np.clip(1 - self.after / self.before, 0, 1).mean(1)

    @property
    def gain(self) -> np.ndarray:
        """Return for each part the mean rise of the margin, which goes on growing once all hosts have turned."""
        return (self.after - self.before).mean(1)
