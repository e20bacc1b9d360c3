"""The sanity checks, which run explanation methods themselves."""

import numpy as np
import pytest

import lrp
from lrp.metrics import class_sensitivity, randomisation, similarity

from .linear import X, blind, exact, linear


def test_randomisation_tells_a_true_method_from_a_blind_one_and_restores_the_weights():
    model = linear(30)
    before = model.get_weights()
    honest = randomisation(model, X, exact(model))
    assert list(honest) == ["last/kernel", "first/kernel"]
    assert all(abs(values.mean()) < 0.2 for values in honest.values())
    np.testing.assert_allclose(list(randomisation(model, X, blind).values()), 1)
    np.testing.assert_allclose(list(randomisation(model, X, lrp.rules.Z()).values()), list(honest.values()), atol=1e-2)
    np.testing.assert_equal(model.get_weights(), before)


def test_an_interrupted_randomisation_restores_the_weights():
    model = linear(3)
    before = model.get_weights()

    def interrupted(x, target):
        if not np.array_equal(model.get_weights()[0], before[0]):
            raise KeyboardInterrupt
        return x

    with pytest.raises(KeyboardInterrupt):
        randomisation(model, X, interrupted)
    np.testing.assert_equal(model.get_weights(), before)


def test_class_sensitivity():
    model = linear(30)
    np.testing.assert_allclose(class_sensitivity(model, X, blind), 1)
    assert abs(class_sensitivity(model, X, exact(model)).mean()) < 0.2
    with pytest.raises(lrp.Error, match="every method gives its two classes opposite maps"):
        class_sensitivity(linear(1, "sigmoid"), X, lrp.rules.Z())
    with pytest.raises(lrp.Error, match="the target itself"):
        class_sensitivity(model, X, blind, 3, other=3)
    with pytest.raises(lrp.Error, match="regression has no other class"):
        class_sensitivity(linear(1), X)


def test_similarity_is_spearmans_correlation_without_the_shared_zeros():
    first = np.array([[1, 2, 3, 4, 0, 0], [1, 2, 2, 9, 0, 0], [1, 1, 1, 1, 1, 1]])
    second = np.array([[9, 3, 2, 1, 0, 0], [1, 2, 3, 4, 0, 0], [1, 2, 3, 4, 5, 6]])
    np.testing.assert_allclose(similarity(first, second), [-1, 4.5 / np.sqrt(4.5 * 5), np.nan])
