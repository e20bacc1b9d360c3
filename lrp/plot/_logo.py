"""Draw the relevance of one-hot DNA, RNA or protein as a sequence logo."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, BboxTransformFrom

from lrp._base.errors import Error
from lrp._results.letters import are_letters, holds_one_letter, usual_alphabet
from lrp.plot._colours import ColourScale, robust_limit
from lrp.plot._figure import PLAIN_TEXT
from lrp.plot._picture import SampleMap
from lrp.plot._signal import SignalPicture
from lrp.plot._time import add_chart_above, draw_signed_parts, signed_parts

_MAX_LETTERS = 100  # of a sequence that is drawn whole
_ZOOMED_LETTERS = 60
_FONT = FontProperties(family="DejaVu Sans Mono", weight="bold")  # it comes with Matplotlib, and its "I" is no block


class LogoPicture(SignalPicture):
    """A LogoPicture draws each letter as high as its relevance: upwards if it speaks for, and downwards if against.

    Of a long sequence it shows the strongest stretch, above a chart of all positions.

    Attributes:
        heights: positions x letters.
        start, stop: the stretch that the logo shows.
        assumption: which letters the channels are taken for, since no model tells. It is empty if the user has told.
    """

    has_colour_scale = False

    def __init__(
        self,
        sample: SampleMap,
        *,
        alphabet: Sequence[str] | None = None,
        channel_names: Sequence[str] | None = None,
        span: Sequence[int] | None = None,
    ) -> None:
        length, channels = sample.relevance.shape
        given = next(
            (each for each in (alphabet, channel_names, sample.layout.feature_names) if each is not None), None
        )
        self.letters = _checked_letters(usual_alphabet(channels) if given is None else given, channels)
        self.assumption = f"the channels are taken for {''.join(self.letters)}" if given is None else ""
        self.x_label = f"position ({self.assumption})" if self.assumption else "position"
        self.heights = on_own_letters(sample.relevance, sample.inputs)
        super().__init__(replace(sample, relevance=self.heights), channel_names=self.letters, lags=False)
        self.time = replace(self.time, label="position")

        if span is not None:
            self.start, self.stop = _checked_span(span, length)
        elif length <= _MAX_LETTERS:
            self.start = 0
            self.stop = length
        else:
            self.start = _start_of_strongest(sample.focus.sum(1))
            self.stop = self.start + _ZOOMED_LETTERS
        self.is_zoomed = self.stop - self.start < length
        self.parts = signed_parts(self.heights, axis=1)
        self.limit = self.peak = robust_limit(self.parts, percentile=100)
        self.has_input_panel = False
        self.size = (float(np.clip(1 + 0.13 * (self.stop - self.start), 6.5, 11)), 3.2 if self.is_zoomed else 2.1)

    def draw(self, ax: Axes, scale: ColourScale) -> None:
        logo = add_chart_above(ax, share=0.65, gap=0.15) if self.is_zoomed else ax
        self._draw_letters(logo, scale)
        if self.is_zoomed:
            self._draw_overview(ax, scale)
        ax.set_xlabel(f"{self.x_label}; {scale.meaning}", **PLAIN_TEXT)

    def _draw_letters(self, ax: Axes, scale: ColourScale) -> None:
        for position in range(self.start, self.stop):
            heights = self.heights[position]
            ends = {True: 0.0, False: 0.0}  # of the stacks above and below zero
            for channel in np.argsort(np.abs(heights), kind="stable"):  # the strongest letter lies outermost
                height = float(heights[channel])
                bottom = ends[height > 0] + min(height, 0)
                ends[height > 0] += height
                if abs(height) > scale.limit / 500:  # a flatter one could not be seen
                    place = Affine2D().scale(0.92, abs(height)).translate(position - 0.46, bottom)
                    letter = self.letters[channel]
                    colour = scale.sign_colours(np.array(height))
                    outline = _outline(letter).transformed(place)
                    ax.add_artist(
                        PathPatch(outline, facecolor=colour, linewidth=0, label=f"_{letter}", in_layout=False)
                    )
        lowest = np.clip(self.parts[self.start : self.stop].min(), -scale.limit, 0)
        ax.set(xlim=(self.start - 0.5, self.stop - 0.5), ylim=(1.05 * lowest, 1.05 * scale.limit), ylabel="relevance")
        ax.axhline(0, color="0.5", linewidth=0.6)
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        ax.spines[["top", "right"]].set_visible(False)

    def _draw_overview(self, ax: Axes, scale: ColourScale) -> None:
        """Draw each band's highest and lowest position, so that a motif of a few letters stays as tall as it is."""
        highest = np.maximum.reduceat(self.parts[:, 0], self.time.band_starts)
        lowest = np.minimum.reduceat(self.parts[:, 1], self.time.band_starts)
        draw_signed_parts(ax, self.time.band_edges, np.stack([highest, lowest], axis=1), scale)
        ax.axvspan(self.start - 0.5, self.stop - 0.5, color="0.85", linewidth=1, zorder=0)
        ax.set(yticks=[], ylabel="all")
        self.time.label_axis(ax)


def on_own_letters(relevance: np.ndarray, inputs: np.ndarray | None) -> np.ndarray:
    """Give all the relevance of a position to the letter that stands there.

    Against a reference, absent letters have some too, and a logo that showed them would spell another sequence.
    """
    if inputs is None:
        return relevance
    return np.where(holds_one_letter(inputs)[..., None], inputs * relevance.sum(-1, keepdims=True), relevance)


def _checked_letters(alphabet: object, channels: int) -> list[str]:
    letters = [str(letter) for letter in alphabet] if isinstance(alphabet, Sequence | np.ndarray) else []
    if len(letters) != channels or not are_letters(letters):
        raise Error(
            f"A logo needs a letter for each of the {channels} channels, in their order. Pass them as `alphabet`, "
            "such as alphabet='ACGU', or pass kind='signal'."
        )
    return letters


def _checked_span(span: Sequence[int], length: int) -> list[int]:
    ends = np.asarray(span)
    if ends.shape != (2,) or ends.dtype.kind not in "iu" or not 0 <= ends[0] < ends[1] <= length:
        raise Error(f"`span={span!r}` is no stretch of {length} positions. Pass its start and its stop, as in a slice.")
    return ends.tolist()


def _start_of_strongest(strength: np.ndarray) -> int:
    """Return where the stretch with the most relevance starts. Its middle counts most, so that a motif lies there."""
    middle = np.convolve(strength, 1 + np.hanning(_ZOOMED_LETTERS) / 2, mode="valid")
    return int(middle.argmax())


@cache
def _outline(letter: str) -> Path:
    """Return the outline of a letter, stretched to fill the square from 0 to 1."""
    path = TextPath((0, 0), "\N{MIDDLE DOT}" if letter.isspace() else letter, size=100, prop=_FONT)
    return Path(path.vertices, path.codes).transformed(BboxTransformFrom(path.get_extents()))
