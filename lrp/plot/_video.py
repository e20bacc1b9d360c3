"""Draw the relevance of a video, as a strip of its frames above a chart over time."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from lrp._base.errors import Error
from lrp.plot._colours import ColourScale, robust_limit
from lrp.plot._input_colours import stretched
from lrp.plot._picture import SampleMap, SamplePicture
from lrp.plot._time import TimeAxis, draw_signed_parts, signed_parts
from lrp.plot._volume import SliceBox, draw_outline

_COLUMNS = 8
_MAX_FRAMES = 24  # of a video that is drawn whole
_CHOSEN_FRAMES = 16  # of a longer one
# In inches, which are also the units of the axes.
_FRAME_SIDE = 1.25
_GAP = 0.06
_CAPTION_HEIGHT = 0.26
_CHART_HEIGHT = 0.75


class VideoPicture(SamplePicture):
    """A VideoPicture shows frames with their relevance on one colour scale, and below them each frame's sum.

    Attributes:
        relevance: frames x height x width, summed over the channels.
        greys: the input in the same shape, from 0 to 1, or None if it is not known.
        frames: the numbers of the frames that are drawn.
    """

    def __init__(
        self, sample: SampleMap, *, frames: Sequence[int] | None = None, sampling_rate: float | None = None
    ) -> None:
        self.relevance = sample.relevance.sum(-1)
        self.greys = None if sample.inputs is None else stretched(sample.inputs.sum(-1, dtype=float))
        count, height, width = self.relevance.shape
        self.strengths = sample.focus.sum((1, 2, 3))
        if frames is not None:
            self.frames = _checked_frames(frames, count)
        else:
            self.frames = strongest_frames(self.strengths, count if count <= _MAX_FRAMES else _CHOSEN_FRAMES)
        self.time = TimeAxis.of(count, sampling_rate)
        if sampling_rate is None:
            self.time = replace(self.time, label="frame")
        self.limit = robust_limit(self.relevance)
        self.peak = np.abs(self.relevance[self.frames]).max()

        stretch = math.sqrt(np.clip(width / height, 1 / 4, 4))
        self.boxes = _arrange(len(self.frames), _FRAME_SIDE * stretch, _FRAME_SIDE / stretch)
        self.width = max(box.right for box in self.boxes)
        self.height = -self.boxes[-1].bottom + _CAPTION_HEIGHT + _GAP + _CHART_HEIGHT
        self.size = (self.width + 0.8, self.height + 0.5)

    def draw(self, ax: Axes, scale: ColourScale) -> None:
        for frame, box in zip(self.frames, self.boxes, strict=True):
            opacity = None
            if self.greys is not None:
                ax.imshow(self.greys[frame], cmap="gray", vmin=-0.6, vmax=1, extent=box)
                opacity = scale.opacity(self.relevance[frame])
            ax.imshow(self.relevance[frame], alpha=opacity, extent=box, **scale.keywords)
            draw_outline(ax, box, f"frame {frame}" if self.time.counts_steps else f"{self.time.times[frame]:.4g} s")
        ax.set(xlim=(0, self.width), ylim=(-self.height, 0))
        ax.set_axis_off()

        chart = ax.inset_axes((0, 0, 1, _CHART_HEIGHT / self.height))
        draw_signed_parts(chart, self.time.band_edges, self.time.in_bands(signed_parts(self.relevance, (1, 2))), scale)
        chart.set_ylabel("sum")
        self.time.label_axis(chart)
        if len(self.frames) < len(self.relevance):
            chart.plot(self.time.times[self.frames], np.zeros(len(self.frames)), "k.", markersize=5)
            chart.set_xlabel(f"{self.time.label}; dots mark the frames above")


def strongest_frames(strengths: np.ndarray, count: int) -> list[int]:
    """Return the strongest frame from each of `count` equal stretches, so that the strongest of all is among them."""
    stretches = np.array_split(np.arange(len(strengths)), min(count, len(strengths)))
    return [int(frames[strengths[frames].argmax()]) for frames in stretches]


def _checked_frames(frames: Sequence[int], count: int) -> list[int]:
    numbers = np.asarray(frames)
    if (
        numbers.ndim != 1
        or not numbers.size
        or numbers.dtype.kind not in "iu"
        or ((numbers < 0) | (numbers >= count)).any()
    ):
        raise Error(f"`frames={frames!r}` are not frames of this video. Pass a list of numbers from 0 to {count - 1}.")
    return numbers.tolist()


def _arrange(count: int, width: float, height: float) -> list[SliceBox]:
    """Place so many frames in rows of equal length, from 0 downwards."""
    columns = math.ceil(count / math.ceil(count / _COLUMNS))
    boxes = []
    for number in range(count):
        row, column = divmod(number, columns)
        left = column * (width + _GAP)
        top = -row * (height + _CAPTION_HEIGHT)
        boxes.append(SliceBox(left=left, right=left + width, bottom=top - height, top=top))
    return boxes
