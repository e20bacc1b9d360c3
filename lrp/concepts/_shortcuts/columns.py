"""Cut the rows of a table into their cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lrp._io.batch import Arrays
from lrp.concepts._shortcuts.parts import (
    RUNNER_UP_COUNT,
    CarriersAndHosts,
    Cutter,
    Lookalike,
    Matcher,
    Names,
    Part,
    StrongPart,
)
from lrp.concepts._shortcuts.samples import Sample
from lrp.plot._labels import checked_names, shortened, value_label
from lrp.plot._shortcut import TextTile, Tile

_PER_SAMPLE = 3  # candidates
_SHOWN = 5  # columns in a picture


class TableColumn(NamedTuple):
    """A TableColumn is the place of one value in one of the model's inputs."""

    input: str
    cell: tuple[int, ...]
    name: str

    def value_in(self, arrays: Arrays) -> object:
        return arrays[self.input].item(self.cell)


@dataclass(frozen=True)
class ColumnCutter(Cutter):
    """A ColumnCutter cuts a table, which may be one input of the model or have an input for each column."""

    columns: Sequence[TableColumn]

    def candidates(self, samples: Sequence[Sample]) -> Iterator[StrongPart]:
        for sample in samples:
            total = sample.total_relevance
            for part, relevance in self._strongest(sample, _PER_SAMPLE):
                yield StrongPart(part, relevance / total, family="columns", likeness=(part.input, part.start))

    def min_effect(self, part: Part, comparison: CarriersAndHosts) -> float:
        """Ask for half of the hosts, since the extreme values of an honest column turn a third of them."""
        return 0.5

    def matchers(self, part: Part, donor: Sample) -> list[Matcher]:
        """Match the same column by how near its value is, and by its relevance."""
        wanted = donor.inputs[part.input].item(part.start)

        def by_value(sample: Sample) -> Lookalike | None:
            value = sample.inputs[part.input].item(part.start)
            if isinstance(wanted, str | bytes):
                return Lookalike(replace(part, row=sample.row), 0.0) if value == wanted else None
            return Lookalike(replace(part, row=sample.row), -abs(float(value) - float(wanted)))

        def by_map(sample: Sample) -> Lookalike:
            return Lookalike(replace(part, row=sample.row), sample.relevance[part.input].item(part.start))

        return [by_value, by_map]

    def controls(self, part: Part, donor: Sample) -> dict[str, list[Part]]:
        others = [other for other, _ in self._strongest(donor, RUNNER_UP_COUNT + 1) if other != part]
        return {"runners-up": others[:RUNNER_UP_COUNT]}

    def subject(self, carried: Sequence[Part], donor: Sample, names: Names) -> str:
        number = self._number_of(carried[0])
        value = value_label(self.columns[number].value_in(donor.inputs), digits=3)
        return f"A value like {shortened(value)} in “{self._names(names)[number]}”"

    def tile(self, part: Part, donor: Sample, host: Sample, names: Names, *, is_pasted: bool) -> Tile:
        inputs = self.paste(part, donor, host) if is_pasted else host.inputs
        number = self._number_of(part)
        first = max(0, min(number - _SHOWN // 2, len(self.columns) - _SHOWN))
        shown = list(zip(self._names(names), self.columns, strict=True))[first : first + _SHOWN]
        cells = [f"{shortened(name, 18)}: {value_label(column.value_in(inputs), digits=3)}" for name, column in shown]
        return TextTile(cells, outlined=number - first if is_pasted else None, has_line_for_each=True)

    def _strongest(self, sample: Sample, count: int) -> list[tuple[Part, float]]:
        """Return the cells with the most relevance, and that relevance."""
        relevance = np.array([column.value_in(sample.relevance) for column in self.columns], float)
        found = []
        for number in np.argsort(-relevance, kind="stable")[:count]:
            column = self.columns[number]
            found.append((Part(sample.row, column.input, column.cell, (1,) * len(column.cell)), relevance[number]))
        return found

    def _number_of(self, part: Part) -> int:
        return [(column.input, column.cell) for column in self.columns].index((part.input, part.start))

    def _names(self, names: Names) -> list[str]:
        if names.feature_names is None:
            return [column.name for column in self.columns]
        return checked_names("feature_names", names.feature_names, len(self.columns))
