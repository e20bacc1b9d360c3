"""Relevance in frequency, against the z-rule through an inverse transform written as a matrix."""

from dataclasses import replace

import numpy as np
import pytest

import lrp

pytestmark = pytest.mark.filterwarnings("error")


def explained(relevance, x, **fields):
    return lrp.Explanation(relevance, np.ones(len(relevance)), np.zeros(len(relevance), int), x, **fields)


def signal_and_weights(*shape):
    return np.random.default_rng(0).normal(size=(2, *shape)).astype("float32").astype(float)


def by_matrix(x, weights):
    """Fit a cosine and a sine of each frequency to the signal. Each gets what it adds to `weights @ x`."""
    angles = 2 * np.pi * np.outer(np.arange(len(x)), np.arange(len(x) // 2 + 1)) / len(x)
    waves = np.hstack([np.cos(angles), np.sin(angles)])
    sizes = np.linalg.lstsq(waves, x, rcond=1e-9)[0]
    return (sizes * (weights @ waves)).reshape(2, -1).sum(0)


@pytest.mark.parametrize("steps", [2, 3, 16, 33])
def test_each_channel_equals_the_matrix_form_and_keeps_its_sum(steps):
    x, weights = signal_and_weights(2, steps, 2)
    spectrum = explained(x * weights, x).in_frequency(8)
    for sample, channel in np.ndindex(2, 2):
        expected = by_matrix(x[sample, :, channel], weights[sample, :, channel])
        np.testing.assert_allclose(spectrum.relevance[sample, :, channel], expected, atol=1e-12)
    np.testing.assert_allclose(spectrum.relevance.sum(1), (x * weights).sum(1), atol=1e-12)
    np.testing.assert_allclose(spectrum.frequencies, np.fft.rfftfreq(steps, 1 / 8))
    assert spectrum.times is None


@pytest.mark.parametrize("window", [5, 6, 7, 20])
def test_each_window_equals_the_matrix_form_also_where_the_last_is_short(window):
    x, weights = signal_and_weights(1, 20)
    spectrum = explained(x * weights, x).in_frequency(10, window)
    starts, filled = range(0, 20, window), np.pad([x[0], weights[0]], [(0, 0), (0, window)])
    expected = [by_matrix(*filled[:, start : start + window]) for start in starts]
    np.testing.assert_allclose(spectrum.relevance[0], expected, atol=1e-12)
    np.testing.assert_allclose(spectrum.relevance[0].sum(1), np.add.reduceat((x * weights)[0], starts), atol=1e-12)
    np.testing.assert_allclose(spectrum.times, [np.arange(start, start + window).mean() / 10 for start in starts])


def test_channels_may_come_first_and_the_inputs_become_amplitudes():
    x = (5 + 3 * np.cos(2 * np.pi * np.arange(40) / 10 + 1))[None, None]
    spectrum = explained(x, x).in_frequency(20, channel_axis=0)
    np.testing.assert_allclose(spectrum.inputs[0, :, 0], 5 * (np.arange(21) == 0) + 3 * (np.arange(21) == 4), atol=1e-5)
    assert spectrum[0].frequencies[4] == 2


def test_a_difference_from_a_baseline_is_transformed_as_such():
    x, weights = signal_and_weights(2, 9)
    baseline = np.arange(9) / 10
    x[0, 3] = np.float32(baseline[3])
    difference = x - baseline.astype("float32")
    explanation = explained(difference * weights, x, base=np.zeros(2))
    with pytest.raises(lrp.Error, match="same `baseline`"):
        explanation.in_frequency(1)
    expected = [by_matrix(row, own * (row != 0)) for row, own in zip(difference, weights, strict=True)]
    np.testing.assert_allclose(explanation.in_frequency(1, baseline=baseline).relevance, expected, atol=1e-12)


def test_silence_gets_nothing_and_relevance_on_it_is_refused():
    x, weights = signal_and_weights(2, 16)
    x[1, :8] = 0
    assert not explained(x * weights, x).in_frequency(1, 8).relevance[1, 0].any()
    with pytest.raises(lrp.Error, match="Sample 1 has relevance at steps where the signal is zero"):
        explained(weights, x).in_frequency(1)


def test_relevance_that_is_not_weighed_by_the_signal_is_refused():
    x, weights = signal_and_weights(1, 300)
    centred = explained((x - 1) * weights, x)
    with pytest.raises(lrp.Error, match="would be noise"):
        centred.in_frequency(1)
    np.testing.assert_allclose(centred.in_frequency(1, baseline=1).relevance[0], by_matrix(x[0] - 1, weights[0]))


def test_the_signal_is_the_only_input_with_relevance_or_the_one_named():
    x, weights = signal_and_weights(1, 8)
    masked = replace(explained(x, {"mask": x, "sound": x}), relevance={"mask": 0 * x, "sound": x * weights})
    both = replace(masked, relevance={"mask": x, "sound": x * weights})
    for spectrum in masked.in_frequency(1), both.in_frequency(1, input="sound"):
        np.testing.assert_allclose(spectrum.relevance[0], by_matrix(x[0], weights[0]))
    with pytest.raises(lrp.Error, match="one of mask, sound"):
        both.in_frequency(1)


def test_a_million_steps_need_no_matrix():
    x, weights = signal_and_weights(1, 2**20)
    assert explained(x * weights, x).in_frequency(1).relevance.sum() == pytest.approx((x * weights).sum())


@pytest.mark.parametrize(
    ("shape", "fields", "options", "message"),
    [
        ((1, 8), {}, {"sampling_rate": 0}, "positive number"),
        ((1, 8), {}, {"window": 0.5}, "whole number"),
        ((1, 8), {}, {"window": 9}, "from 2 steps to all"),
        ((1, 8), {}, {"baseline": [1, 2]}, "does not fit"),
        ((1, 8), {}, {"channel_axis": 0}, "not a signal with channels"),
        ((1, 8, 8, 3), {}, {}, "not a signal"),
        ((1, 2, 50), {}, {}, "first or last"),
        ((1, 8), {"inputs": None}, {}, "does not hold"),
        ((1, 8), {"inputs": np.full((1, 8), "a")}, {}, "not numbers"),
        ((1, 8), {"inputs": np.full((1, 8), np.nan)}, {}, "NaN"),
        ((1, 8), {"frequencies": np.arange(8)}, {}, "not over time"),
    ],
)
def test_what_has_no_frequencies_is_refused(shape, fields, options, message):
    with pytest.raises(lrp.Error, match=message):
        replace(explained(np.ones(shape), np.ones(shape)), **fields).in_frequency(**{"sampling_rate": 1} | options)


@pytest.mark.parametrize("rule", [lrp.rules.Flat(), lrp.rules.BlendStride(lrp.rules.ZB())])
def test_a_first_rule_that_does_not_weigh_by_the_signal_is_refused_also_far_from_zero(rule):
    x, weights = signal_and_weights(1, 30)
    with pytest.raises(lrp.Error, match="'conv' has the rule"):
        explained(weights, x + 10, rules={"conv": rule, "dense": lrp.rules.Z()}).in_frequency(1)
