"""Find where the model's values are in a table.

Whatever is ambiguous raises an error that names the option with which the user can settle it.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from lrp._base.errors import Error
from lrp._io.messages import abridged
from lrp._io.samples.spec import Hints, Spec
from lrp._io.samples.tables.columns import headed, is_reordered, select_columns
from lrp._io.samples.tables.dialect import open_table
from lrp._io.samples.tables.header import header_and_data
from lrp._io.samples.tables.numbers import GIVE_DECIMAL, detect_decimal_mark, is_text, parse
from lrp._io.samples.tables.records import NO_HEADER, ONE_COLUMN, Record, TextTable


@dataclass(frozen=True, slots=True)
class TableLayout:
    """A TableLayout says where a table's header and numbers are, and reads those numbers from a row."""

    table: TextTable
    header: Record  # without cells, if there is none
    first_data_line: int
    present: frozenset[int]  # the columns that the table has
    columns: tuple[int, ...]  # the columns whose numbers go to the model
    decimal_mark: str = "."

    def values(self, record: Record) -> list[float]:
        """Return the numbers that the model gets from this row, or raise an `Error` that says what is wrong with it."""
        cells = record.cells
        if self.columns and record.is_headed_total:
            raise Error(
                f"Line {record.line} is headed '{cells[0]}', so it could be a sum or a sample. Remove it; or if it is "
                "a sample, rename it or put another column first."
            )
        if len(cells) > len(self.present) and self._fills_another_column(record):
            raise Error(f"Line {record.line} has more cells than the other lines. Correct it, or quote its text.")
        if len(cells) < len(self.present) and self.table.separator == " ":
            raise Error(f"Line {record.line} lacks a cell, and spaces do not show which. Fill it in.")
        if self.decimal_mark == ".":
            with suppress(ValueError, IndexError):  # most rows are plain, and this is faster
                return [float(cells[column]) for column in self.columns]
        return [self._value(record, column) for column in self.columns]

    @property
    def names(self) -> tuple[str, ...]:
        """Return the heading of each of the model's columns, or its number from 1 if it has none."""
        return tuple(self.header.cell(column) or str(column + 1) for column in self.columns)

    def describe(self) -> str:
        """Describe the model's columns for a message, as in "2 columns (age, income)"."""
        count = "1 column" if len(self.columns) == 1 else f"{len(self.columns)} columns"
        return f"{count} ({abridged(self.names)})" if self.header.cells else count

    def _fills_another_column(self, record: Record) -> bool:
        return any(cell and column not in self.present for column, cell in enumerate(record.cells))

    def _value(self, record: Record, column: int) -> float:
        cell = record.cell(column)
        value = parse(cell, self.decimal_mark)
        if value is None:
            fault = f"holds {cell[:40]!r}" if cell else "is empty"
            raise Error(
                f"Line {record.line}, column {column + 1} {fault}. Put a number there, such as 1{self.decimal_mark}5."
            )
        return value


def layout_by_heading(
    path: str, names: Sequence[str], specs: Sequence[Spec], hints: Hints
) -> tuple[TableLayout, list[int]]:
    """Return the layout of a table that has these headings, and the column of each heading.

    There is one name for each input in `specs`. Such a table may hold any text, and need not hold numbers.
    """

    def missing_from(record: Record) -> list[str]:
        cells = {cell.casefold() for cell in record.cells}
        return [name for name in names if name.casefold() not in cells]

    table = open_table(path, is_header=lambda record: not missing_from(record))
    header = min(table.first_records(), key=lambda record: len(missing_from(record)), default=NO_HEADER)
    missing = missing_from(header)
    if missing:
        raise Error(f"The table has no column headed {abridged(missing)}. Head its columns {abridged(names)}.")
    found = [headed(name, header) for name in names]
    columns = [column for column in found if column is not None]
    number_columns = tuple(column for column, spec in zip(columns, specs, strict=True) if not spec.is_text)
    layout = TableLayout(
        table=table,
        header=header,
        first_data_line=_line_below_header_and_units(table, header, columns, number_columns),
        present=frozenset(range(len(header.cells))),
        columns=number_columns,
    )
    return _with_decimal_mark(layout, hints), columns


def _line_below_header_and_units(
    table: TextTable, header: Record, columns: list[int], number_columns: tuple[int, ...]
) -> int:
    """Return the line below the header, or below the row of units that follows it.

    A row of units has no numbers, and of the model's `columns` it has words only in the `number_columns`.
    """
    for record in table.first_records():
        if record.line > header.line:
            with_words = {column for column in columns if is_text(record.cell(column))}
            if with_words and with_words <= set(number_columns) and not record.number_columns:
                return record.line + 1
            break
    return header.line + 1


def layout_of_numbers(path: str, hints: Hints, takes_two_columns: bool) -> TableLayout:
    """Return the layout of a table for a model with one input, which takes the columns in order."""
    # What consists of digits and hyphens is a column's number, or a range of those.
    headings = {name.strip().casefold() for name in hints.columns or () if not re.fullmatch(r"[\d\s-]*", name)}

    def is_header(record: Record) -> bool:
        """Tell whether a row has each heading in `--columns`, or for a range the heading with which it begins."""
        if not headings:
            return False
        cells = {cell.removeprefix("# ").casefold() for cell in record.cells}
        return all(heading in cells or heading.partition("-")[0] in cells for heading in headings)

    table = open_table(path, is_header)
    header, data = header_and_data(table, is_header, hints.header)
    if table.separator == "," and _has_decimal_commas(header, data, hints, takes_two_columns):
        table = replace(table, separator=ONE_COLUMN)
        header, data = header_and_data(table, is_header, hints.header)

    # The table has the columns that at least half of the rows fill, and those with a heading that any row fills.
    filled_cells = _count_filled_cells(data)
    present = {column for column, count in filled_cells.items() if 2 * count >= len(data)}
    if len(header.filled) < len(present) - 1 and not is_header(header):
        header = NO_HEADER  # it is only a title
    present |= {column for column in filled_cells if header.cell(column)}

    if hints.columns:
        columns = _selected_columns(hints.columns, header, present, table.separator)
    elif _has_pandas_index(header, data):
        columns = sorted(present - {0})
    else:
        columns = sorted(present)
    layout = TableLayout(
        table=table, header=header, first_data_line=data[0].line, present=frozenset(present), columns=tuple(columns)
    )
    _check_columns(layout, data, hints)
    return _with_decimal_mark(layout, hints)


def _count_filled_cells(data: list[Record]) -> Counter[int]:
    """Count, for each column, the rows that have something in it."""
    counts: Counter[int] = Counter()
    for record in data:
        counts.update(column for column, cell in enumerate(record.cells) if cell)
    return counts


def _selected_columns(selections: Sequence[str], header: Record, present: set[int], separator: str) -> list[int]:
    """Return the columns that `--columns` names, in its order."""
    # R leaves out the heading of its row names, and a space may also be part of a heading.
    spare_headings = len(header.cells) - (max(present) + 1)
    headings_line_up = spare_headings == 0 or (spare_headings > 0 and separator != " ")
    columns: list[int] = []
    for selection in selections:
        columns += select_columns(selection, header, present, headings_line_up)
    return columns


def _has_pandas_index(header: Record, data: list[Record]) -> bool:
    """Tell whether the first column is the index that pandas writes: whole numbers without a heading."""
    is_nameless = header.cell(0) == "" and header.cell(1) != ""
    return is_nameless and all(record.cells[0].isdecimal() for record in data)


def _has_decimal_commas(header: Record, data: list[Record], hints: Hints, takes_two_columns: bool) -> bool:
    """Tell whether lines like 1,5 are one number each, and not two."""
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
    if looks_like_one and not wants_two:
        return True
    if wants_two and not looks_like_one:
        return False
    raise Error(f"A line such as {pairs[0]} could be one number or two. {GIVE_DECIMAL}")


def _check_columns(layout: TableLayout, data: list[Record], hints: Hints) -> None:
    """Refuse a column that holds no numbers, and columns in another order than those of the first table."""
    with_numbers: set[int] = set()
    for record in data:
        with_numbers |= record.number_columns
    without_numbers = [column for column in layout.columns if column not in with_numbers]
    if without_numbers and len(data) > 1:
        usable = [name for column, name in zip(layout.columns, layout.names, strict=True) if column in with_numbers]
        example = abridged(usable).replace(", ", ",")
        raise Error(
            f"The table has {layout.describe()}, and column {without_numbers[0] + 1} holds no numbers. "
            f"Name the model's columns, as in --columns {shlex.quote(example)}"
        )
    if layout.header.cells and is_reordered(layout.names, hints.headings):
        raise Error(
            f"The table has {layout.describe()}, and the first table has these in another order. "
            "Give the model's order with --columns."
        )


def _with_decimal_mark(layout: TableLayout, hints: Hints) -> TableLayout:
    """Return the layout with the decimal mark that the user gave, or else with the one that its numbers show."""
    if hints.decimal:
        return replace(layout, decimal_mark=hints.decimal)
    if not layout.columns:
        return layout
    # A start of whole numbers, such as a sensor at rest, says nothing, so this may read to the end.
    cells = islice(_cells_with_point_or_comma(layout), 1000)
    point_is_usual = layout.table.separator not in "\t;|"
    return replace(layout, decimal_mark=detect_decimal_mark(cells, point_is_usual))


def _cells_with_point_or_comma(layout: TableLayout) -> Iterator[str]:
    for record in layout.table.records():
        if record.line >= layout.first_data_line:
            for column in layout.columns:
                cell = record.cell(column)
                if "." in cell or "," in cell:
                    yield cell
