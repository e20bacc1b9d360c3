"""Gates, attention and normalisation, where both factors of a product depend on the input.

With the z-rule on the linear steps, each of their rules equals gradient × input once the right gradients are scaled or
stopped. The references here are written that way, in float64, so they share no arithmetic with the library.
"""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import lrp
from lrp import rules
from tests.support.tiny import assert_same, batch, chain, dense, noise, randomize, relevance, totals

GATES = {
    "sigmoid": lambda: layers.Activation("sigmoid"),
    "hard sigmoid": lambda: layers.Activation("hard_sigmoid"),
    "relu6": lambda: lambda z: layers.ReLU(6.0)(z + 3.0) * (1 / 6),
    "exp": lambda: layers.Lambda(lambda z: 1 / (1 + tf.exp(-z))),
}


def two_factors(activation):
    return chain((2,), lambda x: layers.Multiply()([activation(dense([1, 0])(x)), dense([0, 1])(x)]))


@pytest.mark.parametrize("gate", GATES)
def test_a_gate_gets_nothing_however_it_is_spelled(gate):
    model, x = two_factors(GATES[gate]()), batch([1, 2])
    assert_same(relevance(model, x), [[0, float(model(x)[0, 0])]])


@pytest.mark.parametrize(("activation", "chosen"), [("silu", {}), ("sigmoid", {lrp.PRODUCT: rules.Uniform()})])
def test_other_factors_get_half_each(activation, chosen):
    model, x = two_factors(layers.Activation(activation)), batch([1, 2])
    assert_same(relevance(model, x, [chosen, rules.Z()]), np.repeat(model(x) / 2, 2, axis=1))


def test_an_activation_spelled_as_a_product_hands_relevance_on():
    gelu = layers.Lambda(lambda z: 0.5 * z * (1 + ops.tanh(0.8 * (z + 0.045 * z**3))))
    model, x = chain((2,), dense([1, 1]), gelu), batch([3, -1])
    assert_same(relevance(model, x), model(x).numpy() * [1.5, -0.5])


def assert_matches(model, reference, preset):
    x, weights = noise(2, *model.input_shape[1:]), noise(2, *model.output_shape[1:], seed=1)
    watched = tf.constant(x, "float64")
    with tf.GradientTape() as tape:
        tape.watch(watched)
        start = reference(watched) * weights
    analyzer = lrp.Analyzer(model, rules=preset)

    explanation = analyzer.explain(x, weights=weights)

    assert_same(explanation.score, totals(start))
    assert_same(explanation.relevance, watched * tape.gradient(start, watched))
    if preset == "cp_lrp":
        assert_same(totals(explanation.relevance) + analyzer.audit(x, weights=weights).bias, totals(start))


def damped(x, share):
    """The same value, with only a share of its gradient."""
    return share * x + (1 - share) * tf.stop_gradient(x)


def attend(query, key, value, preset, causal):
    """Over axes (batch, token, head, feature)."""
    scores = tf.einsum("bqhf,bkhf->bhqk", query, key) / np.sqrt(query.shape[-1])
    scores += causal * np.triu(np.full(scores.shape[-2:], -1e9), 1)
    attention = tf.nn.softmax(damped(scores, 0.5 if preset == "attnlrp" else 0.0))
    return damped(tf.einsum("bhqk,bkhf->bqhf", attention, value), 0.5 if preset == "attnlrp" else 1.0)


@pytest.mark.parametrize("preset", ["attnlrp", "cp_lrp"])
@pytest.mark.parametrize(("causal", "dropout"), [(False, 0.0), (True, 0.0), (True, 0.1)])
def test_multi_head_attention(preset, causal, dropout):
    layer = layers.MultiHeadAttention(2, 3, dropout=dropout)  # With dropout, Keras takes another path.
    model = randomize(chain((4, 5), lambda x: layer(x, x, use_causal_mask=causal)))
    *projections, kernel, bias = (weight.astype("float64") for weight in layer.get_weights())

    def reference(x):
        parts = (tf.einsum("btc,chf->bthf", x, w) + b for w, b in zip(projections[::2], projections[1::2], strict=True))
        return tf.einsum("bthf,hfc->btc", attend(*parts, preset, causal), kernel) + bias

    assert_matches(model, reference, preset)


@pytest.mark.parametrize("preset", ["attnlrp", "cp_lrp"])
def test_attention_written_by_hand(preset):
    projections = [layers.Dense(4) for _ in range(3)]

    def attention(x):
        query, key, value = (project(x) for project in projections)
        return ops.matmul(ops.softmax(ops.matmul(query, ops.swapaxes(key, 1, 2)) / 2), value)

    def reference(x):
        parts = ((x @ np.float64(layer.kernel) + np.float64(layer.bias))[:, :, None] for layer in projections)
        return attend(*parts, preset, False)[:, :, 0]

    assert_matches(randomize(chain((3, 5), attention)), reference, preset)


class SpelledOut(keras.Layer):
    def build(self, shape):
        self.gamma, self.beta = self.add_weight(shape[-1:]), self.add_weight(shape[-1:])

    def call(self, x):
        centred = x - ops.mean(x, -1, keepdims=True)
        return centred / ops.sqrt(ops.mean(ops.square(centred), -1, keepdims=True) + 1e-3) * self.gamma + self.beta


def standardised(x, axes, centre=True):
    x = x - centre * tf.reduce_mean(x, axes, keepdims=True)
    return x / tf.stop_gradient(tf.sqrt(tf.reduce_mean(x**2, axes, keepdims=True) + 1e-3))


NORMS = {
    "layer": (layers.LayerNormalization, lambda x, gamma, beta: standardised(x, -1) * gamma + beta),
    "spelled out": (SpelledOut, lambda x, gamma, beta: standardised(x, -1) * gamma + beta),
    "rms": (lambda: layers.RMSNormalization(epsilon=1e-3), lambda x, gamma: standardised(x, -1, False) * gamma),
    "unit": (layers.UnitNormalization, lambda x: x / tf.stop_gradient(tf.norm(x, axis=-1, keepdims=True))),
    "group": (
        lambda: layers.GroupNormalization(2),
        lambda x, gamma, beta: tf.reshape(standardised(tf.reshape(x, (2, 3, 2, 3)), (1, 3)), x.shape) * gamma + beta,
    ),
}


@pytest.mark.parametrize("name", NORMS)
def test_normalisation_holds_its_divisor_constant(name):
    make, reference = NORMS[name]
    model = randomize(chain((3, 6), make()))
    assert_matches(model, lambda x: reference(x, *map(np.float64, model.get_weights())), "cp_lrp")
