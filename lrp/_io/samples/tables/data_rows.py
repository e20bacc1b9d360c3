"""Tell the lines of a table that are data from titles, comments, totals and repeated headers."""

from collections.abc import Callable, Iterator

from lrp._base.errors import Error
from lrp._io.samples.spec import same_names
from lrp._io.samples.tables.columns import is_reordered
from lrp._io.samples.tables.layout import TableLayout
from lrp._io.samples.tables.numbers import is_number
from lrp._io.samples.tables.records import Record


def data_rows(layout: TableLayout, on_omission: Callable[[str, int], None] = lambda *_: None) -> Iterator[Record]:
    """Yield the rows of a table that are data.

    `on_omission` is called with the kind and the number of every other line, except for the header and for blank lines
    above and below the table.
    """
    # These two wait for what follows them, which tells whether they are inside the table or below it.
    blank_lines: list[int] = []
    totals: list[Record] = []
    for record in layout.table.records():
        if record.cells == [""]:
            top_line = layout.header.line or layout.first_data_line
            if record.line > top_line:
                blank_lines.append(record.line)
            continue
        for line in blank_lines:
            on_omission("empty rows", line)
        blank_lines.clear()

        kind = _kind_if_not_data(record, layout)
        if kind is not None:
            if record.line != layout.header.line:
                on_omission(kind, record.line)
        elif layout.columns and record.is_headed_total:
            totals.append(record)
        else:
            yield from totals  # Among the data they may be samples, so they keep their places, and fail.
            totals.clear()
            yield record
    for record in totals:
        on_omission("rows headed Total", record.line)


def count_data_rows(layout: TableLayout, label: str) -> tuple[int, list[tuple[str, str]]]:
    """Return the number of rows that are data, and the kind and place of each line that is passed over.

    `label` is the file's name in those places.
    """
    omissions = []

    def note_omission(kind: str, line: int) -> None:
        omissions.append((kind, f"{label} line {line}"))

    count = sum(1 for _ in data_rows(layout, note_omission))
    return count, omissions


def _kind_if_not_data(record: Record, layout: TableLayout) -> str | None:
    """Return what to call lines like this one in the list of omissions, or None if it is data."""
    headings = layout.header.cells
    if not any(record.cells):
        return "empty rows"
    if record.line < layout.first_data_line:
        return "titles and other lines above the data"
    if record.is_comment:
        return "comments"
    if not headings:
        return None
    if record.cells != headings and any(map(is_number, record.cells)):
        return None
    if same_names(record.cells, headings):  # in files that were joined
        return "repeated headers"
    if is_reordered(record.cells, headings):
        raise Error(f"Line {record.line} has the headings in another order. Save the parts as files of their own.")
    return None
