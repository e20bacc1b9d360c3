"""Every layer of Keras that is explained is complete against a reference."""

import keras
import numpy as np
import pytest

import lrp
from tests.engine.trace.test_every_layer import CONSERVING, PIECEWISE_LINEAR, built
from tests.support.checks import called
from tests.support.tiny import noise, totals

LAYERS = PIECEWISE_LINEAR | CONSERVING


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
def test_relevance_adds_up_to_the_difference(name):
    model, x = built(name, LAYERS[name])
    baseline = keras.tree.map_structure(lambda array: array[::-1].copy(), x)
    change = called(model, x) - called(model, baseline)
    weights = noise(*change.shape, seed=2)
    relevance = lrp.explain(model, x, weights=weights, baseline=baseline, head="regression").relevance
    got, tolerance = sum(map(totals, keras.tree.flatten(relevance))), 1e-4 * np.abs(weights * change).sum()
    np.testing.assert_allclose(got, totals(weights * change), atol=tolerance)
