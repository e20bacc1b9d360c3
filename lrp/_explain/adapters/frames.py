"""A pandas DataFrame as the columns of one input, or by name as an input for each column."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import keras
import numpy as np

from lrp._base import nest, private_api
from lrp._base.errors import Error
from lrp._base.models import declared_inputs
from lrp._base.nest import Nest
from lrp._explain.adapters.translation import Translation
from lrp._results import Explanation

Frame: TypeAlias = Any  # pandas is optional


def translate(model: keras.Layer, given: Translation) -> Translation:
    frame = given.x
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        raise Error(f"The table has several columns '{max(names, key=names.count)}'. Give each its own name.")
    by_name = _inputs_by_name(model, frame, names)
    used = names if by_name is None else list(by_name)

    def to_model(table: Nest, argument: str) -> Nest:
        if table is None or np.isscalar(table):
            return table
        columns = _columns(table, names, used, argument)
        if by_name is not None:
            return {name: columns[name].reshape(-1, *[1] * (rank - 1)) for name, rank in by_name.items()}
        takes_text = getattr(declared_inputs(model), "dtype", None) == "string"
        if not takes_text and (words := [name for name in names if columns[name].dtype == object]):
            raise Error(
                f"The column '{words[0]}' of {argument} holds text, and the model takes numbers. Encode or drop it."
            )
        return np.stack(list(columns.values()), 1)

    def restore(explanation: Explanation) -> Explanation:
        relevance = explanation.relevance
        if by_name is not None:  # a column that the model does not take has none, and a text that of its tokens
            blank = np.zeros_like(explanation.score)
            relevance = np.stack([relevance.get(name, blank).reshape(len(frame), -1).sum(1) for name in names], 1)
        relevance, values = relevance.reshape(frame.shape), frame.to_numpy() if by_name else explanation.inputs
        return replace(explanation, relevance=relevance, inputs=values, features=names, index=frame.index)

    x, baseline, background = (to_model(getattr(given, name), name) for name in ("x", "baseline", "background"))
    columns = names if by_name is None else None
    return replace(
        given, x=x, baseline=baseline, background=background, restore=restore, all_data=True, columns=columns
    )


def _inputs_by_name(model: keras.Layer, frame: Frame, names: list[str]) -> dict[str, int] | None:
    """The rank of each input, or None if the model takes the columns as one."""
    if (declared := declared_inputs(model)) is None:
        spaces = [layer for layer in private_api.all_layers(model) if isinstance(layer, keras.utils.FeatureSpace)]
        has_text = any(_values(frame[column], "x").dtype == object for column in frame.columns)
        ranks = dict.fromkeys(spaces[0].features if spaces else names if has_text else (), 1)
    else:
        symbols = nest.named(declared) if isinstance(declared, Mapping) else {x.name: x for x in nest.leaves(declared)}
        if len(symbols) == 1 and not symbols.keys() <= set(names):
            return None
        if wide := [name for name, x in symbols.items() if set(x.shape[1:]) - {1, None}]:
            if len(symbols) == 1:
                return None
            raise Error(f"The model's input '{wide[0]}' takes more than one column. Pass a dict of arrays.")
        ranks = {name: len(x.shape) for name, x in symbols.items()}
    if missing := [name for name in ranks if name not in names]:
        raise Error(f"The model has the input '{missing[0]}', and the table's columns are {names}. Name one like that.")
    return ranks or None


def _columns(table: Nest, names: list[str], used: list[str], argument: str) -> dict[str, np.ndarray]:
    """From a frame, a row or a dict by their names, or from an array in the order of the columns of x."""
    pandas = sys.modules["pandas"]
    if isinstance(table, pandas.Series | Mapping):
        table = pandas.DataFrame({name: np.atleast_1d(value) for name, value in table.items()})
    elif not nest.is_pandas(table):
        array = np.atleast_2d(np.asarray(table, object))
        if array.shape[1:] != (len(names),):
            raise Error(f"{argument} has shape {np.shape(table)}, and x has {len(names)} columns. Give it the same.")
        table = pandas.DataFrame(array, columns=names).infer_objects()
    found = dict(zip(map(str, table.columns), table.columns, strict=True))
    if missing := [name for name in used if name not in found]:
        raise Error(f"{argument} has no column '{missing[0]}'. Give it the columns of x.")
    return {name: _values(table[found[name]], argument, checked=True) for name in used}


def _values(column: Frame, argument: str, checked: bool = False) -> np.ndarray:
    """Numbers, or Python's strings."""
    if column.dtype.kind == "f":  # the model may fill in its gaps
        return column.to_numpy(getattr(column.dtype, "numpy_dtype", None), na_value=np.nan)
    if checked and column.isna().any():
        raise Error(f"The column '{column.name}' of {argument} has missing values. Fill them in, as for the model.")
    values = column.astype(object).infer_objects().to_numpy() if column.dtype.kind == "O" else column.to_numpy()
    if checked and values.dtype.kind not in "biuf" and not all(isinstance(each, str | bytes) for each in values):
        raise Error(f"The column '{column.name}' of {argument} holds {column.dtype}. Give it numbers or strings.")
    return values
