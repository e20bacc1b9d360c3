"""Under the default, an input that only raises the output counts for it, and one that only lowers it against it."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import lrp
from lrp import rules
from tests.support.tiny import assert_same, batch, chain, dense, noise, randomize

SAMPLES = batch([2, 1], [1, 2], [0.998, 1], [1.002, 1], [3e-8, 1e-8])


def expit(z):
    return 1 / (1 + np.exp(-z))


SHIFTED = {
    "sigmoid": (ops.sigmoid, expit),
    "exp": (lambda z: ops.exp(-3 * z), lambda z: np.exp(-3 * z)),
    "softplus": (ops.softplus, lambda z: np.logaddexp(0, z)),
    "log-sigmoid": (ops.log_sigmoid, lambda z: -np.logaddexp(0, -z)),
    "spelled": (layers.Lambda(lambda z: ops.elu(z) + 1), lambda z: np.where(z > 0, z + 1, np.exp(z))),
}


@pytest.mark.parametrize("name", SHIFTED)
def test_the_value_at_zero_is_a_bias(name):
    """Each input's share is xw times the slope of the secant, worked out in float64."""
    function, exact = SHIFTED[name]
    analyzer = lrp.Analyzer(chain((2,), dense([1, -1]), function, dense([3])))
    terms = SAMPLES.astype(float) * [1, -1]
    z = terms.sum(1, keepdims=True)
    np.testing.assert_allclose(analyzer.explain(SAMPLES).relevance, 3 * terms * (exact(z) - exact(0 * z)) / z, 2e-3)
    ledger = analyzer.audit(SAMPLES)
    assert_same(ledger.bias, np.full(len(z), 3 * exact(np.zeros(1))[0]))
    assert np.abs(ledger.other).max() < 1e-4


def test_the_plan_names_the_rule_or_its_absence_and_keeps_it_in_a_rule_file():
    model = chain((2,), dense([1, -1], activation="sigmoid", name="hidden"), dense([3]))
    plan = lrp.Analyzer(model).plan()
    assert plan.rules["hidden:sigmoid"] == rules.FromZero()
    assert lrp.Analyzer(model, rules.from_json(plan.to_json())).plan().rules == plan.rules
    assert (
        lrp.Analyzer(model, [{lrp.ACTIVATION: rules.FromZero()}, rules.Z(), rules.Start()]).plan().rules == plan.rules
    )
    assert "may get the wrong sign" in str(lrp.Analyzer(model, rules.Z()).plan())


def test_a_threshold_that_is_trained_away_from_zero_is_followed():
    class Floor(keras.Layer):
        def build(self, shape):
            self.floor = self.add_weight((), "zeros")

        def call(self, z):
            return ops.maximum(z, self.floor)

    model = chain((1,), dense([1]), Floor(), dense([1]))
    analyzer = lrp.Analyzer(model)
    assert_same(analyzer.explain(batch([3])).relevance, [[3]])
    model.layers[2].floor.assign(1.0)
    assert_same(analyzer.explain(batch([3])).relevance, [[2]])


# Where there is no finite value at 0, the map is gradient × input.
TANGENTS = {
    "log": lambda z: ops.log(z[:, :1]),
    "reciprocal": lambda z: 1 / z[:, :1],
    "log-softmax": lambda z: ops.log_softmax(z)[:, :1] / 2,
    "log of softmax": lambda z: ops.log(ops.softmax(z))[:, :1] / 2,
    "logsumexp": lambda z: ops.logsumexp(-z, [1], keepdims=True),
}


@pytest.mark.parametrize("name", TANGENTS)
def test_without_a_value_at_zero_the_tangent_counts(name):
    model, x = chain((2,), dense([[2, 1], [-1, 1]]), TANGENTS[name]), tf.constant(batch([2, 1], [0.25, 0.25]))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = model(x)
    analyzer = lrp.Analyzer(model)
    assert_same(analyzer.explain(x).relevance, x * tape.gradient(y, x))
    assert name.startswith(("log-", "log ")) or np.abs(analyzer.audit(x).other).max() < 1e-5


def test_a_divisor_counts_against_a_ratio():
    model = chain((2,), lambda x: x[:, :1] / x[:, 1:])
    assert_same(lrp.explain(model, batch([6, 3])).relevance, [[1, -1]])
    assert_same(lrp.explain(model, batch([6, 3]), rules=rules.Z()).relevance, [[1, 1]])


def test_a_difference_counts_against_a_siamese_similarity():
    a, b, encode = keras.Input((2,)), keras.Input((2,)), dense([[1, 0], [0, 2]])
    model = keras.Model([a, b], ops.exp(-ops.sum(ops.abs(encode(a) - encode(b)), axis=1, keepdims=True)))
    half = (np.exp(-2) - 1) / 2
    assert_same(lrp.explain(model, [batch([1, 0]), batch([0, 0.5])]).relevance, [[[half, 0]], [[0, half]]])


@pytest.mark.parametrize("recurrent", [layers.SimpleRNN, layers.GRU, layers.LSTM])
def test_a_sigmoid_inside_a_recurrent_cell_keeps_the_signs(recurrent):
    model = chain((1, 2), recurrent(1, activation="sigmoid", use_bias=False))
    kernel, state_kernel = map(np.zeros_like, model.get_weights())
    kernel[:, min(2, kernel.shape[1] - 1)] = [1, -1]
    model.set_weights([kernel, state_kernel])
    analyzer, x = lrp.Analyzer(model), SAMPLES[:4, None]
    assert (np.sign(analyzer.explain(x).relevance) == [1, -1]).all()
    assert np.abs(analyzer.audit(x).other).max() < 1e-5


@pytest.mark.parametrize("first", [layers.LSTM, layers.GRU, lambda _: layers.LayerNormalization()])
def test_normalising_inside_equals_normalising_outside(first):
    mean, variance = batch(20, -5, 3), batch(4, 9, 1)
    body, standard = [first(3), layers.Flatten(), layers.Dense(1)], noise(2, 5, 3)
    expected = lrp.explain(randomize(chain((5, 3), *body)), standard).relevance
    inside = chain((5, 3), layers.Normalization(mean=mean, variance=variance), *body)
    assert_same(lrp.explain(inside, mean + np.sqrt(variance) * standard).relevance, expected, 1e-3)


@pytest.mark.parametrize(
    ("function", "z"), [(ops.hard_sigmoid, -4), (lambda z: 1 - ops.sigmoid(z), 30), (ops.sigmoid, -200)]
)
def test_a_saturated_unit_still_counts(function, z):
    """It is 0 where it would be a half, and the output is the mean of two units."""
    steps = dense(np.eye(2)), layers.Lambda(function), lambda y: ops.flip(y / 2, 1), dense([1, 1])
    analyzer, x = lrp.Analyzer(chain((2,), *steps)), batch([z, 0])
    assert_same(analyzer.explain(x).relevance, [[-0.25, 0]])
    assert_same(analyzer.audit(x).bias, [0.5])


def test_an_activation_may_change_the_precision():
    model = chain((1,), dense([1]), layers.Lambda(lambda z: ops.exp(ops.divide(z, np.sqrt(4)))), dense([1]))
    assert_same(lrp.explain(model, batch([2])).relevance, [[np.e - 1]])
