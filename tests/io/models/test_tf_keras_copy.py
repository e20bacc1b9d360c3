"""Live models of the package tf-keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import lrp

pytestmark = pytest.mark.slow
X = np.random.default_rng(0).normal(size=(3, 5, 5, 1)).astype("float32")


@pytest.fixture
def old():
    return pytest.importorskip("tf_keras")


def test_a_live_model_gets_the_maps_of_the_same_model_in_keras_3(old):
    def build(library):
        class Gain(library.layers.Layer):
            def build(self, shape):
                self.gain = self.add_weight(name="gain", shape=shape[-1:])

            def call(self, x):
                return x * self.gain

        def squashed(x):
            return 2 * tf.tanh(x)

        L = library.layers
        layers = [L.Conv2D(2, 3, activation=squashed), L.BatchNormalization(), L.Lambda(lambda x: tf.abs(x)), Gain()]
        model = library.Sequential([library.Input(X.shape[1:]), *layers, Gain(), L.Flatten(), L.Dense(2)])
        model.compile(loss="mse")
        return model

    live, twin = build(old), build(keras)
    twin.set_weights(live.get_weights())
    ours, theirs = lrp.explain(live, X, 0), lrp.explain(twin, X, 0)
    np.testing.assert_allclose(ours.score, live(X)[:, 0], rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(ours.relevance, theirs.relevance, rtol=1e-4, atol=1e-6)
    assert ours.head == "regression"


def test_a_copy_that_computes_something_else_is_refused(old):
    live = old.Sequential([old.Input((4,)), old.layers.Dense(2)])
    live.layers[0].call = lambda x: x[:, :2]
    with pytest.raises(lrp.Error, match="copy in Keras 3 gives other outputs"):
        lrp.Analyzer(live)


def test_the_copy_is_compared_at_a_size_that_the_model_takes_or_else_refused(old):
    def pooling(size):
        return old.Sequential([old.Input((None, 1)), old.layers.Reshape((size,)), old.layers.Dense(1)])

    live, x = pooling(8), np.ones((1, 8, 1), "float32")
    np.testing.assert_allclose(lrp.explain(live, x).score, live(x)[0], rtol=1e-4, atol=1e-6)
    with pytest.raises(lrp.Error, match="does not run on a made-up sample.*fixed sizes"):
        lrp.Analyzer(live := pooling(7))
    fixed = old.Sequential([old.Input((7, 1)), live])
    np.testing.assert_allclose(lrp.explain(fixed, x[:, :7]).score, live(x[:, :7])[0], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", ["model.h5", "model.keras", None])
def test_a_logit_stays_a_logit(old, tmp_path, name):
    model = old.Sequential([old.Input((2,)), old.layers.Dense(1)])
    model.compile(loss=old.losses.BinaryCrossentropy(from_logits=True))
    if name:
        model.save(str(tmp_path / name))
        model = lrp.load_model(tmp_path / name)
    assert lrp.explain(model, np.ones((1, 2), "float32")).head == "binary"


def test_a_subclassed_model_is_explained_inside_a_sequential(old):
    class Net(old.Model):
        def __init__(self):
            super().__init__()
            self.dense = old.layers.Dense(2, use_bias=False)

        def call(self, x):
            return self.dense(x[:, :, 0, 0])

    with pytest.raises(lrp.Error, match="Pass tf_keras.Sequential"):
        lrp.explain(net := Net(), X)
    explanation = lrp.explain(old.Sequential([old.Input(X.shape[1:]), net]), X, 0, lrp.rules.Z())
    np.testing.assert_allclose(explanation.relevance[:, :, 0, 0], X[:, :, 0, 0] * net.dense.kernel[:, 0], atol=1e-6)
