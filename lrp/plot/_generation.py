"""Draw a language model's answer as a matrix: a row for each token that it wrote, a column for each that it read."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axis import Axis
from matplotlib.colors import Colormap
from matplotlib.figure import Figure

from lrp._base.errors import Error
from lrp._base.options import checked_positive
from lrp._results import Generation
from lrp.plot._colour_bar import COLOUR_BAR_HEIGHT, add_relevance_bar
from lrp.plot._colours import ColourScale, checked_colormap, robust_limit
from lrp.plot._figure import PLAIN_TEXT, Canvas, SizeInInches, figure_of
from lrp.plot._labels import printable, shortened

_CELL_INCHES = 0.2
_MAX_LABELS = 120  # along an axis; a longer text has only some of its tokens named


def draw_generation(
    generation: Generation, canvas: Canvas, limit: float | None = None, cmap: str | Colormap | None = None
) -> Figure:
    """Draw the matrix. Without a `limit`, each row has its own colour scale."""
    relevance = np.asarray(generation.relevance, float)
    if not relevance.size:
        raise Error("The model wrote no token, so there is nothing to draw. Try another prompt.")
    if not np.isfinite(relevance).all():
        raise Error("The relevance has NaN or infinite values, which a picture would hide. Check the model's output.")
    if limit is None:  # each row is a map, and a confident token would wash out the others
        row_limits = np.array([robust_limit(row, percentile=100) for row in relevance])
        relevance = relevance / row_limits[:, None]
        scale = ColourScale(1, checked_colormap(cmap))
    else:
        scale = ColourScale(checked_positive("limit", limit), checked_colormap(cmap))

    rows, columns = relevance.shape
    prompt_length = len(generation.prompt)
    is_still_to_come = np.arange(columns) >= prompt_length + np.arange(rows)[:, None]
    masked_relevance = np.ma.masked_array(relevance, mask=is_still_to_come & (relevance == 0))

    ax = canvas.one_axes(_natural_size(rows, columns, canvas.wants_colour_bar))
    ax.imshow(masked_relevance, aspect="auto", interpolation="nearest", **scale.keywords)
    ax.set_facecolor("0.88")
    ax.grid(False)
    ax.axvline(prompt_length - 0.5, color="0.2", linewidth=0.8)
    all_tokens = [*generation.prompt, *generation.answer]
    _label_ticks(ax.xaxis, all_tokens[:columns], rotation=90)
    _label_ticks(ax.yaxis, generation.answer, rotation=0)
    ax.set(xlabel="prompt | answer so far", ylabel="answer")
    canvas.add_title(ax)
    if canvas.wants_colour_bar:
        is_clipped = np.abs(relevance).max() > scale.limit
        add_relevance_bar([ax], scale, is_clipped=is_clipped, is_shared=limit is not None)
    return figure_of(ax)


def _natural_size(rows: int, columns: int, has_colour_bar: bool) -> SizeInInches:
    width = _CELL_INCHES * min(columns, _MAX_LABELS) + 1.5
    height = _CELL_INCHES * min(rows, _MAX_LABELS) + 1.6
    if has_colour_bar:
        height += COLOUR_BAR_HEIGHT
    return max(width, 4), height


def _label_ticks(axis: Axis, tokens: Sequence[str], rotation: int) -> None:
    positions = range(0, len(tokens), math.ceil(len(tokens) / _MAX_LABELS))
    labels = [shortened(printable(tokens[position]), 16) for position in positions]
    axis.set_ticks(positions, labels, rotation=rotation, **PLAIN_TEXT)
