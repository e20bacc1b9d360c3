"""Draw the relevance of a text."""

import unicodedata
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.patches import Rectangle
from matplotlib.text import Text

from lrp.plot._colours import ColourScale, robust_limit, text_colour_on
from lrp.plot._figure import PLAIN_TEXT
from lrp.plot._picture import SampleMap, SamplePicture
from lrp.plot._words import TokenSource, words_and_relevance

_CHARACTERS_PER_LINE = 76
# These two are of DejaVu Sans Mono, in font sizes.
_CHARACTER_WIDTH = 0.602
_LINE_HEIGHT = 1.9


class _WordBox(NamedTuple):
    """A _WordBox is where a word is drawn. `left` and `width` are in characters."""

    line: int
    left: float
    width: float


class TextPicture(SamplePicture):
    """A TextPicture shows each word on a background that is coloured by its relevance."""

    def __init__(self, sample: SampleMap, *, tokens: TokenSource | None = None) -> None:
        self.words, self.values = words_and_relevance(sample, tokens)
        self.limit = self.peak = robust_limit(self.values, percentile=100)

        word_widths = [_width_in_characters(word) for word in self.words]
        self.line_width = max(_CHARACTERS_PER_LINE, max(word_widths, default=0) + 1)
        self.boxes = _break_into_lines(word_widths, self.line_width)
        self.lines = self.boxes[-1].line + 1 if self.boxes else 1
        self.size = (6.5, 0.27 * self.lines)

    def draw(self, ax: Axes, scale: ColourScale) -> None:
        for word, colour, box in zip(self.words, scale.colours(self.values), self.boxes, strict=True):
            ax.add_patch(Rectangle((box.left, box.line + 0.08), box.width, 0.84, facecolor=colour, linewidth=0))
            centre = box.left + box.width / 2
            label = _FittedText(centre, box.line + 0.66, word, color=text_colour_on(colour), ha="center", **PLAIN_TEXT)
            label.set(family=["DejaVu Sans Mono", "sans-serif"], in_layout=False)
            ax.add_artist(label)
        ax.set(xlim=(0, self.line_width), ylim=(self.lines, 0))
        ax.set_aspect(_LINE_HEIGHT / _CHARACTER_WIDTH, anchor="N")
        ax.set_axis_off()


class _FittedText(Text):
    """A _FittedText makes its characters one data unit wide, so that it fits its box in axes of any size."""

    def draw(self, renderer: RendererBase) -> None:
        (left, _), (right, _) = self.get_transform().transform([(0, 0), (1, 0)])
        points_per_unit = (right - left) / renderer.points_to_pixels(1)
        self.set_fontsize(points_per_unit / _CHARACTER_WIDTH)
        super().draw(renderer)


def _break_into_lines(word_widths: list[int], line_width: int) -> list[_WordBox]:
    boxes = []
    line = 0
    left = 0.0
    for word_width in word_widths:
        width = word_width + 0.7
        if left + width > line_width:
            line += 1
            left = 0.0
        boxes.append(_WordBox(line=line, left=left, width=width))
        left += width + 0.2
    return boxes


def _width_in_characters(word: str) -> int:
    """Return the width of a word in a monospaced font, where a wide East Asian letter counts twice."""
    return sum(2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1 for letter in word)
