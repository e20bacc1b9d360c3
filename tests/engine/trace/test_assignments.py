"""A variable that every call assigns is a weight, if a second call leaves it as it is."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import lrp
from tests.support.tiny import assert_same, batch, chain, dense, relevance

X = batch([1, 2, 3])


class Pruned(keras.Layer):
    """Like the wrapper of the Model Optimization Toolkit: it masks the weights of a layer, and then calls it."""

    def __init__(self, layer, change=lambda kernel, mask: kernel * mask):
        super().__init__()
        self.layer, self.change = layer, change
        self.mask = self.add_weight(shape=layer.weights[0].shape, initializer="ones", trainable=False)

    def call(self, x):
        self.layer.weights[0].assign(self.change(self.layer.weights[0], self.mask))
        return self.layer(x)

    def compute_output_shape(self, shape):
        return self.layer.compute_output_shape(shape)


def test_the_mask_is_applied_as_it_is_now_and_the_kernel_is_left_alone():
    pruned = Pruned(dense([1, -2, 3]))
    analyzer = lrp.Analyzer(chain((3,), pruned))
    for mask, expected in ([1, 1, 0], [1, -4, 0]), ([0, 1, 1], [0, -4, 9]):
        pruned.mask.assign(np.reshape(mask, (3, 1)))
        assert_same(analyzer.explain(X).relevance, [expected])
    assert_same(np.ravel(pruned.layer.kernel), [1, -2, 3])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda kernel, mask: ops.where(ops.abs(kernel) > 1.5, kernel, 0), [0, -4, 9]),
        (lambda kernel, mask: kernel / ops.norm(kernel), np.array([1, -4, 9]) / np.sqrt(14)),
    ],
    ids=["by size", "normalised"],
)
def test_other_changes_that_settle(change, expected):
    assert_same(relevance(chain((3,), Pruned(dense([1, -2, 3]), change)), X), [expected])


def test_a_pruned_embedding():
    table = layers.Embedding(2, 2, weights=[batch([1, 2], [3, 4])])
    pruned = Pruned(table)
    pruned.mask.assign(batch([1, 0], [0, 1]))
    model = chain((2,), pruned, layers.Flatten(), dense([1, 1, 1, 1]), dtype="int32")
    assert_same(relevance(model, np.array([[0, 1]])), [[1, 4]])


class Remembering(keras.Layer):
    def __init__(self):
        super().__init__()
        self.level = self.add_weight(shape=(), initializer="zeros")

    def call(self, x):
        y = x - self.level
        self.level.assign(ops.mean(x))
        return y


@pytest.mark.parametrize(
    "make",
    [lambda: Pruned(dense([1, -2, 3]), lambda kernel, mask: kernel * 0.999), Remembering],
    ids=["decay", "memory"],
)
def test_a_variable_that_goes_on_changing_is_refused(make):
    with pytest.raises(lrp.UnsupportedError, match="reads a variable that the model changes"):
        lrp.explain(chain((3,), make()), X)
