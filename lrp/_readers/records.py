"""The rows and cells of a text table, whatever its encoding and separator."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from lrp._errors import Error
from lrp._readers.numbers import is_number

ONE_COLUMN = "\x1f"  # a separator that does not occur
_SEPARATORS = ("\t", ";", "|", ",", " ", ONE_COLUMN)  # among equals, the first
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_MAX_LINE = 2**24  # characters
_GLANCE = 2**13  # characters that are enough to tell the separator, where they make up a few lines


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass(frozen=True, slots=True)
class Dialect:
    encoding: str
    separator: str

    def records(self, path: str) -> Iterator[Record]:
        """The rows that are not empty."""
        return _split(_lines(path, self.encoding), self.separator)


def dialects(path: str) -> list[Dialect]:
    """The dialects that make numbers of most of the file's start; several only if they do equally well."""
    encoding = _encoding(path)
    lines, length = [], 0
    for line in islice(_lines(path, encoding), 1000):
        lines.append(line)
        if (length := length + len(line)) > _GLANCE and len(lines) > 50:
            break
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\W*', lines[0], re.IGNORECASE)):
        return [Dialect(encoding, declared[1])]
    text = "".join(lines)
    scores = {mark: _score(lines, mark) for mark in _SEPARATORS if mark in text or mark == ONE_COLUMN}
    if not any(scores.values()):
        raise Error("The file holds no numbers that can be read. Save it as CSV, with one number to a cell.")
    return [Dialect(encoding, mark) for mark, score in scores.items() if score == max(scores.values())]


def _score(lines: list[str], separator: str) -> int:
    rows = (record.cells for record in _split(lines, separator) if len(record.cells) > 1 or separator == ONE_COLUMN)
    try:
        return sum(sum(map(str.isdigit, cell)) for cells in rows for cell in cells if is_number(cell))
    except Error:
        return 0


def _encoding(path: str) -> str:
    with open(path, "rb") as stream:
        start = stream.read(2**16)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise Error("This is a workbook, not a text table. Save its sheet as CSV.")
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    if start.count(0) > len(start) / 4:
        return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def _lines(path: str, encoding: str) -> Iterator[str]:
    with open(path, encoding=encoding, errors="replace") as stream:
        while line := stream.readline(_MAX_LINE):
            if len(line) == _MAX_LINE:
                raise Error(
                    f"A line has more than {_MAX_LINE:,} characters, which is the limit. Save the data as .npy."
                )
            # An empty cell on its own is a missing value, unlike an empty line.
            yield "n/a\n" if line.strip() == '""' else line.strip("\ufeff\x1a")


def _split(lines: Iterable[str], separator: str) -> Iterator[Record]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield Record(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise Error(f"Line {line} cannot be read ({error}). Check its quotation marks.") from error
