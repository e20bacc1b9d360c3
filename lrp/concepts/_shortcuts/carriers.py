"""Fit a part to the mark that it covers, and find the other samples that carry that mark."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lrp.concepts._shortcuts.experiment import Experiment
from lrp.concepts._shortcuts.parts import CarriersAndHosts, Lookalike, Matcher, Part
from lrp.concepts._shortcuts.roles import MIN_CARRIERS, Roles
from lrp.concepts._shortcuts.samples import SampleReader

_FITTING_HOSTS = 8
_FITTING_STEPS = 6
_PRICE_OF_SIZE = 0.35  # a part that is 1% larger must gain this many percent more

MAX_DONORS = 256  # that are compared with a part
_COMPARED = 12  # carriers, and as many hosts
_PROBE_HOSTS = 6
_PROBES = 12  # along a ranking, and half as many again where its parts stop working
_MIN_PROGRESS = 0.7  # of a part that works
_PRICE_OF_MISS = 2  # a carrier too many is as bad as so many too few
_PREFERENCE = 1.5  # a less strict matcher must find so many times as many carriers


@dataclass(frozen=True)
class Mark:
    """A Mark is a part, with a way to tell which other samples carry it: those whose match has at least `min_score`."""

    part: Part
    matcher: Matcher
    min_score: float

    def parts_in(self, samples: SampleReader, rows: Sequence[int]) -> list[Part]:
        """Return the mark's part in each of these rows that has it."""
        return [match.part for match in _matches(self.matcher, samples, rows) if match.score >= self.min_score]


def mark_under(part: Part, roles: Roles, experiment: Experiment) -> Mark | None:
    """Return the mark that a promising part lies on, or None if no other part works as it does."""
    mark = _mark_of(_fitted(part, roles, experiment), roles, experiment)
    if mark is None:
        return None
    carried = mark.parts_in(experiment.samples, roles.donors[:MAX_DONORS])
    if len(carried) < MIN_CARRIERS:
        return mark
    whole = experiment.cutters[part.input].completed(mark.part, comparison_of(carried, roles, experiment.samples))
    return mark if whole == mark.part else _mark_of(whole, roles, experiment)


def comparison_of(carried: Sequence[Part], roles: Roles, samples: SampleReader) -> CarriersAndHosts:
    """Return a few of the carriers, taken evenly from all, with a few hosts."""
    parts = carried[:: math.ceil(len(carried) / _COMPARED)]
    carriers = samples.get([part.row for part in parts])
    return CarriersAndHosts(list(zip(carriers, parts, strict=True)), samples.get(roles.search_hosts[:_COMPARED]))


def _fitted(part: Part, roles: Roles, experiment: Experiment) -> Part:
    """Move the sides of a part in while it loses little by that, and out while it gains much."""
    cutter = experiment.cutters[part.input]

    def best_of(parts: list[Part]) -> Part:
        gains = experiment.paste_into_all(parts, roles.search_hosts[:_FITTING_HOSTS], roles.target).gain
        return parts[np.argmax(gains.clip(0) / np.array([each.size for each in parts]) ** _PRICE_OF_SIZE)]

    # Large windows win the first trials, with a mark and some of the object. Small steps may not lead away from that.
    other_shapes = [candidate.part for candidate in cutter.candidates([experiment.samples[part.row]])]
    part = best_of([part, *filter(part.overlaps, other_shapes)])
    for _ in range(_FITTING_STEPS):
        part = best_of([part, *cutter.neighbours(part)])  # no trial is run twice, so this is free once it has settled
    return part


def _mark_of(part: Part, roles: Roles, experiment: Experiment) -> Mark | None:
    """Learn by experiment how alike another sample's part must be to work as this one does.

    Each matcher ranks the samples of the class, and parts from along the ranking are pasted into hosts that this one
    turns. The matcher that finds the most working parts is taken. There is none if no part works.
    """
    after = experiment.paste_into_all([part], roles.search_hosts, roles.target).after[0]
    turned = np.array(roles.search_hosts)[after > 0].tolist()
    if not turned:
        return None
    # Nearly anything turns a host that is at the border already.
    hardest_first = np.argsort(experiment.paste_into_all([], turned, roles.target).before)
    probe = _Probe(experiment, roles.target, [turned[index] for index in hardest_first[:_PROBE_HOSTS]])

    best = None
    most_carriers = 0.0
    for matcher in experiment.cutters[part.input].matchers(part, experiment.samples[part.row]):
        matches = _matches(matcher, experiment.samples, roles.donors[:MAX_DONORS])
        ranking = sorted(matches, key=lambda match: -match.score)
        if not ranking:
            continue
        counts = np.unique(np.geomspace(1, len(ranking), _PROBES).round().astype(int))
        carriers, enough, too_many = probe.best_cut(ranking, counts)
        if carriers > _PREFERENCE * most_carriers:
            best = (matcher, ranking, counts, enough, too_many)
            most_carriers = carriers
    if best is None:
        return None

    matcher, ranking, counts, enough, too_many = best
    closer_counts = np.linspace(enough, min(too_many, len(ranking)), _PROBES // 2 + 2).round().astype(int)
    _, enough, too_many = probe.best_cut(ranking, np.union1d(counts, closer_counts))
    return Mark(part, matcher, _score_in_widest_gap(ranking, enough, too_many))


@dataclass(frozen=True)
class _Probe:
    """A _Probe tests whether parts work, by pasting them into a few hosts that are known to turn."""

    experiment: Experiment
    target: int
    hosts: list[int]

    def best_cut(self, ranking: list[Lookalike], counts: np.ndarray) -> tuple[float, int, int]:
        """Test the last part of the first `count` matches for each of the rising `counts`, and choose one of them.

        Returns:
            About how many working parts it takes in, less a price for the others; that count; and the next one.
        """
        matches = [ranking[count - 1] for count in counts]
        outcome = self.experiment.paste_into_all([match.part for match in matches], self.hosts, self.target)
        worth = np.where(outcome.progress >= _MIN_PROGRESS, 1, -_PRICE_OF_MISS)
        totals = np.cumsum(worth * np.diff(counts, prepend=0)).astype(float)
        scores = np.array([match.score for match in matches])
        totals[:-1][scores[:-1] == scores[1:]] = -np.inf  # no threshold parts equal scores
        best = int(totals.argmax())
        return totals[best], counts[best], [*counts, len(ranking) + 1][best + 1]


def _score_in_widest_gap(ranking: list[Lookalike], enough: int, too_many: int) -> float:
    """Return a score that at least `enough` of the matches reach, and fewer than `too_many`."""
    if too_many > len(ranking):
        return ranking[-1].score
    scores = np.array([match.score for match in ranking[enough - 1 : too_many]])
    widest = np.argmax(-np.diff(scores))
    return float(scores[widest : widest + 2].mean())


def _matches(matcher: Matcher, samples: SampleReader, rows: Sequence[int]) -> list[Lookalike]:
    matches = []
    for batch in samples.in_batches(sorted(rows)):
        matches += [match for match in map(matcher, batch) if match is not None]
    return matches
