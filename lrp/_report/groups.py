"""Define the groups that the report sorts maps into: classes, their strategies and their concepts.

A strategy is a cluster of similar maps in one class, and a concept is a channel of a stored layer. A row is the index
of one map in the export. Maps that explain no class are treated as one class, whose target is -1.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

EXAMPLE_COUNT = 6  # samples that the page puts side by side


class ChannelShare(NamedTuple):
    """A ChannelShare is a channel with its mean share of the layer's absolute relevance in some samples."""

    channel: int
    share: float


@dataclass(eq=False)
class Concept:
    """A Concept is a channel that one class relies on, with the rows of that class in which its share is largest."""

    channel: int
    share: float
    top_rows: list[int]


@dataclass(eq=False)
class Strategy:
    """A Strategy is a group of samples of one class that the model decided in the same way."""

    target: int
    number: int
    rows: np.ndarray  # in a seeded random order, so that the first few are a fair sample
    prototype: int | None = None  # None for a whole class that could not be clustered
    separation: float = 0
    stands_apart: bool = False  # from the rest of its class
    channels: list[ChannelShare] = field(default_factory=list)  # the largest first

    @property
    def examples(self) -> list[int]:
        """Return the rows of the prototype and of a few random members."""
        members = self.rows[:EXAMPLE_COUNT].tolist()
        if self.prototype is None:
            return members
        others = [row for row in members if row != self.prototype]
        return [self.prototype, *others][:EXAMPLE_COUNT]


@dataclass(eq=False)
class ClassFindings:
    """ClassFindings holds what was found among the samples that were explained for one class."""

    target: int
    rows: np.ndarray
    strategies: list[Strategy]
    outliers: list[int] = field(default_factory=list)  # rows, the strangest first
    concepts: list[Concept] = field(default_factory=list)  # the largest share first


def strategies_of(classes: list[ClassFindings]) -> list[Strategy]:
    """Return the strategies of one class after another."""
    strategies = []
    for found in classes:
        strategies.extend(found.strategies)
    return strategies
