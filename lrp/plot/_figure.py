"""Make figures that work with pyplot and notebooks as usual, but do not pile up in a loop that saves them."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Literal, TypedDict, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrp._base.errors import Error
from lrp._base.options import checked_positive
from lrp.plot._fitting import FittingLayout, wrapped_title

SizeInInches = tuple[float, float]  # the width and the height
Title = str | Sequence[str] | Literal[False] | None


class _TextKeywords(TypedDict):
    parse_math: bool
    usetex: bool


# Names and tokens are the user's data: a "$" in them must not start a formula.
PLAIN_TEXT: _TextKeywords = {"parse_math": False, "usetex": False}

_saved_figures: list[Figure] = []  # which are closed when the next figure is made
_settings_lock = threading.RLock()  # two threads would restore each other's Matplotlib settings


class _PaperFigure(Figure):
    """A _PaperFigure keeps its text as text in PDF, PostScript and SVG. Matplotlib's default is to draw the letters."""

    def savefig(self, fname: str | os.PathLike | IO, *, transparent: bool | None = None, **kwargs: object) -> None:
        if hasattr(fname, "savefig"):  # PdfPages embeds the fonts when it closes, and they must be of its pages' type
            super().savefig(fname, transparent=transparent, **kwargs)
            return
        with _settings_lock, matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(fname, transparent=transparent, **kwargs)


class _PyplotFigure(_PaperFigure):
    """A _PyplotFigure is known to pyplot until it has been saved and the next one is made."""

    def savefig(self, fname: str | os.PathLike | IO, *, transparent: bool | None = None, **kwargs: object) -> None:
        super().savefig(fname, transparent=transparent, **kwargs)
        # Closing it now would make a following `plt.show()` or second `plt.savefig()` come out blank.
        _saved_figures.append(self)

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        # A notebook is displaying it as the cell's value; left open, it would be shown again when the cell ends.
        if "inline" in matplotlib.get_backend():
            from matplotlib import pyplot

            pyplot.close(self)
        return {}


@dataclass(frozen=True)
class Canvas:
    """A Canvas checks the options that all plots take, and makes the figure or finds the axes to draw in."""

    ax: object = None
    figsize: SizeInInches | None = None
    title: Title = None
    colorbar: bool | None = None
    use_pyplot: bool = True

    def __post_init__(self) -> None:
        if self.figsize is not None:
            if self.ax is not None:
                raise Error("`ax` is in a figure that has its size already. Leave out `figsize`.")
            if not isinstance(self.figsize, tuple | list | np.ndarray) or len(self.figsize) != 2:
                raise Error(f"`figsize` is {self.figsize!r}. Pass a width and a height in inches.")
            for side in self.figsize:
                checked_positive("figsize", side)
        if not isinstance(self.colorbar, bool | np.bool_ | None):
            raise Error(f"`colorbar` is {self.colorbar!r}. Pass True or False.")
        if self.title is not False and not isinstance(self.title, str | list | tuple | np.ndarray | None):
            raise Error(f"`title` is {self.title!r}. Pass a string, a list with one for each map, or False.")

    @property
    def wants_colour_bar(self) -> bool:
        if self.colorbar is None:
            return self.ax is None
        return self.colorbar

    @property
    def is_untitled(self) -> bool:
        return isinstance(self.title, bool | str) and not self.title

    def titles(self, defaults: list[str]) -> list[str]:
        """Return a title for each map: the user's, or else its default."""
        if self.title is None:
            return defaults
        if self.title is False:
            return [""] * len(defaults)
        if isinstance(self.title, str):
            return [self.title] * len(defaults)
        if len(self.title) != len(defaults):
            raise Error(
                f"`title` has {len(self.title)} entries, but there are {len(defaults)} maps. Pass one for each."
            )
        return [str(title) for title in self.title]

    def add_title(self, ax: Axes, default: str = "", pad: float | None = None) -> None:
        """Give a plot of one axes the user's title, or else the default."""
        (title,) = self.titles([default])
        if self.ax is not None:  # in our own figures, the layout breaks what is too long
            title = wrapped_title(title, inches=ax.bbox.width / ax.figure.dpi)
        if title:
            ax.set_title(title, pad=pad, **PLAIN_TEXT)

    def new_figure(self, natural_size: SizeInInches) -> Figure:
        """Make a figure of the user's size, or else of the size that its content needs."""
        if self.figsize is None:
            width, height = font_enlargement() * np.array(natural_size)
        else:
            width, height = self.figsize
        if not self.use_pyplot:
            return Figure((width, height), layout=FittingLayout())
        if threading.current_thread() is not threading.main_thread():  # pyplot is not safe there
            return _PaperFigure((width, height), layout=FittingLayout())
        from matplotlib import pyplot

        while _saved_figures:
            pyplot.close(_saved_figures.pop())
        return pyplot.figure(figsize=(width, height), layout=FittingLayout(), FigureClass=_PyplotFigure)

    def one_axes(self, natural_size: SizeInInches) -> Axes:
        """Return the user's axes, or else the only axes of a new figure."""
        self.titles([""])  # checks the title first, so that its error leaves no figure behind
        if self.ax is None:
            return self.new_figure(natural_size).add_subplot()
        if not isinstance(self.ax, Axes):
            type_name = type(self.ax).__name__
            raise Error(f"This chart needs one Matplotlib axes, but `ax` is a {type_name}. Pass a single axes.")
        return self.ax


def font_enlargement() -> float:
    """Return the factor by which sizes grow with the user's font. Natural sizes suit Matplotlib's default font."""
    return max(1, matplotlib.rcParams["font.size"] / 10)


def figure_of(ax: Axes) -> Figure:
    """Return the whole figure that holds the axes, where `ax.figure` may be a sub-figure."""
    return cast(Figure, ax.figure.figure)


def label_bars(ax: Axes, names: Sequence[str], measure: str) -> None:
    """Set up the axes of a chart that has a named horizontal bar in each row, from the top down."""
    ax.axvline(0, color=matplotlib.rcParams["axes.edgecolor"], linewidth=matplotlib.rcParams["axes.linewidth"])
    ax.set_yticks(range(len(names)), names, **PLAIN_TEXT)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_xlabel(measure)
    ax.tick_params(left=False)
    ax.spines[["left", "top", "right"]].set_visible(False)
