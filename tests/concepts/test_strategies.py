import keras
import numpy as np
import pytest

import lrp
from lrp.concepts import _clustering, _strategies
from lrp.concepts._features import feature_vectors


def test_the_spot_is_a_strategy_of_its_own_and_the_odd_picture_an_outlier(maps):
    found = lrp.concepts.strategies(maps, 0)
    assert found.samples[found.cluster == 1].tolist() == list(range(0, 200, 10))
    assert (len(found.prototypes), found.prototypes[1] % 10, found.outlier.argmax()) == (2, 0, 1)
    assert found.separation[1] > 0.7
    assert "strategy 1: 20 samples (10%)" in [ax.get_title().replace("\n", " ") for ax in found.plot().axes]


def test_channels_keep_the_spot_apart(maps):
    found = lrp.concepts.strategies(maps, 0, "conv")
    assert set(found.cluster[::10]).isdisjoint(np.delete(found.cluster, slice(None, None, 10)))
    np.testing.assert_array_equal(found.cluster, lrp.concepts.strategies(maps, 0, "conv").cluster)
    with pytest.raises(lrp.Error, match=r"class 1\. Pass one of \[0\]"):
        lrp.concepts.strategies(maps, 1)


@pytest.mark.parametrize("sizes", [[1], [2], [9], [150], [100, 40], [500, 200, 60, 40]])
def test_as_many_strategies_are_found_as_there_are_blobs(sizes, monkeypatch):
    monkeypatch.setattr(_clustering, "_MAX_FITTED", 400)
    blob = np.repeat(np.arange(len(sizes)), sizes)
    features = 8 * np.eye(20)[blob] + np.random.default_rng(0).normal(size=(len(blob), 20))
    found = _strategies.find_strategies(None, 7 + np.arange(len(blob)), features.astype("float32"))
    np.testing.assert_array_equal(found.cluster, blob)
    np.testing.assert_array_equal(blob[found.prototypes - 7], np.arange(len(sizes)))


def test_equal_samples_are_one_strategy():
    found = _strategies.find_strategies(None, np.arange(50), np.zeros((50, 4), "float32"))
    assert not found.cluster.any()
    assert np.isfinite(found.outlier).all()


def test_samples_that_hardly_differ_are_one_strategy():
    features = np.random.default_rng(0).normal(0, 1e-4, (60, 2)) + np.repeat([[0.99, 0.01], [0.98, 0.02]], 30, 0)
    assert not _strategies.find_strategies(None, np.arange(60), features).cluster.any()


def test_texts_are_compared_by_their_words_and_wide_tables_keep_their_distances(tmp_path):
    vectoriser = keras.layers.TextVectorization(vocabulary=["good", "fine"], output_sequence_length=2)
    stack = [vectoriser, keras.layers.Embedding(4, 1), keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((), dtype="string"), *stack])
    model.set_weights([np.array([[0.0], [0], [1], [1]]), np.ones((1, 1)), np.zeros(1)])
    texts = lrp.export(model, np.array(["good film", "film good", "fine film"]), tmp_path / "texts")
    first, moved, other = feature_vectors(texts, np.arange(3), None)
    assert (first.tolist(), first @ other) == (moved.tolist(), 0)

    x = np.random.default_rng(0).normal(size=(2, 600))
    model = keras.Sequential([keras.Input((600,)), keras.layers.Identity(name="same"), keras.layers.Dense(1)])
    wide = lrp.export(model, x, tmp_path / "wide", layers="same")
    shares = wide[:].relevance / abs(wide[:].relevance).sum(1, keepdims=True)
    narrow = feature_vectors(wide, np.arange(2), "same")
    assert narrow.shape == (2, 256)
    assert np.linalg.norm(np.diff(narrow, axis=0)) == pytest.approx(np.linalg.norm(np.diff(shares, axis=0)), rel=0.2)


def found_in(features):
    return _strategies.find_strategies(None, np.arange(len(features)), features.astype("float32"))


@pytest.mark.parametrize("copies", [[12] * 91, [60] + [1] * 90, [1] * 90 + [5]], ids=["all", "a usual one", "the odd"])
def test_copies_change_neither_strategies_nor_outliers(copies):
    random, blob = np.random.default_rng(0), np.repeat([0, 1, 0], [60, 30, 1])
    features = 8 * np.eye(20)[blob] + random.normal(size=(91, 20))
    features[-1, 5] += 15
    repeated = features.repeat(copies, 0)
    alone, found = found_in(features), found_in(repeated * (1 + 1e-7 * random.normal(size=repeated.shape)))
    np.testing.assert_array_equal(found.cluster, blob.repeat(copies))
    np.testing.assert_allclose(found.outlier, alone.outlier.repeat(copies), rtol=1e-3)
    assert found.outlier[-1] == found.outlier.max()
    assert len(np.unique(np.arange(91).repeat(copies)[found._examples])) == 6, "no example is a copy of another"


def test_one_map_that_many_samples_share_is_a_strategy():
    varied = np.random.default_rng(0).normal(size=(50, 20))
    assert found_in(np.r_[varied, np.full((20, 20), 5)]).cluster.tolist() == [0] * 50 + [1] * 20
    found = found_in(np.eye(3).repeat([40, 20, 1], 0))
    assert found.cluster[:60].tolist() == [0] * 40 + [1] * 20
    assert (found.outlier.argmax(), found.separation[1]) == (60, 1)
