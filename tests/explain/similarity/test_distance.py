"""A distance is explained by what differs."""

import numpy as np
import pytest
from keras import layers

import lrp
from tests.explain.similarity.texts import bag_of_meanings
from tests.support.tiny import assert_same, batch, chain, dense, noise, totals


def test_each_feature_has_its_share_of_the_squared_distance():
    found = lrp.explain_similarity(
        chain((3,), dense(np.diag([1, 2, 5]))), batch([3, 0, 9]), batch([0, 2, 9]), "distance"
    )
    assert found.pairs is None
    for side in found.a, found.b:
        assert_same(side.score, [5])
        assert_same(side.relevance, [[9 / 5, 16 / 5, 0]])


def test_the_maps_of_a_normalised_embedding_add_up_to_the_distance():
    model = chain((4,), dense(noise(4, 8), noise(8), activation="tanh"), dense(noise(8, 5)), layers.UnitNormalization())
    a = noise(3, 4)
    b = a + batch([0, 1, 0, 0], [0, -2, 0, 1], [0, 0, 0, 0])
    found = lrp.explain_similarity(model, a, b, "distance")
    assert_same(found.score, np.linalg.norm(model(a) - model(b), axis=1))
    assert_same(totals(found.b.relevance), found.score)
    assert not found.a.relevance[a == b].any()


@pytest.mark.thorough
def test_texts_are_compared_place_by_place():
    model = bag_of_meanings()
    found = lrp.explain_similarity(model, ["red cat"], ["red kitten"], "distance")
    assert found.b.words() == [[("red", 0), ("kitten", 0.5)]]
    with pytest.warns(UserWarning, match="'cat' stands at another place"):
        found = lrp.explain_similarity(model, ["cat"], ["red cat"], "distance")
    assert_same(totals(found.a.relevance), [np.hypot(1, 0.5)])


def test_samples_of_two_sizes_are_refused_even_if_they_would_broadcast():
    model = chain((None, 2), layers.GlobalAveragePooling1D())
    with pytest.raises(lrp.Error, match="Give them one shape"):
        lrp.explain_similarity(model, noise(1, 5, 2), noise(1, 1, 2), "distance")
