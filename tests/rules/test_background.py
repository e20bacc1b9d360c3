"""The rules that measure from a reference: on paper, against their cheaper forms, and on causes that are built in."""

from dataclasses import dataclass

import keras
import numpy as np
import pytest
from keras import layers

import lrp
from lrp import rules
from tests.support.tiny import assert_same, batch, chain, dense, noise, randomize, relevance


def detector(shape, weight, bias):
    """The mean of max(weight · x + bias, 0) over all cells of the first channel, as a logit."""
    rank = len(shape) - 1
    convolution = getattr(layers, f"Conv{rank}D")(1, 1, activation="relu")
    model = chain(shape, convolution, getattr(layers, f"GlobalAveragePooling{rank}D")(), keras.ops.sigmoid)
    kernel = np.zeros(convolution.kernel.shape)
    kernel[..., 0, 0] = weight
    convolution.set_weights([kernel, np.array([bias])])
    return model


def picture(background, spot):
    x = np.full((1, 4, 4, 1), background, "float32")
    x[0, 1, 2] = spot
    return x


def test_a_dark_spot_gets_all_that_it_adds():
    x = picture(background=0.8, spot=0.2)
    got = relevance(detector((4, 4, 1), -10, 8), x, {lrp.FIRST: rules.FromBackground(rules.Z())})
    assert_same(got, picture(background=0, spot=6 / 16))


@pytest.mark.parametrize("rule", [rules.FromBackground, rules.FromLevel])
def test_what_the_reference_adds_joins_the_bias(rule):
    """The median takes 8 from the bias of 7, so the spot adds 6 to a unit of 5."""
    analyzer = lrp.Analyzer(detector((4, 4, 1), -10, 7), {lrp.FIRST: rule(rules.Z())})
    ledger = analyzer.audit(picture(background=0.8, spot=0.2))
    assert_same([ledger.input, ledger.bias], [[6 / 16], [-1 / 16]])


def test_a_background_that_gives_the_answer_alone_gets_the_relevance():
    x = picture(background=0, spot=0.9)
    explanation = lrp.explain(detector((4, 4, 1), -10, 8), x)
    assert_same(explanation.relevance, picture(background=8 / 16, spot=0))


def test_a_background_counts_as_far_as_it_gives_the_score():
    """The units are 1 and, on the spot, 17. So the score is 2, of which a flat picture gives half."""
    x = picture(background=3, spot=19)
    x[0, 0, 0] = 2.9999  # the box needs a value below the background
    got = relevance(detector((4, 4, 1), 1, -2), x, {lrp.FIRST: rules.FromBackground(rules.Z())})
    assert_same(got[0, 1:, :, 0], picture(background=0.5 / 16, spot=(0.5 * 16 + 0.5 * 17) / 16)[0, 1:, :, 0], 1e-3)


@pytest.mark.parametrize(
    ("level", "dip", "weight", "bias", "expected"),
    [(10, 7, -1, 10, (0, 3)), (10, 7, 1, 0, (10, 7))],
    ids=["the dip is the cause", "the level is"],
)
def test_a_signal_is_measured_from_its_level_unless_that_is_the_cause(level, dip, weight, bias, expected):
    is_dip = np.arange(12)[None, :, None] == 5
    got = relevance(
        detector((12, 1), weight, bias), np.where(is_dip, dip, level), {lrp.FIRST: rules.FromLevel(rules.Z())}
    )
    assert_same(got, np.where(is_dip, expected[1], expected[0]) / 12)


def test_a_signal_that_swings_around_zero_is_measured_from_zero():
    model, x = detector((20, 1), 1, 0.5), noise(2, 20, 1) + 0.3
    assert_same(relevance(model, x, {lrp.FIRST: rules.FromLevel()}), relevance(model, x, rules.Gamma(1)))


@pytest.mark.thorough
def test_a_samples_map_does_not_depend_on_its_batch():
    model = randomize(
        chain((12, 2), layers.Conv1D(3, 3, activation="relu"), layers.LSTM(2), layers.Dense(3, "softmax"))
    )
    x = noise(3, 12, 2) + batch(0, 5, -4)[:, None, None]
    together = lrp.explain(model, x, 0).relevance
    assert_same(np.concatenate([lrp.explain(model, each[None], 0).relevance for each in x]), together)


@pytest.mark.thorough
def test_padding_is_no_background():
    model = randomize(chain((None, 2), layers.Masking(), layers.GRU(3), layers.Dense(1, "sigmoid")))
    x = noise(1, 12, 2) + 5
    padded = lrp.explain(model, np.pad(x, [(0, 0), (0, 20), (0, 0)])).relevance
    assert_same(padded, np.pad(lrp.explain(model, x).relevance, [(0, 0), (0, 20), (0, 0)]))


@pytest.mark.thorough
@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("rule", [rules.FromBackground, rules.FromLevel])
def test_the_cheaper_form_equals_the_formula(rule, activation):
    plain = dataclass(frozen=True)(type("Plain", (rule,), {}))
    body = layers.ZeroPadding2D(1), layers.Conv2D(3, 3, activation=activation), layers.GlobalAveragePooling2D()
    model, x = randomize(chain((5, 5, 2), *body, layers.Dense(2))), 3 + noise(4, 5, 5, 2)
    assert_same(relevance(model, x, {lrp.FIRST: rule()}), relevance(model, x, {lrp.FIRST: plain()}))


def test_secants_reach_a_cause_that_only_opens_a_gate():
    """One step of an LSTM with h = o · tanh(i · g), where only x₁ feeds the input gate and only x₀ the candidate."""
    cell = layers.LSTM(1, use_bias=False, activation=None)
    model = chain((1, 2), cell)
    cell.set_weights([np.array([[0, 0, 1, 0], [1, 0, 0, 0]]), np.zeros((1, 4))])
    gate = 1 / (1 + np.exp(-2))
    shares = [3 * (gate + 0.5) / 2, (gate - 0.5) * 3 / 2]  # each factor's change, times the other half-way
    assert_same(lrp.explain(model, batch([[3, 2]])).relevance, [[np.array(shares) / 2]])
    assert_same(relevance(model, batch([[3, 2]]), "epsilon_plus"), [[[3 * gate / 2, 0]]])


@pytest.mark.thorough
@pytest.mark.parametrize("layer", [layers.SimpleRNN, layers.GRU, layers.LSTM])
def test_secants_share_what_the_input_changes(layer):
    model, x = randomize(chain((6, 2), layers.Bidirectional(layer(3)), layers.Dense(1))), noise(3, 6, 2)
    got = lrp.explain(model, x).relevance
    assert_same(got.sum((1, 2)), (model(x) - model(0 * x))[:, 0])
    assert_same(got, lrp.explain(model, x, baseline=0).relevance)


def test_a_pool_shares_a_negative_maximum_among_its_negative_cells():
    model = chain((2, 1), layers.MaxPooling1D(2), layers.Flatten(), dense([1]))
    got = relevance(model, batch([[-1], [-3]], [[2], [-3]]), {lrp.MAX_POOL: rules.SignedZPlus()})
    assert_same(got[..., 0], [[-1 / 4, -3 / 4], [2, 0]])


@pytest.mark.parametrize("make", [lambda: rules.FromBackground(rules.Secant()), lambda: rules.FromLevel(rules.ZB())])
def test_a_rule_that_cannot_be_measured_so_is_refused(make):
    with pytest.raises(lrp.Error, match="Give a rule"):
        make()


def test_absent_values_get_nothing_beside_a_continuous_channel():
    grid = np.eye(3)[np.random.default_rng(0).choice(3, (2, 6, 6), p=[0.7, 0.2, 0.1])]
    model = randomize(chain((6, 6, 4), layers.Conv2D(3, 3), layers.Flatten(), layers.Dense(2, "softmax")))
    got = lrp.explain(model, np.concatenate([grid, noise(2, 6, 6, 1)], -1)).relevance
    np.testing.assert_array_equal(got[..., :3] != 0, grid)
