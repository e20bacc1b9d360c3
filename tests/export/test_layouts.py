"""Layouts and the names of variables, through an export."""

import json
from functools import cache

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers

import lrp
from tests.support.tiny import assert_same, chain, noise

NAMES = ("rain", "wind", "heat")
X = noise(4, 6, 3)


@cache
def forecaster():
    return chain((6, 3), layers.Conv1D(2, 3), layers.Flatten(), layers.Dense(1))


def frames(folder):
    first, *others = (pd.DataFrame(window, columns=NAMES) for window in X)
    return [first, *(frame[["heat", "rain", "wind"]] for frame in others)], {}


def data_array(folder):
    xarray = pytest.importorskip("xarray")
    return xarray.DataArray(X, dims=("sample", "time", "variable"), coords={"variable": list(NAMES)}), {}


def files(folder):
    for number, window in enumerate(X):
        pd.DataFrame(window, columns=NAMES).to_csv(folder / f"{number}.csv", index=False)
    return str(folder / "*.csv"), {}


def option(folder):
    return X, {"feature_names": NAMES}


@pytest.mark.thorough
@pytest.mark.parametrize("given", [frames, data_array, files, option])
def test_variables_keep_their_names(given, tmp_path):
    inputs, options = given(tmp_path)
    lrp.export(forecaster(), inputs, tmp_path / "maps.zarr", **options)
    stored = lrp.load(tmp_path / "maps.zarr")[:]
    expected = lrp.explain(forecaster(), X, feature_names=NAMES)
    assert stored.layout == expected.layout
    assert_same(stored.to_frame()["wind"], expected.to_frame()["wind"])


def test_inputs_in_a_list_keep_their_layouts_and_the_output_its_name(tmp_path):
    eeg, age = keras.Input((3, 8, 1), name="eeg"), keras.Input((2,), name="age")
    joined = layers.Concatenate()([layers.Flatten()(layers.Conv2D(1, (1, 3))(eeg)), age])
    model = keras.Model([eeg, age], {"stage": layers.Dense(2)(joined), "depth": layers.Dense(1)(joined)})
    x = [noise(2, 3, 8, 1), noise(2, 2)]
    options = {"output": "stage", "feature_names": {"eeg": ["Fz", "Cz", "Pz"]}}
    stored = lrp.export(model, x, tmp_path / "maps.zarr", **options)[0]
    assert (stored.layout, stored.output_name) == (lrp.explain(model, x, **options).layout, "output 'stage'")


@pytest.mark.thorough
def test_a_store_without_layouts_is_guessed_and_resumed_and_gains_names_but_never_changes_them(tmp_path):
    out = tmp_path / "maps.zarr"
    lrp.export(forecaster(), X, out)
    description = json.loads((out / "zarr.json").read_text())
    for name in ("layouts", "kind", "output_name"):
        del description["attributes"][name]
    (out / "zarr.json").write_text(json.dumps(description))
    assert (lrp.load(out)[0].layout, lrp.load(out)[0].to_frame().shape) == (None, (6, 3))

    assert lrp.export(forecaster(), X, out)[0].layout.axes == ("time", "channel")
    assert lrp.export(forecaster(), X, out, feature_names=NAMES)[0].layout.feature_names == NAMES
    assert lrp.export(forecaster(), X, out)[0].layout.feature_names == NAMES
    with pytest.raises(lrp.Error, match="other names of variables"):
        lrp.export(forecaster(), X, out, feature_names=NAMES[::-1])
    with pytest.raises(lrp.Error, match="another --kind"):
        lrp.export(forecaster(), X, out, kind="image")


def test_kind_overrules_the_stored_layout_or_is_refused_before_anything_is_written(tmp_path):
    assert lrp.export(forecaster(), X, tmp_path / "maps.zarr", kind="image")[0].layout.axes == ("height", "width")
    for kind, message in ("photo", "Pass one of image"), ("video", "cannot be drawn as kind='video'"):
        with pytest.raises(lrp.Error, match=message):
            lrp.export(forecaster(), X, tmp_path / "other.zarr", kind=kind)
    assert not (tmp_path / "other.zarr").exists()


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("x", "first", "expected"),
    [
        (noise(3, 2, 40, 1), lambda: layers.Conv2D(1, (1, 3)), '"variables":2'),
        (np.eye(4)[np.arange(24).reshape(3, 8) % 4], lambda: layers.Conv1D(1, 3), '"names":["A","C","G","T"]'),
        (noise(3, 2, 5, 5, 1), lambda: layers.TimeDistributed(layers.Conv2D(1, 3)), '"caption":"frame 1"'),
    ],
    ids=["electrodes", "sequence", "video"],
)
def test_the_report_draws_by_the_stored_layout(x, first, expected, tmp_path):
    model = chain(x.shape[1:], first(), layers.Flatten(), layers.Dense(2))
    page = lrp.report(lrp.export(model, x, tmp_path / "maps.zarr"), tmp_path / "report.html")
    assert expected in page.read_text(encoding="utf-8")
