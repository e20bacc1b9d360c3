"""Detect how a table was saved: its encoding, and the character that separates its cells."""

import re
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from statistics import mode

from bs4 import UnicodeDammit

from lrp._base.errors import Error
from lrp._io.samples.remote import open_file
from lrp._io.samples.tables.numbers import is_number
from lrp._io.samples.tables.records import ONE_COLUMN, Record, TextTable

_SEPARATORS = "\t;|,"
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx and .xls files begin
_clevercsv_lock = threading.Lock()  # CleverCSV changes a global limit while it works


def open_table(path: str, is_header: Callable[[Record], bool]) -> TextTable:
    """Return the table in a file, with its encoding and its separator.

    The separator is the one that the file declares; or else one with which `is_header` knows a row; or else the one
    that the rows show.
    """
    table = TextTable(path, _detect_encoding(path), separator=ONE_COLUMN)
    first_line = next(table.lines(), "")
    declaration = re.fullmatch(r'"?sep=(?P<separator>.)"?\W*', first_line, re.IGNORECASE)
    if declaration:
        return replace(table, separator=declaration["separator"])
    for separator in (*_SEPARATORS, ONE_COLUMN, " "):
        candidate = replace(table, separator=separator)
        with suppress(Error):  # with a wrong separator, the quotation marks need not make sense
            if _has_header(candidate, is_header):
                return candidate
    return replace(table, separator=_detect_separator(table))


def _detect_encoding(path: str) -> str:
    with open_file(path) as stream:
        start = stream.read(2**16)
        while not start[-1:].isascii():  # so as not to stop in the middle of a character
            more = stream.read(4)
            if not more:
                break
            start += more
    if start.startswith(_WORKBOOK_SIGNATURES):
        raise Error("This is a workbook, not a text table. Save its sheet as CSV.")
    return str(UnicodeDammit(start or b" ", user_encodings=["utf-8", "cp1252", "latin-1"]).original_encoding)


def _has_header(table: TextTable, is_header: Callable[[Record], bool]) -> bool:
    """Tell whether the table's separator splits one of its first rows into the headings that `is_header` knows."""
    records = table.first_records()
    for record in records:
        is_split = len(record.cells) > 1 or table.separator == ONE_COLUMN
        if is_split and is_header(record):
            if table.separator != " ":
                return True
            # A space also splits a title into words, so the rows below must have a cell for each.
            widths_below = [len(below.cells) for below in records]
            return len(record.cells) == mode(widths_below or [0])
    return False


def _detect_separator(table: TextTable) -> str:
    """Return the separator that the table's rows show.

    Only a character that sets a number apart can be the separator. Among several, CleverCSV chooses.
    """
    lines = _typical_lines(table)
    lines_with_numbers = [line for line in lines if _has_number(re.split(r"[\t;|, ]", line))]
    spaced = [line for line in lines_with_numbers if _is_separated_by_spaces(line)]
    most_are_spaced = 2 * len(spaced) > len(lines_with_numbers)
    if most_are_spaced and _is_separated_by_spaces(lines_with_numbers[-1]):
        if any("," in line for line in spaced):  # as in "take 1,5"
            raise _ambiguous_separator([",", " "])
        return " "

    candidates = [separator for separator in _SEPARATORS if _sets_a_number_apart(separator, lines)]
    if not candidates:
        return ONE_COLUMN
    if len(candidates) == 1:
        return candidates[0]
    import clevercsv  # which is slow to import, and which few tables need

    with _clevercsv_lock:
        dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=candidates)
    if dialect is None:
        raise _ambiguous_separator(candidates)
    return dialect.delimiter or ONE_COLUMN


def _typical_lines(table: TextTable) -> list[str]:
    """Return the last 20 of the first 500 lines with content, which lie below any titles."""
    with_content = (line for line in table.lines() if line.strip() and not line.startswith("# "))
    last_lines = deque(islice(with_content, 500), maxlen=20)
    return [_without_decimal_commas(line.strip(" \n")) for line in last_lines]


def _sets_a_number_apart(separator: str, lines: list[str]) -> bool:
    return any(separator in line and _has_number(line.split(separator)) for line in lines)


def _is_separated_by_spaces(line: str) -> bool:
    """Tell whether spaces, and nothing else, set a number apart in this line.

    Spaces are common within cells, so they count only in a line that has no other separator. A comma between two digits
    is not taken for one.
    """
    return " " in line and _has_number(line.split(" ")) and not re.search(r"[\t;|]|(?<!\d),|,(?!\d)", line)


def _ambiguous_separator(candidates: Sequence[str]) -> Error:
    return Error(
        f"The cells could be separated by {' or by '.join(map(repr, candidates))}. "
        f"Say which in a new first line, such as sep={candidates[0]}"
    )


def _without_decimal_commas(line: str) -> str:
    """Replace with 0 each number that a character other than a comma sets apart.

    A detector would otherwise split such numbers at their commas.
    """
    words = re.split(r"[ \t]+", line.strip())
    is_only_numbers = len(words) > 1 and all(is_number(word) and word.strip(",") == word for word in words)
    if is_only_numbers and not _spaces_may_group_thousands(line):
        return " ".join("0" for _ in words)
    cells_and_separators = re.split(r"([\t;|])", line)
    if len(cells_and_separators) == 1:
        return line
    return "".join("0" if is_number(part) else part for part in cells_and_separators)


def _spaces_may_group_thousands(line: str) -> bool:
    """Tell whether the line's spaces could be inside numbers, as they can be between tabs or before a comma."""
    if "\t" not in line and "," not in line:
        return False
    return all(is_number(cell) for cell in line.split("\t") if cell)


def _has_number(cells: list[str]) -> bool:
    return any(map(is_number, cells))
