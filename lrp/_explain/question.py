"""The one value in which a question travels, from the analyzer, an export or a metric to the engine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.options import checked_count
from lrp._explain import keywords
from lrp._explain.keywords import ChannelsByLayer, Position, Target
from lrp.targets._classes import with_target
from lrp.targets._objective import Objective, in_same_place, unplaced


@dataclass(frozen=True, eq=False, kw_only=True)
class Question:
    """A Question holds all that is asked about a batch. `Question.of` makes one, and checks it.

    Attributes:
        objective: what is explained. It stands for `target`, `contrast`, `weights`, `position` and `region`.

    The other attributes are as in `Analyzer.explain`.
    """

    objective: Objective
    output: str | int | None
    baseline: Nest
    background: Nest
    layers: tuple[str, ...]
    condition: Mapping[str, np.ndarray]
    shifts: int
    batch_size: int | None
    progress: bool | None

    @classmethod
    def of(
        cls,
        target: Target = None,
        *,
        contrast: bool = False,
        weights: ArrayLike | None = None,
        output: str | int | None = None,
        position: Position = None,
        region: ArrayLike | None = None,
        baseline: Nest = None,
        background: Nest = None,
        layers: Sequence[str] | None = None,
        condition: ChannelsByLayer = None,
        shifts: int = 1,
        batch_size: int | None = None,
        progress: bool | None = None,
    ) -> Question:
        """Make a question from the keywords of `Analyzer.explain`."""
        if baseline is not None and background is not None:
            raise Error("Both baseline= and background= are given. Pass one reference, or a set of them.")
        return cls(
            objective=keywords.objective_of(target, contrast, weights, position, region),
            output=output,
            baseline=baseline,
            background=background,
            layers=keywords.checked_names("layers", layers),
            condition=keywords.checked_condition(condition),
            shifts=checked_count("shifts", shifts),
            batch_size=None if batch_size is None else checked_count("batch_size", batch_size),
            progress=progress,
        )

    def with_target(self, target: ArrayLike) -> Question:
        """Return the same question about this class, or about a class for each sample."""
        return replace(self, objective=with_target(self.objective, keywords.checked_targets(target)))

    def about_rows(self, rows: np.ndarray) -> Question:
        """Return the question about some of the samples, where it was made with a target for each of them.

        Its position, its region and its references stay as they are.
        """
        return replace(self, objective=in_same_place(self.objective, unplaced(self.objective).rows(rows)))
