"""Draw the relevance of a signal over time."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from lrp._base.options import checked_positive
from lrp.plot._colours import ColourScale, robust_limit
from lrp.plot._figure import PLAIN_TEXT
from lrp.plot._input_colours import stretched
from lrp.plot._labels import checked_names
from lrp.plot._picture import SampleMap, SamplePicture
from lrp.plot._shapes import channels_last

MAX_TRACES = 32  # with more channels, the input gets a panel of its own
_MAX_BANDS = 500  # narrower bands would fall between the pixels
_FEW_BANDS = 1000  # among so few, the strongest is a finding and no outlier
_HALO = [withStroke(linewidth=2, foreground="white", alpha=0.6)]  # keeps a trace visible on the darkest colours


class SignalPicture(SamplePicture):
    """A SignalPicture shows each channel's trace over a row of bands that are coloured by its relevance.

    Attributes:
        traces: the input as steps x channels, or None if it is not known.
        bands: bands x channels. A band is the mean relevance of one or more neighbouring steps.
        band_edges, times: where the bands start and end, and where the steps lie, on the horizontal axis.
    """

    def __init__(
        self,
        sample: SampleMap,
        *,
        channel_names: Sequence[str] | None = None,
        sampling_rate: float | None = None,
        channel_axis: int | None = None,
    ) -> None:
        relevance = channels_last(sample.relevance, "signal", channel_axis)
        steps, self.channels = relevance.shape
        self.traces = None
        if sample.inputs is not None:
            self.traces = channels_last(sample.inputs, "signal", channel_axis).astype(float)
        self.channel_names = None
        if channel_names is not None:
            self.channel_names = checked_names("channel_names", channel_names, self.channels)
        rate = 1 if sampling_rate is None else checked_positive("sampling_rate", sampling_rate)
        self.x_label = "time step" if sampling_rate is None else "time (s)"

        band_starts = np.arange(0, steps, math.ceil(steps / _MAX_BANDS))
        edges = np.append(band_starts, steps)
        self.bands = np.add.reduceat(relevance, band_starts) / np.diff(edges)[:, None]
        self.band_edges = (edges - 0.5) / rate
        self.times = np.arange(steps) / rate

        percentile = 100 if np.count_nonzero(self.bands) <= _FEW_BANDS else 99.5
        self.limit = robust_limit(self.bands, percentile)
        self.peak = np.abs(self.bands).max()
        self.has_input_panel = self.traces is not None and self.channels > MAX_TRACES
        self.size = (6.5, float(np.clip(0.6 + 0.36 * self.channels, 1.9, 6)))

    def draw(self, ax: Axes, scale: ColourScale) -> None:
        if self.channels == 1 and self.traces is not None:
            self._draw_lone_trace(ax, scale, self.traces)
        else:
            self._draw_channel_rows(ax, scale)

    def draw_input(self, ax: Axes) -> None:
        extent = (self.band_edges[0], self.band_edges[-1], self.channels - 0.5, -0.5)
        ax.imshow(stretched(np.asarray(self.traces), axis=0).T, cmap="gray", aspect="auto", extent=extent)
        self._label_channels(ax)

    def _draw_lone_trace(self, ax: Axes, scale: ColourScale, trace: np.ndarray) -> None:
        """Draw the only channel in its own units, with bands over the whole height."""
        ax.plot(self.times, trace, color="0.1", linewidth=1, path_effects=_HALO)
        ax.pcolormesh(self.band_edges, np.array(ax.get_ylim()), self.bands.T, rasterized=True, **scale.keywords)
        ax.set_ylabel(self.channel_names[0] if self.channel_names else "", **PLAIN_TEXT)
        self._label_x_axis(ax)

    def _draw_channel_rows(self, ax: Axes, scale: ColourScale) -> None:
        """Draw a row for each channel, with its trace stretched to the row's height."""
        row_edges = np.arange(self.channels + 1) - 0.5
        ax.pcolormesh(self.band_edges, row_edges, self.bands.T, rasterized=True, **scale.keywords)
        if self.channels <= MAX_TRACES:
            ax.hlines(row_edges[1:-1], self.band_edges[0], self.band_edges[-1], color="0.75", linewidth=0.6)
            if self.traces is not None:
                heights = np.arange(self.channels) + 0.4 - 0.8 * stretched(self.traces, axis=0)
                ax.plot(self.times, heights, color="0.1", linewidth=0.8, path_effects=_HALO)
        self._label_channels(ax)

    def _label_channels(self, ax: Axes) -> None:
        rows = range(0, self.channels, math.ceil(self.channels / MAX_TRACES))
        if self.channel_names:
            ax.set_yticks(rows, [self.channel_names[row] for row in rows], **PLAIN_TEXT)
            ax.set_ylabel("")
        else:
            ax.set_yticks(rows, [str(row) for row in rows], **PLAIN_TEXT)
            ax.set_ylabel("channel")
        ax.set_ylim(self.channels - 0.5, -0.5)
        self._label_x_axis(ax)

    def _label_x_axis(self, ax: Axes) -> None:
        ax.set_xlim(self.band_edges[0], self.band_edges[-1])
        ax.set_xlabel(self.x_label)
