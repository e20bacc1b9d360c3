"""Adapt DataFrames for a model that reads windows of a series: each is one sample, of steps by variables."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import keras
import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.labels import labels_of
from lrp._base.models import declared_inputs
from lrp._base.nest import Nest
from lrp._base.options import fits_shape
from lrp._explain.adapters.adapted import Adapted
from lrp._explain.question import Question

if TYPE_CHECKING:
    import pandas


def are_windows(model: keras.Layer, x: Nest) -> bool:
    """Tell whether x is a DataFrame that is a whole sample of the model's only input, or is a list of DataFrames."""
    frames = _frames_in(x)
    declared = nest.leaves(declared_inputs(model))
    if not frames or len(declared) != 1 or declared[0] is None or len(declared[0].shape) != 3:
        return False
    return not nest.is_pandas(x) or fits_shape(x.shape, declared[0].shape[1:])


def adapt(x: Nest, question: Question) -> Adapted:
    first = _frames_in(x)[0]
    question = replace(
        question,
        baseline=_as_batch(question.baseline, first.columns, "baseline"),
        background=_as_batch(question.background, first.columns, "background"),
    )
    labels = labels_of(first, is_batch=False)
    return Adapted(_as_batch(x, first.columns, "x"), question, labels={"": labels})


def _frames_in(x: Nest) -> list[pandas.DataFrame]:
    frames = list(x) if isinstance(x, list | tuple) else [x]
    return frames if all(map(nest.is_pandas, frames)) else []


def _as_batch(given: Nest, columns: pandas.Index, argument: str) -> Nest:
    """Return windows as one array, and a Series as one step, in the order of these columns. All else stays as it is."""
    if nest.is_pandas(given, "Series"):
        given = given.to_frame().T
    frames = _frames_in(given)
    if not frames:
        return given
    windows = []
    for frame in frames:
        if not frame.columns.equals(columns):
            if set(frame.columns) != set(columns) or not frame.columns.is_unique:
                raise Error(f"{argument} has a window with the columns {list(frame.columns)}. Give it {list(columns)}.")
            frame = frame[columns]
        if frame.shape != frames[0].shape:
            raise Error(f"The windows of {argument} differ in length. Explain those of one length together.")
        windows.append(frame.to_numpy())
    return np.stack(windows)
