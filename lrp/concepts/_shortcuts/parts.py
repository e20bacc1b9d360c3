"""Define a part of a sample, and what must be known about a kind of data to experiment with its parts."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lrp._io.batch import Arrays
from lrp.concepts._shortcuts.samples import Sample
from lrp.plot._shortcut import Tile

RUNNER_UP_COUNT = 3  # how many of a sample's other parts serve as a control


@dataclass(frozen=True)
class Part:
    """A Part is a box in one input of one sample: a window, a table's cell or a text's word.

    Attributes:
        row: that of the sample in the export.
        start, shape: the box, with a number for each axis of the input's map.
        moved_to: where it starts in a host, if not where it was.
    """

    row: int
    input: str
    start: tuple[int, ...]
    shape: tuple[int, ...]
    moved_to: tuple[int, ...] | None = None

    @property
    def box(self) -> tuple[slice, ...]:
        return box_at(self.start, self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def shares_place_with(self, other: "Part") -> bool:
        """Tell whether the boxes of two parts overlap, whichever samples they are in."""
        if self.input != other.input:
            return False
        return all(a.start < b.stop and b.start < a.stop for a, b in zip(self.box, other.box, strict=True))

    def overlaps(self, other: "Part") -> bool:
        """Tell whether two parts have any value of the same sample in common."""
        return self.row == other.row and self.shares_place_with(other)


class StrongPart(NamedTuple):
    """A StrongPart is a part on which a sample's map is strong.

    Attributes:
        strength: its share of the sample's relevance.
        family: the same for candidates whose strengths can be compared, such as windows of one shape.
        likeness: the same for candidates that may well be the same thing, such as windows in one corner.
    """

    part: Part
    strength: float
    family: Hashable
    likeness: Hashable


class Lookalike(NamedTuple):
    """A Lookalike is the part of a sample that is most like a given one. A higher score means more alike."""

    part: Part
    score: float


Matcher = Callable[[Sample], Lookalike | None]


class CarriersAndHosts(NamedTuple):
    """CarriersAndHosts holds a few carriers of a mark, each with its part, and a few samples of other classes."""

    carriers: list[tuple[Sample, Part]]
    hosts: list[Sample]


@dataclass(frozen=True)
class Names:
    """Names holds what the user calls a table's columns, a signal's sensors and the ids of tokens."""

    feature_names: Sequence[str] | None = None
    channel_names: Sequence[str] | None = None
    tokens: Callable[[int], str | bytes] | None = None


@dataclass(frozen=True)
class Cutter:
    """A Cutter cuts one kind of data into parts, and pastes them into other samples.

    There is a subclass for windows, one for a table's columns and two for words.
    """

    plural: str = field(default="samples", kw_only=True)  # what a sentence calls samples of this kind

    def candidates(self, samples: Sequence[Sample]) -> Iterator[StrongPart]:
        """Yield the few parts of each sample that have the most relevance."""
        raise NotImplementedError

    def neighbours(self, part: Part) -> list[Part]:
        """Return the parts that are a little larger or smaller."""
        return []

    def completed(self, part: Part, comparison: CarriersAndHosts) -> Part:
        """Return the whole mark that the part lies on, and no more. A piece of a mark may be enough to decide."""
        return part

    def min_effect(self, part: Part, comparison: CarriersAndHosts) -> float:
        """Return the share of the hosts that this part must turn, since honest evidence turns some too."""
        raise NotImplementedError

    def matchers(self, part: Part, donor: Sample) -> list[Matcher]:
        """Return the ways to look for this part in other samples, the strictest first."""
        raise NotImplementedError

    def controls(self, part: Part, donor: Sample) -> dict[str, list[Part]]:
        """Return, for each control experiment, the other parts of the donor that may be pasted in this one's stead."""
        raise NotImplementedError

    def paste(self, part: Part, donor: Sample, host: Sample) -> Arrays:
        """Return the host's inputs with the donor's part in them."""
        changed = host.inputs[part.input].copy()
        changed[box_at(part.moved_to or part.start, part.shape)] = donor.inputs[part.input][part.box]
        return host.inputs | {part.input: changed}

    def subject(self, carried: Sequence[Part], donor: Sample, names: Names) -> str:
        """Return how a sentence about these parts begins, such as "This corner". The first is the donor's."""
        raise NotImplementedError

    def tile(self, part: Part, donor: Sample, host: Sample, names: Names, *, is_pasted: bool) -> Tile:
        """Return the picture of a host before or after pasting. That of a carrier has the donor as its own host."""
        raise NotImplementedError


def box_at(start: Sequence[int], shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(first, first + side) for first, side in zip(start, shape, strict=True))
