"""Split what the user wants drawn into the model's inputs, each of which gets a picture of its own."""

from typing import NamedTuple

import numpy as np

from lrp._base import nest
from lrp._base.errors import Error
from lrp._results import Explanation, Layout, layouts_of
from lrp._results.tables import as_table, is_column


class InputMaps(NamedTuple):
    """InputMaps holds the relevance of one input of the model for a batch, with the input's values if known."""

    relevance: np.ndarray
    values: np.ndarray | None
    layout: Layout


def as_explanation(maps: Explanation | np.ndarray) -> Explanation:
    """Return an explanation as it is, and a bare batch of relevance as an explanation with no score or target."""
    if not isinstance(maps, Explanation):
        if not getattr(maps, "shape", None):
            raise Error(f"A {type(maps).__name__} cannot be drawn. Pass an Explanation or an array with a batch axis.")
        maps = Explanation(
            relevance=np.asarray(maps),
            score=np.full(len(maps), np.nan),
            target=np.full(len(maps), -1),
            features=getattr(maps, "columns", None),  # of a DataFrame
        )
    if not len(maps):
        raise Error("The explanation has no samples. Select at least one.")
    return maps


def inputs_of(explanation: Explanation, *, join_columns: bool) -> dict[str, InputMaps]:
    """Return an explanation's inputs, under the keys of `nest.named`.

    With `join_columns`, inputs of one column each are joined into a table, so that they share a chart and a scale.
    """
    maps = nest.named(explanation.relevance)
    values = None if explanation.inputs is None else nest.named(explanation.inputs)
    layouts = layouts_of(explanation)
    inputs = {}
    for name, relevance in maps.items():
        inputs[name] = InputMaps(
            relevance=np.asarray(relevance),
            values=None if values is None else np.asarray(values[name]),
            layout=layouts[name],
        )
    columns = {name: relevance for name, relevance in maps.items() if is_column(relevance)}
    if not join_columns or len(columns) < 2:
        return inputs

    other_inputs = {name: inputs[name] for name in inputs if name not in columns}
    table = as_table(columns, values, None if other_inputs else explanation.features, layouts)
    joined = InputMaps(table.relevance, table.values, Layout("table", ("feature",), feature_names=tuple(table.names)))
    if not other_inputs:
        return {"": joined}
    joined_name = ", ".join(table.names) if len(columns) <= 3 else f"of {len(columns)} columns"
    return other_inputs | {joined_name: joined}
