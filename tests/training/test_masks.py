"""The forms in which masks may come, and those that are refused."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import lrp
from lrp.training import _masks
from tests.support.tiny import chain, noise

X = noise(6, 4, 5, 3)
TOP = np.broadcast_to((np.arange(4) < 1)[:, None, None], X.shape)
FORMS = {
    "like x": TOP,
    "floats": TOP.astype("float32"),
    "bytes": TOP.astype("uint8"),
    "one channel": TOP[..., :1],
    "no channels": TOP[..., 0],
    "a batch of one": TOP[:1],
    "one for all": TOP[0],
    "one for all without channels": TOP[0, ..., 0],
    "rows": TOP[0, :, :1, :1],
}


@pytest.mark.parametrize("masks", FORMS.values(), ids=FORMS)
def test_each_form_means_the_same_as_an_array_and_as_a_tensor(masks):
    with_rows = _masks.as_arrays(X, masks)
    assert len(with_rows) == len(X)
    for given in (with_rows, masks):
        (tensor,) = _masks.as_tensors(tf.constant(X), tf.constant(given))
        np.testing.assert_array_equal(tensor, TOP)


def test_a_batch_of_unknown_length_is_not_taken_for_another_axis():
    read = tf.function(lambda x, masks: _masks.as_tensors(x, masks)[0])
    traced = read.get_concrete_function(tf.TensorSpec([None, 3, 3]), tf.TensorSpec([None, 3], tf.bool))
    masks = np.triu(np.ones((3, 3), bool))
    np.testing.assert_array_equal(traced(tf.zeros((3, 3, 3)), tf.constant(masks)), np.stack([masks] * 3, axis=-1))


def guided(model=None):
    trainer = lrp.training.Guided(model or chain(X.shape[1:], layers.Flatten(), layers.Dense(1)))
    trainer.compile("sgd", "mse")
    return trainer


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (X, "needs masks"),
        ((X, None), "needs masks"),
        ((X, TOP, TOP), "needs masks"),
        ((TOP, X), "other values than 0 and 1"),
        ((X, TOP * 255), "other values than 0 and 1"),
        ((X, np.where(TOP, np.nan, 0)), "other values than 0 and 1"),
        ((X, TOP[:4]), r"shape \(4, 4, 5, 3\)"),
        ((X, TOP[:, :3]), r"shape \(6, 3, 5, 3\)"),
        ((X, TOP[..., None]), "so that it broadcasts"),
        ((X, np.ones(6, bool)), "so that it broadcasts"),
        ((X, {"top": TOP}), "not arranged like them"),
        ((np.zeros((6, 3, 3, 3)), np.eye(3)), "fits in two ways"),
    ],
)
def test_bad_masks_are_refused(inputs, message):
    with pytest.raises(lrp.Error, match=message):
        guided().fit(inputs, np.zeros(6), verbose=0)


def test_a_data_set_without_masks_is_refused():
    with pytest.raises(lrp.Error, match=r"yields \(\(x, masks\), y\)"):
        guided().fit(tf.data.Dataset.from_tensor_slices((X, np.zeros(6))).batch(3), verbose=0)


def test_values_in_a_data_sets_masks_are_checked_as_they_come():
    read = tf.function(_masks.as_tensors)
    with pytest.raises(tf.errors.InvalidArgumentError, match="other values than 0 and 1"):
        read(tf.constant(X), tf.constant(TOP * 0.5))


def test_masks_over_everything_get_a_warning():
    with pytest.warns(UserWarning, match="nothing to learn from"):
        _masks.as_arrays(X, np.ones(X.shape))


def test_two_inputs_are_not_taken_for_x_and_its_masks():
    inputs = [keras.Input((3,)), keras.Input((3,))]
    model = keras.Model(inputs, layers.Dense(1)(layers.Add()(inputs)))
    with pytest.raises(lrp.Error, match="needs masks"):
        guided(model).fit([np.ones((6, 3)), np.ones((6, 3))], np.zeros(6), verbose=0)
    with pytest.raises(lrp.Error, match="not arranged like them"):
        guided(model).fit(([np.ones((6, 3)), np.ones((6, 3))], np.eye(6, 3)), np.zeros(6), verbose=0)
