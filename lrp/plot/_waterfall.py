"""Draw a ledger as a waterfall chart, from the score down to the relevance that reaches the input.

An array with two columns here has a row for each step, and holds its "bias" and then its "other".
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrp._base.errors import Error
from lrp._base.options import checked_count
from lrp._results import Ledger
from lrp.plot._figure import Canvas, figure_of, label_bars

_TOTAL_COLOUR = "0.35"
_COLUMN_COLOURS = {"bias": "#e69f00", "other": "#56b4e9"}  # Okabe and Ito's colour-blind-safe colours
_BAR_HEIGHT = 0.76  # of a row's height


def draw_waterfall(ledger: Ledger, canvas: Canvas, top: int = 20) -> Figure:
    """Draw a row for the score, one for each of the `top` steps that change it most, and one for the input."""
    if not isinstance(ledger, Ledger):
        raise Error(f"A {type(ledger).__name__} is not a ledger. Pass the result of `Analyzer.audit`.")
    score = float(ledger.score.mean())
    taken = np.array([(row.bias.mean(), row.other.mean()) for row in ledger], float).reshape(-1, 2)
    steps = _largest_steps(taken, score, checked_count("top", top))
    labels, changes = _chart_rows(ledger, taken, steps)
    remaining = score + np.cumsum(changes).reshape(-1, 2)  # the relevance that is left after each change

    ax = canvas.one_axes((7, 1.5 + 0.24 * len(labels)))
    ax.use_sticky_edges = False
    input_row = len(labels) + 1
    totals = ax.barh([0, input_row], [score, float(ledger.input.mean())], height=_BAR_HEIGHT, color=_TOTAL_COLOUR)
    ax.bar_label(totals, fmt="%.3g", padding=3, fontsize="small")
    _draw_changes(ax, score=score, changes=changes, remaining=remaining, taken=taken)
    _annotate_changes(ax, score=score, changes=changes, remaining=remaining)
    _connect_rows(ax, np.append(score, remaining[:, -1]))

    measure = "relevance"
    if len(ledger.score) > 1:
        measure += f", mean of {len(ledger.score)} samples"
    label_bars(ax, ["score", *labels, "input"], measure)
    ax.margins(x=0.12)
    legend = ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    canvas.add_title(ax, _caption(ledger), pad=2.5 * legend.prop.get_size_in_points())
    return figure_of(ax)


def _caption(ledger: Ledger) -> str:
    """Return a caption that names the explained class, if there is any."""
    targets = np.unique(ledger.target)
    if len(targets) > 1:
        return "each sample for its own target"
    return f"target {targets[0]:.0f}" if targets[0] >= 0 else ""


def _largest_steps(taken: np.ndarray, score: float, top: int) -> np.ndarray:
    """Return the indices of the `top` steps that take most, in their order, without those that take next to nothing."""
    sizes = np.abs(taken).sum(1)
    largest = np.argsort(-sizes, kind="stable")[:top]
    negligible = 1e-4 * max(abs(score), sizes.max(initial=0))
    return np.sort(largest[sizes[largest] > negligible])


def _chart_rows(ledger: Ledger, taken: np.ndarray, steps: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the label and the changes in relevance of each of these steps, and of all other steps together."""
    labels = [_end_of_name(ledger.rows[step].step) for step in steps]
    changes = -taken[steps]
    other_count = len(ledger) - len(steps)
    if other_count:
        noun = "step" if other_count == 1 else "steps"
        labels.append(f"{other_count} other {noun}" if labels else f"{other_count} {noun}")
        changes = np.vstack([changes, -np.delete(taken, steps, axis=0).sum(0)])
    return labels, changes


def _draw_changes(ax: Axes, *, score: float, changes: np.ndarray, remaining: np.ndarray, taken: np.ndarray) -> None:
    """Draw each row's two bars, each starting where the one before it ends."""
    rows = np.arange(1, len(changes) + 1)
    # A row's two bars may overlap, so they share its height, unless one of them is too short to see.
    shortest_visible = 3e-3 * np.abs([score, *remaining.flat]).max()
    both_are_visible = np.abs(changes).min(1) > shortest_visible
    heights = np.where(both_are_visible, _BAR_HEIGHT / 2, _BAR_HEIGHT)
    for column, (name, colour) in enumerate(_COLUMN_COLOURS.items()):
        change = changes[:, column]
        centres = rows + (column - 0.5) * (_BAR_HEIGHT - heights)
        label = f"{name} took {taken[:, column].sum():.3g}"
        ax.barh(centres, change, height=heights, left=remaining[:, column] - change, color=colour, label=label)


def _annotate_changes(ax: Axes, *, score: float, changes: np.ndarray, remaining: np.ndarray) -> None:
    """Write each row's whole change to the right of its bars."""
    for row, (change, (after_bias, after_step)) in enumerate(zip(changes.sum(1), remaining, strict=True), start=1):
        note = "0"
        if abs(change) > 1e-4 * abs(score):
            note = f"{change:+.2g}".replace("-", "\N{MINUS SIGN}")
        before_step = after_step - change
        right = max(after_step, before_step, after_bias)
        ax.annotate(note, xy=(right, row), xytext=(3, 0), textcoords="offset points", va="center", fontsize="small")


def _connect_rows(ax: Axes, row_ends: np.ndarray) -> None:
    """Draw a thin line from where each row ends down to the next row."""
    rows = np.arange(len(row_ends))
    ax.vlines(row_ends, ymin=rows + 0.38, ymax=rows + 0.62, color="0.3", lw=0.7)


def _end_of_name(name: str) -> str:
    """Cut off the start of a step's long name."""
    return name if len(name) <= 44 else "\N{HORIZONTAL ELLIPSIS}" + name[-43:]
