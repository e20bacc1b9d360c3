"""Make a whole `Explanation` of stored maps, with their references, their columns' names and their words."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lrp._base import nest
from lrp._base.nest import Nest
from lrp._io.store import boxes, texts
from lrp._results import Explanation, layouts_of

DETAILS = ("base", "tokens", "target_name", "detection")  # the arrays of a store that `with_details` reads


def with_details(bare: Explanation, features: list[str] | None, details: Mapping[str, np.ndarray]) -> Explanation:
    """Add the columns' names to an explanation, and those of the `DETAILS` that its samples have."""
    explanation = _in_users_terms(bare, features, details)
    if bare.layout is None:
        return explanation
    # Its inputs may now be one table or one text.
    return replace(explanation, layout=nest.filled(explanation.relevance, layouts_of(explanation).values()))


def _in_users_terms(bare: Explanation, features: list[str] | None, details: Mapping[str, np.ndarray]) -> Explanation:
    explanation = replace(bare, base=details.get("base"), features=features)
    if "target_name" in details:
        explanation = replace(explanation, target_names=texts.unpack_names(details["target_name"]))
    if "detection" in details:
        explanation = replace(explanation, detection=boxes.unpack(details["detection"], bare.score.dtype))
    if "tokens" in details:
        return texts.unpack(explanation, details["tokens"])
    if (
        features and isinstance(bare.relevance, dict) and set(features) <= bare.relevance.keys()
    ):  # an input for each column
        return replace(explanation, relevance=_table(bare.relevance, features), inputs=_table(bare.inputs, features))
    if features and nest.apply(np.shape, bare.inputs) != nest.apply(
        np.shape, bare.relevance
    ):  # texts, whose maps are over a vocabulary
        return replace(explanation, inputs=None)
    return explanation


def _table(columns: Nest, features: list[str]) -> np.ndarray | None:
    if columns is None:
        return None
    has_text = any(column.dtype.kind in "OT" for column in columns.values())
    return np.column_stack([columns[name].astype(object) if has_text else columns[name] for name in features])
