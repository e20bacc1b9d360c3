"""Adapt a pandas DataFrame: its columns become one input, or each becomes the input that has its name."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import keras
import numpy as np

from lrp._base import nest, private_api
from lrp._base.errors import Error
from lrp._base.models import declared_inputs
from lrp._base.nest import Nest
from lrp._explain.adapters.adapted import Adapted
from lrp._explain.question import Question
from lrp._results import Explanation

if TYPE_CHECKING:
    import pandas


def adapt(model: keras.Layer, frame: pandas.DataFrame, question: Question) -> Adapted:
    columns = _Columns(model, frame)
    x = columns.to_model(frame, "x")
    baseline = columns.to_model(question.baseline, "baseline")
    background = columns.to_model(question.background, "background")
    return Adapted(
        x,
        replace(question, baseline=baseline, background=background),
        restore=columns.restore,
        all_data=True,
        columns=columns.names if columns.ranks is None else None,
    )


def as_inputs(model: keras.Layer, frame: pandas.DataFrame) -> Nest:
    """Return a DataFrame as the array, or the dict of arrays, that the model takes."""
    return _Columns(model, frame).to_model(frame, "x")


class _Columns:
    """_Columns knows how the columns of a DataFrame go into a model.

    Attributes:
        names: those of all columns.
        ranks: the rank of each of the model's inputs by its name, or None if it takes all columns as one input.
    """

    def __init__(self, model: keras.Layer, frame: pandas.DataFrame) -> None:
        self._model = model
        self._frame = frame
        self.names = list(map(str, frame.columns))
        if len(set(self.names)) < len(self.names):
            repeated = max(self.names, key=self.names.count)
            raise Error(f"The table has several columns '{repeated}'. Give each its own name.")
        self.ranks = _ranks_of_inputs(model, frame, self.names) or None
        for name in self.ranks or ():
            if name not in self.names:
                raise Error(
                    f"The model has the input '{name}', and the table's columns are {self.names}. Name one like that."
                )

    def to_model(self, table: Nest, argument: str) -> Nest:
        """Return x or a reference as the model takes it. A single number stays as it is."""
        if table is None or np.isscalar(table):
            return table
        columns = self._read(table, argument)
        if self.ranks is not None:
            return {name: columns[name].reshape(-1, *[1] * (rank - 1)) for name, rank in self.ranks.items()}
        takes_text = getattr(declared_inputs(self._model), "dtype", None) == "string"
        for name, values in columns.items():
            if values.dtype == object and not takes_text:
                raise Error(
                    f"The column '{name}' of {argument} holds text, and the model takes numbers. Encode or drop it."
                )
        return np.stack(list(columns.values()), axis=1)

    def restore(self, explanation: Explanation) -> Explanation:
        frame = self._frame
        relevance = explanation.relevance
        inputs = explanation.inputs
        if self.ranks is not None:
            # A column that the model does not take has no relevance, and a text has that of all its tokens.
            none = np.zeros_like(explanation.score)
            by_column = [relevance.get(name, none).reshape(len(frame), -1).sum(1) for name in self.names]
            relevance = np.stack(by_column, axis=1)
            inputs = frame.to_numpy()
        relevance = relevance.reshape(frame.shape)
        return replace(explanation, relevance=relevance, inputs=inputs, features=self.names, index=frame.index)

    def _read(self, table: Nest, argument: str) -> dict[str, np.ndarray]:
        """Return the columns that the model uses: by their names, or from an array in the order of those of x."""
        pandas = sys.modules["pandas"]
        if isinstance(table, pandas.Series | Mapping):
            table = pandas.DataFrame({name: np.atleast_1d(value) for name, value in table.items()})
        elif not nest.is_pandas(table):
            array = np.atleast_2d(np.asarray(table, object))
            if array.shape[1:] != (len(self.names),):
                raise Error(
                    f"{argument} has shape {np.shape(table)}, and x has {len(self.names)} columns. Give it the same."
                )
            table = pandas.DataFrame(array, columns=self.names).infer_objects()
        labels = {str(label): label for label in table.columns}
        used = list(self.ranks or self.names)
        for name in used:
            if name not in labels:
                raise Error(f"{argument} has no column '{name}'. Give it the columns of x.")
        return {name: _checked_values(table[labels[name]], argument) for name in used}


def _ranks_of_inputs(model: keras.Layer, frame: pandas.DataFrame, names: list[str]) -> dict[str, int]:
    """Return the rank of each input by its name. There are none if the model takes the columns as one input."""
    declared = declared_inputs(model)
    if declared is None:
        for layer in private_api.all_layers(model):
            if isinstance(layer, keras.utils.FeatureSpace):
                return dict.fromkeys(layer.features, 1)
        has_text = any(_values(frame[column]).dtype == object for column in frame.columns)
        return dict.fromkeys(names, 1) if has_text else {}

    symbols = nest.named(declared) if isinstance(declared, Mapping) else {x.name: x for x in nest.leaves(declared)}
    wide = [name for name, x in symbols.items() if set(x.shape[1:]) - {1, None}]
    if len(symbols) == 1 and (wide or not symbols.keys() <= set(names)):
        return {}
    if wide:
        raise Error(f"The model's input '{wide[0]}' takes more than one column. Pass a dict of arrays.")
    return {name: len(x.shape) for name, x in symbols.items()}


def _values(column: pandas.Series) -> np.ndarray:
    """Return a column as numbers, or as Python's strings."""
    if column.dtype.kind == "f":
        return column.to_numpy(getattr(column.dtype, "numpy_dtype", None), na_value=np.nan)
    if column.dtype.kind == "O":
        return column.astype(object).infer_objects().to_numpy()
    return column.to_numpy()


def _checked_values(column: pandas.Series, argument: str) -> np.ndarray:
    if column.dtype.kind != "f" and column.isna().any():  # the model may fill in the gaps among floats
        raise Error(f"The column '{column.name}' of {argument} has missing values. Fill them in, as for the model.")
    values = _values(column)
    if values.dtype.kind not in "biuf" and not all(isinstance(value, str | bytes) for value in values):
        raise Error(f"The column '{column.name}' of {argument} holds {column.dtype}. Give it numbers or strings.")
    return values
