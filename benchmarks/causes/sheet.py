"""A sheet of pictures: for each task its first sample, where the cause lies, and every method's map."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from training import Case


def as_plane(values: np.ndarray, cause: np.ndarray) -> np.ndarray:
    """Time runs to the right. An image's channels lie side by side, and a volume is cut through its cause."""
    if values.ndim == 4:
        values = values[cause.sum(axis=(1, 2, 3)).argmax()]
    if values.ndim == 3:
        return np.hstack(np.moveaxis(values, -1, 0))
    return values.T if values.ndim == 2 else values[None]


def comparable_channels(x: np.ndarray) -> np.ndarray:
    """The first sample, scaled so that a channel in small units shows too."""
    others = tuple(range(x.ndim - 1))
    return (x[0] - x.mean(axis=others)) / x.std(axis=others).clip(1e-30)


def draw_row(row: dict[str, Axes], case: Case, maps: dict[str, np.ndarray]) -> None:
    cause = case.cause[0]
    row["input"].imshow(as_plane(comparable_channels(case.x), cause), cmap="gray", aspect="auto")
    for column, relevance in {"cause": case.sign[0] * cause, **{name: each[0] for name, each in maps.items()}}.items():
        limit = np.abs(relevance).max() or 1
        row[column].imshow(as_plane(relevance, cause), cmap="bwr", vmin=-limit, vmax=limit, aspect="auto")


def draw(path: Path, results: dict[str, tuple[Case, dict[str, np.ndarray]]], methods: list[str]) -> None:
    columns = ["input", "cause", *methods]
    figure = Figure((1.9 * len(columns), 0.85 * len(results) + 0.4), layout="constrained")
    grid = figure.subplots(len(results), len(columns), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for axes, column in zip(grid[0], columns, strict=True):
        axes.set_title(column, fontsize=9)
    for row, (name, (case, maps)) in zip(grid, results.items(), strict=True):
        row[0].set_ylabel(name, rotation=0, ha="right", va="center", fontsize=9)
        draw_row(dict(zip(columns, row, strict=True)), case, maps)
        for axes in row:
            axes.set_visible(bool(axes.images))
    figure.savefig(path, dpi=90)
