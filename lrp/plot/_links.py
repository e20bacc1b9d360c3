"""Choose the strongest pairs of parts, and draw each as a curve between them."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from lrp.plot._colours import ColourScale

_FAINTEST = 0.03  # of the strongest link; a weaker one would be white
_NARROWEST = 1  # points
_WIDEST = 5.5


class Links(NamedTuple):
    """Links holds the part of a, the part of b and the relevance of each drawn pair, from the weakest up."""

    of_a: np.ndarray
    of_b: np.ndarray
    relevance: np.ndarray


def strongest(pairs: np.ndarray, top: int) -> Links:
    """Return at most `top` links for a matrix of a's parts by b's."""
    sizes = abs(pairs).ravel()
    places = np.argsort(sizes)[-top:]
    places = places[sizes[places] > _FAINTEST * sizes.max(initial=0)]
    of_a, of_b = np.unravel_index(places, pairs.shape)
    return Links(of_a, of_b, pairs[of_a, of_b])


class LinkScale(NamedTuple):
    """A LinkScale says how relevance becomes a link's colour, and which relevance makes the widest link."""

    colours: ColourScale
    widest: float


def draw_links(ax: Axes, curves: np.ndarray, relevance: np.ndarray, scale: LinkScale) -> None:
    """Draw cubic Bézier curves, which are links x 4 control points x 2."""
    codes = [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4]
    strengths = np.minimum(abs(relevance) / scale.widest, 1)
    widths = _NARROWEST + (_WIDEST - _NARROWEST) * strengths
    colours = scale.colours.colours(relevance)
    colours[:, 3] = np.minimum(0.3 + 3 * strengths, 1)  # a weak link is nearly white, and would shine on a dark image
    for curve, colour, width in zip(curves, colours, widths, strict=True):
        link = PathPatch(Path(curve, codes), fill=False, edgecolor=colour, linewidth=width, capstyle="round", zorder=3)
        ax.add_artist(link)


def s_curves(starts: np.ndarray, ends: np.ndarray, axis: int) -> np.ndarray:
    """Return the curves that leave their starts and reach their ends in the direction of one axis."""
    half_way = (ends - starts) * np.eye(2)[axis] / 2
    return np.stack([starts, starts + half_way, ends - half_way, ends], axis=1)


def arches(starts: np.ndarray, ends: np.ndarray, lift: float) -> np.ndarray:
    """Return the curves that bend aside by a share of their width, so that those in one row do not hide each other."""
    step = (ends - starts) / 3
    bend = 3 * lift * step[:, :1] * np.array([0, 1])
    return np.stack([starts, starts + step + bend, ends - step + bend, ends], axis=1)
