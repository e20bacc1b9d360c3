"""A table whose columns are found by their headings: one for each input of the model, or its text."""

import json
from array import array
from typing import IO

import numpy as np

from lrp._base.errors import Error
from lrp._io.samples.samples import File, Rows
from lrp._io.samples.tables.data_rows import data_rows
from lrp._io.samples.tables.layout import layout_by_heading
from lrp._io.samples.tables.records import LONE_GAP, Record
from lrp._io.samples.unpacking import unpacked


class HeadedTable(File):
    has_named_arrays = True
    stacked = True
    dtype = np.dtype(object)

    def open(self) -> None:
        names = self.hints.columns or ()
        if len(self.specs) > 1:
            if names:
                raise Error("The model has an input for each column, and so names them itself. Leave out --columns.")
            names = self.features = tuple(spec.name for spec in self.specs)
        elif len(names) != 1:
            raise Error("The model takes text. Give the heading of its one column, as in --columns review")
        self.layout, self.columns = layout_by_heading(self.path, names, self.specs, self.hints)
        aside: list[tuple[str, str]] = []
        rows = data_rows(self.layout, lambda kind, at: aside.append((kind, f"{self.label} line {at}")))
        self.count, self.omissions = sum(1 for _ in rows), aside
        if not self.count:
            raise Error("The table has a header and no data. Leave the file out.")

    def read(self, rows: range) -> Rows:
        with unpacked(self, self._parse) as (stream, (starts, problems)):
            stream.seek(starts[rows.start])
            columns = zip(*(json.loads(stream.readline()) for _ in rows), strict=True)
            arrays = {
                spec.name: np.array(column, object if spec.is_text else "float64")
                for spec, column in zip(self.specs, columns, strict=True)
            }
        return Rows(arrays, {row - rows.start: problems[row] for row in rows if row in problems})

    def _parse(self, stream: IO[bytes]) -> tuple[array, dict[int, str]]:
        """Write a line for each row, and return where each starts, and what is wrong with any."""
        starts, problems = array("q"), {}
        for row, record in enumerate(data_rows(self.layout)):
            try:
                values = self._values(record)
            except Error as error:
                values, problems[row] = [0.0] * len(self.specs), str(error)
            starts.append(stream.tell())
            stream.write(json.dumps(values).encode() + b"\n")
        return starts, problems

    def _values(self, record: Record) -> list[str | float]:
        numbers = iter(self.layout.values(record))
        values: list[str | float] = []
        for spec, column in zip(self.specs, self.columns, strict=True):
            value = record.cell(column) if spec.is_text else next(numbers)
            where = f"Line {record.line}, column"
            if value in ("", LONE_GAP):
                raise Error(f"{where} {column + 1} is empty. Fill it in.")
            if isinstance(value, str) and "\ufffd" in value:
                raise Error(f"{where} {column + 1} has a character that cannot be read. Save the table in UTF-8.")
            if isinstance(value, float) and "int" in str(spec.dtype) and abs(value) >= 2**53:
                raise Error(f"{where} {column + 1} has too many digits to be read exactly. Use an .npz file.")
            values.append(value)
        return values
