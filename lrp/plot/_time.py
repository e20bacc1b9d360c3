"""The axis of time, and the small charts that lie along the edges of a picture."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

from lrp._base.errors import Error
from lrp._base.options import checked_positive
from lrp.plot._colours import ColourScale

_MAX_BANDS = 500  # narrower bands would fall between the pixels
_MAX_BARS = 80  # more are drawn without gaps


@dataclass(frozen=True)
class TimeAxis:
    """A TimeAxis places a signal's steps. Where they are too many, neighbours share a band.

    Attributes:
        times: where each step lies.
        band_starts: the first step of each band.
        band_edges: where the bands start and end.
        counts_steps: whether the unit is a step, so that ticks are whole numbers.
    """

    times: np.ndarray
    band_starts: np.ndarray
    band_edges: np.ndarray
    label: str
    counts_steps: bool

    @classmethod
    def of(cls, steps: int, sampling_rate: float | None = None, lags: bool = False) -> Self:
        """Return the axis for so many steps. With `lags`, the last is at −1, one step before what is forecast."""
        if not isinstance(lags, bool | np.bool_):
            raise Error(f"`lags` is {lags!r}. Pass True or False.")
        rate = 1 if sampling_rate is None else checked_positive("sampling_rate", sampling_rate)
        if sampling_rate is None:
            label = "lag in time steps (\N{MINUS SIGN}1 is the latest)" if lags else "time step"
        else:
            label = "lag: time from now (s)" if lags else "time (s)"
        first = -steps if lags else 0
        band_starts = np.arange(0, steps, math.ceil(steps / _MAX_BANDS))
        edges = np.append(band_starts, steps) + first - 0.5
        return cls((np.arange(steps) + first) / rate, band_starts, edges / rate, label, sampling_rate is None)

    def in_bands(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of steps x anything in each band."""
        widths = np.diff(self.band_starts, append=len(values))
        return np.add.reduceat(values, self.band_starts) / widths[:, None]

    def label_axis(self, ax: Axes) -> None:
        ax.set_xlim(self.band_edges[0], self.band_edges[-1])
        ax.set_xlabel(self.label)
        if self.counts_steps:
            in_dozens = len(self.times) % 12 == 0  # months and hours
            spacings = [1, 1.2, 2.4, 3, 6, 10] if in_dozens else [1, 2, 5, 10]
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=spacings, min_n_ticks=1))


def signed_parts(relevance: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """Return the sums of the positive and of the negative relevance in a last axis, so that they do not cancel."""
    return np.stack([relevance.clip(min=0).sum(axis), relevance.clip(max=0).sum(axis)], axis=-1)


def draw_signed_parts(
    ax: Axes, edges: np.ndarray, parts: np.ndarray, scale: ColourScale, sideways: bool = False
) -> None:
    """Draw a bar for each band's positive part, and one the other way for its negative part."""
    widths = np.diff(edges)
    for values, colour in zip(parts.T, scale.sign_colours(np.array([1, -1])), strict=True):
        if len(values) > _MAX_BARS:
            orientation: Literal["horizontal", "vertical"] = "horizontal" if sideways else "vertical"
            ax.stairs(values, edges, orientation=orientation, fill=True, fc=colour, ec=colour, linewidth=0.5)
        else:
            draw_bars = ax.barh if sideways else ax.bar
            draw_bars(edges[:-1] + widths / 2, values, 0.8 * widths, color=colour)
    draw_zero = ax.axvline if sideways else ax.axhline
    draw_zero(0, color="0.5", linewidth=0.6)
    ax.spines[["top", "right"]].set_visible(False)


def add_chart_above(ax: Axes, share: float, gap: float = 0.03) -> Axes:
    """Return new axes in the top `share` of the room of `ax`, which keeps the rest but for a gap."""
    kept = 1 - share - gap
    _shrink(ax, height=kept)
    return ax.inset_axes((0, 1 + gap / kept, 1, share / kept))


def add_chart_beside(ax: Axes, share: float, gap: float = 0.02) -> Axes:
    """Return new axes in the right `share` of the room of `ax`, which keeps the rest but for a gap."""
    kept = 1 - share - gap
    _shrink(ax, width=kept)
    return ax.inset_axes((1 + gap / kept, 0, share / kept, 1))


@dataclass(frozen=True)
class _LowerLeftPart:
    """A _LowerLeftPart places axes in a part of their own room, wherever the figure's layout moves that."""

    width: float = 1
    height: float = 1

    def __call__(self, ax: object, renderer: RendererBase) -> Bbox:
        assert isinstance(ax, Axes)
        room = ax.get_position(original=True)
        return Bbox.from_bounds(room.x0, room.y0, room.width * self.width, room.height * self.height)


def _shrink(ax: Axes, width: float = 1, height: float = 1) -> None:
    before = ax.get_axes_locator()
    if not isinstance(before, _LowerLeftPart):
        before = _LowerLeftPart()
    ax.set_axes_locator(_LowerLeftPart(before.width * width, before.height * height))
