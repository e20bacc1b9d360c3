"""A question in the model's terms, with the way back to the user's."""

from collections.abc import Callable
from dataclasses import dataclass

from lrp._base.nest import Nest
from lrp._explain.adapters.border import Border
from lrp._results import Explanation


@dataclass(frozen=True)
class Translation:
    x: Nest
    baseline: Nest = None
    background: Nest = None
    position: Nest = None
    weights: Nest = None
    region: Nest = None
    restore: Callable[[Explanation], Explanation] = lambda explanation: explanation
    all_data: bool = False  # whether no input is a mask, whatever its name and type
    columns: list[str] | None = None  # of a table that has become one input
    preprocessed: bool = False  # whether x has gone through the model's own preprocessor
    border: Border | None = None  # the padding that the model must put around x first
