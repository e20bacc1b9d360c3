"""CSV files: a table with a sample to a row, or one signal with a time step to a row. The model's input tells which."""

from array import array
from dataclasses import replace
from typing import IO

import numpy as np

from lrp._base.errors import Error
from lrp._io.samples.formats._headed import HeadedTable
from lrp._io.samples.formats._text import Text
from lrp._io.samples.remote import size_of
from lrp._io.samples.samples import File, Rows, check_size
from lrp._io.samples.spec import Spec
from lrp._io.samples.tables.data_rows import data_rows
from lrp._io.samples.tables.layout import Layout, layout_of_numbers
from lrp._io.samples.unpacking import unpacked


class Table(File):
    title = "CSV"
    suffixes = (".csv", ".tsv")
    suffixes_if_named = (".txt", ".dat")  # which are more often notes than tables

    @classmethod
    def reader_for(cls, label: str, specs: tuple[Spec, ...]) -> type[File]:
        if not all(spec.is_cell for spec in specs) or not (len(specs) > 1 or specs[0].is_text):
            return cls
        return Text if len(specs) == 1 and label.lower().endswith(".txt") else HeadedTable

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
        aside: list[tuple[str, str]] = []
        rows = sum(1 for _ in data_rows(self.layout, lambda kind, at: aside.append((kind, f"{self.label} line {at}"))))
        self.omissions = aside
        self.count = rows if self.stacked else 1
        if self.layout.header.cells and self.stacked:
            self.features = self.layout.names
        if self.layout.header.cells and not self.hints.headings:
            self.hints = replace(self.hints, headings=self.layout.names)

    def read(self, rows: range) -> Rows:
        if not self.stacked:
            return Rows({self.spec.name: self._signal()[None]})
        width = len(self.layout.columns)
        with unpacked(self, self._parse) as (stream, problems):
            stream.seek(rows.start * width * 8)
            values = np.frombuffer(stream.read(len(rows) * width * 8), "float64").reshape(len(rows), width)
        return Rows({self.spec.name: values}, {row - rows.start: problems[row] for row in rows if row in problems})

    def _parse(self, stream: IO[bytes]) -> dict[int, str]:
        problems = {}
        for row, record in enumerate(data_rows(self.layout)):
            try:
                values = self.layout.values(record)
            except Error as error:
                values, problems[row] = [0.0] * len(self.layout.columns), str(error)
            stream.write(array("d", values))
        return problems

    def _signal(self) -> np.ndarray:
        check_size("The signal", [size_of(self.path)], 1)
        values = array("d")
        for record in data_rows(self.layout):
            values.extend(self.layout.values(record))
        signal = np.asarray(values).reshape(-1, len(self.layout.columns))
        return signal[:, 0] if len(self.spec.shape or ()) == 1 else signal


def _is_signal(layout: Layout, spec: Spec) -> bool:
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
