"""Channels and labels in an export."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers

import lrp
from lrp._explain import Question, job_of
from lrp._explain.inspection import last_layer_with_positions
from lrp._io.samples.labels import numbered

from .models import seeded, snapshot


def network(shape=(6, 6, 3), **options):
    stack = [layers.Conv2D(4, 3, activation="relu", name="conv", **options), layers.Flatten(name="flat")]
    return seeded(keras.Sequential([keras.Input(shape), *stack, layers.Dense(3, activation="softmax")]))


@pytest.fixture(scope="module")
def analyzer():
    return lrp.Analyzer(network())


@pytest.fixture(scope="module")
def x():
    return np.random.default_rng(0).normal(size=(300, 6, 6, 3)).astype("float32")


def assert_channels(maps, analyzer, x, **options):
    expected = analyzer.explain(x, maps.target, layers=["conv"], **options).layers["conv"].sum((1, 2))
    np.testing.assert_allclose(maps.channels["conv"][:], expected, rtol=1e-4, atol=1e-5)


def save(x, **folders):
    for folder, numbers in folders.items():
        Path("data", folder).mkdir(parents=True, exist_ok=True)
        for number in numbers:
            np.save(f"data/{folder}/{number}.npy", x[number])


def samples_of(maps, x):
    return x[[int(Path(name).stem) for name in maps.source]]


@pytest.mark.parametrize("options", [{}, {"target": 1, "format": "npy"}, {"top": 2}, {"background": None}])
def test_channels_and_the_verdict_are_stored_whatever_is_explained(analyzer, x, options):
    references = {"background": x[-3:]} if "background" in options else {}
    labels, top = np.arange(20) % 3, options.get("top", 1)
    maps = lrp.export(analyzer, x[:20], "maps", layers=["auto", "flat"], labels=labels, **options | references)
    assert {name: each.shape for name, each in maps.channels.items()} == {"conv": (20 * top, 4), "flat": (20 * top, 64)}
    assert_channels(maps, analyzer, x[:20].repeat(top, 0), **references)
    probabilities = analyzer.model(x[:20]).numpy().repeat(top, 0)
    np.testing.assert_array_equal(maps.label, labels.repeat(top))
    np.testing.assert_array_equal(maps.predicted, probabilities.argmax(1))
    np.testing.assert_allclose(maps.confidence, probabilities.max(1), rtol=1e-5)


def test_channels_are_those_that_a_condition_selects():
    frames = keras.Input((2, 3, 5))
    shared = layers.Conv1D(4, 2, data_format="channels_first", use_bias=False, name="conv")
    hidden = layers.TimeDistributed(shared)(frames)
    model = seeded(keras.Model(frames, layers.Dense(1, "sigmoid")(layers.Flatten()(hidden))))
    analyzer, x = lrp.Analyzer(model, lrp.rules.Z()), np.random.default_rng(0).normal(size=(3, 2, 3, 5))
    maps = lrp.export(analyzer, x, "maps", layers="conv", labels=np.array([True, False, True]))
    each = [concept.relevance.sum((1, 2, 3)) for concept in analyzer.explain_concepts(x, "conv", range(4)).values()]
    np.testing.assert_allclose(maps.channels["conv"], np.transpose(each), rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(maps.confidence, 0.5 + abs(model(x).numpy()[:, 0] - 0.5), rtol=1e-5)


def test_auto_passes_over_the_classes_own_channels_and_needs_positions():
    stack = [layers.Conv1D(4, 2, name="hidden"), layers.Conv1D(3, 1), layers.GlobalAveragePooling1D()]
    analyzer = lrp.Analyzer(keras.Sequential([keras.Input((5, 2)), *stack]))
    assert last_layer_with_positions(job_of(analyzer, np.ones((1, 5, 2)), Question.of())) == "hidden"
    table = keras.Sequential([keras.Input((2,)), layers.Dense(3), layers.Dense(1)])
    with pytest.raises(lrp.Error, match="No hidden layer of the model has positions"):
        lrp.export(table, np.ones((2, 2)), "maps", layers="auto")
    assert lrp.export(table, np.ones((2, 2)), "maps", labels=[0, 1]).predicted.tolist() == [-1, -1]


def test_a_failed_sample_and_a_lost_chunk_are_made_good(analyzer, x):
    holed = x.copy()
    holed[7] = np.nan
    with pytest.warns(UserWarning, match="1 of 300 samples failed"):
        maps = lrp.export(analyzer, iter(np.split(holed, 3)), "maps", layers="conv", labels=np.arange(300) % 3)
    assert np.isnan(maps.channels["conv"][:, 0]).nonzero()[0].tolist() == [7]
    assert maps.label[7] == -1
    Path("maps/channels/conv/c.1.0").unlink()
    with pytest.raises(lrp.Error, match="damaged in the channels of 'conv'"):
        maps.channels["conv"][299]
    before = snapshot("maps")
    for other, difference in [({"layers": "flat", "labels": [0] * 300}, "layers"), ({"layers": "conv"}, "labels")]:
        with pytest.raises(lrp.Error, match=difference):
            lrp.export(analyzer, x, "maps", **other)
    assert snapshot("maps") == before
    maps = lrp.export(analyzer, x, "maps", layers="conv", labels=np.arange(300) % 2)
    assert_channels(maps, analyzer, x)
    np.testing.assert_array_equal(maps.label, np.arange(300) % 2)


@pytest.mark.parametrize("format", ["zarr", "npy"])
def test_labels_follow_the_folders_as_they_change(analyzer, x, format):
    def export():
        maps = lrp.export(analyzer, "data", "maps", layers="conv", labels="folders", format=format)
        assert_channels(maps, analyzer, samples_of(maps, x))
        assert [maps.attributes["class_names"][label] for label in maps.label] == [
            Path(name).parts[1] for name in maps.source
        ]
        return maps

    save(x, dog=[0, 1], owl=[2, 3])
    with pytest.raises(lrp.Error, match=r"has 3 classes, and the labels name only 2 \(dog, owl\)"):
        export()
    save(x, cat=[])
    assert export().label.tolist() == [1, 1, 2, 2]
    save(x, cat=[4], **{"dog/puppies": [5]})
    Path("data/dog/1.npy").rename("data/cat/1.npy")
    maps = export()
    assert maps.label.tolist() == [0, 0, 1, 1, 2, 2]
    np.testing.assert_array_equal(maps[[str(Path("data/owl/3.npy"))]].relevance, maps[5].relevance)
    shutil.rmtree("data/dog")
    with pytest.warns(UserWarning, match="no longer among the inputs"):
        assert export().attributes["class_names"] == ["cat", "dog", "owl"]
    lrp.export(analyzer, x[:2], "maps", overwrite=True)
    assert not [path for path in Path("maps").rglob("*") if path.name in ("channels", "label")]


def test_numbered_folders_are_the_classes_unless_their_order_is_in_doubt(analyzer, x):
    save(x, **{"0": [0], "2": [1]})
    assert lrp.export(analyzer, "data", "maps", labels="folders").label.tolist() == [0, 2]
    save(x, **{"10": [2]})
    with pytest.raises(lrp.Error, match="sort as text"):
        lrp.export(analyzer, "data", "other", labels="folders")


def test_some_of_many_numbered_folders_count_only_if_they_sort_as_numbers():
    assert numbered(np.arange(2), ["02", "11"], 12).tolist() == [2, 11]
    with pytest.raises(lrp.Error, match="sort as text"):
        numbered(np.arange(2), ["0", "2"], 12)  # Keras counts 0, 1, 10, 11, 2


def test_a_file_of_labels_is_no_sample_and_its_column_is_found(analyzer, x):
    save(x, all=[0, 1])
    Path("data/labels.csv").write_text("File;Target;Label\n1.npy;0;2\n0.npy;0;1\n")
    assert lrp.export(analyzer, "data", "maps", labels="data/labels.csv").label.tolist() == [1, 2]
    Path("data/labels.csv").write_text("filename,label\n1.npy,cat\n0.npy,owl\nelsewhere.npy,dog\n")
    with pytest.raises(lrp.Error, match="other labels"):  # The model may not count its classes by the alphabet.
        lrp.export(analyzer, "data", "maps", labels="data/labels.csv")
    maps = lrp.export(analyzer, "data", "maps", labels="data/labels.csv", overwrite=True)
    assert (maps.label.tolist(), maps.attributes["class_names"]) == ([2, 0], ["cat", "dog", "owl"])
    with pytest.raises(lrp.Error, match="are words, such as 'cat'"):
        lrp.export(analyzer, "data", "other", target="data/labels.csv")
    Path("data/labels.csv").write_text("filename,label\n1.npy,cat\n0.npy,owl\n")
    with pytest.raises(lrp.Error, match="the labels name only 2"):
        lrp.export(analyzer, "data", "other", labels="data/labels.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": ["cnov"]}, "no such layer.*conv"),
        ({"layers": [3]}, "Give the names of layers"),
        ({"labels": [0, 1]}, "2 labels and 3 samples"),
        ({"labels": [1, 2, 3]}, "A label is 3, and the model has 3 classes"),
        ({"labels": ["a", "b", "c"]}, "A label is a class's index"),
        ({"labels": 1}, "labels is one number"),
        ({"labels": "folders"}, "two or more folders"),
        ({"labels": "missing.csv"}, "neither 'folders' nor a file"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(analyzer, x, options, message):
    with pytest.raises(lrp.Error, match=message):
        lrp.export(analyzer, x[:3], "maps", **options)
    assert not Path("maps/zarr.json").exists()
