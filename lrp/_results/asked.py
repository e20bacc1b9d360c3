"""What an explanation is about besides its class, so that a metric can run the same function."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Asked:
    """The options of `Analyzer.explain` that choose the explained value."""

    output: str | int | None
    start: str  # "position", "region", "predicted" or "weights"
    part: np.ndarray  # for each sample its position, its region or its weights, whichever `start` names
    contrast: bool
    preprocessed: bool  # whether x went through the model's own preprocessor

    def of_rows(self, rows: np.ndarray) -> Asked:
        return replace(self, part=self.part[rows])

    @property
    def position(self) -> tuple[np.ndarray, ...] | None:
        """For each axis between batch and class, the index of each sample."""
        if self.start != "position" or not self.part.size:
            return None
        return tuple(self.part.T)

    @property
    def region(self) -> np.ndarray | str | None:
        if self.start == "predicted":
            return "predicted"
        return self.part if self.start == "region" else None

    @property
    def weights(self) -> np.ndarray | None:
        return self.part if self.start == "weights" else None
