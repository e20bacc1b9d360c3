"""Define what every kind of picture is made from, and what it must be able to do."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from lrp._results import Explanation, Layout
from lrp.plot._colours import ColourScale
from lrp.plot._figure import SizeInInches


@dataclass(frozen=True)
class SampleMap:
    """A SampleMap is the relevance of one input of one sample, without the batch axis.

    Its arrays are arranged by the `layout`: the positions come first, and then one axis of channels.
    """

    relevance: np.ndarray
    inputs: np.ndarray | None
    focus: np.ndarray  # where the maps of one row are strong, so that they all show the same slices or features
    layout: Layout
    explanation: Explanation  # that the sample is taken from
    index: int  # of the sample in that explanation


class SamplePicture:
    """A SamplePicture draws a `SampleMap` in one axes.

    There is a subclass for each kind of data. It takes the sample, and then the user's options as keywords.
    """

    size: SizeInInches
    limit: float  # where the colours saturate, unless the user says
    peak: float  # the largest absolute relevance that is drawn
    has_colour_scale = True
    has_input_panel = False

    def draw(self, ax: Axes, scale: ColourScale) -> None:
        """Draw the relevance."""
        raise NotImplementedError

    def draw_input(self, ax: Axes) -> None:
        """Draw the input in an axes of its own. Only a picture with `has_input_panel` is asked to."""
        raise NotImplementedError
