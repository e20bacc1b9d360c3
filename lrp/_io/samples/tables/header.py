"""Find where a table of numbers begins, and which of the rows above it is its header."""

import re
from collections.abc import Callable
from statistics import mode

import numpy as np

from lrp._base.errors import Error
from lrp._io.samples.tables.numbers import is_text, parse
from lrp._io.samples.tables.records import NO_HEADER, Record, TextTable


def header_and_data(
    table: TextTable, is_header: Callable[[Record], bool], has_header: bool | None
) -> tuple[Record, list[Record]]:
    """Return a table's header, or `NO_HEADER`, and its first rows of data.

    A faulty first row counts as data, so that it fails and is not lost.

    Args:
        table: the table, with its separator.
        is_header: tells whether a row has the headings that the user named.
        has_header: what the user said with --header or --no-header, if anything.
    """
    records = list(table.first_records())
    named_header = next(filter(is_header, records), NO_HEADER)
    rows = [record for record in records if record.line > named_header.line and not record.is_comment]
    start, found_header = _start_of_data(rows, is_below_header=bool(named_header.cells))
    if not found_header:
        if has_header:
            start += 1
        elif has_header is None and _numbers_may_be_headings(rows[start], below=rows[start + 1 :]):
            raise Error(
                f"Line {rows[start].line} ({', '.join(rows[start].filled[:4])}...) could be a header or data. "
                "Say which with --header or --no-header."
            )
    data = rows[start:]
    if not data:
        raise Error("The table has a header and no data. Leave the file out, or pass --no-header.")

    # The header has the named headings, or else the most distinct cells. Among equals, it is the nearest to the data.
    above = [_without_hash(record, table.separator) for record in records if record.line < data[0].line]
    header = max(reversed(above), key=lambda record: (is_header(record), len(set(record.filled))), default=NO_HEADER)
    return header, data


def _start_of_data(rows: list[Record], is_below_header: bool) -> tuple[int, bool]:
    """Return the index of the first row that is neither words nor a title, and whether a header stands above it."""
    patterns = [row.number_columns for row in rows]
    patterns_with_numbers = [pattern for pattern in patterns if pattern]
    if not patterns_with_numbers:
        raise Error("The file holds no numbers that can be read. Save it as CSV in UTF-8, with one number to a cell.")
    number_columns = mode(reversed(patterns_with_numbers))  # in a tie, the lower rows are more likely to be data
    first_complete = next(index for index, pattern in enumerate(patterns) if pattern >= number_columns)
    width = len(rows[first_complete].filled)

    # The data begins below the last row that has words for more than half of its width.
    start = 0
    found_header = is_below_header
    for index, row in enumerate(rows[:first_complete]):
        if _has_words_for_numbers(row, number_columns) and 2 * len(row.filled) > width:
            start = index + 1
            found_header = True

    for row in rows[start:first_complete]:
        is_title = not found_header and _is_title(row, width)
        if not is_title and not _has_words_for_numbers(row, number_columns):
            break
        start += 1
    return start, found_header


def _has_words_for_numbers(record: Record, number_columns: frozenset[int]) -> bool:
    """Tell whether a row has no numbers, and has words where the data has numbers."""
    if record.number_columns:
        return False
    is_lone_cell = len(number_columns) == len(record.cells) == 1
    if is_lone_cell and re.search(r"\d[.,]\d", record.cells[0]):  # a faulty value, like "about 0.5"
        return False
    return any(is_text(cell) for column, cell in enumerate(record.cells) if column in number_columns)


def _is_title(record: Record, width: int) -> bool:
    """Tell whether a row is like "Trial 7" or "Rate,250", and not as wide as the data."""
    return is_text(record.filled[0]) and len(record.filled) <= 2 and len(record.filled) != width


def _numbers_may_be_headings(first: Record, below: list[Record]) -> bool:
    """Tell whether the numbers in the first row could be headings.

    They could if they count the columns, as pandas does, or years, above rows of fractions. They also could if they are
    a scale, such as wavelengths, above rows that are in no order.
    """
    columns = sorted(first.number_columns)
    are_whole = all(first.cell(column).isdecimal() for column in columns)
    count_up = len(columns) > 1 and are_whole and np.all(np.diff(_values(first, columns)) == 1)
    if count_up and _are_mostly_fractions(below, columns):
        return True
    # Eight measurements are in order by chance once in 20,000 rows.
    if len(columns) < 8 or not _is_sorted(first, columns):
        return False
    sorted_below = sum(_is_sorted(record, columns) for record in below)
    return 2 * sorted_below < len(below)


def _are_mostly_fractions(records: list[Record], columns: list[int]) -> bool:
    cells = [record.cell(column) for record in records for column in columns]
    fractions = sum("." in cell or "," in cell for cell in cells)
    return 2 * fractions > len(cells)


def _is_sorted(record: Record, columns: list[int]) -> bool:
    """Tell whether the numbers in these columns only rise, or only fall."""
    steps = np.diff(_values(record, columns))
    return bool(np.all(steps > 0) or np.all(steps < 0))


def _values(record: Record, columns: list[int]) -> np.ndarray:
    """Return the numbers in these columns, whichever decimal mark they have, and NaN for other cells."""
    return np.array([parse(record.cell(column).replace(",", "."), ".") for column in columns], float)


def _without_hash(record: Record, separator: str) -> Record:
    """Remove the "#" from the start of a row, since NumPy writes a header as a comment."""
    first, *rest = record.cells
    if first == "#" and separator == " ":
        return Record(record.line, rest)
    return Record(record.line, [first.removeprefix("# "), *rest])
