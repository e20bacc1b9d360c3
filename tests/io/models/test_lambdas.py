"""Functions that a file stores as bytecode."""

import sys

import keras
import numpy as np
import pytest
from keras import layers

import lrp

from .saved import dense
from .written import bytecode, functional, layer, start, with_settings, write_h5

PADDED = np.float32([[[1, 2], [3, 4], [0, 0], [0, 0]]])

# `lambda x: tf.abs(x)`, as each version of Python marshals it.
ABSOLUTE = {
    (3, 9): (
        "YwEAAAAAAAAAAAAAAAEAAAADAAAAQwAAAHMKAAAAdACgAXwAoQFTACkBTikCWgJ0ZtoDYWJzKQHaAXipAHICAAAA2gg8c3RyaW5nPtoIPGxh"
        "bWJkYT4BAAAA8wAAAAA="
    ),
    (3, 11): (
        "YwEAAAAAAAAAAAAAAAMAAAADAAAA8zYAAACXAHQAAAAAAAAAAAAAAKABAAAAAAAAAAAAAAAAAAAAAAAAAAB8AKYBAACrAQAAAAAAAAAAUwAp"
        "AU4pAtoCdGbaA2FicykB2gF4cwEAAAAg+gg8c3RyaW5nPvoIPGxhbWJkYT5yBQAAAAEAAABzEAAAAIAAjSKPJoomkBGJKYwpgADzAAAAAA=="
    ),
    (3, 12): (
        "YwEAAAAAAAAAAAAAAAMAAAADAAAA8ywAAACXAHQAAAAAAAAAAABqAwAAAAAAAAAAAAAAAAAAAAAAAHwAqwEAAAAAAABTACkBTikC2gJ0ZtoD"
        "YWJzKQHaAXhzAQAAACDaCDxzdHJpbmc+2gg8bGFtYmRhPnIFAAAAAQAAAHMMAAAAgACMIo8miSaQEYwp8wAAAAA="
    ),
    (3, 13): (
        "YwEAAAAAAAAAAAAAAAMAAAADAAAA8ywAAACVAFsAAAAAAAAAAABSAwAAAAAAAAAAAAAAAAAAAAAAAFUANQEAAAAAAAAkACkBTikC2gJ0ZtoD"
        "YWJzKQHaAXhzAQAAACDaCDxzdHJpbmc+2gg8bGFtYmRhPnIFAAAAAQAAAHMMAAAAgACMIo8miSaQEYwp8wAAAAA="
    ),
    (3, 14): (
        "YwEAAAAAAAAAAAAAAAMAAAADAAAA8ywAAACAAFwAAAAAAAAAAABQAwAAAAAAAAAAAAAAAAAAAAAAAFYANAEAAAAAAAAjACkBTikC2gJ0ZtoD"
        "YWJzKQHaAXhzAQAAACbaCDxzdHJpbmc+2gg8bGFtYmRhPnIFAAAAAQAAAHMMAAAAgACMIo8miSaQEYwp8wAAAAA="
    ),
}


def averaging(**settings):
    step = layer("Lambda", "step", "mask", function_type="lambda", **settings)
    return functional(start(4, 2), layer("Masking", "mask", "x"), step, layer("GlobalAveragePooling1D", "mean", "step"))


@pytest.mark.parametrize("python", ABSOLUTE)
def test_bytecode_runs_only_on_the_python_that_wrote_it(tmp_path, python):
    step = layer("Lambda", "step", "x", function=[ABSOLUTE[python], None, None], function_type="lambda")
    dense(layers.Lambda(lambda x: x, name="step")).save(tmp_path / "saved.keras")
    stored = {"class_name": "__lambda__", "config": {"code": ABSOLUTE[python], "defaults": None, "closure": None}}
    for path in (
        write_h5(tmp_path / "old.h5", functional(start(3), step)),
        with_settings(tmp_path / "saved.keras", tmp_path / "new.keras", "step", function=stored),
    ):
        if python == sys.version_info[:2]:
            np.testing.assert_array_equal(lrp.load_model(path, trust=True).get_layer("step")(-PADDED), PADDED)
        else:
            with pytest.raises(lrp.Error, match="'step' is for another version of Python"):
                lrp.load_model(path, trust=True)
        stood_in = lrp.load_model(path, custom_objects={"step": lambda x: 2 * x})
        np.testing.assert_array_equal(stood_in.get_layer("step")(PADDED), 2 * PADDED)


def test_a_lambda_of_keras_2_keeps_its_mask_function(tmp_path):
    config = averaging(function=bytecode("lambda x: 2 * x"), mask=bytecode("lambda x, mask: mask"), mask_type="lambda")
    model = lrp.load_model(write_h5(tmp_path / "model.h5", config), trust=True)
    np.testing.assert_allclose(model(PADDED), [[4, 6]])
    np.testing.assert_allclose(lrp.explain(model, PADDED, 0).score, [4], rtol=1e-5)
    with pytest.raises(lrp.Error, match="holds code"):
        lrp.load_model(tmp_path / "model.h5", custom_objects={"step": lambda x: x})


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_lambda_of_keras_3_keeps_its_mask_function(tmp_path, name):
    double = layers.Lambda(lambda x: 2 * x, mask=lambda x, mask: mask)
    keras.Sequential([keras.Input((4, 2)), layers.Masking(), double, layers.GlobalAveragePooling1D()]).save(
        tmp_path / name
    )
    np.testing.assert_allclose(lrp.load_model(tmp_path / name, trust=True)(PADDED), [[4, 6]])


@pytest.mark.filterwarnings("ignore:Layer 'step'")
@pytest.mark.parametrize(("version", "mean"), [("2.2.4", 1), ("2.15.0", 2)])
def test_a_lambda_that_returns_its_input_drops_the_mask_before_keras_2_4(tmp_path, version, mean):
    path = write_h5(tmp_path / "model.h5", averaging(function=bytecode("lambda x: x")), version)
    lrp.load_model(path, trust=True).save(tmp_path / "again.keras")
    for model in (lrp.load_model(each, trust=True) for each in (path, tmp_path / "again.keras")):
        np.testing.assert_allclose(model(PADDED)[0, 0], mean)
        np.testing.assert_allclose(lrp.explain(model, PADDED, 0).score, [mean], rtol=1e-5)
