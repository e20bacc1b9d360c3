"""Read CSV files.

A file is a table with a sample to a row, or one signal with a time step to a row. The model's input tells which.
"""

from array import array
from dataclasses import replace
from typing import IO

import numpy as np

from lrp._base.errors import Error
from lrp._io.samples.formats._named_columns import NamedColumnsFile
from lrp._io.samples.formats._text import TextFile
from lrp._io.samples.origins import File, Rows, check_size
from lrp._io.samples.remote import size_of
from lrp._io.samples.spec import Spec
from lrp._io.samples.tables.data_rows import count_data_rows, data_rows
from lrp._io.samples.tables.layout import TableLayout, layout_of_numbers
from lrp._io.samples.unpacking import unpacked

_FLOAT64_BYTES = 8


class CsvFile(File):
    """A CsvFile reads a table of numbers for a model with one input."""

    title = "CSV"
    suffixes = (".csv", ".tsv")
    suffixes_if_named = (".txt", ".dat")  # which are more often notes than tables

    @classmethod
    def reader_for(cls, name: str, specs: tuple[Spec, ...]) -> type[File]:
        """Choose another reader for a model that takes one text, or that has an input for each column."""
        if not all(spec.is_cell for spec in specs):
            return cls
        if len(specs) > 1:
            return NamedColumnsFile
        if not specs[0].is_text:
            return cls
        return TextFile if name.lower().endswith(".txt") else NamedColumnsFile

    @classmethod
    def misfit(cls, spec: Spec) -> str:
        return "tables, which this model does not take" if len(spec.shape or ()) > 2 else ""

    def open(self) -> None:
        shape = self.spec.shape or ()
        if self.misfit(self.spec):
            raise Error(
                f"The model takes samples of shape {shape}, which a table cannot hold. Give it arrays, as .npy."
            )
        if self.spec.is_text:
            raise Error("The model takes several strings to a sample. Give it an array of strings.")
        self.layout = layout_of_numbers(self.path, self.hints, takes_two_columns=shape[-1:] == (2,))
        self.stacked = not _is_signal(self.layout, self.spec)
        row_count, self.omissions = count_data_rows(self.layout, self.name)
        self.count = row_count if self.stacked else 1
        if self.layout.header.cells and self.stacked:
            self.features = self.layout.names
        if self.layout.header.cells and not self.hints.headings:
            self.hints = replace(self.hints, headings=self.layout.names)

    def read(self, rows: range) -> Rows:
        if not self.stacked:
            return Rows({self.spec.name: self._read_signal()[None]})
        width = len(self.layout.columns)
        row_bytes = width * _FLOAT64_BYTES
        with unpacked(self, self._unpack) as (stream, all_problems):
            stream.seek(rows.start * row_bytes)
            values = np.frombuffer(stream.read(len(rows) * row_bytes), "float64").reshape(len(rows), width)
        problems = {row - rows.start: all_problems[row] for row in rows if row in all_problems}
        return Rows({self.spec.name: values}, problems)

    def _unpack(self, stream: IO[bytes]) -> dict[int, str]:
        """Write every row as binary floats, and return what is wrong with the faulty rows, which become zeros."""
        problems = {}
        for row, record in enumerate(data_rows(self.layout)):
            try:
                values = self.layout.values(record)
            except Error as error:
                values = [0.0] * len(self.layout.columns)
                problems[row] = str(error)
            stream.write(array("d", values))
        return problems

    def _read_signal(self) -> np.ndarray:
        """Read the whole table as one sample."""
        check_size("The signal", [size_of(self.path)], item_bytes=1)
        values = array("d")
        for record in data_rows(self.layout):
            values.extend(self.layout.values(record))
        signal = np.asarray(values).reshape(-1, len(self.layout.columns))
        return signal[:, 0] if len(self.spec.shape or ()) == 1 else signal


def _is_signal(layout: TableLayout, spec: Spec) -> bool:
    """Tell whether the model takes the whole table as one sample, and not each row. Refuse it if neither fits."""
    width = len(layout.columns)
    match spec.shape:
        case None:
            return False
        case (features,) | (features, 1) | (1, features) if features == width:
            return False
        case (_,) if width == 1:
            return True
        case (None,):
            return False
        case (_, channels) if channels in (width, None):
            return True
    wanted = "a column for each channel" if len(spec.shape or ()) == 2 else "a column for each value"
    raise Error(
        f"The table has {layout.describe()}, but the model takes samples of shape {spec.shape}, with {wanted}. "
        "Name the model's columns with --columns."
    )
