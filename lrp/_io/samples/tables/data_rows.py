"""Which lines of a table are data, and what each of the others is."""

from collections.abc import Callable, Iterator

from lrp._base.errors import Error
from lrp._io.samples.spec import same_names
from lrp._io.samples.tables.columns import is_reordered
from lrp._io.samples.tables.layout import Layout
from lrp._io.samples.tables.numbers import is_number
from lrp._io.samples.tables.records import Record


def data_rows(layout: Layout, pass_over: Callable[[str, int], None] = lambda *_: None) -> Iterator[Record]:
    """Yield the data. `pass_over` gets the kind and number of each other line, but not the header or blank margins."""
    blank: list[int] = []
    totals: list[Record] = []  # those that no data has followed yet
    for record in layout.table.records():
        if record.cells == [""]:
            if record.line > (layout.header.line or layout.first_line):
                blank.append(record.line)
            continue
        for line in blank:
            pass_over("empty rows", line)
        blank.clear()
        if kind := _kind_if_not_data(record, layout):
            if record.line != layout.header.line:
                pass_over(kind, record.line)
        elif layout.columns and record.is_headed_total:
            totals.append(record)
        else:
            yield from totals  # Among the data they may be samples, so they keep their places, and fail.
            totals.clear()
            yield record
    for record in totals:
        pass_over("rows headed Total", record.line)


def _kind_if_not_data(record: Record, layout: Layout) -> str | None:
    header = layout.header.cells
    if not any(record.cells):
        return "empty rows"
    if record.line < layout.first_line:
        return "titles and other lines above the data"
    if record.is_comment:
        return "comments"
    if not header or (record.cells != header and any(map(is_number, record.cells))):
        return None
    if same_names(record.cells, header):  # in files that were joined
        return "repeated headers"
    if is_reordered(record.cells, header):
        raise Error(f"Line {record.line} has the headings in another order. Save the parts as files of their own.")
    return None
