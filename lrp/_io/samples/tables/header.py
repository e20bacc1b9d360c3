"""Where a table of numbers begins, and which of the rows above it is its header."""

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
    """The header, and the first rows of data. A faulty first row is data, so that it fails and is not lost."""
    records = list(table.start())
    named = next(filter(is_header, records), NO_HEADER)
    rows = [record for record in records if record.line > named.line and not record.is_comment]
    patterns = [row.number_columns for row in rows]
    if not any(patterns):
        raise Error("The file holds no numbers that can be read. Save it as CSV in UTF-8, with one number to a cell.")
    numbers = mode(filter(None, reversed(patterns)))
    first_whole = next(at for at, pattern in enumerate(patterns) if pattern >= numbers)
    width = len(rows[first_whole].filled)

    headers = [at for at in range(first_whole) if _is_words(rows[at], numbers) and 2 * len(rows[at].filled) > width]
    is_headed = bool(headers or named.cells)
    start = headers[-1] + 1 if headers else 0
    while start < first_whole and (
        _is_words(rows[start], numbers) or (not is_headed and _is_title(rows[start], width))
    ):
        start += 1
    if not is_headed and has_header:
        start += 1
    elif not is_headed and has_header is None and _may_be_header(rows[start], rows[start + 1 :]):
        raise Error(
            f"Line {rows[start].line} ({', '.join(rows[start].filled[:4])}...) could be a header or data. "
            "Say which with --header or --no-header."
        )
    if start == len(rows):
        raise Error("The table has a header and no data. Leave the file out, or pass --no-header.")

    above = [_without_hash(record, table.separator) for record in records if record.line < rows[start].line]
    header = max(reversed(above), key=lambda record: (is_header(record), len(set(record.filled))), default=NO_HEADER)
    return header, rows[start:]


def _is_words(record: Record, numbers: frozenset[int]) -> bool:
    """Whether the row has words where the data has numbers. A lone cell like "about 0.5" is a faulty value."""
    if record.number_columns or (len(numbers) == len(record.cells) == 1 and re.search(r"\d[.,]\d", record.cells[0])):
        return False
    return any(is_text(cell) for column, cell in enumerate(record.cells) if column in numbers)


def _is_title(record: Record, width: int) -> bool:
    """Whether the row is like "Trial 7" or "Rate,250", and not as wide as the data."""
    return is_text(record.filled[0]) and len(record.filled) <= 2 and len(record.filled) != width


def _may_be_header(first: Record, below: list[Record]) -> bool:
    """Whether the first row's numbers count columns, as pandas does, or years, or are a scale such as wavelengths."""
    columns = sorted(first.number_columns)

    def values(record: Record) -> np.ndarray:
        return np.array([parse(record.cell(column).replace(",", "."), ".") for column in columns], float)

    def is_sorted(record: Record) -> bool:
        steps = np.diff(values(record))
        return bool(np.all(steps > 0) or np.all(steps < 0))

    are_whole = all(first.cell(column).isdecimal() for column in columns)
    if len(columns) > 1 and are_whole and np.all(np.diff(values(first)) == 1):
        cells = [record.cell(column) for record in below for column in columns]
        if 2 * sum("." in cell or "," in cell for cell in cells) > len(cells):
            return True
    # Eight measurements are in order by chance once in 20,000 rows.
    return len(columns) >= 8 and is_sorted(first) and 2 * sum(map(is_sorted, below)) < len(below)


def _without_hash(record: Record, separator: str) -> Record:
    """NumPy writes a header as a comment."""
    first, *rest = record.cells
    if first == "#" and separator == " ":
        return Record(record.line, rest)
    return Record(record.line, [first.removeprefix("# "), *rest])
