"""How a table was saved: its encoding, and what separates its cells."""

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
_detecting = threading.Lock()  # CleverCSV changes a global limit while it works


def open_table(path: str, is_header: Callable[[Record], bool]) -> TextTable:
    """The separator is the one that the file declares, or that sets known headings apart, or that its rows show."""
    table = TextTable(path, _encoding(path), ONE_COLUMN)
    if declared := re.fullmatch(r'"?sep=(.)"?\W*', next(table.lines(), ""), re.IGNORECASE):
        return replace(table, separator=declared[1])
    for separator in (*_SEPARATORS, ONE_COLUMN, " "):
        with suppress(Error):  # with a wrong separator, the quotation marks need not make sense
            if _has_header(replace(table, separator=separator), is_header):
                return replace(table, separator=separator)
    return replace(table, separator=_detected_separator(table))


def _encoding(path: str) -> str:
    with open_file(path) as stream:
        start = stream.read(2**16)
        while start[-1:] > b"\x7f" and (more := stream.read(4)):  # not in the middle of a character
            start += more
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise Error("This is a workbook, not a text table. Save its sheet as CSV.")
    return str(UnicodeDammit(start or b" ", user_encodings=["utf-8", "cp1252", "latin-1"]).original_encoding)


def _has_header(table: TextTable, is_header: Callable[[Record], bool]) -> bool:
    records = table.start()
    headers = (record for record in records if len(record.cells) > 1 or table.separator == ONE_COLUMN)
    header = next(filter(is_header, headers), None)
    if header is None or table.separator != " ":
        return header is not None
    # A space also splits a title into words, so the rows below must have a cell for each.
    return len(header.cells) == mode([len(record.cells) for record in records] or [0])


def _detected_separator(table: TextTable) -> str:
    """Only a character that sets a number apart can be the separator. Among several, CleverCSV chooses."""
    start = islice((line for line in table.lines() if line.strip() and not line.startswith("# ")), 500)
    lines = [_without_decimal_commas(line.strip(" \n")) for line in deque(start, maxlen=20)]  # below any titles
    lines_with_numbers = [line for line in lines if _has_number(re.split(r"[\t;|, ]", line))]
    spaced = [line for line in lines_with_numbers if _is_spaced(line)]
    if 2 * len(spaced) > len(lines_with_numbers) and _is_spaced(lines_with_numbers[-1]):
        if any("," in line for line in spaced):  # as in "take 1,5"
            raise _undecided([",", " "])
        return " "
    candidates = [mark for mark in _SEPARATORS if any(_has_number(line.split(mark)) for line in lines if mark in line)]
    if len(candidates) < 2:
        return candidates[0] if candidates else ONE_COLUMN
    import clevercsv  # which is slow to import, and which few tables need

    with _detecting:
        dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=candidates)
    if dialect is None:
        raise _undecided(candidates)
    return dialect.delimiter or ONE_COLUMN


def _is_spaced(line: str) -> bool:
    """Spaces are common within cells, so they count only in a line that has no other separator."""
    return " " in line and _has_number(line.split(" ")) and not re.search(r"[\t;|]|(?<!\d),|,(?!\d)", line)


def _undecided(marks: Sequence[str]) -> Error:
    return Error(
        f"The cells could be separated by {' or by '.join(map(repr, marks))}. "
        f"Say which in a new first line, such as sep={marks[0]}"
    )


def _without_decimal_commas(line: str) -> str:
    """Where other characters set numbers apart, write them as 0. A detector would split them at their commas."""
    words = re.split(r"[ \t]+", line.strip())
    if len(words) > 1 and all(is_number(word) and word.strip(",") == word for word in words):
        # Between tabs or before a comma, a space may also group thousands.
        is_grouped = re.search("[\t,]", line) and all(map(is_number, filter(None, line.split("\t"))))
        if not is_grouped:
            return " ".join("0" for _ in words)
    parts = re.split(r"([\t;|])", line)
    return "".join("0" if is_number(part) and len(parts) > 1 else part for part in parts)


def _has_number(cells: list[str]) -> bool:
    return any(map(is_number, cells))
