"""Draw two signals, images or volumes, with links between their patches."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from lrp._base import nest
from lrp._results import Explanation, Parts
from lrp.plot._input_colours import stretched, true_colours
from lrp.plot._links import LinkScale, arches, draw_links, s_curves, strongest

_MOST_TRACES = 16  # a signal with more channels is drawn as a grey picture
_VEIL = 0.45  # of white, over the patches that have no link


class Patched(NamedTuple):
    """Patched holds one sample with its channels last, and the side of its patches."""

    values: np.ndarray
    patch: int

    @property
    def grid(self) -> tuple[int, ...]:
        """The number of patches along each axis."""
        return tuple(-(-length // self.patch) for length in self.values.shape[:-1])

    def corners(self, patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where the patches with these numbers start and where they stop, each as patches x axes."""
        starts = self.patch * np.stack(np.unravel_index(patches, self.grid), axis=1)
        return starts, np.minimum(starts + self.patch, self.values.shape[:-1])

    def centres(self, patches: np.ndarray) -> np.ndarray:
        return np.mean(self.corners(patches), axis=0)


def patched(sample: Explanation, parts: Parts) -> Patched:
    """Return the input of an explanation of one sample."""
    assert parts.patch is not None
    (values,) = nest.named(sample.inputs)[parts.inputs[0]].astype(float)
    values = np.moveaxis(values, parts.axes, range(len(parts.axes)))
    return Patched(values.reshape(*values.shape[: len(parts.axes)], -1), parts.patch)


class LinkedSignals:
    """LinkedSignals shows a above b, on one axis of time. Each channel is stretched over a row, alike in a and b."""

    size = (7.0, 2.8)

    def __init__(self, upper: Patched, lower: Patched, pairs: np.ndarray, top: int) -> None:
        self._upper = upper
        self._lower = lower
        self.links = strongest(pairs, top)
        self.coloured = self.links.relevance

    def draw(self, ax: Axes, scale: LinkScale) -> None:
        together = stretched(np.nan_to_num(np.concatenate([self._upper.values, self._lower.values])), axis=0)
        upper_traces, lower_traces = np.split(together, [len(self._upper.values)])
        _draw_signal(ax, upper_traces, self._upper.corners(np.unique(self.links.of_a)), bottom=2)
        _draw_signal(ax, lower_traces, self._lower.corners(np.unique(self.links.of_b)), bottom=0)
        starts = np.insert(self._upper.centres(self.links.of_a) - 0.5, 1, 2, axis=1)
        ends = np.insert(self._lower.centres(self.links.of_b) - 0.5, 1, 1, axis=1)
        draw_links(ax, s_curves(starts, ends, axis=1), self.links.relevance, scale)
        steps = max(len(upper_traces), len(lower_traces))
        ax.set(xlim=(-0.5, steps - 0.5), ylim=(0, 3), xlabel="time step", aspect="auto")
        ax.set_yticks([2.5, 0.5], ["a", "b"])
        ax.tick_params(left=False)
        ax.grid(False)
        ax.spines[["left", "top", "right"]].set_visible(False)


def _draw_signal(ax: Axes, traces: np.ndarray, linked: tuple[np.ndarray, np.ndarray], bottom: int) -> None:
    """Draw traces that run from 0 to 1 in a band of height 1, and mark the linked patches."""
    steps, channels = traces.shape
    if channels > _MOST_TRACES:
        ax.imshow(traces.T, cmap="gray_r", vmin=0, vmax=1, extent=(-0.5, steps - 0.5, bottom, bottom + 1))
    else:
        heights = (np.arange(channels)[::-1] + 0.1 + 0.8 * traces) / channels
        ax.plot(bottom + heights, color="0.1", linewidth=0.8)
    for (start,), (stop,) in zip(*linked, strict=True):
        ax.add_patch(Rectangle((start - 0.5, bottom), stop - start, 1, facecolor="0.5", edgecolor="white", alpha=0.2))


class LinkedImages:
    """LinkedImages shows a beside b. Patches without a link are paler, so that the linked ones stand out."""

    def __init__(
        self, left: Patched, right: Patched, pairs: np.ndarray, top: int, mean: ArrayLike | None, std: ArrayLike | None
    ) -> None:
        self._left = left._replace(values=true_colours(np.nan_to_num(left.values), mean, std))
        self._right = right._replace(values=true_colours(np.nan_to_num(right.values), mean, std))
        self.links = strongest(pairs, top)
        self.coloured = self.links.relevance
        self._offset = 1.15 * left.values.shape[1]
        self._width = self._offset + right.values.shape[1]
        self._height = max(len(left.values), len(right.values))
        self.size = (6.0, float(np.clip(6 * self._height / self._width, 1, 5)))

    def draw(self, ax: Axes, scale: LinkScale) -> None:
        _draw_image(ax, self._left, self.links.of_a, left=0)
        _draw_image(ax, self._right, self.links.of_b, left=self._offset)
        starts = self._left.centres(self.links.of_a)[:, ::-1]
        ends = self._right.centres(self.links.of_b)[:, ::-1] + [self._offset, 0]
        lift = -0.2 * min(1, self._height / self._width)
        draw_links(ax, arches(starts, ends, lift), self.links.relevance, scale)
        ax.set(xlim=(0, self._width), ylim=(self._height, -0.08 * self._height))
        ax.set_box_aspect(self.size[1] / self.size[0] * 1.08)
        ax.set_axis_off()


def _draw_image(ax: Axes, image: Patched, linked: np.ndarray, left: float) -> None:
    height, width, _ = image.values.shape
    colours = _VEIL + (1 - _VEIL) * image.values
    for start, stop in zip(*image.corners(np.unique(linked)), strict=True):
        cells = tuple(map(slice, start, stop))
        colours[cells] = image.values[cells]
        sides = stop - start
        ax.add_patch(Rectangle((left + start[1], start[0]), sides[1], sides[0], fill=False, color="white", lw=0.6))
    ax.imshow(colours, extent=(left, left + width, height, 0), aspect="auto")


def seen_along(axis: int, left: Patched, right: Patched, pairs: np.ndarray) -> tuple[Patched, Patched, np.ndarray]:
    """Flatten two volumes to their largest values along an axis, and add up the pairs that then coincide."""
    flat_left = left._replace(values=np.nan_to_num(left.values).max(axis))
    flat_right = right._replace(values=np.nan_to_num(right.values).max(axis))
    summed = pairs.reshape(*left.grid, *right.grid).sum(axis=(axis, 3 + axis))
    return flat_left, flat_right, summed.reshape(np.prod(flat_left.grid), -1)
