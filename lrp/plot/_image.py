"""Draw the relevance of an image."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from lrp._base.errors import Error
from lrp.plot._colours import ColourScale, robust_limit
from lrp.plot._detection import draw_box
from lrp.plot._input_colours import true_colours
from lrp.plot._picture import SampleMap, SamplePicture


class ImagePicture(SamplePicture):
    """An ImagePicture shows the relevance summed over the channels, beside the input or over it."""

    def __init__(
        self,
        sample: SampleMap,
        *,
        overlay: bool = False,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
    ) -> None:
        self.relevance = sample.relevance.sum(-1)
        self.colours = None  # of the input
        if sample.inputs is not None:
            self.colours = true_colours(sample.inputs.astype(float), mean, std)
        elif overlay:
            raise Error("An overlay needs the inputs, which this explanation does not hold. Leave out `overlay`.")
        self.sample = sample
        self.overlay = overlay
        self.has_input_panel = self.colours is not None
        self.limit = robust_limit(self.relevance)
        self.peak = np.abs(self.relevance).max()

        height, width = self.relevance.shape
        self.aspect: Literal["equal", "auto"] = "equal" if 1 / 4 <= width / height <= 4 else "auto"
        stretch = float(np.sqrt(np.clip(width / height, 1 / 4, 4)))
        self.size = (2.5 * stretch, 2.5 / stretch)

    def draw(self, ax: Axes, scale: ColourScale) -> None:
        opacity = None
        if self.overlay and self.colours is not None:
            ax.imshow(self.colours.mean(-1), cmap="gray", vmin=-0.6, vmax=1, aspect=self.aspect)
            opacity = scale.opacity(self.relevance)
        ax.imshow(self.relevance, alpha=opacity, aspect=self.aspect, **scale.keywords)
        self._finish(ax)

    def draw_input(self, ax: Axes) -> None:
        ax.imshow(np.asarray(self.colours), aspect=self.aspect)
        self._finish(ax)

    def _finish(self, ax: Axes) -> None:
        _outline(ax)
        draw_box(ax, self.sample.explanation, self.sample.index, *self.relevance.shape)


def _outline(ax: Axes) -> None:
    """Draw a thin outline without ticks, so that a map that is white at its edges still has edges."""
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(color="0.75", linewidth=0.6)
