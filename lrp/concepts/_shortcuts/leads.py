"""Find the parts that deserve an experiment of their own: first by the maps, and then by a few trials of each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from lrp.concepts._shortcuts.experiment import Experiment, Outcome, Trial
from lrp.concepts._shortcuts.parts import Cutter, StrongPart
from lrp.concepts._shortcuts.roles import Roles
from lrp.concepts._shortcuts.samples import SampleReader

MAX_MAPS = 4096  # that are read
_MAX_MAPS_OF_CLASS = 256
_MAX_CANDIDATES = 512
_FIRST_HOSTS = 4  # that each candidate is pasted into
_MAX_LEADS = 48  # that are pasted into all search hosts
_MIN_TURNED = 0.2  # of those
_CROWDING = 0.6  # what is left of a lead's priority for each better one in the same place


class Lead(NamedTuple):
    """A Lead is a candidate for a shortcut to one class."""

    roles: Roles
    candidate: StrongPart


def leads_in_maps(
    samples: SampleReader, cutters: dict[str, Cutter], classes: Sequence[Roles], advance: Callable[[int], None]
) -> list[Lead]:
    """Return a bounded number of strong parts, spread over the classes and over the parts' shapes and places."""
    count = min(_MAX_MAPS_OF_CLASS, max(1, MAX_MAPS // len(classes)))
    distinct_cutters = {id(cutter): cutter for cutter in cutters.values()}.values()
    groups: dict[Hashable, list[Lead]] = defaultdict(list)
    for roles in classes:
        for batch in samples.in_batches(sorted(roles.donors[:count])):
            for cutter in distinct_cutters:
                for candidate in cutter.candidates(batch):
                    if candidate.strength > 0:
                        groups[roles.target, candidate.family].append(Lead(roles, candidate))
            advance(len(batch))

    ranked: list[tuple[int, Lead]] = []
    for leads in groups.values():
        ranked += enumerate(_varied_first(sorted(leads, key=lambda lead: -lead.candidate.strength)))
    ranked.sort(key=lambda pair: (pair[0], -pair[1].candidate.strength))
    return [lead for _, lead in ranked[:_MAX_CANDIDATES]]


def promising(leads: list[Lead], experiment: Experiment) -> list[Lead]:
    """Return the leads that turn a good share of the search hosts, the best first."""
    experiment.logits(_trials(leads, _FIRST_HOSTS))  # together, for full batches
    leads = sorted(leads, key=lambda lead: -_try(lead, experiment, _FIRST_HOSTS).progress.item())
    leads = _varied_first(leads)[:_MAX_LEADS]

    experiment.logits(_trials(leads, None))
    turned = [_try(lead, experiment, None).turned.item() for lead in leads]
    best_first = sorted(zip(turned, leads, strict=True), key=lambda pair: -pair[0])
    good = [(share, lead) for share, lead in best_first if share >= _MIN_TURNED]
    # The passes may not last for all leads, and those in the middle of an object would crowd out one beside it.
    priorities = [
        share * _CROWDING ** sum(_are_in_one_place(lead, better) for _, better in good[:rank])
        for rank, (share, lead) in enumerate(good)
    ]
    return [good[rank][1] for rank in np.argsort(np.negative(priorities), kind="stable")]


def _are_in_one_place(lead: Lead, other: Lead) -> bool:
    return lead.roles is other.roles and lead.candidate.part.shares_place_with(other.candidate.part)


def _trials(leads: list[Lead], host_count: int | None) -> list[Trial]:
    return [Trial(host, lead.candidate.part) for lead in leads for host in lead.roles.search_hosts[:host_count]]


def _try(lead: Lead, experiment: Experiment, host_count: int | None) -> Outcome:
    return experiment.paste_into_all([lead.candidate.part], lead.roles.search_hosts[:host_count], lead.roles.target)


def _varied_first(leads: list[Lead]) -> list[Lead]:
    """Put the first of each group of like leads before the second of any, so that one mark cannot hide another."""
    seen: Counter[Hashable] = Counter()
    rounds = []
    for lead in leads:
        group = (lead.roles.target, lead.candidate.part.input, lead.candidate.likeness)
        rounds.append(seen[group])
        seen[group] += 1
    return [lead for _, lead in sorted(zip(rounds, leads, strict=True), key=lambda pair: pair[0])]
