"""Many rows of a table at once: a beeswarm."""

import heapq
from collections.abc import Iterator, Sequence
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
from lrp.plot._colours import colormap, stretched
from lrp.plot._figure import Canvas, Size, Title, bar_below, figure_of, label_bars
from lrp.plot._panels import ClassNames, as_explanation, target_name
from lrp.plot._picture import are_strings, checked_names, printable, shortened

MAX_CATEGORIES = 5  # lines for one column of strings
MAX_VECTOR_DOTS = 5000  # beyond them, a PDF or SVG holds the dots as pixels


class Swarm(NamedTuple):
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
    figsize: Size | None = None,
    title: Title = None,
    colorbar: bool | None = None,
) -> Figure:
    """Draw a line for each feature of a table, with a dot for each sample at its relevance, coloured by its value.

    The `top` features with the largest mean absolute relevance come first, and the rest are summed into one line.
    A column of strings gets a line for each of the values that hold most relevance.
    All samples must have one target; only a binary model's may have both, and then all dots speak for class 1.
    The other options are those of `heatmap`.
    """
    canvas, explanation = Canvas(ax, figsize, title, colorbar), as_explanation(explanation)
    if explanation.tokens is not None:
        raise Error("The positions of texts are no columns of a table. Use `explanation.words()` or `plot()`.")
    explanation = for_one_target(explanation)
    table = as_table(explanation.relevance, explanation.inputs, explanation.features)
    if feature_names is not None:
        table = table._replace(names=checked_names("feature_names", feature_names, len(table.names)))
    if not np.isfinite(table.relevance).all():
        raise Error("The relevance has NaN or infinite values, which a picture would hide. Leave those samples out.")
    swarms, caption = list(_swarms(table, checked_count("top", top))), _caption(explanation, class_names)
    colours = ScalarMappable(Normalize(0, 1), colormap(cmap).with_extremes(bad="0.5"))
    has_bar = canvas.wants_colour_bar and any(np.isfinite(swarm.levels).any() for swarm in swarms)

    ax = canvas.one_axes((7.5, 1 + 0.32 * len(swarms) + 0.7 * has_bar))
    random = np.random.default_rng(0)
    area = np.clip(400 / np.sqrt(len(explanation)), 2, 16)
    many = len(explanation) * len(swarms) > MAX_VECTOR_DOTS
    for line, (_, relevance, levels) in enumerate(swarms):
        order = random.permutation(len(relevance))  # or the last rows of a sorted table would cover the others
        heights = line + 0.38 * _crowding(relevance) * random.uniform(-1, 1, len(relevance))
        dots = colours.to_rgba(levels[order])
        ax.scatter(relevance[order], heights[order], area, dots, linewidths=0, rasterized=many, zorder=3)
    label_bars(ax, [swarm.label for swarm in swarms], "relevance")
    canvas.entitle(ax, caption)
    if has_bar:
        bar = bar_below([ax], colours)
        bar.set_ticks([0, 1], labels=["low", "high"])
        bar.set_label("value of the feature", labelpad=1)
    return figure_of(ax)


def _swarms(table: Table, top: int) -> Iterator[Swarm]:
    order = np.argsort(-np.abs(table.relevance).mean(0), kind="stable")
    shown, rest = np.split(order, [top if len(order) > top + 1 else len(order)])
    for column in shown:
        name, relevance = shortened(printable(table.names[column]), 40), table.relevance[:, column]
        if table.values is None:
            yield _grey(name, relevance)
        elif are_strings(values := table.values[:, column]):
            yield from _by_category(name, relevance, values)
        else:
            yield Swarm(name, relevance, _levels(values))
    if rest.size:
        yield _grey(f"sum of {rest.size} others", table.relevance[:, rest].sum(1))


def _by_category(name: str, relevance: np.ndarray, values: np.ndarray) -> Iterator[Swarm]:
    codes: dict[str | bytes, int] = {}
    coded = np.array([codes.setdefault(x if isinstance(x, bytes) else str(x), len(codes)) for x in values])
    words, totals = list(codes), np.bincount(coded, np.abs(relevance))
    shown = heapq.nlargest(MAX_CATEGORIES - (len(words) > MAX_CATEGORIES), range(len(words)), key=totals.item)
    for code in shown:
        yield _grey(f"{name} = {shortened(printable(words[code]))}", relevance[coded == code])
    if others := len(words) - len(shown):
        yield _grey(f"{name}: {others} other values", relevance[~np.isin(coded, shown)])


def _grey(label: str, relevance: np.ndarray) -> Swarm:
    return Swarm(label, relevance, np.full(len(relevance), np.nan))


def _levels(values: np.ndarray) -> np.ndarray:
    """From the 5th to the 95th percentile, so that outliers leave colours for the rest, unless those two are equal."""
    if values.dtype == object:
        values = np.array([value if isinstance(value, Real | np.bool_) else np.nan for value in values])
    levels = np.full(len(values), np.nan)
    if (known := np.isfinite(values)).any():
        low, high = np.percentile(numbers := values[known].astype(float), [5, 95])
        levels[known] = stretched(numbers.clip(low, high) if low < high else numbers)
    return levels


def _crowding(relevance: np.ndarray) -> np.ndarray:
    """How many dots lie near each, from 0 for a lone one to 1 for the most. A histogram keeps this linear."""
    bins = (stretched(relevance.astype(float)) * min(100, 2 * np.sqrt(len(relevance)))).astype(int)
    neighbours = np.bincount(bins)[bins] - 1
    return neighbours / max(neighbours.max(), 3)


def _caption(explanation: Explanation, class_names: ClassNames | None) -> str:
    parts, target = [f"{len(explanation)} sample{'s' * (len(explanation) > 1)}"], int(explanation.target[0])
    if target > 0 or (target == 0 and (class_names is not None or explanation.head != "regression")):
        parts.insert(0, target_name(target, explanation.head, class_names))
    if explanation.base is not None:
        is_shared = np.allclose(explanation.base, mean := np.mean(explanation.base), rtol=1e-4)
        parts.append(f"{'base' if is_shared else 'mean base'} {mean:.3g}")
    return ", ".join(parts)
