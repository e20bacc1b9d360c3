"""Draw explanations, ledgers and generations: as figures for pyplot, or as PNG data for a notebook.

Pyplot never sees the figures behind the PNG data.
"""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure

from lrp._base.errors import Error
from lrp._results import Explanation, Generation, Ledger
from lrp.plot._figure import Canvas, SizeInInches, Title
from lrp.plot._generation import draw_generation
from lrp.plot._labels import HeadingKey
from lrp.plot._layout import draw_maps
from lrp.plot._waterfall import draw_waterfall


def heatmap(explanation: Explanation | np.ndarray, **options: Any) -> Figure:
    """Draw the samples of an explanation, or of a bare batch of relevance. This is `Explanation.plot`.

    Red speaks for the explained output and blue against it. Each map has its own scale, centred on zero.

    Keyword Args:
        kind: "image", "signal", "volume", "table", "text", "sequence" or "video". By default the layout tells.
        ax: one Matplotlib axes per map to draw into. The inputs' panels are then left out.
        figsize: the width and height in inches. By default they follow the content.
        title: replaces a lone map's title, or heads several maps. A list has one for each map, and False removes all.
        colorbar: whether a picture with a colour scale gets a bar. By default it does, unless `ax` is given.
        input: the name or index of the input to draw. By default, all that have any relevance.
        class_names: a list or dict of names, by class.
        limit: the relevance at which the colours saturate, the same for all maps.
        cmap: a diverging Matplotlib colour map.
        max_samples: how many samples to draw, 12 by default. The figure says when some are left out.
        overlay, mean, std: for images. Draw the map over the input; undo `(x - mean) / std` to get true colours.
        channel_names, sampling_rate, lags: for signals. The rate is in hertz; lags count time back from the end.
        alphabet, span: for sequences. The letters in the order of the channels; the start and stop of the logo.
        frames, sampling_rate: for videos. The numbers of the frames to draw; the frames a second.
        spacing, at, montage, axis, origin: for volumes. A voxel's size; the voxel where the three slices cross;
            or else the number of slices along `axis`; "lower" for NIfTI's axis order or "upper" for stacked images.
        channel_axis: for all but tables and text, counted without the batch axis.
        feature_names: of a table's columns or a signal's channels. By default, those that came with the input.
        top: for tables. The features beyond the `top` strongest share one bar.
        tokens: for text. A list of strings for each sample, or a function from id to string. Raw text needs none.
    """
    return draw_maps({None: explanation}, use_pyplot=True, **options)


def grid(explanations: Mapping[HeadingKey, Explanation | np.ndarray], **options: Any) -> Figure:
    """Draw explanations of the same samples side by side: a row per sample and a column per entry.

    The keys head the columns. Pass the result of `explain_classes`, or a dict by preset. Where the entries have
    different inputs, as those of `mean_per_class` do, each map has its own beside it.
    The options are those of `heatmap`.
    """
    if not isinstance(explanations, Mapping) or not explanations:
        raise Error("A grid needs a dict from heading to explanation. Pass one such as {'auto': explanation}.")
    return draw_maps(explanations, use_pyplot=True, **options)


def ledger(
    ledger: Ledger,
    *,
    top: int = 20,
    ax: Axes | None = None,
    figsize: SizeInInches | None = None,
    title: Title = None,
    colorbar: bool | None = None,
) -> Figure:
    """Draw how the score shrinks or grows on its way to the input, as the mean over the samples.

    The `top` steps that change it most get a bar, in their order from the output. The rest are summed into one.
    The other options are those of `heatmap`.
    """
    canvas = Canvas(ax=ax, figsize=figsize, title=title, colorbar=colorbar)
    return draw_waterfall(ledger, canvas, top=top)


def generation(
    generation: Generation,
    *,
    limit: float | None = None,
    cmap: str | Colormap | None = None,
    ax: Axes | None = None,
    figsize: SizeInInches | None = None,
    title: Title = None,
    colorbar: bool | None = None,
) -> Figure:
    """Draw a row for each token of an answer over a column for each token before it. This is `Generation.plot`."""
    canvas = Canvas(ax=ax, figsize=figsize, title=title, colorbar=colorbar)
    return draw_generation(generation, canvas, limit=limit, cmap=cmap)


def maps_png(explanations: Mapping[HeadingKey, Explanation], max_samples: int) -> bytes | None:
    """Return the picture that a notebook displays for explanations, or None if they cannot be drawn."""
    try:
        return _png(draw_maps(explanations, use_pyplot=False, max_samples=max_samples))
    except Error:
        return None  # the notebook shows the text form; `plot()` says what is wrong


def ledger_png(ledger: Ledger) -> bytes:
    """Return the picture that a notebook displays for a ledger."""
    return _png(draw_waterfall(ledger, Canvas(use_pyplot=False)))


def generation_png(generation: Generation) -> bytes | None:
    """Return the picture that a notebook displays for a generation, or None if it cannot be drawn."""
    try:
        return _png(draw_generation(generation, Canvas(use_pyplot=False)))
    except Error:
        return None


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()
