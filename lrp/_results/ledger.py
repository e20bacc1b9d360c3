"""What `audit` returns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lrp._base.table import table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Row:
    """A Row is one step's account. Each array has a value per sample, and incoming = outgoing + bias + other."""

    step: str
    kind: str
    rule: str
    incoming: np.ndarray
    outgoing: np.ndarray
    bias: np.ndarray

    @property
    def other(self) -> np.ndarray:
        return self.incoming - self.outgoing - self.bias


@dataclass(frozen=True, eq=False, repr=False)
class Ledger:
    """A Ledger shows where the relevance went. For each sample, `input` + `bias` + `other` = `score`.

    Attributes:
        rows: a row per step, from the output to the input.
        score: the explained value.
        target: the explained class.
        input: the relevance that reached the inputs.
    """

    rows: tuple[Row, ...]
    score: np.ndarray
    target: np.ndarray
    input: np.ndarray

    @property
    def bias(self) -> np.ndarray:
        """What biases and added constants took."""
        return sum((row.bias for row in self.rows), np.zeros_like(self.input))

    @property
    def other(self) -> np.ndarray:
        """What stabilisers, non-conserving rules and `condition` took (positive) or made (negative)."""
        return sum((row.other for row in self.rows), np.zeros_like(self.input))

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def plot(self, **options: Any) -> Figure:
        """Draw the way from the score to the input. `lrp.plot.ledger` lists the options."""
        from lrp.plot._show import ledger

        return ledger(self, **options)

    def _repr_png_(self) -> bytes:
        from lrp.plot._show import ledger_png

        return ledger_png(self)

    def __repr__(self) -> str:
        def mean(values: np.ndarray) -> str:
            return f"{values.mean():.4g}"

        rows = [
            (row.step, row.kind, row.rule, *map(mean, (row.incoming, row.outgoing, row.bias, row.other)))
            for row in self.rows
        ]
        totals = f"input {mean(self.input)} + bias {mean(self.bias)} + other {mean(self.other)}"
        note = f" (means of {len(self.score)} samples)" if len(self.score) > 1 else ""
        header = "step", "kind", "rule", "in", "out", "bias", "other"
        return f"{table(header, rows)}\n{totals} = score {mean(self.score)}{note}"
