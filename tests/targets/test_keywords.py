"""Where relevance starts: heads, targets, contrasts, outputs and positions. The values are worked out on paper."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import lrp
from lrp import rules
from tests.support.tiny import assert_same, batch, chain, convnet, dense, noise, relevance

KERNEL = [[2, 1, 0], [1, 3, -1]]


@pytest.mark.parametrize(
    "head",
    [
        lambda: [dense(KERNEL, activation=layers.Softmax())],
        lambda: [dense(KERNEL, activation=tf.nn.softmax)],
        lambda: [dense(KERNEL), layers.Lambda(tf.nn.softmax)],
        lambda: [dense(KERNEL, activation="log_softmax")],
        lambda: [dense(KERNEL, activation="sigmoid")],
        lambda: [dense(KERNEL), keras.ops.sigmoid],
        lambda: [dense(KERNEL), layers.Softmax(), layers.Dropout(0.5)],
        lambda: [chain((2,), dense(KERNEL, activation="softmax"))],
        lambda: [dense(KERNEL, dtype="mixed_float16"), layers.Activation("softmax", dtype="float32")],
        lambda: [dense(KERNEL), layers.Reshape((1, 3)), layers.Softmax(), layers.Flatten()],
    ],
    ids=["layer", "tf", "lambda", "log", "sigmoids", "sigmoid op", "dropout", "nested", "cast", "reshaped"],
)
def test_the_logit_is_explained_however_the_head_is_written(head):
    explanation = lrp.explain(chain((2,), *head()), batch([10, 20], [3, -1]), rules=rules.Z())
    assert list(explanation.target) == [1, 0]
    assert_same(explanation.score, [70, 5])
    assert_same(explanation.relevance, [[10, 60], [6, -1]])


@pytest.mark.parametrize(
    "target", [[2, 0], np.array([2, 0], "uint8"), tf.constant([2, 0])], ids=["list", "array", "tf"]
)
def test_a_target_for_each_sample(target):
    explanation = lrp.explain(chain((2,), dense(KERNEL)), batch([1, 2], [1, 2]), target, rules.Z())
    assert list(explanation.target) == [2, 0]
    assert_same(explanation.relevance, [[0, -2], [2, 2]])


def test_one_linear_unit_can_be_declared_a_logit():
    analyzer = lrp.Analyzer(chain((2,), dense([1, -2])), rules=rules.Z(), head="binary")
    explanation = analyzer.explain(batch([1, 1], [3, 1]))
    assert list(explanation.target) == [0, 1]
    assert_same(explanation.relevance, [[-1, 2], [3, -2]])
    assert_same(analyzer.explain(batch([1, 1]), target=1).score, [-1])


def test_contrast_subtracts_the_other_logits_weighted_by_their_softmax():
    explanation = lrp.explain(chain((3,), dense(np.eye(3))), batch([5, 1, 1 + np.log(3)]), 0, rules.Z(), contrast=True)
    expected = [5, -0.25, -0.75 * (1 + np.log(3))]
    assert_same(explanation.relevance, [expected])
    assert_same(explanation.score, [sum(expected)])


@pytest.mark.parametrize(("position", "target", "expected"), [(-1, 0, [[0, 0], [6, -1]]), (0, 1, [[1, 6], [0, 0]])])
def test_a_position_in_a_sequence(position, target, expected):
    model = chain((None, 2), dense(KERNEL, activation="softmax"))
    explanation = lrp.explain(model, batch([[1, 2], [3, -1]]), rules=rules.Z(), position=position)
    assert list(explanation.target) == [target]
    assert_same(explanation.relevance, [expected])


def test_a_position_in_an_image():
    got = relevance(chain((2, 2, 2), dense(KERNEL)), np.ones((1, 2, 2, 2)), target=1, position=(1, 0))
    assert_same(got, [[[[0, 0], [0, 0]], [[1, 3], [0, 0]]]])


def test_an_output_is_chosen_by_index():
    x = keras.Input((2,))
    model = keras.Model(x, [dense([1, 2])(x), dense(KERNEL, activation="softmax")(x)])
    analyzer = lrp.Analyzer(model, rules=rules.Z())
    assert_same(analyzer.explain(batch([1, 1]), output=0).relevance, [[1, 2]])
    assert_same(analyzer.explain(batch([1, 1]), output=1).relevance, [[1, 3]])


@pytest.mark.parametrize("contrast", [False, True])
def test_several_classes_at_once_equal_one_at_a_time(contrast):
    analyzer, x = lrp.Analyzer(convnet(), rules="epsilon_gamma_box"), noise(3, 8, 8, 3)
    together = analyzer.explain_classes(x, [2, 0], contrast=contrast, batch_size=2)
    assert list(together) == [2, 0]
    for target, got in together.items():
        expected = analyzer.explain(x, target, contrast=contrast)
        assert list(got.target) == [target] * 3
        assert_same(got.score, expected.score)
        assert_same(got.relevance, expected.relevance)


def test_hidden_relevance_of_a_shared_layer_is_a_list():
    shared = dense([[1, 0], [0, 2]], name="shared")
    model = chain((2,), lambda x: shared(x) + shared(3 * x), dense([1, 1]))
    first, second = lrp.explain(model, batch([1, 1]), rules=rules.Z(), layers=["shared"]).layers["shared"]
    assert_same(first, [[1, 2]])
    assert_same(second, [[3, 6]])


def test_hidden_relevance_of_a_folded_layer_is_that_of_its_batch_norm():
    norm = layers.BatchNormalization(epsilon=0.5)
    model = chain((2,), dense(np.eye(2), name="hidden"), norm, dense([1, 1]))
    norm.set_weights([np.full(2, value) for value in (2, 1, 0, 0.5)])
    assert_same(lrp.explain(model, batch([1, 2]), rules=rules.Z(), layers=["hidden"]).layers["hidden"], [[3, 5]])


def test_the_maps_of_all_channels_add_up_to_the_whole():
    analyzer, x = lrp.Analyzer(convnet(), rules="epsilon_plus"), noise(2, 8, 8, 3)
    parts = [analyzer.explain(x, condition={"conv": channels}).relevance for channels in ([0, 3], [1, 2])]
    assert all(part.any() for part in parts)
    assert_same(sum(parts), analyzer.explain(x).relevance)
