"""A layout as plain data: how it arranges an array, and how a user overrules it."""

import numpy as np
import pytest

from lrp._results import Layout
from lrp._results.layout import guess_layout

ELECTRODES = Layout("signal", ("channel", "time", "channel"), name="eeg", feature_names=("Fz", "Cz"))


def one_hot(length, letters=4):
    return np.eye(letters)[np.random.default_rng(0).integers(0, letters, (2, length))]


def test_positions_come_first_and_channels_last():
    batch = np.arange(20).reshape(2, 2, 5, 1)
    np.testing.assert_array_equal(ELECTRODES.arranged(batch), batch[..., 0].swapaxes(1, 2))
    video = Layout("video", ("channel", "frame", "height", "width"))
    assert video.arranged(np.zeros((1, 3, 4, 5, 6))).shape == (1, 4, 5, 6, 3)


def test_another_kind_keeps_the_axes_and_names_that_still_hold():
    shape = (2, 5, 1)
    assert ELECTRODES.as_kind("sequence", shape).axes == ("channel", "position", "channel")
    image = ELECTRODES.as_kind("image", shape)
    assert (image.kind, image.name, image.feature_names) == ("image", "eeg", None)
    square = Layout("signal", ("time", "channel"), feature_names=("a", "b"))
    assert square.as_kind("signal", (2, 2), channel_axis=0).feature_names is None
    assert Layout("image", ("height", "width", "channel")).as_kind("signal", (6, 64, 1)).axes == ELECTRODES.axes


def test_the_number_of_names_settles_a_guess():
    named = guess_layout((10, 200)).with_feature_names([str(number) for number in range(200)], (10, 200))
    assert named.axes == ("time", "channel")


def test_one_hot_letters_are_found_with_padding_and_gaps():
    dna = one_hot(40)
    dna[0, 25:] = 0
    dna[1, 7] = 0.25
    assert guess_layout((40, 4), dna).axes == ("position", "channel")
    assert guess_layout((4, 40, 1), dna.swapaxes(1, 2)[..., None]).axes == ("channel", "position", "channel")
    assert guess_layout((30, 20), one_hot(30, 20)).kind == "sequence"


@pytest.mark.parametrize(
    "values",
    [one_hot(40) * (np.arange(40) % 4 == 0)[:, None], one_hot(40, 7), 2 * one_hot(40), np.zeros((2, 40, 4))],
    ids=["spikes", "no_alphabet", "not_ones", "empty"],
)
def test_other_values_stay_a_signal(values):
    assert guess_layout(values.shape[1:], values).kind == "signal"
