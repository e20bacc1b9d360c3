"""Maxima, minima and products over segments, worked out on paper."""

import numpy as np
import pytest
import tensorflow as tf
from keras import ops

import lrp
from lrp import rules
from tests.support.checks import Custom
from tests.support.tiny import assert_same, batch, chain, dense, relevance

X = batch([1, 3, 5, 2], [4, 4, 1, 6])  # the second has a tie


def over_columns(reduce, ids, *count, weights=(1, 2)):
    return chain((4,), Custom(lambda x: ops.transpose(reduce(ops.transpose(x), ids, *count))), dense(weights))


@pytest.mark.parametrize(
    ("reduce", "arguments", "expected"),
    [
        (tf.math.segment_max, [[0, 0, 1, 1]], [[0, 3, 10, 0], [4, 0, 0, 12]]),
        (tf.math.segment_min, [[0, 0, 1, 1]], [[1, 0, 0, 4], [4, 0, 2, 0]]),
        (tf.math.unsorted_segment_max, [[1, 0, -1, 1], 2], [[0, 3, 0, 4], [0, 4, 0, 12]]),
        (tf.math.unsorted_segment_min, [[1, 0, 0, 1], 2], [[2, 3, 0, 0], [8, 0, 1, 0]]),
        (tf.math.segment_prod, [[0, 0, 0, 1]], [[5, 5, 5, 4], [16 / 3, 16 / 3, 16 / 3, 12]]),
        (tf.math.unsorted_segment_prod, [[1, 0, -1, 1], 2], [[2, 3, 0, 2], [24, 4, 0, 24]]),
    ],
    ids=["max", "min", "unsorted max", "unsorted min", "product", "unsorted product"],
)
def test_relevance_goes_to_the_winner_or_to_all_factors(reduce, arguments, expected):
    assert_same(relevance(over_columns(reduce, *arguments), X), expected)


def test_a_linear_rule_sees_the_mean_of_a_segment():
    model = over_columns(tf.math.segment_max, [0, 0, 1, 1])
    assert_same(relevance(model, X[:1], {lrp.MAX_POOL: rules.Z()}), [[3 / 4, 9 / 4, 50 / 7, 20 / 7]])


@pytest.mark.thorough
def test_an_empty_segment_is_a_constant():
    model = over_columns(lambda *a: tf.math.unsorted_segment_prod(*a), [0, 0, 0, 0], 2)
    assert_same(lrp.Analyzer(model).audit(X[:1]).bias, [2])
    model = over_columns(lambda *a: ops.relu(tf.math.unsorted_segment_max(*a)), [0, 0, 2, 2], 3, weights=(1, 7, 2))
    assert_same(relevance(model, X[:1]), [[0, 3, 10, 0]])


@pytest.mark.thorough
@pytest.mark.usefixtures("compiled")
def test_the_winners_of_a_sample_and_its_reference_share_the_difference():
    """The first segment's maximum rises by 1, which is 1/2 of 3 and 1/2 of -1."""
    model = over_columns(tf.math.unsorted_segment_max, [0, 0, 1, 1], 2)
    assert_same(relevance(model, X, baseline=np.array([2, 0, 1, 0]))[0], [-0.5, 1.5, 8, 0])
    assert_same(relevance(model, X)[1], [4, 0, 0, 12])
