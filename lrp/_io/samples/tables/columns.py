"""The columns that the user or the model names."""

import re
import unicodedata
from collections.abc import Sequence

from lrp._base.errors import Error
from lrp._io.samples.samples import abridged
from lrp._io.samples.tables.records import Record


def headed(name: str, header: Record) -> int | None:
    """The column with this heading. Letter case counts only where it tells two headings apart."""
    alike = [column for column, cell in enumerate(header.cells) if cell.casefold() == name.casefold()]
    columns = [column for column in alike if header.cells[column] == name] or alike
    if len(columns) > 1:
        raise Error(f"The table has several columns '{name}'. Rename all but one.")
    return columns[0] if columns else None


def selected(name: str, header: Record, present: set[int], lines_up: bool) -> range:
    """The columns for one entry of `--columns`: a heading, a number from 1, or a range such as 1-5 or age-income."""

    def find(name: str) -> int | None:
        name = name.strip()
        column = headed(name, header)
        if column is not None and lines_up:
            return column
        if name.isdecimal():
            return int(name) - 1 if int(name) - 1 in present else None
        if column is not None:
            raise Error(
                f"Line {header.line} has {len(header.cells)} headings for {max(present) + 1} columns, so it is not "
                f"clear which is '{name}'. Give --columns as numbers, from 1."
            )
        return None

    if (column := find(name)) is not None:
        return range(column, column + 1)
    # A heading may have a hyphen of its own, so each hyphen is tried.
    ends = [(find(name[:at]), find(name[at + 1 :])) for at in range(1, len(name) - 1) if name[at] == "-"]
    spans = [range(first, last + 1) for first, last in ends if first is not None and last is not None]
    if not spans:
        known = abridged(header.filled, 20) or f"numbers from 1 to {max(present) + 1}"
        raise Error(f"The table has no column '{name.strip()}'. Choose --columns among: {known}.")
    if len(spans) > 1:
        raise Error(f"The range '{name}' can be read in several ways. Give --columns as numbers, from 1.")
    if not spans[0]:
        raise Error(f"The range '{name}' runs backwards in this table. List its columns one by one in --columns.")
    return spans[0]


def is_reordered(headings: Sequence[str], earlier: Sequence[str]) -> bool:
    """Whether a heading has moved, whatever its letter case, its spacing and its unit in brackets."""
    for spelling in (str, _bare):
        before = list(map(spelling, earlier))
        known = set(before) - {""}
        if any(now != was and now in known for now, was in zip(map(spelling, headings), before, strict=False)):
            return True
    return False


def _bare(heading: str) -> str:
    without_unit = re.split(r"(?<=.)[(\[]", unicodedata.normalize("NFKC", heading))[0]
    return re.sub(r"[\W_]", "", without_unit.casefold())
