"""Giving stored maps back their references, their columns' names and their words."""

from dataclasses import replace

import numpy as np

from lrp._base.nest import Nest
from lrp._io.samples import texts
from lrp._results import Explanation


def in_own_terms(
    bare: Explanation, features: list[str] | None, base: np.ndarray | None, tokens: np.ndarray | None
) -> Explanation:
    explanation = replace(bare, base=base, features=features)
    if tokens is not None:
        return texts.unpack(explanation, tokens)
    if features and isinstance(bare.relevance, dict):  # an input for each column
        return replace(explanation, relevance=_table(bare.relevance, features), inputs=_table(bare.inputs, features))
    if features and np.shape(bare.inputs) != np.shape(bare.relevance):  # texts, whose maps are over a vocabulary
        return replace(explanation, inputs=None)
    return explanation


def _table(columns: Nest, features: list[str]) -> np.ndarray | None:
    if columns is None:
        return None
    has_text = any(column.dtype.kind in "OT" for column in columns.values())
    return np.column_stack([columns[name].astype(object) if has_text else columns[name] for name in features])
