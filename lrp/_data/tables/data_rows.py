"""Which lines of a table are data, and what each of the others is."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from lrp._base.errors import Error
from lrp._data.spec import same_names
from lrp._data.tables.columns import is_reordered
from lrp._data.tables.layout import Layout
from lrp._data.tables.numbers import is_number, parse
from lrp._data.tables.records import Record

_TOTALS = ("total", "totals", "subtotal", "grand total")


def data_rows(layout: Layout, pass_over: Callable[[str, int], None] = lambda *_: None) -> Iterator[Record]:
    """Yield the data. `pass_over` gets the kind and number of each other line, but not the header or blank margins."""
    totals = cache(lambda: set(_totals(layout)))  # few tables need this second pass
    blank: list[int] = []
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
        elif layout.columns and _is_called_total(record) and record.line in totals():
            pass_over("rows headed Total", record.line)
        else:
            yield record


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


def _totals(layout: Layout) -> Iterator[int]:
    """The lines headed Total that lack values, or mostly hold the sums or means of rows above. Others are samples."""
    sums = np.zeros((2, len(layout.columns)))  # of all rows, and of those since the last total
    counts = np.zeros((2, 1))
    for record in layout.table.records():
        if _kind_if_not_data(record, layout):
            continue
        values = np.array([parse(record.cell(column), layout.decimal) for column in layout.columns], float)
        if _is_called_total(record):
            agrees = np.isclose(values, [sums, sums / counts.clip(1)], rtol=0.01).any(0)
            if np.isnan(values).any() or agrees.mean(1).max() > 0.5:
                sums[1] = counts[1] = 0
                yield record.line
                continue
        sums += np.nan_to_num(values)
        counts += 1


def _is_called_total(record: Record) -> bool:
    return record.cells[0].casefold() in _TOTALS
