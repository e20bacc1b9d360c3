"""Models as people really write them. A fresh model has no biases, so the z-rule must conserve on it."""

import keras
import numpy as np
import pytest
from keras import layers

import lrp
from lrp import rules
from tests.support.tiny import assert_conserved, assert_same, batch, chain, dense, noise, relevance

LARGE_FAMILIES = [
    "VGG16",
    "ResNet50",
    "ResNet50V2",
    "DenseNet121",
    "InceptionV3",
    "InceptionResNetV2",
    "Xception",
    "NASNetMobile",
    "MobileNet",
    "MobileNetV2",
    "EfficientNetB0",
    "EfficientNetV2B0",
    "ConvNeXtTiny",
]
FAMILIES = ["MobileNetV3Small", *(pytest.param(family, marks=pytest.mark.slow) for family in LARGE_FAMILIES)]


class Residual(layers.Layer):
    def __init__(self):
        super().__init__()
        self.branch = dense([2])

    def call(self, x):
        return x + self.branch(x)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.block = Residual()

    def call(self, x):
        return self.block(x)


@pytest.mark.parametrize("family", FAMILIES)
def test_keras_applications(family):
    model = getattr(keras.applications, family)(weights=None, input_shape=(96, 96, 3), classes=10)
    assert_conserved(lrp.explain(model, noise(1, 96, 96, 3), rules=rules.Z()), 1e-2)


@pytest.mark.parametrize("style", ["operator", "layer", "model"])
def test_a_residual_sum_is_never_doubled(style):
    model = (
        Subclassed()
        if style == "model"
        else chain((1,), Residual() if style == "layer" else lambda x: x + dense([2])(x))
    )
    assert_same(relevance(model, batch([1])), [[3]])


def test_a_shared_layer_and_two_inputs():
    a, b, shared = keras.Input((2,), name="a"), keras.Input((2,), name="b"), dense([1, 2])
    model = keras.Model({"a": a, "b": b}, layers.Subtract()([shared(a), shared(b)]))
    got = relevance(model, {"a": batch([1, 1]), "b": batch([0, 1])})
    assert_same(got["a"], [[1, 2]])
    assert_same(got["b"], [[0, -2]])


def test_an_output_is_chosen_by_name():
    x = keras.Input((2,))
    model = keras.Model(x, {"age": dense([1, 2])(x), "risk": dense([3, 4])(x)})
    assert_same(relevance(model, batch([1, 1]), output="risk"), [[3, 4]])
    with pytest.raises(lrp.Error, match="risk"):
        relevance(model, batch([1, 1]))


def test_a_segmentation_mask_is_a_target():
    x = keras.Input((8, 8, 1))
    skip = layers.Conv2D(4, 3, padding="same", activation="relu")(x)
    low = layers.Conv2D(4, 3, padding="same", activation="relu")(layers.MaxPooling2D()(skip))
    up = layers.Concatenate()([skip, layers.UpSampling2D()(low), layers.Conv2DTranspose(2, 2, 2)(low)])
    model, image = keras.Model(x, layers.Conv2D(2, 1)(up)), noise(1, 8, 8, 1)
    mask = np.zeros((1, 8, 8, 2), bool)
    mask[:, 2:5, 2:5, 1] = True
    explanation = lrp.explain(model, image, weights=mask, rules=rules.Z())
    assert_same(explanation.score, [model(image).numpy()[mask].sum()])
    assert_conserved(explanation)


def test_a_lambda_that_crops():
    assert_same(relevance(chain((3,), layers.Lambda(lambda x: x[:, 1:]), dense([1, 1])), batch([5, 1, 2])), [[0, 1, 2]])


def test_an_operation_without_a_rule_is_refused_by_name():
    model = chain((2, 2), layers.Lambda(keras.ops.inv, name="invert"), layers.Flatten(), layers.Dense(1))
    with pytest.raises(lrp.UnsupportedError, match="invert"):
        lrp.explain(model, noise(1, 2, 2))


def test_token_ids_get_one_value_each():
    table = layers.Embedding(3, 2, weights=[batch([0, 0], [1, 2], [3, -1])])
    model = chain((2,), table, layers.Flatten(), dense([1, 1, 1, 1]), dtype="int32")
    assert_same(relevance(model, np.array([[1, 2]])), [[3, 2]])


@pytest.mark.parametrize("kind", [layers.SimpleRNN, layers.LSTM, layers.GRU])
def test_recurrent_layers_conserve(kind):
    model = chain((6, 3), layers.Bidirectional(kind(4, return_sequences=True)), kind(4), layers.Dense(2))
    assert_conserved(lrp.explain(model, noise(2, 6, 3), rules=rules.Z()))


def test_padding_tokens_get_nothing():
    model = chain((None,), layers.Embedding(3, 4, mask_zero=True), layers.LSTM(4), layers.Dense(1), dtype="int32")
    first, second = relevance(model, np.array([[1, 2]]))[0]
    assert_same(
        relevance(model, np.array([[1, 2, 0, 0], [0, 0, 1, 2]])), [[first, second, 0, 0], [0, 0, first, second]]
    )


def test_cp_lrp_conserves_through_a_transformer_block():
    def block(x):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
        return x + layers.Dense(8)(layers.Dense(16, activation="gelu")(x))

    model = chain((5, 8), block, layers.GlobalAveragePooling1D(), layers.Dense(2))
    assert_conserved(lrp.explain(model, noise(2, 5, 8), rules=lrp.presets.cp_lrp()))


def test_half_precision_is_propagated_in_float32():
    got = relevance(
        chain((2,), dense([1, 1], dtype="mixed_float16")), batch([1, -1], [0, 0], [1, 2]), rules.Epsilon(1e-9)
    )
    assert got.dtype == np.float32
    assert_same(got, [[0, 0], [0, 0], [1, 2]])


def test_hidden_relevance_and_conditions():
    hidden, ones = dense([[1, 0], [0, 2]], name="hidden"), batch([1, 1])
    analyzer = lrp.Analyzer(chain((2,), lambda x: x + hidden(x), dense([1, 1])), rules=rules.Z())
    assert_same(analyzer.explain(ones, layers=["hidden"]).layers["hidden"], [[1, 2]])
    assert_same(analyzer.explain(ones, condition={"hidden": [1]}).relevance, [[0, 2]])


def test_an_input_that_only_masks_gets_zeros():
    x, keep = keras.Input((2, 1)), keras.Input((2,), dtype="bool")
    model = keras.Model([x, keep], dense([2])(layers.GlobalAveragePooling1D()(x, mask=keep)))
    values, mask = relevance(model, [batch([[3], [5]]), np.array([[True, False]])])
    assert_same(values, [[[6], [0]]])
    assert_same(mask, [[0, 0]])


def test_time_distributed_is_the_layer_at_each_step():
    model = chain((2, 2), layers.TimeDistributed(dense([1, -1])), layers.Flatten(), dense([1, 1]))
    assert_same(relevance(model, batch([[3, 1], [4, 1]]), rules.ZPlus()), [[[2, 0], [3, 0]]])


def test_a_subclass_that_overrides_call_is_explained_as_it_runs():
    class Reversed(layers.Dense):
        def call(self, x):
            return super().call(x[:, ::-1])

    model = chain((2,), Reversed(1, use_bias=False))
    model.set_weights([batch([1], [10])])
    assert_same(relevance(model, batch([1, 2])), [[10, 2]])


def test_lora_counts_as_part_of_the_kernel():
    layer = dense([1, 1])
    layer.enable_lora(1)
    layer.lora_kernel_a.assign([[1], [-2]])
    layer.lora_kernel_b.assign([[1]])
    assert_same(relevance(chain((2,), layer), batch([3, 1]), rules.ZPlus()), [[5, 0]])
