"""Explaining changes neither the model, nor Keras, nor TensorFlow."""

import threading
import weakref

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

import lrp
from lrp import rules
from tests.support.checks import Custom, Subclassed
from tests.support.tiny import assert_same, batch, chain, dense, noise, relevance


class Bookkeeper(keras.Layer):
    """Keeps what layers keep: a loss, a metric, its last result, a history."""

    def __init__(self):
        super().__init__()
        self.metric, self.history, self.last = keras.metrics.Mean(), [], None

    def call(self, x):
        self.add_loss(ops.sum(x))
        self.metric.update_state(x)
        self.history.append(x)
        self.last = x
        return 2 * x


def test_losses_metrics_seeds_and_attributes_are_kept():
    keeper, norm = Bookkeeper(), layers.BatchNormalization()
    parts = layers.RandomFlip(), layers.Dense(2, activity_regularizer="l2"), norm, keeper, layers.Dense(9)
    model = Subclassed(lambda x, flip, a, norm, b, unused: b(norm(a(flip(x)), training=True))[:, 0, 0], *parts)
    x = noise(1, 2, 2, 3)
    model(x)

    def state():
        attributes = [dict(vars(layer)) for layer in (model, *parts)]
        return [v.numpy() for v in model.variables + model.metrics_variables], model.losses, attributes

    (variables, losses, attributes), history = state(), list(keeper.history)
    lrp.explain(model, x)
    variables_after, losses_after, attributes_after = state()

    np.testing.assert_equal(variables_after, variables)
    assert_same(losses_after, losses, 0)
    assert list(map(id, keeper.history)) == list(map(id, history))
    for after, before in zip(attributes_after, attributes, strict=True):
        assert after.keys() == before.keys()
        assert not [name for name in before if after[name] is not before[name]]


def test_what_a_model_makes_in_its_first_call_still_works_afterwards():
    class Cached(keras.Layer):
        ready = False

        def call(self, x):
            if not self.ready:
                self.factors, self.ready = tf.range(1.0, 3), True
            return x * self.factors

        def compute_output_shape(self, shape):  # so that building the model does not call it
            return shape

    model, x = chain((2,), Cached(), dense([1, 1])), batch([1, 1])
    assert_same(relevance(model, x), [[1, 2]])
    assert_same(model(x), [[3]])


def test_keras_and_tensorflow_are_kept():
    def state():
        classes = [dict(vars(kind)) for kind in (keras.Layer, layers.Dense)]
        settings = tf.config.functions_run_eagerly(), tf.config.optimizer.get_experimental_options()
        return classes, settings, keras.config.dtype_policy().name, np.random.get_state()[1].tolist()

    model = chain((2,), Custom(lambda x: ops.softmax(x) * x), dense([1, 2]))
    before = state()
    lrp.explain(model, batch([1, 1]))
    assert state() == before


def test_another_thread_trains_undisturbed_while_the_model_is_traced():
    dropout, seen = layers.Dropout(0.5), []

    def call(x, dropout):
        if not tf.executing_eagerly():
            other = threading.Thread(target=lambda: seen.append(dropout(np.ones(100), training=True).numpy()))
            other.start()
            other.join()
        return ops.sum(dropout(x), 1)

    assert_same(relevance(Subclassed(call, dropout), batch([1, 2]), rules.Z()), [[1, 2]])
    assert set(seen[-1]) == {0, 2}


def test_a_function_that_the_model_hands_to_another_thread_stays_a_graph():
    seen, is_eager = [], tf.function(lambda: tf.constant(tf.executing_eagerly()))

    class Yielding(keras.Layer):
        def call(self, x):
            other = threading.Thread(target=lambda: seen.append(bool(is_eager())))
            other.start()
            other.join()
            return 2 * x

    relevance(chain((2,), Yielding()), batch([1, 2]))
    assert set(seen) == {False}


def test_nothing_is_changed_even_while_the_model_is_traced():
    seen = []

    def look(x):
        seen.append(snapshot(original()))
        return 2 * x

    def snapshot(model):
        attributes = [{name: id(value) for name, value in vars(layer).items()} for layer in (model, *model.layers)]
        return attributes, len(model.losses), tf.config.functions_run_eagerly(), dict(vars(keras.Layer))

    original = keras.Sequential  # for the call that builds the model
    model = chain((2,), layers.Dense(2, activity_regularizer="l2"), layers.Dropout(0.5), Custom(look))
    original = weakref.ref(model)  # which no copy of the model replaces
    before = snapshot(model)
    seen.clear()
    lrp.explain(model, batch([1, 1]))
    assert seen
    assert all(each == before for each in seen)


def test_a_model_that_has_never_run_gets_the_weights_that_were_explained():
    model, x = Subclassed(lambda x, inner: inner(x), keras.Sequential([layers.Dense(3), layers.Dense(1)])), noise(2, 4)
    assert_same(lrp.explain(model, x).score, model(x)[:, 0])
