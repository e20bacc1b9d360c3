"""Draw a similarity: a panel for each pair of samples, with links between the parts that match."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from lrp._base.errors import Error
from lrp._base.options import checked_axis, checked_count, checked_positive
from lrp._results import Similarity, parts_of
from lrp.plot._colour_bar import COLOUR_BAR_HEIGHT, add_relevance_bar
from lrp.plot._colours import ColourScale, checked_colormap, robust_limit
from lrp.plot._figure import PLAIN_TEXT, Canvas, SizeInInches, Title, figure_of
from lrp.plot._linked_lists import LinkedLists, TokenLookup, entries_of
from lrp.plot._linked_patches import LinkedImages, LinkedSignals, patched, seen_along
from lrp.plot._links import LinkScale
from lrp.plot._show import grid, maps_png

_PAGE_WIDTH = 12.5  # inches
_TITLE_HEIGHT = 0.55  # inches
_MEASURES = {"cosine": "cosine", "dot": "dot product"}
# The options that only some kinds of sample take.
_KINDS_BY_OPTION = {
    "tokens": ("text",),
    "feature_names": ("table",),
    "mean": ("image", "volume"),
    "std": ("image", "volume"),
    "axis": ("volume",),
}

_Picture = LinkedLists | LinkedSignals | LinkedImages


@dataclass(frozen=True)
class _Options:
    """These are the keywords of `Similarity.plot`."""

    top: int = 20
    max_samples: int = 6
    tokens: TokenLookup | None = None
    feature_names: Sequence[str] | None = None
    mean: ArrayLike | None = None
    std: ArrayLike | None = None
    axis: int = 0
    ax: Axes | Sequence[Axes] | None = None
    figsize: SizeInInches | None = None
    title: Title = None
    colorbar: bool | None = None
    limit: float | None = None
    cmap: str | Colormap | None = None


def similarity(found: Similarity, options: Mapping[str, object]) -> Figure:
    """Draw the links of a cosine or a dot product, or the two maps of a distance. This is `Similarity.plot`."""
    parts = parts_of(found)
    if parts is None:
        return grid({"a": found.a, "b": found.b}, **options)
    kind = parts[0].kind
    known = [field.name for field in fields(_Options) if kind in _KINDS_BY_OPTION.get(field.name, (kind,))]
    unknown = options.keys() - set(known)
    if unknown:
        raise Error(f"`{min(unknown)}` is not an option for the pairs of a {kind}. Use any of {', '.join(known)}.")
    return _draw(found, _Options(**options), use_pyplot=True)  # type: ignore[arg-type]


def similarity_png(found: Similarity) -> bytes | None:
    """Return the picture that a notebook displays for a similarity, or None if it cannot be drawn."""
    if found.pairs is None:
        return maps_png({"a": found.a, "b": found.b}, max_samples=6)
    if not len(found):
        return None
    buffer = io.BytesIO()
    _draw(found, _Options(), use_pyplot=False).savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()


def _draw(found: Similarity, options: _Options, use_pyplot: bool) -> Figure:
    if not len(found):
        raise Error("The similarity has no samples. Select at least one.")
    canvas = Canvas(options.ax, options.figsize, options.title, options.colorbar, use_pyplot)
    cmap = checked_colormap(options.cmap)
    limit = None if options.limit is None else checked_positive("limit", options.limit)
    samples = list(found if options.ax is not None else found[: checked_count("max_samples", options.max_samples)])
    pictures = [_picture(sample, options) for sample in samples]

    headings = []
    titles = [_caption(sample, options) for sample in samples]
    if isinstance(options.title, str) and options.title and len(samples) > 1:
        headings.append(options.title)
    else:
        titles = canvas.titles(titles)
    if len(samples) < len(found):
        headings.append(f"The first {len(samples)} of {len(found)} samples")

    # All panels share one scale, or the weak links of unlike samples would look like matches.
    strongest_link = robust_limit(np.concatenate([each.links.relevance for each in pictures]), percentile=100)
    peak = robust_limit(np.concatenate([each.coloured for each in pictures]), percentile=100)
    scale = LinkScale(ColourScale(limit or peak, cmap), widest=limit or strongest_link)

    axes = _new_axes(canvas, pictures) if options.ax is None else _users_axes(options.ax, len(pictures))
    for ax, picture, title in zip(axes, pictures, titles, strict=True):
        picture.draw(ax, scale)
        ax.set_title(title, fontsize="medium", **PLAIN_TEXT)
    if canvas.wants_colour_bar:
        add_relevance_bar(axes, scale.colours, is_clipped=peak > scale.colours.limit, is_shared=True)
    figure = figure_of(axes[0])
    if headings:
        figure.suptitle("\n".join(headings), **PLAIN_TEXT)
    return figure


def _picture(sample: Similarity, options: _Options) -> _Picture:
    parts = parts_of(sample)
    assert parts is not None
    parts_a, parts_b = parts
    pairs = np.asarray(sample.pairs, float).reshape(parts_a.count, parts_b.count)
    top = checked_count("top", options.top)
    if parts_a.patch is None:
        entries_a = entries_of(sample.a, parts_a, options.tokens, options.feature_names)
        entries_b = entries_of(sample.b, parts_b, options.tokens, options.feature_names)
        return LinkedLists(entries_a, entries_b, pairs, top)

    left = patched(sample.a, parts_a)
    right = patched(sample.b, parts_b)
    if parts_a.kind == "signal":
        return LinkedSignals(left, right, pairs, top)
    if parts_a.kind == "volume":
        left, right, pairs = seen_along(checked_axis("axis", options.axis, left.values.shape[:3]), left, right, pairs)
    return LinkedImages(left, right, pairs, top, options.mean, options.std)


def _caption(sample: Similarity, options: _Options) -> str:
    """Say how much of the score the pairs hold, since biases take the rest."""
    pairs = np.asarray(sample.pairs)
    caption = f"{_MEASURES[sample.measure]} {sample.score[0]:.3g}, sum of all pairs {pairs.sum():.3g}"
    is_volume = pairs.ndim == 1 + 3 + 3
    return f"{caption}, seen along axis {options.axis}" if is_volume else caption


def _new_axes(canvas: Canvas, pictures: list[_Picture]) -> list[Axes]:
    """Make a figure with as many panels in a row as fit on a page."""
    width = max(3.7, *(picture.size[0] for picture in pictures))
    columns = min(len(pictures), max(1, int(_PAGE_WIDTH // width)))
    rows = math.ceil(len(pictures) / columns)
    columns = math.ceil(len(pictures) / rows)
    heights = [max(each.size[1] for each in pictures[row * columns : (row + 1) * columns]) for row in range(rows)]
    total_height = sum(heights) + rows * _TITLE_HEIGHT + COLOUR_BAR_HEIGHT * canvas.wants_colour_bar
    figure = canvas.new_figure((columns * (width + 0.15), total_height))
    cells = figure.add_gridspec(rows, columns, height_ratios=heights, wspace=0.1)
    return [figure.add_subplot(cells[place]) for place in range(len(pictures))]


def _users_axes(given: Axes | Sequence[Axes], count: int) -> list[Axes]:
    axes = list(np.asarray(given, object).flat)
    if len(axes) != count or not all(isinstance(ax, Axes) for ax in axes):
        raise Error(f"There are {count} pairs of samples to draw. Pass one Matplotlib axes for each as `ax`.")
    return cast(list[Axes], axes)
