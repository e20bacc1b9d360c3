"""Telling what a file is from its content."""

import zipfile

import h5py
import keras
import numpy as np
import pytest

import lrp

from .saved import KERAS2, dense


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
    with pytest.raises(lrp.Error, match="holds code, in the layer 'double'.*--trust-model"):
        lrp.load_model(tmp_path / name)
    np.testing.assert_array_equal(lrp.load_model(tmp_path / name, trust=True)(x), model(x))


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
    monkeypatch.setattr("lrp._io.models.files.MAX_CONFIG_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "big.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {"config.json": "{}", "metadata.json": "{}", "model.weights.h5": "0" * 10**6}.items():
            archive.writestr(name, content)
    with pytest.raises(lrp.Error, match="The limit is 100 times"):
        lrp.load_model(tmp_path / "big.keras")
