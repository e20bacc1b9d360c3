"""Break titles and labels into lines, so that none is cut off."""

import re
import textwrap

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

_EDGE = 0.03  # inches that stay free on each side of a figure
_MOST_ROUNDS = 3


class FittingLayout(ConstrainedLayoutEngine):
    """A FittingLayout is Matplotlib's constrained layout, which also breaks what would stick out of the figure.

    Matplotlib's own `wrap=True` reads a "$" as the start of a formula while it measures.
    """

    def execute(self, fig: Figure) -> None:
        super().execute(fig)
        for _ in range(_MOST_ROUNDS):  # more lines move the axes, and so their titles
            were_broken = [_break_to_fit(text, fig) for text in _horizontal_labels(fig)]
            if not any(were_broken):
                break
            super().execute(fig)


def wrapped_title(title: str, inches: float) -> str:
    """Break a title into lines of about this width."""
    font_points = FontProperties(size=matplotlib.rcParams["axes.titlesize"]).get_size_in_points()
    return _wrapped(title, characters=max(1, int(125 * inches / font_points)))


def _wrapped(text: str, characters: int) -> str:
    glued = re.sub(r"\b(score|base|sum) ", "\\1\0", text)  # keeps a number on the line of its name
    lines = [textwrap.fill(line, characters) for line in glued.splitlines()]
    return "\n".join(lines).replace("\0", " ")


def _horizontal_labels(figure: Figure) -> list[Text]:
    """Return our titles and labels. A formula that the user has added could not be broken."""
    texts = [text for text in figure.texts if text.get_text() == figure.get_suptitle()]
    for ax in figure.axes:
        texts += [ax.title, ax.xaxis.label]
    return [text for text in texts if text.get_text() and not (text.get_parse_math() and "$" in text.get_text())]


def _break_to_fit(text: Text, figure: Figure) -> bool:
    """Break a centred text into shorter lines until it fits in the figure. Tell whether that was needed."""
    box = text.get_window_extent()
    centre = (box.x0 + box.x1) / 2
    room = 2 * (min(centre, figure.bbox.width - centre) - _EDGE * figure.dpi)
    original = text.get_text()
    characters = max(map(len, original.splitlines()))
    while 0 < room < box.width and characters > 1:
        characters = max(1, int(characters * min(0.95, room / box.width)))
        text.set_text(_wrapped(original, characters))
        box = text.get_window_extent()
    return text.get_text() != original
