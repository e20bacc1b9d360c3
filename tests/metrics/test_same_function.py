"""The metrics read the value that was explained: the same output, position, region, weights and head."""

import keras
import numpy as np
import pytest
from keras import layers

import lrp
from lrp.metrics import compare, perturbation
from tests.support.tiny import assert_same, batch, chain, dense, noise

X = batch([[2], [-3], [4]], [[-1], [5], [-2]])


def start(model, x, maps, *target, **options):
    """The value that the curves start from."""
    return perturbation(model, x, maps, *target, steps=1, **options).most_first[:, 0]


@pytest.fixture(scope="module")
def segmenter():
    return chain((3, 1), dense([[1, -2]]))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"target": 1, "position": [1, -1]}, [6, 4]),
        ({"region": [True, False, True]}, [6, 6]),
        ({"target": 1, "region": "predicted"}, [6, 6]),
        ({"weights": [[1, 0], [0, 0], [0, 1]]}, [-6, 3]),
    ],
)
def test_an_explanation_knows_what_it_is_about(segmenter, options, expected):
    explanation = lrp.explain(segmenter, X, **options)
    assert_same(start(segmenter, X, explanation), expected)
    assert_same(start(segmenter, X[1:], explanation[1]), expected[1:])
    assert_same(start(segmenter, X, explanation.relevance, **options), expected)
    with pytest.raises(lrp.Error, match="made with .*`weights`"):
        start(segmenter, X, explanation, position=0)


def test_the_predicted_region_stays_that_of_the_unchanged_sample(segmenter):
    curves = perturbation(segmenter, X, X, 0, region="predicted", baseline=-1, steps=1)
    assert_same(curves.most_first, [[6, -2], [5, -1]])


def test_methods_are_compared_on_the_head_of_the_analyzer_among_them():
    model, x = chain((2,), dense([1, 2])), batch([1, 1], [-1, -3])
    methods = {"own": lrp.Analyzer(model, head="binary"), "gradient": "gradient_x_input"}
    assert_same(compare(model, x, methods, steps=1).explanations["gradient"].relevance, [[1, 2], [1, 6]])
    with pytest.raises(lrp.Error, match="not about the same function"):
        compare(model, x, methods | {"regression": lrp.explain(model, x)}, steps=1)


def test_the_largest_output_of_a_regression_is_not_taken_for_a_prediction():
    model, x = chain((2,), dense([[1, 0], [0, 3]])), batch([1, 1])
    model.compile(loss="mse")
    with pytest.raises(lrp.Error, match="with `target`"):
        start(model, x, x)
    assert_same(start(model, x, x, 0), [1])


@pytest.mark.thorough
def test_the_output_of_the_explanation_is_read():
    x = keras.Input((2,))
    model = keras.Model(x, {"sum": dense([1, 1])(x), "difference": dense([1, -1])(x)})
    explanation = lrp.explain(model, batch([3, 1]), output="difference")
    assert_same(start(model, batch([3, 1]), explanation), [2])
    with pytest.raises(lrp.Error, match="of the output 'difference'"):
        start(model, batch([3, 1]), explanation, output="sum")


@pytest.mark.thorough
def test_a_contrast_is_scored_by_the_probability():
    model, x = chain((3,), layers.Dense(4)), 5 * noise(2, 3)
    assert_same(start(model, x, lrp.explain(model, x, 1, contrast=True)), keras.ops.softmax(model(x))[:, 1])


@pytest.mark.thorough
def test_the_last_position_is_the_last_real_one():
    model = chain((4,), layers.Embedding(6, 3, mask_zero=True), layers.Dense(6), dtype="int32")
    ids = np.array([[1, 2, 0, 0], [3, 4, 5, 1]])
    expected = np.asarray(model(ids))[[0, 1], [1, 3], 2]
    assert_same(start(model, ids, ids, 2, position=-1, baseline=0), expected)
    assert_same(start(model, ids, lrp.explain(model, ids, 2, position=-1), position=-1, baseline=0), expected)
    x = {"ids": ids, "padding_mask": ids != 0}
    with pytest.raises(lrp.Error, match="end in padding"):
        start(lambda x: model(x["ids"]), x, ids, 2, position=-1, baseline=0, input="ids")
