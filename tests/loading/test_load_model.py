"""The expected outputs in `keras2/` are those of Keras 2.14 itself; `keras2/make.py` wrote them."""

import base64
import json
import marshal
import shutil
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest

import lrp

KERAS2 = Path(__file__).parent / "keras2"
SCALE_MODULE = """
import keras
from keras.layers import Dense

class Scale(keras.layers.Layer):
    def build(self, shape):
        self.factor = self.add_weight(name="factor", shape=shape[-1:])

    def call(self, x):
        return x * self.factor
"""


def assert_as_in_keras2(model, name):
    with np.load(KERAS2 / "expected.npz") as expected:
        x = [expected[key] for key in expected if key.startswith(f"{name}.x")]
        np.testing.assert_allclose(model(x if len(x) > 1 else x[0]), expected[f"{name}.y"], rtol=1e-4, atol=1e-5)


def dense(*layers):
    return keras.Sequential([keras.Input((3,)), *layers, keras.layers.Dense(2)])


@pytest.mark.parametrize(
    "name", ["convolutions", "recurrent", "hard_sigmoid", "nested", "nested_in_sequential", "two_inputs", "operations"]
)
def test_a_keras2_model_gives_the_outputs_that_keras2_gave(name):
    assert_as_in_keras2(lrp.load_model(KERAS2 / f"{name}.h5"), name)


def test_the_old_hard_sigmoid_survives_saving_again(tmp_path):
    lrp.load_model(KERAS2 / "hard_sigmoid.h5").save(tmp_path / "again.keras")
    assert_as_in_keras2(lrp.load_model(tmp_path / "again.keras"), "hard_sigmoid")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("time_major.h5", "time_major=True, which Keras 3 lacks"),
        ("unknown_operation.h5", "tf.math.cumsum, which has no translation"),
        ("custom.h5", "'Scale', which is not part of Keras 3.*--custom-objects"),
        ("archive.keras", "from Keras 2.14.*model.h5"),
        ("weights_only.h5", "weights only.*load_weights"),
    ],
)
def test_what_cannot_be_translated_is_refused(name, message):
    with pytest.raises(lrp.Error, match=message):
        lrp.load_model(KERAS2 / name)


def test_custom_objects_come_from_a_path_a_name_or_a_dict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scale_layer.py").write_text(SCALE_MODULE)
    model = lrp.load_model(KERAS2 / "custom.h5", custom_objects="scale_layer.py")
    assert_as_in_keras2(model, "custom")
    model.save("custom.keras")
    with pytest.raises(lrp.Error, match="'Scale'.*--custom-objects"):
        lrp.load_model("custom.keras")
    for objects in ("scale_layer", {"Scale": type(model.layers[1])}):
        assert_as_in_keras2(lrp.load_model("custom.keras", custom_objects=objects), "custom")
    with pytest.raises(lrp.Error, match="Importing no_such_module failed"):
        lrp.load_model("custom.keras", custom_objects="no_such_module")


@pytest.mark.parametrize(("saved", "renamed"), [("a.keras", "b.h5"), ("a.h5", "b.keras"), ("a.keras", "b")])
def test_the_content_decides_and_not_the_name(tmp_path, saved, renamed):
    model, x = dense(), np.ones((1, 3))
    model.save(tmp_path / saved)
    np.testing.assert_array_equal(lrp.load_model((tmp_path / saved).rename(tmp_path / renamed))(x), model(x))


def test_an_unzipped_model_loads(tmp_path):
    model, x = dense(), np.ones((1, 3))
    model.save(tmp_path / "model", zipped=False)
    np.testing.assert_array_equal(lrp.load_model(tmp_path / "model")(x), model(x))


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_lambda_needs_trust(tmp_path, name):
    model, x = dense(keras.layers.Lambda(lambda x: x * 2, name="double")), np.ones((1, 3))
    model.save(tmp_path / name)
    with pytest.raises(lrp.Error, match="holds code, in the Lambda layer 'double'.*--trust-model"):
        lrp.load_model(tmp_path / name)
    np.testing.assert_array_equal(lrp.load_model(tmp_path / name, trust=True)(x), model(x))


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


def test_files_that_are_no_models_are_named_for_what_they_are(tmp_path):
    model = dense(keras.layers.Dense(64))
    model.save(tmp_path / "good.keras")
    model.save_weights(tmp_path / "only.weights.h5")
    good = (tmp_path / "good.keras").read_bytes()
    middle = good.index(model.layers[0].get_weights()[0].tobytes())
    (tmp_path / "saved").mkdir()
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["x"] = [1]
    with zipfile.ZipFile(tmp_path / "torch.pt", "w") as archive:
        archive.writestr("data.pkl", "")
    contents = {
        "saved/saved_model.pb": b"\x08\x01",
        "cut.keras": good[: len(good) // 2],
        "cut.h5": (KERAS2 / "nested.h5").read_bytes()[:9000],
        "flipped.keras": good[:middle] + b"????" + good[middle + 4 :],
        "empty.keras": b"",
        "page.keras": b"<html>404</html>",
        "pointer.keras": b"version https://git-lfs.github.com/spec/v1\n",
        "ckpt.index": b"x",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    messages = {
        "saved": "SavedModel.*model.save",
        "only.weights.h5": "weights only.*load_weights",
        "cut.keras": "damaged or incomplete",
        "cut.h5": "damaged or incomplete",
        "flipped.keras": "checksum of model.weights.h5",
        "empty.keras": "is empty",
        "page.keras": "not a Keras model",
        "pointer.keras": "git lfs pull",
        "ckpt": "checkpoint",
        "data.h5": "HDF5 file with no Keras model",
        "torch.pt": "no Keras model",
        "missing.keras": "There is no file",
        ".": "is a folder",
    }
    for name, message in messages.items():
        with pytest.raises(lrp.Error, match=message):
            lrp.load_model(tmp_path / name)


def test_an_archive_that_unpacks_to_far_more_than_its_size_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("lrp._loading.files.MAX_CONFIG_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "big.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {"config.json": "{}", "metadata.json": "{}", "model.weights.h5": "0" * 10**6}.items():
            archive.writestr(name, content)
    with pytest.raises(lrp.Error, match="The limit is 100 times"):
        lrp.load_model(tmp_path / "big.keras")
