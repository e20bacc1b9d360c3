"""Kinds of fault that users have reported against other LRP tools, with values worked out on paper."""

import keras
import numpy as np
import pytest
from keras import layers

import lrp
from lrp import rules
from tests.support.tiny import (
    assert_conserved,
    assert_same,
    batch,
    chain,
    convnet,
    dense,
    gradient_times_input,
    noise,
    relevance,
)

RULES = [
    rules.Z(),
    rules.Epsilon(),
    rules.ZPlus(),
    rules.AlphaBeta(),
    rules.Gamma(),
    rules.ZB(),
    rules.Flat(),
    rules.WSquare(),
]


@pytest.mark.parametrize(("rule", "expected"), [(rules.AlphaBeta(1, 0), [-1, 0]), (rules.AlphaBeta(2, 1), [-2, 0.5])])
def test_alpha_beta_splits_a_negative_bias(rule, expected):
    assert_same(relevance(chain((2,), dense([1, -1], -1)), batch([1, 1]), rule), [expected])


def test_gamma_survives_negative_inputs():
    got = relevance(chain((2,), dense([1, -1])), batch([-1, -1.25]), rules.Gamma(0.25))
    assert_same(got, [[-4 / 9, 25 / 36]])


def test_gamma_passes_nothing_on_from_an_output_of_exactly_zero():
    """The flat rule above puts the whole score on a unit whose two contributions cancel."""
    model = chain((2,), dense([1, -1]), dense([1], bias=[1]))
    got = relevance(model, batch([1, 1]), {lrp.FIRST: rules.Gamma(), lrp.DENSE: rules.Flat()})
    np.testing.assert_array_equal(got, [[0, 0]])


def test_signed_z_plus_follows_negative_weights_after_a_relu():
    model = chain((2,), dense(np.eye(2), activation="relu"), dense([-1, -1]))
    assert_same(relevance(model, batch([1, 2]), rules.SignedZPlus()), [[-1, -2]])


@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_zero_inputs_give_finite_maps(rule):
    assert np.isfinite(relevance(chain((2,), dense([-1, 1])), batch([0, 0], [0, 1], [1, 1]), rule)).all()


def test_ledger_shows_the_share_of_the_bias():
    model, x = chain((2,), dense([1, 1], 2)), batch([1, 1])
    assert_same(relevance(model, x), [[1, 1]])
    assert_same(relevance(model, x, rules.Z(bias=False)), [[2, 2]])
    assert_same(lrp.Analyzer(model, rules=rules.Z()).audit(x).bias, [2])


def test_ledger_shows_what_a_rule_makes_up():
    analyzer, x = lrp.Analyzer(chain((2,), dense([1, 1])), rules=rules.AlphaBeta(2, 1)), batch([1, 2])
    assert_same(analyzer.explain(x).relevance, [[2, 4]])
    assert_same(analyzer.audit(x).other, [-3])


def test_z_is_gradient_times_input():
    model, x = convnet(), noise(2, 8, 8, 3)
    assert_same(relevance(model, x, target=1), gradient_times_input(model, x, 1))


@pytest.mark.parametrize("rule", [rules.Epsilon(0.25, relative=True), rules.ZB()], ids=repr)
def test_a_map_does_not_depend_on_its_batch(rule):
    analyzer, x = (
        lrp.Analyzer(convnet(), rules=rule),
        noise(5, 8, 8, 3) * np.arange(1, 6, dtype="float32")[:, None, None, None],
    )
    together = analyzer.explain(x, target=[0, 1, 2, 1, 0]).relevance
    assert_same(analyzer.explain(x[1:2], target=1).relevance, together[1:2])


@pytest.mark.parametrize("head", ["fused", "layer", "activation", "op"])
def test_any_softmax_head_explains_the_logit(head):
    logits = dense(np.eye(2), activation="softmax" if head == "fused" else None)
    tail = {
        "fused": [],
        "layer": [layers.Softmax()],
        "activation": [layers.Activation("softmax")],
        "op": [keras.ops.softmax],
    }
    assert_same(relevance(chain((2,), logits, *tail[head]), batch([40, 1])), [[40, 0]])


def test_one_sigmoid_unit_has_two_classes():
    model, x = chain((2,), dense([1, -2], activation="sigmoid")), batch([1, 1])
    assert_same(relevance(model, x, target=1), [[1, -2]])
    assert_same(relevance(model, x, target=0), [[-1, 2]])
    assert_same(relevance(model, x), [[-1, 2]])


def test_a_negative_regression_output_is_not_clamped():
    assert_same(relevance(chain((2,), dense([1, -3])), batch([1, 1])), [[1, -3]])


def test_one_class_rather_than_another():
    assert_same(relevance(chain((2,), dense([[2, 1], [1, 2]])), batch([1, 1]), weights=batch([1, -1])), [[1, -1]])


def test_the_most_specific_selector_wins():
    model = chain((2,), dense([1, 3]), dense([1]))
    assert_same(relevance(model, batch([1, 1]), {lrp.DENSE: rules.Z(), lrp.FIRST: rules.Flat()}), [[2, 2]])


def test_zb_and_zplus_conserve_through_conv1d_and_pooling():
    steps = [layers.Conv1D(4, 3, 2, "same", activation="relu"), layers.AveragePooling1D(3, 2, "same"), layers.Flatten()]
    model, x = chain((21, 2), *steps, layers.Dense(2)), np.tanh(noise(3, 21, 2))
    assert_conserved(lrp.explain(model, x, rules=lrp.presets.deep_taylor(-1, 1)))


def test_max_pool_can_share_like_an_average_pool():
    model, x = chain((2, 1), layers.MaxPooling1D(2), layers.Flatten(), dense([1])), batch([[1], [3]])
    assert_same(relevance(model, x), [[[0], [3]]])
    assert_same(relevance(model, x, {lrp.MAX_POOL: rules.Z(), lrp.DENSE: rules.Z()}), [[[0.75], [2.25]]])


def test_ties_in_3d_max_pooling_have_one_winner():
    model = chain((2, 2, 2, 1), layers.MaxPooling3D(2), layers.Flatten(), dense([1]))
    assert_same(relevance(model, np.ones((1, 2, 2, 2, 1), "float32")).ravel(), [1, 0, 0, 0, 0, 0, 0, 0])


def test_a_sum_can_take_any_linear_rule():
    x = keras.Input((2,))
    model, ones = keras.Model(x, layers.Add()([dense([1, 0])(x), dense([0, -1])(x)])), batch([3, 1])
    assert_same(relevance(model, ones), [[3, -1]])
    assert_same(relevance(model, ones, {lrp.SUM: rules.ZPlus()}), [[2, 0]])
    assert_same(relevance(model, ones, {lrp.SUM: rules.Magnitude()}), [[1.5, 0.5]])


def test_batch_norm_is_folded_and_dropout_is_off():
    norm = layers.BatchNormalization(epsilon=0.5)
    model = chain((2,), dense([1, 1]), norm, layers.Dropout(0.5))
    norm.set_weights([np.array([value]) for value in (2, 1, 1, 0.5)])
    analyzer = lrp.Analyzer(model, rules=rules.Z())
    assert_same(analyzer.explain(batch([1, 2])).relevance, [[2, 4]])
    assert_same(analyzer.audit(batch([1, 2])).bias, [-1])


def test_first_is_found_inside_a_nested_model():
    model = keras.Sequential([keras.Input((2,)), chain((2,), dense([1, 3])), dense([1])])
    assert_same(relevance(model, batch([1, 1]), {lrp.FIRST: rules.Flat()}), [[2, 2]])


def test_the_model_is_left_as_it_was():
    model, x = convnet(layers.Dense(3, activation="softmax")), noise(2, 8, 8, 3)
    config, before = model.get_config(), model(x).numpy()
    lrp.explain(model, x)
    assert model.get_config() == config
    np.testing.assert_array_equal(model(x), before)
