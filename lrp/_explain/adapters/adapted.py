"""What an adapter returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from lrp._base.labels import AxisLabels
from lrp._base.nest import Nest
from lrp._explain.adapters.border import Border
from lrp._explain.question import Question
from lrp._results import Explanation


@dataclass(frozen=True, eq=False)
class Adapted:
    """Adapted holds a batch and a question in the model's terms, with the way back to the user's.

    Attributes:
        restore: brings an explanation of `x` back to what the user passed.
        all_data: whether no input is a mask, whatever its name and type.
        columns: the names of the columns of a table that has become one input.
        is_preprocessed: whether x has gone through the model's own preprocessor.
        border: the padding that the model must put around x first.
        labels: the names that came with each input, under the keys of `nest.named`.
    """

    x: Nest
    question: Question
    restore: Callable[[Explanation], Explanation] = lambda explanation: explanation
    all_data: bool = False
    columns: list[str] | None = None
    is_preprocessed: bool = False
    border: Border | None = None
    labels: Mapping[str, AxisLabels] = field(default_factory=dict)
