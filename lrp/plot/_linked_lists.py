"""Draw the words of two texts, or the features of two rows of a table, as two lists with links between them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from lrp._base import nest
from lrp._base.errors import Error
from lrp._results import Explanation, Parts, Span
from lrp._results.tables import as_table
from lrp.plot._colours import ColourScale, text_colour_on
from lrp.plot._figure import PLAIN_TEXT
from lrp.plot._labels import checked_names, printable, shortened, value_label
from lrp.plot._links import LinkScale, draw_links, s_curves, strongest

_MOST_ROWS = 40  # of a longer list, only the entries with links are shown
_ROW_INCHES = 0.25
_LETTER_INCHES = 0.085
_LINK_INCHES = 1.7

TokenLookup = Callable[[int], str | bytes]


class Entries(NamedTuple):
    """Entries holds the lines of one list: a label and a relevance for each, and the first of its parts."""

    labels: list[str]
    relevance: np.ndarray
    starts: list[int]


def entries_of(
    sample: Explanation, parts: Parts, tokens: TokenLookup | None, feature_names: Sequence[str] | None
) -> Entries:
    """Return the list for an explanation of one sample."""
    maps = {name: nest.named(sample.relevance)[name].reshape(1, -1) for name in parts.inputs}
    values = {name: np.reshape(nest.named(sample.inputs)[name], (1, -1)) for name in parts.inputs}
    if parts.kind == "table":
        return _features(maps, values, sample.features if feature_names is None else feature_names)

    relevance = np.sum(list(maps.values()), axis=0)[0]
    if sample._spans is not None:  # noqa: SLF001
        (spans,) = sample._spans  # noqa: SLF001
    else:
        (ids,) = values.get("token_ids", values[parts.inputs[0]])
        spans = _spans_of_ids(ids, tokens)
    labels = [printable(span.word) or "[padding]" for span in spans]
    starts = [span.start for span in spans]
    end = spans[-1].stop if spans else 0
    if end < parts.count:
        labels.append("[padding]")
        starts.append(end)
    return Entries(labels, np.add.reduceat(relevance, starts), starts)


def _features(maps: dict[str, np.ndarray], values: dict[str, np.ndarray], names: Sequence[str] | None) -> Entries:
    # A text among the inputs is one value, but has a relevance for each of its tokens.
    has_values = all(values[name].shape == maps[name].shape for name in maps)
    table = as_table(maps, values if has_values else None, features=None)
    labels = table.names if names is None else checked_names("feature_names", names, len(table.names))
    labels = [shortened(printable(label), 22) for label in labels]
    if table.values is not None:
        labels = [f"{label} = {value_label(value, 3)}" for label, value in zip(labels, table.values[0], strict=True)]
    return Entries(labels, table.relevance[0], list(range(len(labels))))


def _spans_of_ids(ids: np.ndarray, tokens: TokenLookup | None) -> list[Span]:
    if tokens is None:
        return [Span(value_label(token, 10), place, place + 1) for place, token in enumerate(ids)]
    if not callable(tokens):
        raise Error("One list of `tokens` cannot name those of both a and b. Pass a function from id to token.")
    return [Span(printable(tokens(int(token))), place, place + 1) for place, token in enumerate(ids)]


class LinkedLists:
    """LinkedLists shows a's entries on the left and b's on the right, each shaded by its own relevance.

    Attributes:
        coloured: all values that the colour scale has to cover.
    """

    def __init__(self, left: Entries, right: Entries, pairs: np.ndarray, top: int) -> None:
        by_entry = np.add.reduceat(np.add.reduceat(pairs, left.starts, axis=0), right.starts, axis=1)
        self.links = strongest(by_entry, top)
        self.coloured = np.concatenate([self.links.relevance, left.relevance, right.relevance])
        self._left = _Column("a", left, abs(by_entry).sum(axis=1) > 0, self.links.of_a)
        self._right = _Column("b", right, abs(by_entry).sum(axis=0) > 0, self.links.of_b)
        self._rows = max(len(self._left.shown), len(self._right.shown))
        self._margin = _LETTER_INCHES * (2 + max(self._left.letters, self._right.letters))
        self.size = (_LINK_INCHES + 2 * self._margin, _ROW_INCHES * (self._rows + 1))

    def draw(self, ax: Axes, scale: LinkScale) -> None:
        self._left.draw(ax, scale.colours, x=-0.12, align="right")
        self._right.draw(ax, scale.colours, x=_LINK_INCHES + 0.12, align="left")
        starts = self._left.ends_of(self.links.of_a, x=0)
        ends = self._right.ends_of(self.links.of_b, x=_LINK_INCHES)
        draw_links(ax, s_curves(starts, ends, axis=0), self.links.relevance, scale)
        ax.set(xlim=(-self._margin, _LINK_INCHES + self._margin), ylim=(self._rows - 0.5, -1.5))
        ax.set_axis_off()


class _Column:
    """A _Column is one of the two lists. `shown` has the numbers of the entries that get a row."""

    def __init__(self, name: str, entries: Entries, is_paired: np.ndarray, linked: np.ndarray) -> None:
        self.entries = entries
        count = _count_without_padding(entries, is_paired)
        self.shown = np.arange(count)
        self._heading = name
        if count > _MOST_ROWS:
            self.shown = np.unique(linked)
            self._heading = f"{name}, {len(self.shown)} of {count}"
        self._labels = [shortened(entries.labels[entry], 34) for entry in self.shown]
        self.letters = max(map(len, [self._heading, *self._labels]))

    def ends_of(self, entries: np.ndarray, x: float) -> np.ndarray:
        return np.stack([np.full(len(entries), x), np.searchsorted(self.shown, entries)], axis=1)

    def draw(self, ax: Axes, shades: ColourScale, x: float, align: str) -> None:
        ax.text(x, -1, self._heading, ha=align, va="center", color="0.4", **PLAIN_TEXT)
        colours = shades.colours(self.entries.relevance[self.shown])
        for row, (label, colour) in enumerate(zip(self._labels, colours, strict=True)):
            box = {"facecolor": colour, "linewidth": 0, "boxstyle": "square,pad=0.2"}
            ax.text(x, row, label, ha=align, va="center", color=text_colour_on(colour), bbox=box, **PLAIN_TEXT)


def _count_without_padding(entries: Entries, is_paired: np.ndarray) -> int:
    """Leave out the padding at the end, if it has no relevance. Among ids, that is one which is repeated there."""
    labels = entries.labels
    count = len(labels)
    while count and labels[count - 1] == labels[-1] and not is_paired[count - 1] and not entries.relevance[count - 1]:
        count -= 1
    is_padding = labels[-1] == "[padding]" or len(labels) - count > 1
    return count if is_padding else len(labels)
