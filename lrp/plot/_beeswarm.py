"""Draw many rows of a table at once, with a line for each feature and a dot for each sample."""

from numbers import Real
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize

from lrp._results.layout import has_strings
from lrp._results.tables import Table
from lrp.plot._colour_bar import add_colour_bar
from lrp.plot._figure import label_bars
from lrp.plot._input_colours import stretched
from lrp.plot._labels import printable, shortened

_MAX_CATEGORIES = 5  # lines for one column of strings
_MAX_VECTOR_DOTS = 5000  # beyond them, a PDF or SVG holds the dots as pixels


class _Swarm(NamedTuple):
    """A _Swarm is one line of the plot, with a dot for each sample."""

    label: str
    relevance: np.ndarray
    levels: np.ndarray  # each dot's input from 0 for low to 1 for high, or NaN for grey


class Beeswarm:
    """A Beeswarm has a line for each of a table's `top` strongest features, and one for the sum of the others.

    Attributes:
        height: the inches that it needs, without a colour bar.
        has_colours: whether any dot shows its feature's value.
    """

    def __init__(self, table: Table, top: int, cmap: Colormap) -> None:
        self._swarms = _swarms(table, top)
        self._sample_count = len(table.relevance)
        self._colours = ScalarMappable(Normalize(0, 1), cmap.with_extremes(bad="0.5"))
        self.height = 1 + 0.32 * len(self._swarms)
        self.has_colours = any(np.isfinite(swarm.levels).any() for swarm in self._swarms)

    def draw(self, ax: Axes, measure: str) -> None:
        _draw_dots(ax, self._swarms, self._colours, self._sample_count)
        label_bars(ax, [swarm.label for swarm in self._swarms], f"{measure}: right speaks for, left against")

    def add_colour_bar(self, ax: Axes, label: str) -> None:
        bar = add_colour_bar([ax], self._colours)
        bar.set_ticks([0, 1], labels=["low", "high"])
        bar.set_label(label, labelpad=1)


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
