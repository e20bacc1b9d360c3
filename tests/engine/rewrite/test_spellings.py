"""Equal functions that are spelled in other ways get equal maps."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import lrp
from tests.support.checks import assert_same_maps
from tests.support.tiny import assert_same, batch, chain, dense, noise, randomize

REAL = np.float32([1, 1, 0])[:, None]
LATE = {
    "sum": lambda e, h: ops.sum(e * h, 1) / ops.sum(e, 1),
    "guarded": lambda e, h: ops.sum(h * e, 1) / (ops.sum(e, 1) + 1e-12),
    "matmul": lambda e, h: ops.matmul(ops.transpose(e, (0, 2, 1)), h)[:, 0] / ops.sum(e, 1),
}


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("name", LATE)
def test_weights_that_are_normalised_after_their_sum_are_attention(name, masked):
    def late(x):
        e = ops.exp(scores(x))
        return LATE[name](e * REAL if masked else e, values(x))

    def early(x):
        return ops.sum(layers.Softmax(1)(scores(x), mask=REAL > 0 if masked else None) * values(x), 1)

    scores, values = dense([1, 0], -10), dense([[0, 1], [1, 2]])
    assert_same_maps(chain((3, 2), late), chain((3, 2), early), noise(2, 3, 2), "auto")


@pytest.mark.parametrize(
    "mix", [lambda a, b: ops.sum(a * b, 1), lambda a, b: layers.Dot(1)([a, b])], ids=["sum", "dot"]
)
def test_in_a_mixture_of_classifiers_the_gate_steers_in_either_order(mix):
    inputs, x = [keras.Input((3, 2)), keras.Input((3, 2))], [noise(2, 3, 2), noise(2, 3, 2, seed=1)]
    gate, experts = layers.Softmax(1)(layers.Dense(1)(inputs[0])), layers.Dense(4, "softmax")(inputs[1])
    a, b = (randomize(keras.Model(inputs, layers.Flatten()(mix(*pair)))) for pair in ((gate, experts), (experts, gate)))
    assert_same_maps(a, b, x, "cp_lrp")
    to_gate, to_experts = lrp.explain(b, x, rules="cp_lrp").relevance
    assert to_experts.all()
    assert not to_gate.any()


def test_a_cosine_may_divide_twice():
    a, b = keras.Input((2,)), keras.Input((2,))
    dot, (size_a, size_b) = ops.sum(a * b, 1, True), (ops.sqrt(ops.sum(ops.square(v), 1, True)) for v in (a, b))
    twice, once = keras.Model([a, b], dot / size_a / size_b), keras.Model([a, b], dot / (size_a * size_b))
    assert_same_maps(twice, once, [batch([1, 3]), batch([1, 0.1])], "auto")


def test_a_ratio_of_masked_columns_is_no_normalisation():
    def total(x):
        return ops.sum(x, 1, True)

    masked = chain((4,), lambda x: total(x * batch(1, 1, 0, 0)) / total(x * batch(0, 0, 1, 1)))
    sliced = chain((4,), lambda x: total(x[:, :2]) / total(x[:, 2:]))
    assert_same_maps(masked, sliced, batch([1, 2, 3, 4]), "auto")


@pytest.mark.parametrize("sign", [1, -1])
def test_a_first_filter_marks_the_same_pixel_with_either_sign(sign):
    kernel = keras.initializers.Constant(sign / 2)
    stem = layers.Conv2D(1, 3, padding="same", activation="tanh", use_bias=False, kernel_initializer=kernel)
    x = np.zeros((1, 7, 7, 1))
    x[0, 3, 3] = 1
    explanation = lrp.explain(chain((7, 7, 1), stem, layers.GlobalAveragePooling2D(), dense([10 * sign])), x)
    assert_same(explanation.relevance, x * 90 * np.tanh(0.5) / 49)
