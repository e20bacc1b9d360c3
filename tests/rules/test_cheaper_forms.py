"""Every cheaper form of a rule against the rule's own formula, which a subclass of the rule always gets."""

from dataclasses import fields
from functools import reduce
from itertools import product

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import lrp
from lrp import rules

pytestmark = pytest.mark.thorough

RULES = [
    rules.Z(),
    rules.Epsilon(0.1),
    rules.ZPlus(),
    rules.ZPlus(bias=True),
    rules.AlphaBeta(1, 0),
    rules.AlphaBeta(2, 1),
    rules.AlphaBeta(2, 1, bias=False),
    rules.Gamma(0.5),
    rules.Gamma(0.5, bias=False),
    rules.SignedZPlus(),
    rules.Magnitude(),
    rules.ZB(),
    rules.SignedZB(),
    rules.ShareStride(rules.Gamma(2)),
    rules.BlendStride(rules.Gamma(2)),
]


def plain(rule):
    subclass = type("Plain", (type(rule),), {})
    return subclass(*(getattr(rule, field.name) for field in fields(rule)))


@pytest.fixture(scope="module")
def model():
    """Steps with inputs of one sign and of both, before a ReLU, a sum, padding, a pool and the output."""
    keras.utils.set_random_seed(0)
    options = {"bias_initializer": keras.initializers.RandomNormal(stddev=0.3), "dtype": "float64"}
    wide = {"dtype": "float64"}
    inputs = keras.Input((9, 9, 2), dtype="float64")
    x = layers.Conv2D(4, 3, padding="same", activation="relu", **options)(inputs)
    x = layers.MaxPooling2D(3, 2, **wide)(layers.ZeroPadding2D(1, **wide)(x))
    branch = layers.Conv2D(4, 3, 2, "same", **options)(x)
    branch = layers.ReLU(**wide)(layers.BatchNormalization(beta_initializer="random_normal", **wide)(branch))
    branch = layers.Conv2D(4, 3, padding="same", name="branch", **options)(branch)
    x = layers.ReLU(**wide)(branch + layers.Conv2D(4, 1, 2, **options)(x))
    x = layers.Dense(5, "relu", **options)(layers.Dense(6, "tanh", **options)(layers.Flatten(**wide)(x)))
    return keras.Model(inputs, layers.Dense(3, name="last", **options)(x))


@pytest.mark.parametrize("above", [{}, {"last": rules.Flat(), "branch": rules.WSquare()}], ids=["alone", "below flat"])
@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_a_fast_form_equals_the_formula(model, rule, above):
    """A flat rule puts relevance on dead units, which the forms for a ReLU must not take to be empty."""
    x = np.random.default_rng(0).normal(size=(3, 9, 9, 2))
    fast, slow = (
        lrp.Analyzer(model, [above, dict.fromkeys((lrp.CONV, lrp.DENSE, lrp.SUM), each)])
        for each in (rule, plain(rule))
    )
    expected = slow.explain(x, [0, 1, 2]).relevance
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(fast.explain(x, [0, 1, 2]).relevance, expected, rtol=1e-9, atol=1e-12)
    if not above:
        np.testing.assert_allclose(fast.audit(x, 1).bias, slow.audit(x, 1).bias, rtol=1e-9, atol=1e-12)


WIDE = {"dtype": "float64"}
BIASED = {"bias_initializer": keras.initializers.RandomNormal(stddev=0.3), **WIDE}
# Each keeps the shape (4, 2). Every kind of linear step is here, and everything that the facts of a plan look through.
NEIGHBOURS = [
    lambda x: layers.Conv1D(2, 2, padding="same", **BIASED)(x),
    lambda x: layers.Dense(2, **BIASED)(x),
    lambda x: layers.MaxPooling1D(2, 1, "same", **WIDE)(x),
    lambda x: layers.AveragePooling1D(2, 1, "same", **WIDE)(x),
    lambda x: ops.maximum(x, ops.flip(x, 1)),
    lambda x: x - ops.roll(x, 1, 1),
    lambda x: layers.Lambda(lambda x: tf.math.squared_difference(x, x[:, ::-1, ::-1]), **WIDE)(x),
    lambda x: layers.LayerNormalization(1, beta_initializer="random_normal", **WIDE)(x),
    lambda x: layers.BatchNormalization(beta_initializer="random_normal", **WIDE)(x),
    lambda x: ops.pad(x, [[0, 0], [1, 0], [0, 0]])[:, :4],
    lambda x: x * ops.flip(x, 2),
    ops.relu,
    ops.tanh,
    ops.sigmoid,
    ops.negative,
]
LINEAR_KINDS = (lrp.CONV, lrp.DENSE, lrp.SUM, lrp.MAX_POOL, lrp.AVG_POOL, lrp.NORM)


def assert_fast_equals_plain(orders, rule):
    """Each order of neighbours is a branch with an input of its own, so one trace serves them all."""
    keras.utils.set_random_seed(0)
    inputs = [keras.Input((4, 2), **WIDE) for _ in orders]
    ends = [reduce(lambda x, neighbour: neighbour(x), order, x) for order, x in zip(orders, inputs, strict=True)]
    model, random = keras.Model(inputs, ops.stack(ends, 1)), np.random.default_rng(0)
    x, weights = [random.normal(size=(4, 4, 2)) for _ in orders], random.normal(size=(len(orders), 4, 2))
    fast, slow = (
        lrp.explain(model, x, rules=dict.fromkeys(LINEAR_KINDS, each), weights=weights).relevance
        for each in (rule, plain(rule))
    )
    for order, got, expected in zip(orders, fast, slow, strict=True):
        np.testing.assert_allclose(got, expected, 1e-7, 1e-9, err_msg=str(list(map(NEIGHBOURS.index, order))))


@pytest.mark.parametrize("rule", [rules.Epsilon(0.1), rules.Gamma(0.5), rules.AlphaBeta()], ids=repr)
def test_fast_forms_hold_on_every_kind_of_step_beside_a_relu(rule):
    assert_fast_equals_plain([order for each in NEIGHBOURS for order in ((each, ops.relu), (ops.relu, each))], rule)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(RULES)), ids=lambda seed: repr(RULES[seed]))
def test_fast_forms_hold_in_every_order_of_neighbours(seed):
    """The rules share out all ordered pairs, and each pair gets a random third neighbour and then a ReLU or not."""
    random = np.random.default_rng(seed)
    pairs = list(product(NEIGHBOURS, repeat=2))[seed :: len(RULES)]
    orders = [(*pair, random.choice(NEIGHBOURS), *[ops.relu] * random.integers(2)) for pair in pairs]
    assert_fast_equals_plain(orders, RULES[seed])


def test_a_max_pool_before_a_relu_shares_like_an_average():
    model = keras.Sequential([keras.Input((2, 1)), layers.MaxPooling1D(2), layers.ReLU(), layers.Flatten()])
    got = lrp.explain(model, [[[1.0], [3.0]]], rules={lrp.MAX_POOL: rules.Z()}).relevance
    np.testing.assert_allclose(got, [[[0.75], [2.25]]])


@pytest.mark.parametrize("preset", ["auto", "epsilon_alpha2_beta1_flat"])
def test_classes_from_one_pass_equal_separate_calls(model, preset):
    analyzer, x = lrp.Analyzer(model, preset), np.random.default_rng(0).normal(size=(3, 9, 9, 2))
    together = analyzer.explain_classes(x, [2, 0], contrast=True, layers=["branch"], batch_size=2)
    assert list(together) == [2, 0]
    for target, got in together.items():
        expected = analyzer.explain(x, target, contrast=True, layers=["branch"])
        np.testing.assert_allclose(got.score, expected.score)
        np.testing.assert_allclose(got.relevance, expected.relevance, rtol=1e-9, atol=1e-12)
        np.testing.assert_allclose(got.layers["branch"], expected.layers["branch"], rtol=1e-9, atol=1e-12)
