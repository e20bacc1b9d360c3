"""CSV files: a table with a sample to a row, or one signal with a time step to a row. The model's input tells which."""

import os
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np

from lrp._errors import Error
from lrp._readers import spool
from lrp._readers.layout import Layout, find_layout
from lrp._readers.origin import File, Rows, check_size
from lrp._readers.spec import Hints, Spec

SUFFIXES = (".csv", ".tsv")


@dataclass(frozen=True, slots=True)
class Table(File):
    name: str
    layout: Layout

    def read(self, rows: range) -> Rows:
        width = len(self.layout.columns)
        with spool.unpacked(self, self._parse) as (stream, problems):
            stream.seek(rows.start * width * 8)
            values = np.frombuffer(stream.read(len(rows) * width * 8), "float64").reshape(len(rows), width)
        return Rows({self.name: values}, {row - rows.start: problems[row] for row in rows if row in problems})

    def _parse(self, stream: IO[bytes]) -> dict[int, str]:
        problems = {}
        for row, record in enumerate(self.layout.records(self.path)):
            try:
                values = self.layout.values(record)
            except Error as error:
                values, problems[row] = [0.0] * len(self.layout.columns), str(error)
            stream.write(array("d", values))
        return problems


@dataclass(frozen=True, slots=True)
class Signal(File):
    spec: Spec
    hints: Hints

    def read(self, rows: range) -> Rows:
        check_size("The signal", [os.path.getsize(self.path)], 1)
        layout, values = _layout(self.path, self.spec, self.hints), array("d")
        if not _is_signal(layout, self.spec):
            raise Error("The file has changed since the export began. Run the export again.")
        for record in layout.records(self.path):
            values.extend(layout.values(record))
        signal = np.asarray(values).reshape(-1, len(layout.columns))
        return Rows({self.spec.name: (signal[:, 0] if len(self.spec.shape or ()) == 1 else signal)[None]})


def open_table(base: str, label: str, specs: Sequence[Spec], hints: Hints) -> File:
    spec = specs[0]
    signal = Signal(base, label, spec, hints)
    if not takes_tables(spec):
        raise Error(
            f"The model takes samples of shape {spec.shape}, which a table cannot hold. Give it arrays, as .npy."
        )
    if spec.shape is not None and len(spec.shape) == 2 and 1 not in spec.shape:
        return signal  # it can be nothing else, so a large folder is listed without opening its files
    layout = _layout(signal.path, spec, hints)
    if _is_signal(layout, spec):
        return signal
    return Table(base, label, spec.name, layout, count=sum(1 for _ in layout.records(signal.path)), stacked=True)


def headings(path: str, spec: Spec, hints: Hints) -> tuple[str, ...]:
    """The names of the columns that go to the model; none if the table has no header, or cannot be read."""
    try:
        layout = _layout(path, spec, hints)
    except (Error, OSError):
        return ()
    return layout.names if layout.header else ()


def takes_tables(spec: Spec) -> bool:
    return spec.shape is None or len(spec.shape) <= 2


def _layout(path: str, spec: Spec, hints: Hints) -> Layout:
    return find_layout(path, hints, takes_two_columns=spec.shape is not None and spec.shape[-1:] == (2,))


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
