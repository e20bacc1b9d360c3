"""What release 0.1.0 stored opens whole, and is continued only where this release gives the same numbers.

`stores/make.py` wrote the files, at commit 62a3c66. Its table's model is linear, so a value's relevance is the value,
or its difference from the baseline, times its weight.
"""

import json
import os
import pickle
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import zarr

import lrp
from tests.export.models import assert_same, snapshot

from .stores import make

STORED = Path(__file__).parent / "stores" / "0.1.0"
X = np.array(list(make.SAMPLES.values()))
WITH_RULES = lrp.Explanation(np.array([[2, 6], [4, 1], [3, 2]]), [8, 5, 5], [0, 1, 0])
WITH_BASELINE = lrp.Explanation(np.array([[1, 4], [5, 0.5], [2, 0]]), [8, 5, 5], [0, 1, 0])
BASE = [3, -0.5, 3]
STORES = {"zarr": "references.zarr", "npy": "references_npy"}


@pytest.fixture(autouse=True)
def _inputs(_in_an_empty_folder, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # only to be quick
    make.write_inputs()


@pytest.fixture(scope="module")
def analyzer():
    return lrp.Analyzer(make.table_model())


def export(analyzer, format="zarr"):
    return lrp.export(analyzer, "data", "maps", format=format, baseline=1, layers="hidden", labels="folders")


def as_if_made_by(release, group):
    root = json.loads(Path(group, "zarr.json").read_text())
    root["attributes"]["versions"]["lrp"] = release
    Path(group, "zarr.json").write_text(json.dumps(root))


@pytest.mark.parametrize("format", STORES)
def test_an_export_opens_whole(format):
    maps = lrp.load(STORED / STORES[format])
    assert_same(maps[:], WITH_BASELINE)
    assert maps.source.tolist() == [f"data/{name}" for name in make.SAMPLES]
    assert (maps.label.tolist(), maps.attributes["class_names"]) == ([0, 0, 1], ["ant", "bee"])
    assert (maps.predicted.tolist(), maps.failures) == ([0, 1, 0], {})
    np.testing.assert_allclose(maps.confidence, 1 / (1 + np.exp([-8.5, -5, -7.5])), rtol=1e-5)
    np.testing.assert_allclose([maps.base, maps[:].base], [BASE, BASE], rtol=1e-6)
    np.testing.assert_allclose(maps.channels["hidden"][:], WITH_BASELINE.relevance, rtol=1e-5)
    np.testing.assert_array_equal(maps[:].inputs, X if format == "zarr" else None)
    assert not maps[0].rules  # The release noted the z-rule, which such maps never used.


def test_a_rule_file_opens_whole():
    rules = lrp.rules.from_json((STORED / "rules.json").read_text())
    assert dict(rules) == {"hidden": lrp.rules.Z(), "scores": lrp.rules.AlphaBeta(2, 1)}


def test_pickled_explanations_open_whole():
    explanations = pickle.loads((STORED / "explanations.pickle").read_bytes())
    ruled, compared = explanations["rules"], explanations["references"]
    assert_same(ruled[:], WITH_RULES)
    assert_same(compared[:], WITH_BASELINE)
    assert dict(ruled.rules) == {"hidden": lrp.rules.Z(), "scores": lrp.rules.Z()}
    np.testing.assert_array_equal(ruled.inputs, X)
    np.testing.assert_allclose(ruled.layers["hidden"], WITH_RULES.relevance, rtol=1e-5)
    np.testing.assert_allclose(compared.base, BASE, rtol=1e-6)
    assert all(each[0].plot().axes and repr(each) for each in explanations.values())


def test_pickled_samples_of_a_store_and_a_ledger_open_whole():
    results = pickle.loads((STORED / "results.pickle").read_bytes())
    for sample in (results["unread"], results["read"]):
        assert_same(sample[:], lrp.Explanation(np.array([[2, 6]]), [8], [0]))
        assert dict(sample.rules) == {"hidden": lrp.rules.Z(), "scores": lrp.rules.Z()}
    ledger = results["ledger"]
    np.testing.assert_allclose([ledger.score, ledger.input], [WITH_RULES.score] * 2, rtol=1e-5)
    np.testing.assert_allclose([ledger.bias, ledger.other], 0, atol=1e-4)
    assert [row.step for row in ledger.rows] == ["scores", "hidden"]
    assert "hidden" in str(ledger)


@pytest.mark.parametrize("name", ["position", "region"])
def test_an_interrupted_export_is_finished_for_the_same_question(name):
    shutil.copytree(STORED / f"unfinished_{name}.zarr", "maps")
    assert lrp.load("maps").done.tolist() == [True, True]
    model, x, options = make.questions()
    with pytest.raises(lrp.Error, match="another target"):
        lrp.export(model, iter(x), "maps", **options[name] | {"contrast": name != "position"})
    assert_same(lrp.export(model, iter(x), "maps", **options[name])[:], lrp.explain(model, x, **options[name]))


@pytest.mark.parametrize("format", STORES)
def test_an_export_is_continued_where_its_numbers_hold(analyzer, format):
    shutil.copytree(STORED / STORES[format], "maps")
    np.save("data/bee/4.npy", [5.0, 2.0])
    maps = export(analyzer, format)
    assert_same(maps[:3], WITH_BASELINE)
    assert_same(maps[3], lrp.Explanation(np.array([[4, 2]]), [9], [0]))
    assert maps.attributes["versions"]["lrp"] == lrp.__version__
    group = "maps" if format == "zarr" else "maps/.lrp"
    before = snapshot(group)
    export(analyzer, format)
    assert snapshot(group) == before


def test_an_export_with_the_old_resize_is_continued_only_with_that():
    shutil.copytree(STORED / "photos.zarr", "maps")
    old, before = lrp.load("maps")[:], snapshot("maps")
    shutil.copy("photos/2.png", "photos/3.png")
    analyzer = lrp.Analyzer(make.image_model(), lrp.rules.Z())
    with pytest.raises(lrp.Error, match="another --resize .antialias"):
        lrp.export(analyzer, "photos", "maps")
    assert snapshot("maps") == before
    assert_same(lrp.export(analyzer, "photos", "maps", resize="antialias")[:], old[[0, 1, 1]])


def test_an_export_with_the_old_default_opens_whole_and_is_continued_only_with_those_rules():
    shutil.copytree(STORED / "default.zarr", "maps")
    maps, model, before = lrp.load("maps"), make.deeper_model(), snapshot("maps")
    old = maps[:]
    np.testing.assert_allclose(old.inputs, make.PIXELS, rtol=1e-6)
    np.testing.assert_allclose(old.score, np.max(model(make.PIXELS), axis=1), rtol=1e-5)
    np.testing.assert_allclose(old.relevance.sum((1, 2, 3)), old.score, rtol=1e-4)
    with pytest.raises(lrp.Error, match="other rules"):
        lrp.export(model, make.PIXELS, "maps", rules="epsilon_plus")
    assert snapshot("maps") == before
    Path("rules.json").write_text(json.dumps(maps.attributes["plan"]))
    assert_same(lrp.export(model, make.PIXELS, "maps", rules="rules.json")[:], old)


@pytest.mark.parametrize("array", ["relevance", "channels/hidden", "score", "base", "confidence", "target", "digest"])
def test_any_number_that_another_release_gave_otherwise_stops_an_export(analyzer, array):
    """The difference is small, lies in the last sample alone, and shows in no attribute."""
    shutil.copytree(STORED / STORES["zarr"], "maps")
    stored = zarr.open_array(f"maps/{array}")
    stored[2] = stored[2] + (1 if stored.dtype.kind == "i" else 0.1)
    before = snapshot("maps")
    with pytest.raises(lrp.Error, match="made with lrp 0.1.0"):
        export(analyzer)
    assert snapshot("maps") == before


def test_a_map_of_another_release_that_cannot_be_checked_stops_an_export(analyzer):
    shutil.copytree(STORED / STORES["zarr"], "maps")
    os.remove("data/ant/2.npy")
    with pytest.raises(lrp.Error, match="map of data/ant/2.npy cannot be checked"):
        export(analyzer)


@pytest.mark.thorough
@pytest.mark.parametrize("format", ["zarr", "npy", "nifti", "png"])
@pytest.mark.parametrize("given", [np.array, iter])
def test_every_format_of_another_release_is_compared(format, given):
    """The two functions give the same plan and the same scores."""
    if format == "nifti":
        pytest.importorskip("nibabel")

    def export(power):
        lrp.register(model.layers[0], lambda layer, x, y, relevance: relevance * x**power)
        return lrp.export(model, given(x), "maps", rules=lrp.rules.Z(), format=format)

    model = keras.Sequential([keras.Input((2, 2, 1)), keras.layers.Identity(), *make.image_model().layers])
    x = np.ones((10, 2, 2, 1), "float32")
    x[-1, 0] = 2
    export(0)
    as_if_made_by("0.0.1", "maps" if format == "zarr" else "maps/.lrp")
    with pytest.raises(lrp.Error, match="lrp 0.0.1 or other rules .sample 9 "):
        export(1)
    assert export(0).attributes["versions"]["lrp"] == lrp.__version__


@pytest.mark.thorough
def test_the_words_of_another_release_are_compared():
    words = keras.layers.TextVectorization(vocabulary=["good", "film"], output_sequence_length=3)
    stack = [words, keras.layers.Embedding(4, 2), keras.layers.Flatten(), keras.layers.Dense(2)]
    analyzer = lrp.Analyzer(keras.Sequential([keras.Input((), dtype="string"), *stack]))
    texts = np.array(["good film", "film"])
    for _ in range(2):
        lrp.export(analyzer, texts, "maps")
        as_if_made_by("0.0.1", "maps")
    tokens = zarr.open_array("maps/tokens")
    tokens[:] = np.array([text.replace('["good", 0, 1]', '["good", 0, 2]') for text in tokens[:]], object)
    with pytest.raises(lrp.Error, match="sample 0 now gets another map"):
        lrp.export(analyzer, texts, "maps")
