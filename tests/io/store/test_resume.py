"""Nothing is lost, and nothing is mixed. tests/cli/test_interruption.py does the same to real processes."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lrp
from lrp._io.store.location import Folder
from tests.export.models import assert_same, image_model, snapshot, watch_inputs

pytestmark = pytest.mark.thorough


@pytest.fixture
def photos(x):
    Path("in").mkdir()
    for index in range(5):
        Image.fromarray(x[index].astype("uint8")).save(f"in/{index}.png")
    return "in"


def until(x, count):
    yield from np.split(x[:count], count // 50)
    raise KeyboardInterrupt


@pytest.mark.parametrize("format", ["zarr", "npy"])
def test_a_bad_file_is_named_and_tried_again(analyzer, photos, expected, format):
    good = [Path(f"in/{index}.png").read_bytes() for index in (0, 3)]
    for index in (0, 3):
        Path(f"in/{index}.png").write_text("?")
    with pytest.warns(UserWarning, match=r"(?s)2 of 5 samples failed.*in/0.png: The file is not an image.*in/3.png"):
        maps = lrp.export(analyzer, photos, "maps", format=format)
    assert list(maps.failures) == [0, 3]
    assert_same(maps[maps.done], expected[[1, 2, 4]])
    with pytest.raises(lrp.Error, match=r"Sample 3 \(in/3.png\) has no map. The file is not an image"):
        maps[3]
    for index, content in zip((0, 3), good, strict=True):
        Path(f"in/{index}.png").write_bytes(content)
    maps = lrp.export(analyzer, photos, "maps", format=format)
    assert not maps.failures
    assert_same(maps[:], expected[:5])


def test_an_interrupted_iterable_resumes_without_repeating_work(analyzer, x, expected, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        lrp.export(analyzer, until(x, 350), "maps")
    maps = lrp.load("maps")
    assert (maps.done.sum(), maps.attributes["samples"]) == (350, None)
    counts = []
    watch_inputs(monkeypatch, lambda x: counts.append(len(x)))
    assert_same(lrp.export(analyzer, iter(x), "maps")[:], expected)
    assert 250 <= sum(counts) < 260  # a few are explained again, to check the model


def test_a_finished_store_is_not_written_again(analyzer, photos):
    lrp.export(analyzer, photos, "maps")
    before = snapshot("maps")
    shutil.move("in", "old")
    shutil.copytree("old", "in", copy_function=shutil.copyfile)
    # The same model, built again: Keras gives its layers other names.
    assert lrp.export(image_model(), photos, "maps", rules="epsilon_plus").done.all()
    assert snapshot("maps") == before


def test_a_store_made_otherwise_is_refused_and_left_untouched(analyzer, x):
    holed = x.copy()
    holed[0] = np.nan  # so that there is work to do before the difference shows
    classes = np.arange(len(x)) % 3
    with pytest.warns(UserWarning, match="NaN"):
        lrp.export(analyzer, holed, "maps", target=classes)
    before, changed = snapshot("maps"), x.copy()
    changed[-1, 0, 0, 0] += 1
    differences = [
        ({"model": image_model(seed=1), "rules": "epsilon_plus"}, "another model"),
        ({"model": image_model(activation="tanh"), "rules": "epsilon_plus"}, "another model .its weights are the same"),
        ({"model": analyzer.model, "rules": "epsilon_plus_flat"}, "other rules"),
        ({"inputs": changed}, "other inputs .sample 599"),
        ({"inputs": iter(changed)}, "other inputs .sample 599"),
        ({"inputs": x[:-1], "target": classes[:-1]}, "other inputs .600 samples, and now 599"),
        ({"inputs": itertools.chain(x, x[:1]), "target": [*classes, 0]}, "other inputs .600 samples, and now more"),
        ({"target": None}, "another target"),
        ({"target": classes[::-1]}, "other targets"),
        ({"contrast": True}, "another target"),
        ({"preprocess": "unit"}, "other preprocessing .none, and now unit"),
        ({"format": "npy"}, "another format"),
        ({"keep_inputs": False}, "keeping the inputs"),
    ]
    for change, message in differences:
        with pytest.raises(lrp.Error, match=f"{message}.*--overwrite"):
            lrp.export(**{"model": analyzer, "inputs": x, "out": "maps", "target": classes, **change})
        assert snapshot("maps") == before


def test_changed_files_and_changed_functions_are_noticed(analyzer, photos, x):
    def export(divisor=255):
        return lrp.export(analyzer, photos, "maps", preprocess=lambda sample: sample / divisor)

    export()
    with pytest.raises(lrp.Error, match="or its preprocessing has"):
        export(256)
    status = os.stat("in/2.png")
    Image.fromarray(x[9].astype("uint8")).save("in/2.png")
    os.utime("in/2.png", ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(lrp.Error, match="sample in/2.png has changed"):
        export()


def test_overwrite_removes_only_what_an_export_wrote(analyzer, photos, x):
    for out, message in {"in": "There are inputs in in", ".": "holds other files", "in/0.png": "is a file"}.items():
        with pytest.raises(lrp.Error, match=message):
            lrp.export(analyzer, photos, out, overwrite=True)
    lrp.export(analyzer, photos, "in/maps", format="png")
    Path("in/maps/notes.txt").write_text("mine")
    before = snapshot("in")
    with pytest.raises(lrp.Error, match="out of range"):
        lrp.export(analyzer, photos, "in/maps", target=9, overwrite=True)
    assert snapshot("in") == before
    assert len(lrp.export(analyzer, photos, "in/maps", format="npy", overwrite=True)) == 5
    lrp.export(analyzer, x[:1], "in/maps", format="npy", overwrite=True)
    assert sorted(os.listdir("in/maps")) == [".lrp", "000000.npy", "index.csv", "notes.txt"]


def test_a_deleted_file_is_written_again(analyzer, photos, expected):
    lrp.export(analyzer, photos, "maps", format="npy")
    os.remove("maps/000002-2.npy")
    assert_same(lrp.export(analyzer, photos, "maps", format="npy")[:], expected[:5])


@pytest.mark.parametrize("format", ["zarr", "npy"])
def test_the_disk_may_fill_up_at_any_write(analyzer, x, expected, monkeypatch, format):
    count, write, room = 300 if format == "zarr" else 3, Folder._write, None

    def write_if_room(folder, name, content):
        if room is not None and next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(folder, name, content)

    monkeypatch.setattr(Folder, "_write", write_if_room)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # only to be quick
    for writes in itertools.count():
        room, out = iter(range(writes)), f"maps{writes}"
        try:
            lrp.export(analyzer, x[:count], out, format=format)
            break
        except lrp.Error as error:
            message = str(error)
        assert "No space left on device" in message
        if "could not start" not in message and (maps := lrp.load(out)).done.any():
            assert_same(maps[maps.done], expected[np.flatnonzero(maps.done)])
        room = None
        assert_same(lrp.export(analyzer, x[:count], out, format=format)[:], expected[:count])
    assert writes > 15
