"""Maps that are open while their export changes, and classes that change between two runs."""

import json
import os
import pickle
import shutil
from operator import attrgetter
from pathlib import Path

import keras
import numpy as np
import pytest

import lrp
from lrp._io.store.location import Folder
from lrp._io.store.maps import model_inputs
from tests.export.models import assert_same, seeded, snapshot

READS = [
    *map(attrgetter, ["done", "source", "score", "target", "base", "failures", "label", "predicted", "confidence"]),
    lambda maps: maps[0],
    lambda maps: maps[["data/bee/2.npy"]],
    lambda maps: list(maps),
    lambda maps: maps.mean_per_class(),
    lambda maps: maps.channels["hidden"][:],
    lambda maps: lrp.report(maps, "report.html"),
]


@pytest.fixture(autouse=True)
def _three_classes(_in_an_empty_folder, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # only to be quick
    for name in ("ant/1", "bee/2", "cat/3"):
        save(name)


@pytest.fixture(scope="module")
def analyzer():
    stack = [keras.layers.Dense(3, name="hidden"), keras.layers.Dense(3)]
    return lrp.Analyzer(seeded(keras.Sequential([keras.Input((2,)), *stack])))


@pytest.fixture
def export(analyzer):
    usual = {"layers": "hidden", "labels": "folders", "baseline": 0}
    return lambda **options: lrp.export(analyzer, "data", "maps", **usual | options)


def save(name):
    Path("data", name).parent.mkdir(parents=True, exist_ok=True)
    np.save(f"data/{name}.npy", [float(Path(name).name), 1.0])


def overwrite(export, format):
    export(format=format, baseline=1, overwrite=True)


def change_the_format(export, format):
    export(format="npy" if format == "zarr" else "zarr", overwrite=True)


def make_anew(export, format):
    shutil.rmtree("maps")
    export(format=format, target=1)


def add_a_file(export, format):
    save("ant/0")
    export(format=format)


@pytest.mark.parametrize("change", [overwrite, change_the_format, make_anew, add_a_file])
@pytest.mark.parametrize("format", ["zarr", pytest.param("npy", marks=pytest.mark.thorough)])
def test_open_maps_never_read_a_later_export(export, format, change):
    maps = export(format=format)
    pickled, samples = pickle.dumps(maps), iter(maps)
    change(export, format)
    reads = [*READS, lambda _: pickle.loads(pickled), lambda _: next(samples)]
    if format == "zarr":
        reads.append(lambda maps: model_inputs(maps, np.arange(2)))
    for read in reads:
        with pytest.raises(lrp.Error, match="Open it again with lrp.load"):
            read(maps)
    assert repr(maps) == "Maps('maps', out of date)"


def test_open_maps_read_nothing_while_rows_are_moved(export, monkeypatch):
    maps, move, refusals = export(), Folder._move, []

    def reading_meanwhile(*arguments):
        move(*arguments)
        with pytest.raises(lrp.Error, match="Open it again") as caught:
            maps[0]
        refusals.append(caught)

    monkeypatch.setattr(Folder, "_move", reading_meanwhile)
    add_a_file(export, "zarr")
    assert len(refusals) > 10


def test_open_maps_follow_an_export_that_only_fills_its_rows(export, analyzer):
    Path("data/bee/2.npy").write_text("no array")
    with pytest.warns(UserWarning, match="1 of 3 samples failed"):
        maps = export()
    save("bee/2")
    export()
    assert_same(pickle.loads(pickle.dumps(maps))[:], analyzer.explain(np.array([[1, 1], [2, 1], [3, 1]]), baseline=0))


def test_the_classes_are_counted_as_before_when_a_folder_is_deleted(export):
    export()
    shutil.rmtree("data/ant")
    save("cat/4")
    with pytest.warns(UserWarning, match="no longer among the inputs"):
        maps = export()
    assert [Path(name).parent.name for name in maps.source] == ["bee", "cat", "cat", "ant"]
    assert (maps.label.tolist(), maps.attributes["class_names"]) == ([1, 2, 2, 0], ["ant", "bee", "cat"])


def test_a_change_of_the_folders_that_shifts_the_classes_is_refused(export):
    export()
    before = snapshot("maps")
    os.rename("data/ant", "data/wasp")
    with pytest.raises(lrp.Error, match="ant, bee, cat, and now they are bee, cat, wasp"):
        export()
    os.rename("data/wasp", "ant")
    save("asp/5")  # another class in the place of the first
    with pytest.raises(lrp.Error, match="now they are asp, bee, cat"):
        export()
    assert snapshot("maps") == before
    shutil.rmtree("data/asp")
    os.rename("ant", "data/ants")
    maps = export()
    assert (maps.label.tolist(), maps.attributes["class_names"]) == ([0, 1, 2], ["ants", "bee", "cat"])
    assert export(labels=[2, 0, 1]).label.tolist() == [2, 0, 1]


def test_the_labels_that_an_earlier_release_counted_from_too_few_folders_are_corrected(export):
    shutil.rmtree("data/ant")
    export(labels=[0, 1])
    root = json.loads(Path("maps/zarr.json").read_text())
    root["attributes"] |= {"class_names": ["bee", "cat"], "versions": {"lrp": "0.1.0"}}
    Path("maps/zarr.json").write_text(json.dumps(root))
    save("ant/1")
    assert export().label.tolist() == [0, 1, 2]


def test_folders_with_numbers_are_not_counted_anew(export):
    for old, new in {"ant": 1, "bee": 2, "cat": 0}.items():
        os.rename(f"data/{old}", f"data/{new}")
    assert export().label.tolist() == [0, 1, 2]
    os.rename("data/0", "data/3")  # Three folders from 1 to 3 are counted from 0.
    with pytest.raises(lrp.Error, match="other labels"):
        export()
