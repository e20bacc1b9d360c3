"""Put the strategies, concepts and samples in the order in which they deserve a picture."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import TypeVar

import numpy as np

from lrp._report.findings import Findings
from lrp._report.groups import EXAMPLE_COUNT, ClassFindings, Concept, Strategy, strategies_of

_MAX_APART = 6  # of the strategies that stand apart, so many come before all others
_MAX_RANKED_ROWS = 2000  # from the starts of the gallery's orders, before the random choice

_Choice = TypeVar("_Choice")  # a strategy, a concept or a row


def strategies_by_priority(findings: Findings) -> list[Strategy]:
    """Return all strategies: those of the classes in which one stands furthest apart, and then the others."""
    class_of_target = {found.target: found for found in findings.classes}
    classes = [class_of_target[strategy.target] for strategy in _furthest_apart(findings)]
    return strategies_of(_without_repeats(classes, _largest_classes_first(findings)))


def concepts_by_priority(findings: Findings) -> list[Concept]:
    """Return the main concept of each strategy that stands furthest apart, and then those of all classes in turn."""
    class_of_target = {found.target: found for found in findings.classes}
    leading = []
    for strategy in _furthest_apart(findings):
        if strategy.channels:
            concepts = class_of_target[strategy.target].concepts
            leading += [concept for concept in concepts if concept.channel == strategy.channels[0].channel]
    return _without_repeats(leading, _in_turn([found.concepts for found in _largest_classes_first(findings)]))


def rows_by_priority(findings: Findings, strategies: list[Strategy], concepts: list[Concept]) -> list[int]:
    """Return all rows: those on the overview, those on the classes' pages, the gallery's first, and then the others."""
    apart = _furthest_apart(findings)
    classes = _largest_classes_first(findings)
    rankings = [rows.tolist() for rows in findings.rankings.values()]

    first = [ranking[:EXAMPLE_COUNT] for ranking in rankings]
    first += [strategy.examples for strategy in apart]

    prototypes_by_class = []
    for found in classes:
        prototypes_by_class.append([strategy.examples[0] for strategy in found.strategies])

    on_class_pages = [strategy.examples for strategy in strategies]
    on_class_pages += [found.outliers for found in classes]
    on_class_pages += [concept.top_rows for concept in concepts]

    strangest_first = findings.rows[np.argsort(-findings.outlier_of_row[findings.rows], kind="stable")]
    gallery_orders = [*rankings, strangest_first.tolist()]
    gallery_orders += [strategy.rows.tolist() for strategy in apart]

    return _without_repeats(
        *first,
        _in_turn(prototypes_by_class),
        _in_turn(on_class_pages),
        islice(_in_turn(gallery_orders), _MAX_RANKED_ROWS),
        np.random.default_rng(0).permutation(findings.rows).tolist(),
    )


def _furthest_apart(findings: Findings) -> list[Strategy]:
    apart = [strategy for strategy in findings.strategies if strategy.stands_apart]
    return sorted(apart, key=lambda strategy: -strategy.separation)[:_MAX_APART]


def _largest_classes_first(findings: Findings) -> list[ClassFindings]:
    return sorted(findings.classes, key=lambda found: -len(found.rows))


def _without_repeats(*lists: Iterable[_Choice]) -> list[_Choice]:
    """Join the lists, and keep each item only where it comes first."""
    return list(dict.fromkeys(chain(*lists)))


def _in_turn(lists: Sequence[list[_Choice]]) -> Iterator[_Choice]:
    """Yield the first item of each list, then the second of each, and so on."""
    for items in zip_longest(*lists):
        yield from (item for item in items if item is not None)
