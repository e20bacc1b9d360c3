"""Draw many rows of a table at once, as a beeswarm plot."""

from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize
from matplotlib.figure import Figure

from lrp._base.errors import Error
from lrp._base.options import checked_count
from lrp._results import Explanation, for_one_target
from lrp._results.tables import Table, as_table
from lrp.plot._colour_bar import COLOUR_BAR_HEIGHT, add_colour_bar
from lrp.plot._colours import checked_colormap
from lrp.plot._figure import Canvas, SizeInInches, Title, figure_of, label_bars
from lrp.plot._input_colours import stretched
from lrp.plot._inputs import as_explanation, has_strings
from lrp.plot._labels import ClassNames, checked_names, printable, shortened, target_name

_MAX_CATEGORIES = 5  # lines for one column of strings
_MAX_VECTOR_DOTS = 5000  # beyond them, a PDF or SVG holds the dots as pixels


class _Swarm(NamedTuple):
    """A _Swarm is one line of the plot, with a dot for each sample."""

    label: str
    relevance: np.ndarray
    levels: np.ndarray  # each dot's input from 0 for low to 1 for high, or NaN for grey


def summary(
    explanation: Explanation | np.ndarray,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: ClassNames | None = None,
    top: int = 15,
    cmap: str | Colormap = "viridis",
    ax: Axes | None = None,
    figsize: SizeInInches | None = None,
    title: Title = None,
    colorbar: bool | None = None,
) -> Figure:
    """Draw a line for each feature of a table, with a dot for each sample at its relevance, coloured by its value.

    The `top` features with the largest mean absolute relevance come first, and the rest are summed into one line.
    A column of strings gets a line for each of the values that hold most relevance.
    All samples must have one target; only a binary model's may have both, and then all dots speak for class 1.
    The other options are those of `heatmap`.
    """
    canvas = Canvas(ax=ax, figsize=figsize, title=title, colorbar=colorbar)
    explanation = as_explanation(explanation)
    if explanation.tokens is not None:
        raise Error("The positions of texts are no columns of a table. Use `explanation.words()` or `plot()`.")
    explanation = for_one_target(explanation)
    swarms = _swarms(_checked_table(explanation, feature_names), checked_count("top", top))
    caption = _caption(explanation, class_names)
    colours = ScalarMappable(Normalize(0, 1), checked_colormap(cmap).with_extremes(bad="0.5"))
    has_colour_bar = canvas.wants_colour_bar and any(np.isfinite(swarm.levels).any() for swarm in swarms)

    height = 1 + 0.32 * len(swarms)
    if has_colour_bar:
        height += COLOUR_BAR_HEIGHT
    ax = canvas.one_axes((7.5, height))
    _draw_dots(ax, swarms, colours, sample_count=len(explanation))
    label_bars(ax, [swarm.label for swarm in swarms], "relevance")
    canvas.add_title(ax, caption)
    if has_colour_bar:
        bar = add_colour_bar([ax], colours)
        bar.set_ticks([0, 1], labels=["low", "high"])
        bar.set_label("value of the feature", labelpad=1)
    return figure_of(ax)


def _checked_table(explanation: Explanation, feature_names: Sequence[str] | None) -> Table:
    table = as_table(explanation.relevance, explanation.inputs, explanation.features)
    if feature_names is not None:
        table = table._replace(names=checked_names("feature_names", feature_names, len(table.names)))
    if not np.isfinite(table.relevance).all():
        raise Error("The relevance has NaN or infinite values, which a picture would hide. Leave those samples out.")
    return table


def _draw_dots(ax: Axes, swarms: list[_Swarm], colours: ScalarMappable, sample_count: int) -> None:
    """Draw each swarm's dots around its line, scattered further where they are crowded."""
    random = np.random.default_rng(0)
    dot_area = np.clip(400 / np.sqrt(sample_count), 2, 16)
    as_pixels = sample_count * len(swarms) > _MAX_VECTOR_DOTS
    for line, swarm in enumerate(swarms):
        dot_count = len(swarm.relevance)
        order = random.permutation(dot_count)  # or the last rows of a sorted table would cover the others
        heights = line + 0.38 * _crowding(swarm.relevance) * random.uniform(-1, 1, dot_count)
        ax.scatter(
            swarm.relevance[order],
            heights[order],
            s=dot_area,
            c=colours.to_rgba(swarm.levels[order]),
            linewidths=0,
            rasterized=as_pixels,
            zorder=3,
        )


def _swarms(table: Table, top: int) -> list[_Swarm]:
    """Return the swarms of the `top` strongest features, and one for the sum of the others."""
    order = np.argsort(-np.abs(table.relevance).mean(0), kind="stable")
    if len(order) == top + 1:  # a sum of one feature would save no line
        top += 1
    strongest, others = np.split(order, [top])
    swarms = []
    for column in strongest:
        name = shortened(printable(table.names[column]), 40)
        relevance = table.relevance[:, column]
        values = None if table.values is None else table.values[:, column]
        if values is None:
            swarms.append(_grey_swarm(name, relevance))
        elif has_strings(values):
            swarms.extend(_swarms_by_category(name, relevance, values))
        else:
            swarms.append(_Swarm(name, relevance, _levels(values)))
    if others.size:
        swarms.append(_grey_swarm(f"sum of {others.size} others", table.relevance[:, others].sum(1)))
    return swarms


def _swarms_by_category(name: str, relevance: np.ndarray, values: np.ndarray) -> list[_Swarm]:
    """Return a swarm for each of the strings that hold most of a column's relevance, and one for all others."""
    strings = [value if isinstance(value, bytes) else str(value) for value in values]
    categories = list(dict.fromkeys(strings))
    code_of = {category: code for code, category in enumerate(categories)}
    codes = np.array([code_of[string] for string in strings])

    strongest = np.argsort(-np.bincount(codes, weights=np.abs(relevance)), kind="stable")
    if len(categories) > _MAX_CATEGORIES:
        strongest = strongest[: _MAX_CATEGORIES - 1]  # the last line is for the others
    swarms = []
    for code in strongest:
        swarms.append(_grey_swarm(f"{name} = {shortened(printable(categories[code]))}", relevance[codes == code]))
    other_count = len(categories) - len(strongest)
    if other_count:
        swarms.append(_grey_swarm(f"{name}: {other_count} other values", relevance[~np.isin(codes, strongest)]))
    return swarms


def _grey_swarm(label: str, relevance: np.ndarray) -> _Swarm:
    return _Swarm(label, relevance, levels=np.full(len(relevance), np.nan))


def _levels(values: np.ndarray) -> np.ndarray:
    """Scale a feature's values to between 0 and 1. What is not a finite number becomes NaN.

    The scale runs from the 5th to the 95th percentile, so that outliers leave colours for the rest, unless those two
    are equal.
    """
    if values.dtype == object:
        values = np.array([value if isinstance(value, Real | np.bool_) else np.nan for value in values])
    levels = np.full(len(values), np.nan)
    is_known = np.isfinite(values)
    if is_known.any():
        numbers = values[is_known].astype(float)
        low, high = np.percentile(numbers, [5, 95])
        if low < high:
            numbers = numbers.clip(low, high)
        levels[is_known] = stretched(numbers)
    return levels


def _crowding(relevance: np.ndarray) -> np.ndarray:
    """Return how many dots lie near each one, from 0 for a lone dot to 1 for the most.

    A histogram keeps the time linear in the number of dots.
    """
    bin_count = min(100, 2 * np.sqrt(len(relevance)))
    bin_of_dot = (stretched(relevance.astype(float)) * bin_count).astype(int)
    neighbours = np.bincount(bin_of_dot)[bin_of_dot] - 1
    return neighbours / max(neighbours.max(), 3)


def _caption(explanation: Explanation, class_names: ClassNames | None) -> str:
    """Return a caption such as "target 1, 200 samples, base 0.1", with those parts that are known."""
    target = int(explanation.target[0])
    # A regression with one unit has no class, and its target is always 0.
    has_classes = explanation.head != "regression" or class_names is not None or target > 0
    parts = []
    if target >= 0 and has_classes:
        parts.append(target_name(target, explanation.head, class_names))
    parts.append("1 sample" if len(explanation) == 1 else f"{len(explanation)} samples")
    if explanation.base is not None:
        mean_base = np.mean(explanation.base)
        is_shared = np.allclose(explanation.base, mean_base, rtol=1e-4)
        parts.append(f"{'base' if is_shared else 'mean base'} {mean_base:.3g}")
    return ", ".join(parts)
