"""Every cheaper form of a rule against the rule's own formula, which a subclass of the rule always gets."""

from dataclasses import fields

import keras
import numpy as np
import pytest
from keras import layers

import lrp
from lrp import rules

RULES = [
    rules.Z(),
    rules.Epsilon(0.1),
    rules.ZPlus(),
    rules.ZPlus(bias=True),
    rules.AlphaBeta(1, 0),
    rules.AlphaBeta(2, 1),
    rules.AlphaBeta(2, 1, bias=False),
    rules.Gamma(0.5),
    rules.Magnitude(),
    rules.ZB(),
    rules.ShareStride(rules.Gamma(2)),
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
