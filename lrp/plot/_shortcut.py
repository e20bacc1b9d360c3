"""Draw the proof of a shortcut: samples that carry a part, and others before and after it is pasted into them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from lrp.plot._figure import PLAIN_TEXT, Canvas, SizeInInches
from lrp.plot._input_colours import stretched, true_colours
from lrp.plot._labels import shortened

_MARKED = "#d95700"  # the part, and the answers that it has changed
_ROW_NAMES = ("Carriers", "Other classes", "With the part\npasted in")
_MAX_TRACES = 6
_LINE_WIDTH = 30  # characters
_LINES = 5


@dataclass(frozen=True)
class ArrayTile:
    """An ArrayTile is an "image", "signal", "volume" or "video" with its channels last, and the box of a part."""

    kind: str
    values: np.ndarray
    box: tuple[slice, ...]
    is_outlined: bool


@dataclass(frozen=True)
class TextTile:
    """A TextTile is the words of a text, or the cells of a table's row.

    Attributes:
        outlined: the index of the part among them, if it is there.
        middle: the index around which they are shown, if there is no room for all.
    """

    pieces: Sequence[str]
    outlined: int | None
    middle: int = 0
    has_line_for_each: bool = False


Tile = ArrayTile | TextTile


@dataclass(frozen=True)
class Exhibit:
    """An Exhibit is one column of the picture: a carrier, and a host before and after it got that carrier's part."""

    carrier: Tile
    before: Tile
    after: Tile
    carrier_row: int
    answer_before: str
    answer_after: str
    has_turned: bool


def example_count(tile: Tile) -> int:
    """Return how many tiles like this one fit side by side."""
    return 8 if _is_picture(tile) else 4


def draw_shortcut(
    exhibits: Sequence[Exhibit], sentence: str, canvas: Canvas, *, mean: ArrayLike | None, std: ArrayLike | None
) -> Figure:
    """Draw a column for each exhibit. The sentence is the title, unless the canvas has another."""
    (title,) = canvas.titles([sentence])
    columns = [_in_common_units(exhibit, mean, std) for exhibit in exhibits]
    width, height = _tile_size(exhibits[0].carrier)
    figure = canvas.new_figure((0.5 + width * len(exhibits), 0.3 + 3 * (height + 0.25)))
    if title:
        figure.suptitle(title, fontweight="bold", **PLAIN_TEXT)
    axes = figure.subplots(3, len(exhibits), squeeze=False)
    for exhibit, tiles, column_axes in zip(exhibits, columns, axes.T, strict=True):
        captions = (f"sample {exhibit.carrier_row}", exhibit.answer_before, exhibit.answer_after)
        for ax, tile, caption in zip(column_axes, tiles, captions, strict=True):
            _draw_tile(ax, tile)
            ax.set_title(_fitted_caption(caption, int(14 * width)), fontsize="small", pad=3, **PLAIN_TEXT)
        if exhibit.has_turned:
            column_axes[-1].title.set_color(_MARKED)
    for ax, name in zip(axes[:, 0], _ROW_NAMES, strict=True):
        ax.set_ylabel(name, fontsize="small")
    return figure


def _is_picture(tile: Tile) -> bool:
    return isinstance(tile, ArrayTile) and tile.kind != "signal"


def _tile_size(tile: Tile) -> SizeInInches:
    return (1.2, 1.15) if _is_picture(tile) else (2.4, 1.1)


def _fitted_caption(caption: str, length: int) -> str:
    """Shorten a class's name, and keep the number after it."""
    name, _, number = caption.rpartition(" ")
    return f"{shortened(name, length - len(number))} {number}"


def _in_common_units(exhibit: Exhibit, mean: ArrayLike | None, std: ArrayLike | None) -> list[Tile]:
    """Return an exhibit's tiles with values from 0 to 1. They are scaled together, so that the part looks the same."""
    tiles = [exhibit.carrier, exhibit.before, exhibit.after]
    arrays = [_slice_through_part(tile) for tile in tiles if isinstance(tile, ArrayTile)]
    if not arrays:
        return tiles
    together = np.concatenate([tile.values for tile in arrays]).astype(float)
    if arrays[0].kind == "signal":
        scaled = stretched(together, axis=0)
    else:
        scaled = true_colours(together, mean, std)
    return [replace(tile, values=values) for tile, values in zip(arrays, np.split(scaled, len(arrays)), strict=True)]


def _slice_through_part(tile: ArrayTile) -> ArrayTile:
    """Return the image through the part's middle: a video's frame, or a volume's slice across the longest side."""
    if tile.kind not in ("volume", "video"):
        return tile
    sides = [side.stop - side.start for side in tile.box[:3]]
    axis = 0 if tile.kind == "video" else int(np.argmax(sides))
    plane = tile.values.take(tile.box[axis].start + sides[axis] // 2, axis)
    return replace(tile, kind="image", values=plane, box=tile.box[:axis] + tile.box[axis + 1 :])


def _draw_tile(ax: Axes, tile: Tile) -> None:
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(color="0.75", linewidth=0.6)
    if isinstance(tile, TextTile):
        _draw_text(ax, tile)
    elif tile.kind == "signal":
        _draw_signal(ax, tile)
    else:
        height, width, _ = tile.values.shape
        ax.imshow(tile.values, aspect="equal" if 1 / 4 <= width / height <= 4 else "auto")
        if tile.is_outlined:
            _outline(ax, down=tile.box[0], across=tile.box[1])


def _draw_signal(ax: Axes, tile: ArrayTile) -> None:
    """Draw a trace for each of the few sensors from the part's on."""
    steps, sensors = tile.values.shape
    first = max(0, min(tile.box[1].start, sensors - _MAX_TRACES))
    shown = np.arange(first, min(sensors, first + _MAX_TRACES))
    ax.plot(shown + 0.4 - 0.8 * tile.values[:, shown], color="0.15", linewidth=0.7)
    ax.set(xlim=(-0.5, steps - 0.5), ylim=(shown[-1] + 0.5, first - 0.5))
    if tile.is_outlined:
        margin = steps / 100  # so that the outline does not hide a spike
        across = slice(tile.box[0].start - margin, tile.box[0].stop + margin)
        _outline(ax, down=slice(tile.box[1].start, min(tile.box[1].stop, shown[-1] + 1)), across=across)


def _draw_text(ax: Axes, tile: TextTile) -> None:
    """Draw the few lines around the part."""
    places = _break_into_lines(tile)
    first_line = 0
    if places:
        middle_line, _ = places[min(tile.middle, len(places) - 1)]
        last_line, _ = places[-1]
        first_line = max(0, min(middle_line - _LINES // 2, last_line + 1 - _LINES))
    ax.set(xlim=(-0.6, _LINE_WIDTH + 0.6), ylim=(first_line + _LINES - 0.3, first_line - 0.7))
    for index, (line, left) in enumerate(places):
        if first_line <= line < first_line + _LINES:
            text = shortened(tile.pieces[index], _LINE_WIDTH)
            label = ax.text(left, line, text, family="monospace", fontsize=8, va="center", clip_on=True, **PLAIN_TEXT)
            if index == tile.outlined:
                label.set_bbox({"facecolor": "none", "edgecolor": _MARKED, "linewidth": 1.5, "pad": 1.5})


def _break_into_lines(tile: TextTile) -> list[tuple[int, int]]:
    """Return the line of each piece, and the number of characters before it in that line."""
    places = []
    line = 0
    left = 0
    for piece in tile.pieces:
        if left and (tile.has_line_for_each or left + len(piece) > _LINE_WIDTH):
            line += 1
            left = 0
        places.append((line, left))
        left += len(piece) + 1
    return places


def _outline(ax: Axes, *, down: slice, across: slice) -> None:
    corner = (across.start - 0.5, down.start - 0.5)
    width = across.stop - across.start
    height = down.stop - down.start
    ax.add_patch(
        Rectangle(corner, width, height, fill=False, edgecolor=_MARKED, linewidth=1.3, clip_on=False, zorder=3)
    )
