"""A model whose reasons are known: red or a blue corner means class 0, and green means class 1."""

import json
import warnings

import keras
import numpy as np
import pytest
import zarr
from bs4 import BeautifulSoup
from keras import layers

import lrp

NAMES = ["</script><script>alert(0)</script>", "{{ 7 * 7 }} & <b>grün</b>"]
RED, GREEN, MARKED = range(40), range(40, 80), range(80, 90)
FOOLED = [87, 88, 89]  # labelled 1; the later, the brighter the mark
BROKEN = 90


def file_name(row):
    return f'{row:02} <img src=x onerror=alert({row})> "it\'s" \\ 猫.npy'


def content(path):
    """The page, and the data of its script."""
    page = BeautifulSoup(path.read_text("utf-8"), "html.parser")
    return page, *(json.loads(page.find(id=f"data-{key}").string) for key in ("samples", "model", "pictures"))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def model():
    colours = layers.Conv2D(3, 1, activation="relu", use_bias=False, name="colours")
    head = [layers.GlobalMaxPooling2D(), layers.Dense(2, "softmax", use_bias=False)]
    model = keras.Sequential([keras.Input((12, 12, 3)), colours, *head])
    model.set_weights([np.eye(3)[None, None], np.array([[2.0, 0], [0, 2], [2, 0]])])
    return model


@pytest.fixture(scope="session")
def x():
    x = np.random.default_rng(0).uniform(0, 0.1, (90, 12, 12, 3)).astype("float32")
    x[RED, 6, 6, 0] = x[GREEN, 6, 6, 1] = 1
    x[MARKED, 1, 10, 2] = np.linspace(0.6, 1, len(MARKED))
    return x


@pytest.fixture(scope="session")
def maps(model, x, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    (folder / "in").mkdir()
    for row, sample in enumerate(x):
        np.save(folder / "in" / file_name(row), sample)
    (folder / "in" / file_name(BROKEN)).write_bytes(b"no array")
    labels = [int(row in GREEN or row in FOOLED) for row in range(91)]
    with warnings.catch_warnings(action="ignore"):
        lrp.export(model, folder / "in", folder / "maps.zarr", rules=lrp.rules.Z(), layers="colours", labels=labels)
    # TensorFlow runs no model with markup for a name, but a store from somebody else may have one.
    attributes = zarr.open_group(folder / "maps.zarr").attrs
    attributes["model"] = attributes["model"] | {"name": "<i>net"}
    return lrp.load(folder / "maps.zarr")


@pytest.fixture(scope="session")
def written(maps, model, tmp_path_factory):
    return lrp.report(maps, tmp_path_factory.mktemp("report") / "report.html", model, class_names=NAMES)
