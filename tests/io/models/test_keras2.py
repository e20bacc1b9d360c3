"""Models that Keras 2 saved."""

import base64
import json
import marshal
import shutil
import zipfile

import h5py
import numpy as np
import pytest

import lrp

from .saved import KERAS2, assert_as_in_keras2


@pytest.mark.parametrize(
    "name", ["convolutions", "recurrent", "hard_sigmoid", "nested", "nested_in_sequential", "two_inputs", "operations"]
)
def test_a_keras2_model_gives_the_outputs_that_keras2_gave(name):
    assert_as_in_keras2(lrp.load_model(KERAS2 / f"{name}.h5"), name)


def test_an_archive_from_keras_2_14_has_its_weights():
    with zipfile.ZipFile(KERAS2 / "archive.keras") as archive, h5py.File(archive.open("model.weights.h5")) as stored:
        np.testing.assert_array_equal(
            lrp.load_model(KERAS2 / "archive.keras").weights[0], stored["_layer_checkpoint_dependencies/dense/vars/0"]
        )


def test_the_old_hard_sigmoid_survives_saving_again(tmp_path):
    lrp.load_model(KERAS2 / "hard_sigmoid.h5").save(tmp_path / "again.keras")
    assert_as_in_keras2(lrp.load_model(tmp_path / "again.keras"), "hard_sigmoid")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("time_major.h5", "time_major=True, which Keras 3 lacks"),
        ("custom.h5", "'Scale', which is not part of Keras 3.*--custom-objects"),
        ("weights_only.h5", "weights only.*load_weights"),
    ],
)
def test_what_cannot_be_translated_is_refused(name, message):
    with pytest.raises(lrp.Error, match=message):
        lrp.load_model(KERAS2 / name)


def test_a_keras2_lambda_runs_only_with_trust(tmp_path):
    # Bytecode is tied to one version of Python, so the layer is put into a Keras 2 file here.
    mark, path = tmp_path / "ran", shutil.copyfile(KERAS2 / "nested_in_sequential.h5", tmp_path / "model.h5")
    code = eval(f"lambda x: open({str(mark)!r}, 'w').close() or tf.identity(x)").__code__
    function = [base64.encodebytes(marshal.dumps(code)).decode(), None, None]
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        settings = {"name": "marker", "dtype": "float32", "function": function, "function_type": "lambda"}
        config["config"]["layers"].append({"class_name": "Lambda", "config": settings})
        file.attrs["model_config"] = json.dumps(config)
    with pytest.raises(lrp.Error, match="'marker'.*--trust-model"):
        lrp.load_model(path)
    assert not mark.exists()
    assert_as_in_keras2(lrp.load_model(path, trust=True), "nested_in_sequential")
    assert mark.exists()
