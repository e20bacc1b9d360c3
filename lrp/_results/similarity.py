"""What `explain_similarity` returns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from lrp._results.explanation import Explanation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Parts:
    """Parts says how a sample is divided into the features, tokens or patches that are paired.

    Attributes:
        kind: "table" for features, "text" for tokens, and the others for patches.
        inputs: the names of the inputs that are divided. Masks are not among them.
        shape: the number of features or tokens, or the number of patches along each of the `axes`.
        axes: the axes of a sample that are cut into patches. An axis that is left holds the channels.
        patch: the side of a patch. The last one along an axis may be shorter.
    """

    kind: Literal["table", "text", "signal", "image", "volume"]
    inputs: tuple[str, ...]
    shape: tuple[int, ...]
    axes: tuple[int, ...] = ()
    patch: int | None = None

    @property
    def count(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Similarity:
    """A Similarity shows why each sample of one batch is like, or unlike, its partner in another.

    Indexing picks samples and keeps the batch axis.

    Attributes:
        measure: "cosine", "dot" or "distance".
        score: that measure of each pair of samples.
        a, b: the explanation of the score by each side alone, with the other side held as it is.
        pairs: how much each part of a and each part of b add to the score together, as samples, then a's features,
            tokens or patches, and then b's. It is None for a distance.
    """

    measure: str
    score: np.ndarray
    a: Explanation
    b: Explanation
    pairs: np.ndarray | None = None
    _parts: tuple[Parts, Parts] | None = None

    @property
    def patch(self) -> int | None:
        """The side of the patches that are paired, or None if there are none."""
        return None if self._parts is None else self._parts[0].patch

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, index: int | np.integer | slice | Sequence[int] | np.ndarray) -> Similarity:
        rows = np.atleast_1d(np.arange(len(self))[index])
        pairs = None if self.pairs is None else self.pairs[rows]
        return replace(self, score=self.score[rows], a=self.a[rows], b=self.b[rows], pairs=pairs)

    def __iter__(self) -> Iterator[Similarity]:
        return (self[index] for index in range(len(self)))

    def plot(self, **options: object) -> Figure:
        """Draw a link for each of the strongest pairs: red where it makes the samples alike, and blue where unlike.

        A distance has no pairs. Its two maps are drawn side by side, with the options of `lrp.plot.grid`.

        Keyword Args:
            top: the most links to draw for each pair of samples, 20 by default.
            max_samples: how many pairs of samples to draw, 6 by default.
            tokens: for token ids, a function from id to string.
            feature_names: for tables.
            mean, std: for images. Undo `(x - mean) / std` to get true colours.
            axis: for volumes, which of their three axes to look along.
            ax, figsize, title, colorbar, limit, cmap: as in `lrp.plot.heatmap`.
        """
        from lrp.plot._similarity import similarity

        return similarity(self, options)

    def _repr_png_(self) -> bytes | None:
        from lrp.plot._similarity import similarity_png

        return similarity_png(self)

    def __repr__(self) -> str:
        pairs = "" if self.pairs is None else f", pairs of shape {self.pairs.shape}"
        with np.printoptions(threshold=6, precision=4):
            return f"Similarity({self.measure}={self.score}{pairs})"


def parts_of(similarity: Similarity) -> tuple[Parts, Parts] | None:
    """Return how a and b are divided for the pairs, if there are any."""
    return similarity._parts  # noqa: SLF001
