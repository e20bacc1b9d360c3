"""Draw the relevance of a volume, as slices through it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from lrp._base.errors import Error
from lrp._base.options import checked_axis, checked_count, checked_positive
from lrp.plot._colours import ColourScale, robust_limit
from lrp.plot._input_colours import stretched
from lrp.plot._picture import SampleMap, SamplePicture

_MONTAGE_COLUMNS = 6


class VolumeSlice(NamedTuple):
    """A VolumeSlice is the plane of a volume at one position along one axis."""

    axis: int
    position: int

    @property
    def caption(self) -> str:
        return f"{'ijk'[self.axis]} = {self.position}"

    def of(self, volume: np.ndarray) -> np.ndarray:
        return volume.take(self.position, self.axis)


class SliceBox(NamedTuple):
    """A SliceBox is where a slice is drawn, in the units of `spacing` and the order of Matplotlib's `extent`."""

    left: float
    right: float
    bottom: float
    top: float


class VolumePicture(SamplePicture):
    """A VolumePicture shows three orthogonal slices or a montage of parallel ones, with relevance over the input."""

    def __init__(
        self,
        sample: SampleMap,
        *,
        spacing: Sequence[float] = (1, 1, 1),
        at: Sequence[int] | None = None,
        montage: int | None = None,
        axis: int = 2,
        origin: str = "lower",
    ) -> None:
        self.relevance = sample.relevance.sum(-1)
        self.anatomy = None  # the input, from 0 to 1
        if sample.inputs is not None:
            self.anatomy = stretched(sample.inputs.sum(-1, dtype=float))
        shape = self.relevance.shape
        if np.shape(spacing) != (3,):
            raise Error(f"`spacing` is {spacing!r}. Pass the size of a voxel along each of the three axes.")
        if origin not in ("lower", "upper"):
            raise Error(f"`origin` is {origin!r}. Pass 'lower' for NIfTI's axis order, or 'upper' for stacked images.")
        self.lengths = np.array([checked_positive("spacing", step) for step in spacing]) * shape
        self.has_nifti_order = origin == "lower"

        if montage is not None:
            if at is not None:
                raise Error("`at` places the three orthogonal slices, which a montage does not have. Leave one out.")
            self.slices = _parallel_slices(shape, checked_axis("axis", axis, shape), checked_count("montage", montage))
        elif at is not None:
            self.slices = _slices_through(_checked_voxel(at, shape))
        else:
            self.slices = _slices_through(_strongest_voxel(sample.focus.sum(-1)))

        visible = np.concatenate([volume_slice.of(self.relevance).ravel() for volume_slice in self.slices])
        # A montage may miss all that matters; judged by its slices alone, their noise would look strong.
        self.limit = robust_limit(self.relevance, percentile=99.9)
        if visible.any():
            self.limit = max(self.limit, robust_limit(visible))
        self.peak = np.abs(visible).max()
        self.has_input_panel = self.anatomy is not None and montage is None

        self.boxes, self.height = _arrange([self._size_of(volume_slice) for volume_slice in self.slices])
        self.width = max(box.right for box in self.boxes)
        inches = 5.0 if montage is None else 1.4 * min(len(self.slices), _MONTAGE_COLUMNS)
        self.size = (inches, float(np.clip(inches * self.height / self.width, 1, 12)))

    def draw(self, ax: Axes, scale: ColourScale) -> None:
        self.draw_input(ax)
        for volume_slice, box in zip(self.slices, self.boxes, strict=True):
            relevance = self.upright(volume_slice.of(self.relevance))
            opacity = None if self.anatomy is None else scale.opacity(relevance)
            ax.imshow(relevance, alpha=opacity, extent=box, **scale.keywords)

    def draw_input(self, ax: Axes) -> None:
        ax.set(xlim=(0, self.width), ylim=(-self.height, 0))
        ax.set_axis_off()
        for volume_slice, box in zip(self.slices, self.boxes, strict=True):
            if self.anatomy is not None:
                ax.imshow(self.upright(volume_slice.of(self.anatomy)), cmap="gray", vmin=0, vmax=1, extent=box)
            draw_outline(ax, box, volume_slice.caption)

    def upright(self, plane: np.ndarray) -> np.ndarray:
        """Return a slice as an image: its rows run from the top down."""
        return plane.T[::-1] if self.has_nifti_order else plane

    def _size_of(self, volume_slice: VolumeSlice) -> tuple[float, float]:
        """Return the width and height of an upright slice, in the units of `spacing`."""
        first, second = np.delete(self.lengths, volume_slice.axis)
        return (first, second) if self.has_nifti_order else (second, first)


def _slices_through(voxel: tuple[int, ...]) -> list[VolumeSlice]:
    return [VolumeSlice(axis, position) for axis, position in enumerate(voxel)]


def _parallel_slices(shape: tuple[int, ...], axis: int, count: int) -> list[VolumeSlice]:
    """Return at most `count` slices, evenly spread along the axis."""
    count = min(count, shape[axis])
    return [VolumeSlice(axis, int((number + 0.5) * shape[axis] / count)) for number in range(count)]


def _strongest_voxel(strength: np.ndarray) -> tuple[int, ...]:
    """Return the centre of the strongest neighbourhood, so that a lone voxel does not outweigh a region."""
    for axis in (0, 1, 2):  # smooths with the weights 1, 2, 1
        padded = np.pad(np.moveaxis(strength, axis, 0), [(1, 1), (0, 0), (0, 0)])
        strength = np.moveaxis(padded[:-2] + 2 * padded[1:-1] + padded[2:], 0, axis)
    if not strength.any():
        return tuple(side // 2 for side in strength.shape)
    return tuple(int(index) for index in np.unravel_index(strength.argmax(), strength.shape))


def _checked_voxel(at: Sequence[int], shape: tuple[int, ...]) -> tuple[int, ...]:
    voxel = np.asarray(at)
    if voxel.shape != (3,) or voxel.dtype.kind not in "iu" or (voxel < 0).any() or (voxel >= shape).any():
        raise Error(f"`at={at!r}` is not a voxel of a volume of shape {shape}. Pass three whole indices inside it.")
    return tuple(voxel.tolist())


def _arrange(sizes: list[tuple[float, float]]) -> tuple[list[SliceBox], float]:
    """Place slices of these widths and heights in rows, from 0 downwards. Return their boxes and the total height."""
    tallest = max(height for _, height in sizes)
    gap = 0.03 * max(width for width, _ in sizes)
    caption_height = gap * (8 if len(sizes) > 3 else 5)
    row_height = tallest + caption_height
    boxes = []
    left = 0.0
    for number, (width, height) in enumerate(sizes):
        row, column = divmod(number, _MONTAGE_COLUMNS)
        if column == 0:
            left = 0.0
        bottom = -row * row_height - tallest
        boxes.append(SliceBox(left=left, right=left + width, bottom=bottom, top=bottom + height))
        left += width + gap
    return boxes, (row + 1) * row_height


def draw_outline(ax: Axes, box: SliceBox, caption: str) -> None:
    """Draw a thin frame around a slice, with a caption below it."""
    width = box.right - box.left
    height = box.top - box.bottom
    ax.add_patch(Rectangle((box.left, box.bottom), width, height, fill=False, ec="0.75", lw=0.6, clip_on=False))
    below = ((box.left + box.right) / 2, box.bottom)
    ax.annotate(caption, xy=below, xytext=(0, -3), textcoords="offset points", ha="center", va="top", size="small")
