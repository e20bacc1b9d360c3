"""The same function gets the same default map, however it is written.

A seed draws a small model. It is written once plainly, and once with a random choice of equal rewrites.
"""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import lrp
from tests.support.checks import Custom
from tests.support.tiny import assert_same

SIDE, CHANNELS, WIDTH, CLASSES = 8, 2, 4, 3


class Writer:
    """Draws the weights from one seed, and with `rewrite` the ways to write them from another."""

    def __init__(self, seed, rewrite):
        self.weights, self.ways, self.rewrite = np.random.default_rng(seed), np.random.default_rng([seed, 1]), rewrite

    def draw(self, *shape):
        return self.weights.normal(0, 0.5, shape)

    def choose(self, plain, *others):
        return others[self.ways.integers(len(others))] if self.rewrite else plain

    def units(self, count):
        """A positive factor for each feature or hidden unit."""
        return np.exp(self.ways.uniform(-3, 3, count)) if self.rewrite else np.ones(count)

    def offsets(self, *shape):
        return self.ways.normal(0, 3, shape) if self.rewrite else np.zeros(shape)


def with_weights(layer, x, *weights):
    y = layer(x)
    layer.set_weights(weights)
    return y


def head(writer, x, units=1):
    """What all logits share changes no probability."""
    kernel = writer.draw(x.shape[-1], CLASSES) + writer.offsets(x.shape[-1], 1)
    weights = kernel / np.reshape(units, (-1, 1)), writer.draw(CLASSES) + writer.offsets(1)
    if writer.choose(True, True, False):
        return with_weights(layers.Dense(CLASSES, "softmax"), x, *weights)
    return ops.softmax(with_weights(layers.Dense(CLASSES), x, *weights))


def rectified(writer, x, kernel, units, layer):
    """The next layer undoes the factors of its units."""
    new = writer.units(WIDTH)
    y = with_weights(layer, x, kernel / np.reshape(units, (-1, 1)) * new, writer.draw(WIDTH) * new)
    return writer.choose(layers.ReLU(), ops.relu, lambda y: ops.maximum(y, 0))(y), new


def table(writer):
    units = writer.units(5)
    inputs = keras.Input((5,))
    x, hidden = rectified(writer, inputs, writer.draw(5, WIDTH), units, layers.Dense(WIDTH))
    factors = [
        with_weights(layers.Dense(WIDTH), x, writer.draw(WIDTH, WIDTH) / hidden[:, None], writer.draw(WIDTH))
        for _ in "abc"
    ]
    order = writer.choose([0, 1, 2], [2, 0, 1], [0, 2, 1])
    product = layers.Multiply()([factors[place] for place in order])
    return keras.Model(inputs, head(writer, product)), writer.draw(4, 5) * units


def signal(writer):
    units = writer.units(CHANNELS)
    inputs = keras.Input((16, CHANNELS))
    x, hidden = rectified(writer, inputs, writer.draw(3, CHANNELS, WIDTH), units, layers.Conv1D(WIDTH, 3))
    weights = writer.draw(WIDTH, 3 * WIDTH) / hidden[:, None], writer.draw(WIDTH, 3 * WIDTH), writer.draw(2, 3 * WIDTH)
    x = with_weights(layers.GRU(WIDTH, unroll=writer.choose(False, True)), x, *weights)
    return keras.Model(inputs, head(writer, x)), (writer.draw(4, 16, CHANNELS) + np.array([0, 2])) * units


def picture(writer):
    """Each channel has a unit and an origin of its own, as temperatures do."""
    units, origins = writer.units(CHANNELS), writer.offsets(CHANNELS)
    inputs = keras.Input((SIDE, SIDE, CHANNELS))
    kernel, bias = writer.draw(3, 3, CHANNELS, WIDTH), writer.draw(WIDTH)
    first = layers.Conv2D(WIDTH, 3, activation=writer.weights.choice(["relu", "tanh", "sigmoid"]).item())
    x = with_weights(first, inputs, kernel / units[:, None], bias - np.einsum("ijco,c->o", kernel, origins))
    x, hidden = rectified(
        writer, layers.MaxPooling2D(3, 2)(x), writer.draw(2, 2, WIDTH, WIDTH), 1, layers.Conv2D(WIDTH, 2)
    )
    x = writer.choose(layers.GlobalAveragePooling2D(), lambda x: ops.mean(x, (1, 2)))(x)
    return keras.Model(inputs, head(writer, x, hidden)), (writer.draw(4, SIDE, SIDE, CHANNELS) + origins) * units


def by_reshaping(x):
    return ops.transpose(ops.reshape(x, (-1, SIDE // 2, 2, SIDE // 2, 2, CHANNELS)), (0, 1, 3, 2, 4, 5))


CUTS = (
    by_reshaping,
    lambda x: ops.image.extract_patches(x, 2),
    lambda x: Custom(lambda x: tf.nn.space_to_depth(x, 2))(x),
    lambda x: Custom(lambda x: tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 2, 1], [1] * 4, "VALID"))(x),
)
NORMS = (
    lambda x: tf.nn.batch_normalization(x, *tf.nn.moments(x, [-1], keepdims=True), None, None, 1e-3),
    lambda x: (x - ops.mean(x, -1, keepdims=True)) / ops.sqrt(ops.var(x, -1, keepdims=True) + 1e-3),
)


def transformer(writer, cut=None):
    def norm(x):
        spelling = writer.choose(None, *NORMS)
        return Custom(spelling)(x) if spelling else layers.LayerNormalization()(x)

    inputs, tokens = keras.Input((SIDE, SIDE, CHANNELS)), (SIDE // 2) ** 2
    kernel, bias = writer.draw(2, 2, CHANNELS, WIDTH), writer.draw(WIDTH)
    if cut and writer.rewrite:
        patches = layers.Reshape((tokens, 4 * CHANNELS))(cut(inputs))
        x = with_weights(layers.Dense(WIDTH), patches, kernel.reshape(-1, WIDTH), bias)
    else:
        x = layers.Reshape((tokens, WIDTH))(with_weights(layers.Conv2D(WIDTH, 2, 2), inputs, kernel, bias))
    attention, normed = layers.MultiHeadAttention(1, WIDTH), norm(x)
    x = x + attention(normed, normed)
    attention.set_weights([writer.draw(*weight.shape) for weight in attention.weights])
    x = layers.GlobalAveragePooling1D()(norm(x))
    return keras.Model(inputs, head(writer, x)), writer.draw(4, SIDE, SIDE, CHANNELS)


def assert_same_map(write, seed):
    (plain, x), (other, other_x) = (write(Writer(seed, rewrite)) for rewrite in (False, True))
    assert_same(other(other_x), plain(x), 1e-3)
    expected = lrp.explain(plain, x).relevance
    assert expected.any()
    assert_same(lrp.explain(other, other_x).relevance, expected, 2e-3)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(1, 6))])
@pytest.mark.parametrize("write", [table, signal, picture])
def test_units_offsets_and_spellings_change_no_map(write, seed):
    assert_same_map(write, seed)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(len(CUTS)))
def test_patches_and_norms_may_be_written_in_any_way(seed):
    assert_same_map(lambda writer: transformer(writer, CUTS[seed]), seed)


def test_rules_without_a_start_name_each_part_of_a_norm_as_rule_files_of_version_1_do():
    inputs = keras.Input((3,))
    model = keras.Model(inputs, layers.Dense(1)(Custom(NORMS[0])(inputs)))
    norms = [sum(step.kind is lrp.NORM for step in lrp.Analyzer(model, each).plan()) for each in ("auto", "cp_lrp")]
    assert norms == [1, 2]


def test_only_rules_with_a_start_take_a_fill_for_preprocessing():
    inputs = keras.Input((3,))
    model = keras.Model(inputs, layers.Dense(1)(Custom(ops.nan_to_num)(inputs)))
    assert [list(lrp.Analyzer(model, each).plan())[-1].first for each in ("auto", "deep_taylor")] == [True, False]
