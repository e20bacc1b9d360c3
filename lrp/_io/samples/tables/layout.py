"""Where the model's values are in a table. What is ambiguous is an error that names the option to give."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from lrp._base.errors import Error
from lrp._io.samples.samples import abridged
from lrp._io.samples.spec import Hints, Spec
from lrp._io.samples.tables.columns import headed, is_reordered, selected
from lrp._io.samples.tables.dialect import open_table
from lrp._io.samples.tables.header import header_and_data
from lrp._io.samples.tables.numbers import GIVE_DECIMAL, decimal_mark, is_text, parse
from lrp._io.samples.tables.records import NO_HEADER, ONE_COLUMN, Record, TextTable


@dataclass(frozen=True, slots=True)
class Layout:
    table: TextTable
    header: Record  # without cells, if there is none
    first_line: int  # of the data
    present: frozenset[int]  # the columns that the table has
    columns: tuple[int, ...]  # those whose numbers go to the model
    decimal: str = "."

    def values(self, record: Record) -> list[float]:
        cells = record.cells
        if self.columns and record.is_headed_total:
            raise Error(
                f"Line {record.line} is headed '{cells[0]}', so it could be a sum or a sample. Remove it; or if it is "
                "a sample, rename it or put another column first."
            )
        if len(cells) > len(self.present) and any(cell and at not in self.present for at, cell in enumerate(cells)):
            raise Error(f"Line {record.line} has more cells than the other lines. Correct it, or quote its text.")
        if len(cells) < len(self.present) and self.table.separator == " ":
            raise Error(f"Line {record.line} lacks a cell, and spaces do not show which. Fill it in.")
        if self.decimal == ".":
            with suppress(ValueError, IndexError):  # most rows are plain, and this is faster
                return [float(cells[column]) for column in self.columns]
        values = []
        for column in self.columns:
            cell = record.cell(column)
            value = parse(cell, self.decimal)
            if value is None:
                found = f"holds {cell[:40]!r}" if cell else "is empty"
                raise Error(
                    f"Line {record.line}, column {column + 1} {found}. Put a number there, such as 1{self.decimal}5."
                )
            values.append(value)
        return values

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.header.cell(column) or str(column + 1) for column in self.columns)

    def describe(self) -> str:
        count = "1 column" if len(self.columns) == 1 else f"{len(self.columns)} columns"
        return f"{count} ({abridged(self.names)})" if self.header.cells else count


def layout_by_heading(path: str, names: Sequence[str], specs: Sequence[Spec], hints: Hints) -> tuple[Layout, list[int]]:
    """The layout of a table with these headings, and the column of each. It may hold any text, and no numbers."""

    def missing(record: Record) -> list[str]:
        cells = {cell.casefold() for cell in record.cells}
        return [name for name in names if name.casefold() not in cells]

    table = open_table(path, lambda record: not missing(record))
    header = min(table.start(), key=lambda record: len(missing(record)), default=NO_HEADER)
    if missing(header):
        raise Error(f"The table has no column headed {abridged(missing(header))}. Head its columns {abridged(names)}.")
    columns = [column for name in names if (column := headed(name, header)) is not None]
    numbers = tuple(column for column, spec in zip(columns, specs, strict=True) if not spec.is_text)
    below = next((record for record in table.start() if record.line > header.line), NO_HEADER)
    words = {column for column in columns if is_text(below.cell(column))}
    has_units = words and words <= set(numbers) and not below.number_columns
    first_line = below.line + 1 if has_units else header.line + 1
    layout = Layout(table, header, first_line, frozenset(range(len(header.cells))), numbers)
    return _with_decimal_mark(layout, hints), columns


def layout_of_numbers(path: str, hints: Hints, takes_two_columns: bool) -> Layout:
    """The layout of a table for a model with one input, which takes the columns in order."""
    names = {name.strip().casefold() for name in hints.columns or () if not re.fullmatch(r"[\d\s-]*", name)}

    def is_header(record: Record) -> bool:
        """Whether the row has each heading in `--columns`, or that with which a range begins."""
        cells = {cell.removeprefix("# ").casefold() for cell in record.cells}
        return bool(names) and all(name in cells or name.partition("-")[0] in cells for name in names)

    table = open_table(path, is_header)
    header, data = header_and_data(table, is_header, hints.header)
    if table.separator == "," and _has_decimal_commas(header, data, hints, takes_two_columns):
        table = replace(table, separator=ONE_COLUMN)
        header, data = header_and_data(table, is_header, hints.header)

    counts = Counter(column for record in data for column, cell in enumerate(record.cells) if cell)
    present = {column for column, count in counts.items() if 2 * count >= len(data)}
    if len(header.filled) < len(present) - 1 and not is_header(header):
        header = NO_HEADER  # it is only a title
    present |= {column for column in counts if header.cell(column)}
    if hints.columns:
        # R leaves out the heading of its row names, and a space may also be part of a heading.
        surplus = len(header.cells) - max(present) - 1
        lines_up = surplus == 0 or (surplus > 0 and table.separator != " ")
        columns = [column for name in hints.columns for column in selected(name, header, present, lines_up)]
    else:
        has_index = not header.cell(0) and header.cell(1) and all(record.cells[0].isdecimal() for record in data)
        columns = sorted(present - {0} if has_index else present)  # pandas writes a nameless index first
    layout = Layout(table, header, data[0].line, frozenset(present), tuple(columns))
    _check_columns(layout, data, hints)
    return _with_decimal_mark(layout, hints)


def _has_decimal_commas(header: Record, data: list[Record], hints: Hints, takes_two_columns: bool) -> bool:
    """Whether lines like 1,5 are one number each, and not two."""
    pairs = [",".join(record.cells) for record in data if len(record.number_columns) > 1]
    if not pairs or any(parse(pair, ",") is None for pair in pairs):
        return False
    if hints.decimal:
        return hints.decimal == ","
    if len(header.filled) == 2:
        return False
    # A lone number, a negative zero or a leading zero after the comma hardly occurs in two columns.
    looks_like_one = any(re.fullmatch(r"[-\d.]+|-0,\d+|.*,0\d.*", ",".join(record.cells)) for record in data)
    wants_two = takes_two_columns or bool(hints.columns)
    if looks_like_one == wants_two:
        raise Error(f"A line such as {pairs[0]} could be one number or two. {GIVE_DECIMAL}")
    return looks_like_one


def _check_columns(layout: Layout, data: list[Record], hints: Hints) -> None:
    numbers = set().union(*(record.number_columns for record in data))
    words = [column for column in layout.columns if column not in numbers]
    if words and len(data) > 1:
        others = [name for column, name in zip(layout.columns, layout.names, strict=True) if column in numbers]
        example = abridged(others).replace(", ", ",")
        raise Error(
            f"The table has {layout.describe()}, and column {words[0] + 1} holds no numbers. "
            f"Name the model's columns, as in --columns {shlex.quote(example)}"
        )
    if layout.header.cells and is_reordered(layout.names, hints.headings):
        raise Error(
            f"The table has {layout.describe()}, and the first table has these in another order. "
            "Give the model's order with --columns."
        )


def _with_decimal_mark(layout: Layout, hints: Hints) -> Layout:
    if hints.decimal or not layout.columns:
        return replace(layout, decimal=hints.decimal or ".")
    # A start of whole numbers, such as a sensor at rest, says nothing, so this may read to the end.
    data = (record for record in layout.table.records() if record.line >= layout.first_line)
    cells = (record.cell(column) for record in data for column in layout.columns)
    marked = islice((cell for cell in cells if "." in cell or "," in cell), 1000)
    return replace(layout, decimal=decimal_mark(marked, point_is_usual=layout.table.separator not in "\t;|"))
