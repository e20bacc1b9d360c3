"""The mean map of shifted copies."""

import numpy as np
import pytest
from keras import layers

import lrp
from lrp.rules import Z
from tests.support.tiny import assert_same, chain, convnet, noise, randomize, relevance


def strided(taps):
    convolution = layers.Conv1D(1, len(taps), len(taps), use_bias=False)
    model = chain((None, 1), convolution, layers.GlobalAveragePooling1D())
    convolution.set_weights([np.reshape(taps, (-1, 1, 1))])
    return model


def test_shifts_cancel_the_pattern_of_a_stride():
    model, x = strided([1.0, 2, 3, 6]), np.ones((1, 16, 1))
    assert_same(relevance(model, x)[0, :4, 0], np.array([1, 2, 3, 6]) / 4)
    assert_same(relevance(model, x, shifts=4)[0, 2:-2, 0], np.full(12, 3 / 4))


def test_each_copy_is_moved_back_and_an_edge_counts_only_the_copies_that_hold_it():
    x = noise(2, 16, 1)
    assert_same(relevance(strided([1.0, 1, 1, 1]), x, shifts=4), x / 4)


def test_every_copy_explains_the_class_of_the_sample_itself():
    model, x = randomize(convnet()), noise(8, 8, 8, 3)
    analyzer = lrp.Analyzer(model, Z())
    plain, both = analyzer.explain(x), analyzer.explain(x, shifts=2)
    moved = np.pad(x, [(0, 0), (0, 1), (0, 1), (0, 0)], "reflect")[:, 1:, 1:]
    assert (analyzer.explain(moved).target != plain.target).any()
    other = analyzer.explain(moved, plain.target).relevance
    assert_same(both.relevance[:, 1:, 1:], (plain.relevance[:, 1:, 1:] + other[:, :-1, :-1]) / 2)
    assert_same(both.score, plain.score)
    assert np.array_equal(both.target, plain.target)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shifts": 0}, "shifts"),
        ({"shifts": 1.5}, "shifts"),
        ({"shifts": 2, "baseline": 0}, "does not go with"),
        ({"shifts": 2, "layers": ["conv"]}, "does not go with"),
    ],
)
def test_bad_requests_are_refused(options, words):
    with pytest.raises(lrp.Error, match=words):
        lrp.explain(convnet(), noise(1, 8, 8, 3), **options)


def test_a_table_cannot_be_shifted():
    with pytest.raises(lrp.Error, match="needs a convolution"):
        lrp.explain(chain((4,), layers.Dense(2)), noise(1, 4), shifts=2)
