"""Mistakes in a question about similarity."""

import keras
import numpy as np
import pytest
from keras import layers

import lrp
from tests.explain.similarity.texts import bag_of_meanings
from tests.support.tiny import assert_same, batch, chain, dense, noise

X = batch([1, 2], [3, 4])
MISTAKES = {
    "'cosine', 'dot', 'distance'": {"measure": "euclid"},
    "`patch` is 0": {"patch": 0},
    "no pairs of patches": {"measure": "distance", "patch": 2},
    "2 and 1 samples": {"b": X[:1]},
    r"x=b: x has shape \(2, 3\)": {"b": noise(2, 3)},
    "x=a: x has NaN": {"a": batch([1, 2], [np.nan, 0])},
    "sample 1 of b is all zeros": {"b": batch([1, 2], [0, 0])},
    "how a distance is explained: Gamma.*Leave rules= out": {"measure": "distance", "rules": lrp.rules.Gamma()},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(lrp.Error, match=message):
        lrp.explain_similarity(chain((2,), dense(np.eye(2))), **{"a": X, "b": X} | MISTAKES[message])


def test_the_output_must_be_one_vector():
    x = keras.Input((3, 2))
    model = keras.Model(x, {"steps": layers.Dense(2)(x), "pooled": layers.GlobalAveragePooling1D(keepdims=True)(x)})
    a = noise(1, 3, 2)
    with pytest.raises(lrp.Error, match="not one vector.*pooling"):
        lrp.explain_similarity(model, a, a, output="steps")
    assert_same(lrp.explain_similarity(model, a, a, output="pooled").pairs.sum(axis=(1, 2)), [1])


def test_tables_whose_columns_are_in_another_order_are_refused():
    table = pytest.importorskip("pandas").DataFrame(X, columns=["age", "pay"])
    with pytest.raises(lrp.Error, match="in the same order"):
        lrp.explain_similarity(chain((2,), dense(np.eye(2))), table, table[["pay", "age"]])


def test_words_have_no_patches():
    with pytest.raises(lrp.Error, match="Leave patch= out"):
        lrp.explain_similarity(bag_of_meanings(), "cat", "cat", patch=2)


def test_a_picture_beside_a_table_has_no_pairs():
    inputs = [keras.Input((4, 4, 2)), keras.Input((2,))]
    model = keras.Model(inputs, layers.GlobalAveragePooling2D()(inputs[0]) + inputs[1])
    x = [noise(1, 4, 4, 2), noise(1, 2)]
    with pytest.raises(lrp.Error, match="no one table, text or picture"):
        lrp.explain_similarity(model, x, x)


def test_huge_pairs_are_refused():
    image = noise(1, 256, 256, 2)
    with pytest.raises(lrp.Error, match="16.0 GiB.*larger patch="):
        lrp.explain_similarity(chain((256, 256, 2), layers.GlobalAveragePooling2D()), image, image, patch=1)
    table = noise(100, 4096)
    with pytest.raises(lrp.Error, match="at most 15 samples"):
        lrp.explain_similarity(chain((4096,), layers.Dense(2)), table, table)
