"""No title is cut off, and every picture says what its colours mean."""

from functools import partial

import numpy as np
import pytest
from matplotlib.text import Text

import lrp

from .drawing import random_explanation

TITLE = r"Patients of the second hospital, whom training never saw, at $\oops$ a day, against all healthy volunteers"
LONG_NAMES = ["the pressure in the left ventricle at rest"] * 3


@pytest.mark.thorough
@pytest.mark.parametrize(
    "plot",
    [
        partial(random_explanation(2, 8, 8, 3).plot, figsize=(4, 3)),
        partial(random_explanation(1, 3).plot, feature_names=LONG_NAMES),
        partial(lrp.plot.summary, random_explanation(9, 3), feature_names=LONG_NAMES),
        lrp.Ledger((), *np.ones((3, 1))).plot,
    ],
    ids=["heading", "table", "summary", "ledger"],
)
def test_a_long_title_is_whole_and_inside_the_figure(plot):
    figure = plot(title=TITLE)
    figure.draw_without_rendering()
    (title,) = [text for text in figure.findobj(Text) if text.get_text().split() == TITLE.split()]
    box = title.get_window_extent()
    assert 0 <= box.x0 < box.x1 <= figure.bbox.x1
    assert box.y1 <= figure.bbox.y1


@pytest.mark.parametrize("shape", [(3,), (50, 2), (8, 8, 3)], ids=str)
def test_the_colours_are_named_unless_they_are_the_users(shape):
    def labels(**options):
        return " ".join(ax.get_xlabel() for ax in random_explanation(1, *shape).plot(**options).axes)

    assert "red speaks for, blue against" in labels()
    assert "positive speaks for, negative against" in labels(cmap="PuOr")
