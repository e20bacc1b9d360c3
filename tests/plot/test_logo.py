"""Sequence logos, read back from the figure."""

import numpy as np
import pytest
from matplotlib.patches import PathPatch

import lrp

from .drawing import drawn, explained, labels


def encoded(*texts):
    return np.eye(4)[[["ACGT".index(letter) for letter in text] for text in texts]]


def letters(ax):
    """Each letter with its position, its bottom and its top."""
    boxes = [(each.get_label()[1:], each.get_path().get_extents()) for each in ax.patches if type(each) is PathPatch]
    return [(letter, round((box.x0 + box.x1) / 2), round(box.y0, 6), round(box.y1, 6)) for letter, box in boxes]


def test_a_letter_is_as_high_as_its_relevance_and_the_label_says_which_alphabet_is_assumed():
    x = encoded("GATTAC")
    explanation = explained(x * np.array([2, 0, -1, 0, 0, 0.5])[:, None], x)
    ax = drawn(explanation)
    assert letters(ax) == [("G", 0, 0, 2), ("T", 2, -1, 0), ("C", 5, 0, 0.5)]
    assert "taken for ACGT" in ax.get_xlabel()
    (red, _, blue, _), (red_below, _, blue_below, _), _ = (patch.get_facecolor() for patch in ax.patches)
    assert (red > blue, red_below < blue_below) == (True, True)
    ax = drawn(explanation, alphabet="ACGU")
    assert (letters(ax)[1][0], "taken for" in ax.get_xlabel()) == ("U", False)


def test_names_that_are_no_letters_make_a_signal():
    x, names = encoded("GATTAC"), ["walk", "run", "sit", "lie"]
    assert labels(drawn(explained(x, x), channel_names=names)) == names


def test_the_relevance_of_absent_letters_goes_to_the_one_that_is_there():
    x = encoded("GATTAC")
    relevance = np.zeros_like(x)
    relevance[0, 1] = [1, 3, 0, -2]
    assert letters(drawn(explained(relevance, x))) == [("A", 1, 0, 2)]


def test_a_long_sequence_zooms_to_its_motif_above_the_whole():
    x = encoded("A" * 700 + "TGCA" + "A" * 296)
    relevance = np.zeros_like(x)
    relevance[0, 700:704] = x[0, 700:704]
    relevance[0, 5, 0] = 1.5
    whole = drawn(explained(relevance, x))
    (logo,) = whole.child_axes
    assert [letter for letter, *_ in letters(logo)] == list("TGCA")
    assert (np.mean(logo.get_xlim()), whole.get_xlim()) == (pytest.approx(701.5, abs=1), (-0.5, 999.5))
    assert letters(drawn(explained(relevance, x), span=(0, 20)).child_axes[0]) == [("A", 5, 0, 1.5)]


def test_many_sequences_stack_their_mean_letters_position_by_position():
    x = encoded("GATTAC", "GCTTAC", "GCTTAC")
    relevance = x * (np.arange(6) == 1)[:, None] * 3
    (ax,) = lrp.plot.summary(lrp.Explanation(relevance, np.ones(3), np.ones(3, int), x)).axes
    assert letters(ax) == [("A", 1, 0, 1), ("C", 1, 1, 3)]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"alphabet": "AC"}, "each of the 4 channels"), ({"span": (3, 9)}, "no stretch"), ({"span": 3}, "no stretch")],
)
def test_bad_options_are_refused(options, message):
    x = encoded("GATTAC")
    with pytest.raises(lrp.Error, match=message):
        explained(x, x).plot(**options)
