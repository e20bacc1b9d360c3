"""The factors of a long product share equally, however it is written."""

import itertools

import keras
import numpy as np
import pytest
from keras import layers, ops

import lrp
from lrp import rules
from tests.support.tiny import assert_same, batch, relevance

X = [batch([2]), batch([3]), batch([-2])]


def shares(function, chosen=None):
    inputs = [keras.Input((1,)) for _ in X]
    return np.ravel(relevance(keras.Model(inputs, function(*inputs)), X, [rules.Start(), chosen or rules.Z()]))


@pytest.mark.parametrize(
    "product",
    [
        lambda a, b, c: layers.Multiply()([a, b, c]),
        lambda a, b, c: layers.Multiply()([a, layers.Multiply()([b, c])]),
        lambda a, b, c: a * b * 2 * c / 2,
        lambda a, b, c: ops.prod(ops.concatenate([a, b, c], 1), 1, keepdims=True),
        lambda a, b, c: layers.Dot(1)([a * b, c]),
        lambda a, b, c: layers.Multiply()([layers.Masking()(x) for x in (a, b, c)]),
    ],
    ids=["Multiply", "nested", "operators", "prod", "Dot", "masked"],
)
def test_three_factors_get_a_third_each(product):
    assert_same(shares(product), [-4, -4, -4])


def test_a_named_preset_halves_at_each_product_as_its_paper_does():
    inputs = [keras.Input((1,)) for _ in X]
    assert_same(np.ravel(relevance(keras.Model(inputs, layers.Multiply()(inputs)), X, "attnlrp")), [-3, -3, -6])


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("third", "chosen", "parts"),
    [
        (lambda a, c: ops.sigmoid(c), None, [1 / 2, 1 / 2, 0]),
        (lambda a, c: ops.sigmoid(c), {lrp.PRODUCT: rules.Uniform()}, [1 / 3] * 3),
    ],
    ids=["gate", "gate that shares"],
)
def test_a_gate_counts_only_where_it_gets_a_share(third, chosen, parts):
    for order in itertools.permutations(range(3)):

        def product(a, b, c, order=order):
            return layers.Multiply()([(a, b, third(a, c))[place] for place in order])

        assert_same(shares(product, chosen), 6 / (1 + np.exp(2)) * np.array(parts))


@pytest.mark.thorough
def test_a_repeated_factor_and_a_divisor_count_once_in_any_place():
    for product in (lambda a, b, c: a * a * b * c, lambda a, b, c: a * b * c * a):
        assert_same(shares(product), [-8, -8, -8])
    for quotient in (lambda a, b, c: a * b / c, lambda a, b, c: a * (b / c), lambda a, b, c: a / (c / b)):
        assert_same(shares(quotient), [-1, -1, -1])
