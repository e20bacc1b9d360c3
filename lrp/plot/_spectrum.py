"""Draw what `in_frequency` returns: relevance over frequency, or over time and frequency."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from lrp.plot._colours import ColourScale, robust_limit
from lrp.plot._figure import PLAIN_TEXT
from lrp.plot._picture import SampleMap, SamplePicture
from lrp.plot._signal import SignalPicture

_DECIBELS = 40  # that a spectrogram of the input spans


class SpectrumPicture(SignalPicture):
    """A SpectrumPicture is the picture of a signal, with frequency in the place of time.

    One channel is drawn as bars in front of the amplitude. Several are rows, with their amplitudes as the traces.
    """

    def __init__(self, sample: SampleMap, *, channel_names: Sequence[str] | None = None) -> None:
        bin_width = np.asarray(sample.explanation.frequencies)[1]
        super().__init__(sample, channel_names=channel_names, sampling_rate=1 / bin_width)
        self.time = replace(self.time, label="frequency (Hz)")
        # Bins that share a band are added up, and a peak is what one looks for, so nothing saturates.
        bins_per_band = np.diff(self.time.band_starts, append=len(self.times))
        self.bands = self.bands * bins_per_band[:, None]
        self.limit = self.peak = robust_limit(self.bands, percentile=100)
        self.has_colour_scale = self.channels > 1
        width, height = self.size
        self.size = (width, max(height, 2.3))

    def draw(self, ax: Axes, scale: ColourScale) -> None:
        if self.channels > 1:
            super().draw(ax, scale)
        else:
            self._draw_bars(ax, scale)

    def _summed_bands(self) -> np.ndarray:
        return self.bands

    def _draw_bars(self, ax: Axes, scale: ColourScale) -> None:
        if self.traces is not None and self.traces.any():
            heights = self.traces[:, 0] * scale.limit / self.traces.max()
            ax.fill_between(self.times, heights, color="0.82", linewidth=0.8, label="amplitude of the input")
            ax.legend(loc="upper right", frameon=False)
        values = self.bands[:, 0]
        colours = scale.sign_colours(values)
        widths = np.diff(self.time.band_edges)
        centres = self.time.band_edges[:-1] + widths / 2
        ax.bar(centres, values, width=0.6 * widths, color=colours, edgecolor=colours, linewidth=0.6)
        ax.axhline(0, color="0.5", linewidth=0.8)
        lowest = np.clip(values.min(), -scale.limit, 0)
        ax.set_ylim(1.05 * lowest, 1.05 * scale.limit)
        measure = f"relevance of {self.channel_names[0]}" if self.channel_names else "relevance"
        ax.set_ylabel(f"{measure}\n{scale.meaning}", **PLAIN_TEXT)
        ax.spines[["top", "right"]].set_visible(False)
        self.time.label_axis(ax)


class SpectrogramPicture(SamplePicture):
    """A SpectrogramPicture shows the relevance summed over the channels, beside the input's power."""

    def __init__(self, sample: SampleMap) -> None:
        self.relevance = _frequencies_by_times(sample.relevance)
        self.power = None if sample.inputs is None else _frequencies_by_times(sample.inputs**2)
        self.limit = self.peak = robust_limit(self.relevance, percentile=100)
        self.has_input_panel = self.power is not None
        self.size = (4.2, 2.8)

        times = np.asarray(sample.explanation.times)
        frequencies = np.asarray(sample.explanation.frequencies)
        bin_width = frequencies[1]
        half_window = 0.5 / bin_width
        half_bin = bin_width / 2
        self.extent = (times[0] - half_window, times[-1] + half_window, -half_bin, frequencies[-1] + half_bin)

    def draw(self, ax: Axes, scale: ColourScale) -> None:
        ax.imshow(self.relevance, origin="lower", aspect="auto", extent=self.extent, **scale.keywords)
        ax.set(xlabel="time (s)", ylabel="frequency (Hz)")

    def draw_input(self, ax: Axes) -> None:
        power = np.asarray(self.power)
        loudest = power.max() or 1  # a silent signal has no power to divide by
        decibels = 10 * np.log10(np.maximum(power / loudest, 10 ** (-_DECIBELS / 10)))
        ax.imshow(decibels, cmap="gray_r", vmin=-_DECIBELS, vmax=0, origin="lower", aspect="auto", extent=self.extent)
        ax.set(xlabel="time (s)", ylabel="frequency (Hz)")


def _frequencies_by_times(array: np.ndarray) -> np.ndarray:
    """Sum an array of times x frequencies over its channels, and transpose it."""
    return array.sum(-1).T
