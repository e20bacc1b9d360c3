"""A loaded model keeps the loss that tells what its output means."""

import json

import keras
import numpy as np
import pytest
from keras import layers, losses

import lrp

from .saved import dense
from .written import functional, layer, start, write_h5

X = np.float32([[1, 2, -1]])


def mean_absolute_cube(y_true, y_pred):
    return keras.ops.abs(y_true - y_pred) ** 3


class BinaryOfOurOwn(losses.BinaryCrossentropy):
    pass


def head(model, **options):
    return lrp.explain(model, X, target=0, **options).head


@pytest.mark.parametrize("name", ["model.keras", "model.h5", "model.json"])
@pytest.mark.parametrize(
    ("loss", "units", "expected"),
    [
        ("mse", 2, "regression"),
        (losses.BinaryCrossentropy(from_logits=True), 1, "binary"),
        pytest.param(losses.Huber(2.0), 2, "regression", marks=pytest.mark.thorough),
        pytest.param(losses.binary_crossentropy, 2, "multilabel", marks=pytest.mark.thorough),
        pytest.param(mean_absolute_cube, 2, "regression", marks=pytest.mark.thorough),
        pytest.param(BinaryOfOurOwn(from_logits=True), 1, "binary", marks=pytest.mark.thorough),
    ],
)
def test_the_loss_is_kept_also_in_a_copy_that_is_saved_again(tmp_path, name, loss, units, expected):
    model, path, weights = keras.Sequential([keras.Input((3,)), layers.Dense(units)]), tmp_path / name, None
    model.compile(loss=loss)
    if name.endswith(".json"):
        path.write_text(model.to_json())
        model.save_weights(weights := tmp_path / "model.weights.h5")
    else:
        model.save(path)
    lrp.load_model(path, weights=weights).save(tmp_path / "again.keras")
    assert head(lrp.load_model(tmp_path / "again.keras")) == expected


def test_a_model_that_was_not_compiled_has_no_loss(tmp_path):
    dense().save(tmp_path / "model.keras")
    assert lrp.load_model(tmp_path / "model.keras").loss is None


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
@pytest.mark.parametrize("form", [tuple, dict])
def test_each_output_keeps_its_own_loss(tmp_path, name, form):
    x = keras.Input((3,))
    model = keras.Model(x, [layers.Dense(2, name="size")(x), layers.Dense(1, name="sick")(x)])
    by_name = {"size": "mae", "sick": losses.BinaryCrossentropy(from_logits=True)}
    model.compile(loss=by_name if form is dict else tuple(by_name.values()))
    model.save(tmp_path / name)
    loaded = lrp.load_model(tmp_path / name)
    assert [head(loaded, output=at) for at in (0, 1)] == ["regression", "binary"]


def test_the_losses_of_keras_2_go_to_their_outputs_even_if_those_were_operations(tmp_path):
    entries = [layer("Dense", "sick", "x", units=1), layer("TFOpLambda", "tf.nn.relu", "x", function="nn.relu")]
    binary = {"class_name": "BinaryCrossentropy", "config": {"reduction": "auto", "name": "own", "from_logits": True}}
    path = write_h5(
        tmp_path / "model.h5",
        functional(start(3), *entries, outputs=["sick", "tf.nn.relu"]),
        weights={"sick": [np.ones((3, 1)), np.zeros(1)]},
        training_config=json.dumps({"loss": {"tf.nn.relu": "mean_squared_error", "sick": binary}}),
    )
    assert [head(lrp.load_model(path), output=at) for at in (0, 1)] == ["binary", "regression"]


def test_keras_1_0_stored_the_loss_with_the_architecture(tmp_path):
    config = functional(start(3), layer("Activation", "out", "x", activation="linear")) | {"loss": "mse"}
    (tmp_path / "model.json").write_text(json.dumps(config | {"keras_version": "1.0.5"}))
    assert (
        head(lrp.load_model(tmp_path / "model.json", weights=write_h5(tmp_path / "weights.h5", None))) == "regression"
    )


def test_the_loss_of_a_model_inside_another_is_not_needed(tmp_path):
    (inner := dense()).compile(loss=BinaryOfOurOwn())
    (model := keras.Sequential([keras.Input((3,)), inner])).save(tmp_path / "model.keras")
    np.testing.assert_array_equal(lrp.load_model(tmp_path / "model.keras")(X), model(X))
