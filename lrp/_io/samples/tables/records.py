"""Split a text table into rows and cells with Python's `csv` module, and keep their line numbers."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, tee
from typing import NamedTuple

from lrp._base.errors import Error
from lrp._io.samples.remote import open_file
from lrp._io.samples.tables.numbers import is_number

ONE_COLUMN = "\x1f"  # a separator that does not occur
LONE_GAP = '""'  # a missing value in a table of one column, which is not the same as an empty line
_MAX_LINE = 2**24  # characters


class Record(NamedTuple):
    """A Record is a row of a table, with the line on which it begins."""

    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        """Return the cell in this column, which is empty if the row ends before it."""
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> list[str]:
        """Return the cells that are not empty."""
        return [cell for cell in self.cells if cell]

    @property
    def number_columns(self) -> frozenset[int]:
        """Return the columns in which this row has numbers."""
        return frozenset(column for column, cell in enumerate(self.cells) if is_number(cell))

    @property
    def is_headed_total(self) -> bool:
        """Tell whether the first cell calls this row a total."""
        return self.cells[0].casefold() in ("total", "totals", "subtotal", "grand total")

    @property
    def is_comment(self) -> bool:
        """Tell whether the row begins with "# ", or is a Markdown fence that was copied with the table."""
        return self.cells[0] in ("#", "```", "```csv") or self.cells[0].startswith("# ")


NO_HEADER = Record(0, [])


@dataclass(frozen=True, slots=True)
class TextTable:
    """A TextTable is a file, with the encoding and the separator by which it is read."""

    path: str
    encoding: str
    separator: str

    def lines(self) -> Iterator[str]:
        """Yield the file's lines, without byte order marks and DOS's mark for the end of a file."""
        with io.TextIOWrapper(open_file(self.path), self.encoding, errors="replace") as stream:
            while True:
                line = stream.readline(_MAX_LINE)
                if not line:
                    return
                if len(line) == _MAX_LINE:
                    raise Error(f"A line is over the limit of {_MAX_LINE:,} characters. Save the data as .npy.")
                if self.separator == " ":
                    line = line.replace("\t", " ").strip(" \n") + "\n"
                yield line.strip("\ufeff\x1a")

    def records(self) -> Iterator[Record]:
        """Yield every row, also the empty ones."""
        lines, raw_lines = tee(self.lines())  # the reader does not say from which text it made a row
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                record = Record(line, [cell.strip() for cell in cells] or [""])
                own_lines = list(islice(raw_lines, reader.line_num + 1 - line))
                if len(own_lines) > 1:
                    self._check_quotes(record, own_lines)
                if own_lines[0].strip() == LONE_GAP:
                    record = Record(line, [LONE_GAP])
                yield record
                line = reader.line_num + 1
        except csv.Error as error:
            raise Error(
                f"Line {line} opens a quotation mark that is not closed, or has too long a cell ({error}). Correct it."
            ) from error

    def first_records(self) -> Iterator[Record]:
        """Yield the first rows that are not empty: enough of them to reach well below any titles."""
        cell_count = 0
        not_empty = (record for record in self.records() if record.filled)
        for index, record in enumerate(not_empty):
            yield record
            cell_count += len(record.cells)
            if index > 50 and cell_count > 2000:
                return

    def _check_quotes(self, record: Record, lines: list[str]) -> None:
        """Refuse a row of several lines if a stray quotation mark has made it swallow the rows below it."""
        # A strict reader raises `csv.Error` for a quotation mark that is not closed properly.
        list(csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True))
        unquoted = [Record(0, line.replace('"', "").split(self.separator)) for line in lines]
        numbers = record.number_columns
        like_rows = [row for row in unquoted if len(row.cells) >= len(record.cells) and row.number_columns >= numbers]
        if numbers and len(like_rows) > 1:
            raise Error(
                f"Line {record.line} opens a quotation mark that encloses what look like further rows. "
                "Remove it, or put the cell's text on one line."
            )
