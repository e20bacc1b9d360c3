"""What `explain_generation` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Generation:
    """A Generation shows why a language model wrote each token of its answer.

    Attributes:
        relevance: a row for each token of the answer, and a column for each of the prompt and then of the answer.
        prompt, answer: the tokens as strings.
        score, target: for each token of the answer, its explained value and its id.
    """

    relevance: np.ndarray
    prompt: Sequence[str]
    answer: Sequence[str]
    score: np.ndarray
    target: np.ndarray

    def __len__(self) -> int:
        return len(self.answer)

    def plot(self, **options: Any) -> Figure:
        """Draw a row for each token of the answer over a column for each token before it.

        It takes `ax`, `figsize`, `title`, `colorbar`, `limit` and `cmap`, as `lrp.plot.heatmap` does.
        """
        from lrp.plot._show import generation

        return generation(self, **options)

    def _repr_png_(self) -> bytes | None:
        from lrp.plot._show import generation_png

        return generation_png(self)

    def __repr__(self) -> str:
        return f"Generation(prompt={list(self.prompt)}, answer={list(self.answer)})"
