"""Read a table whose columns are found by their headings: one for each input of the model, or one with its text."""

import json
from array import array
from typing import IO

import numpy as np

from lrp._base.errors import Error
from lrp._io.samples.origins import File, Rows
from lrp._io.samples.tables.data_rows import count_data_rows, data_rows
from lrp._io.samples.tables.layout import layout_by_heading
from lrp._io.samples.tables.records import LONE_GAP, Record
from lrp._io.samples.unpacking import unpacked


class NamedColumnsFile(File):
    """A NamedColumnsFile gives each input of the model one cell of a row, as a number or as text."""

    has_named_arrays = True
    stacked = True
    dtype = np.dtype(object)

    def open(self) -> None:
        headings = self.hints.columns or ()
        if len(self.specs) > 1:
            if headings:
                raise Error("The model has an input for each column, and so names them itself. Leave out --columns.")
            headings = tuple(spec.name for spec in self.specs)
            self.features = headings
        elif len(headings) != 1:
            raise Error("The model takes text. Give the heading of its one column, as in --columns review")
        self.layout, self.columns = layout_by_heading(self.path, headings, self.specs, self.hints)
        self.count, self.omissions = count_data_rows(self.layout, self.name)
        if not self.count:
            raise Error("The table has a header and no data. Leave the file out.")

    def read(self, rows: range) -> Rows:
        with unpacked(self, self._unpack) as (stream, (offsets, all_problems)):
            stream.seek(offsets[rows.start])
            samples = [json.loads(stream.readline()) for _ in rows]
        columns = zip(*samples, strict=True)
        arrays = {}
        for spec, column in zip(self.specs, columns, strict=True):
            arrays[spec.name] = np.array(column, object if spec.is_text else "float64")
        problems = {row - rows.start: all_problems[row] for row in rows if row in all_problems}
        return Rows(arrays, problems)

    def _unpack(self, stream: IO[bytes]) -> tuple[array, dict[int, str]]:
        """Write a line of JSON for each row, and return where each line starts, and what is wrong with any row."""
        offsets = array("q")
        problems = {}
        for row, record in enumerate(data_rows(self.layout)):
            try:
                values = self._values(record)
            except Error as error:
                values = [0.0] * len(self.specs)
                problems[row] = str(error)
            offsets.append(stream.tell())
            stream.write(json.dumps(values).encode() + b"\n")
        return offsets, problems

    def _values(self, record: Record) -> list[str | float]:
        """Return this row's value for each input of the model."""
        numbers = iter(self.layout.values(record))
        values: list[str | float] = []
        for spec, column in zip(self.specs, self.columns, strict=True):
            value = record.cell(column) if spec.is_text else next(numbers)
            place = f"Line {record.line}, column {column + 1}"
            if value in ("", LONE_GAP):
                raise Error(f"{place} is empty. Fill it in.")
            if isinstance(value, str) and "\ufffd" in value:
                raise Error(f"{place} has a character that cannot be read. Save the table in UTF-8.")
            if isinstance(value, float) and "int" in str(spec.dtype) and abs(value) >= 2**53:
                raise Error(f"{place} has too many digits to be read exactly. Use an .npz file.")
            values.append(value)
        return values
