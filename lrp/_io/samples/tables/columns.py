"""Find the columns of a table that the user or the model names."""

import re
import unicodedata
from collections.abc import Sequence

from lrp._base.errors import Error
from lrp._io.messages import abridged
from lrp._io.samples.tables.records import Record


def headed(name: str, header: Record) -> int | None:
    """Return the column that has this heading, or None.

    Letter case counts only where it tells two headings apart.
    """
    in_any_case = [column for column, cell in enumerate(header.cells) if cell.casefold() == name.casefold()]
    in_same_case = [column for column in in_any_case if header.cells[column] == name]
    columns = in_same_case or in_any_case
    if len(columns) > 1:
        raise Error(f"The table has several columns '{name}'. Rename all but one.")
    return columns[0] if columns else None


def select_columns(selection: str, header: Record, present: set[int], headings_line_up: bool) -> range:
    """Return the columns that one item of `--columns` stands for.

    Args:
        selection: a heading, a number from 1, or a range such as 1-5 or age-income.
        header: the table's header.
        present: the columns that the table has.
        headings_line_up: whether each heading is known to stand above its own column.
    """
    column = _find_column(selection, header, present, headings_line_up)
    if column is not None:
        return range(column, column + 1)

    # A heading may have a hyphen of its own, so each hyphen is tried.
    ranges = []
    for position in range(1, len(selection) - 1):
        if selection[position] == "-":
            first = _find_column(selection[:position], header, present, headings_line_up)
            last = _find_column(selection[position + 1 :], header, present, headings_line_up)
            if first is not None and last is not None:
                ranges.append(range(first, last + 1))
    if not ranges:
        known = abridged(header.filled, 20) or f"numbers from 1 to {max(present) + 1}"
        raise Error(f"The table has no column '{selection.strip()}'. Choose --columns among: {known}.")
    if len(ranges) > 1:
        raise Error(f"The range '{selection}' can be read in several ways. Give --columns as numbers, from 1.")
    if not ranges[0]:
        raise Error(f"The range '{selection}' runs backwards in this table. List its columns one by one in --columns.")
    return ranges[0]


def _find_column(name: str, header: Record, present: set[int], headings_line_up: bool) -> int | None:
    """Return the column that has this heading or this number from 1, or None."""
    name = name.strip()
    by_heading = headed(name, header)
    if by_heading is not None and headings_line_up:
        return by_heading
    if name.isdecimal():
        by_number = int(name) - 1
        return by_number if by_number in present else None
    if by_heading is not None:
        raise Error(
            f"Line {header.line} has {len(header.cells)} headings for {max(present) + 1} columns, so it is not "
            f"clear which is '{name}'. Give --columns as numbers, from 1."
        )
    return None


def is_reordered(headings: Sequence[str], earlier: Sequence[str]) -> bool:
    """Tell whether a heading has moved, whatever its letter case, its spacing and its unit in brackets."""
    if _has_moved(headings, earlier):
        return True
    return _has_moved(list(map(_simplified, headings)), list(map(_simplified, earlier)))


def _has_moved(headings: Sequence[str], earlier: Sequence[str]) -> bool:
    """Tell whether one of the earlier headings now stands in another column."""
    known = set(earlier) - {""}
    return any(now != before and now in known for now, before in zip(headings, earlier, strict=False))


def _simplified(heading: str) -> str:
    """Return a heading's letters and digits in lower case, without a unit in brackets."""
    without_unit = re.split(r"(?<=.)[(\[]", unicodedata.normalize("NFKC", heading))[0]
    return re.sub(r"[\W_]", "", without_unit.casefold())
