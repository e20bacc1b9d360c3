"""The largest coordinate of an embedding is no predicted class."""

import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import lrp
from tests.support.checks import Custom
from tests.support.tiny import assert_same, batch, chain, dense

X = batch([3, 2])  # which the encoder makes (3, 4), of length 5
NORMS = {
    "layer": layers.UnitNormalization,
    "l2_normalize": lambda: Custom(lambda h: tf.math.l2_normalize(h, 1)),
    "normalize": lambda: Custom(ops.normalize),
    "by its norm": lambda: Custom(lambda h: h / (ops.norm(h, axis=1, keepdims=True) + 1e-9)),
    "by hand": lambda: lambda h: h / ops.sum(h * h, 1, keepdims=True) ** 0.5,
    "scaled and reshaped": lambda: Custom(lambda h: 2 * tf.linalg.normalize(h[:, None], axis=-1)[0][:, 0] / 2),
}


def encoder(*last):
    return chain((2,), dense(np.diag([1, 2])), *last)


@pytest.mark.parametrize("form", NORMS)
def test_a_normalised_output_is_explained_by_its_similarity(form):
    analyzer = lrp.Analyzer(encoder(NORMS[form]()))
    with pytest.raises(lrp.Error, match="embedding, as it is normalised.*explain_similarity.* weights="):
        analyzer.explain(X)
    assert_same(analyzer.explain(X, weights=[0.8, 0.6]).relevance, [[0.48, 0.48]])
    assert analyzer.explain(X, 0).head == "regression"


def test_a_loss_or_the_user_may_say_otherwise():
    model = encoder(layers.UnitNormalization())
    assert lrp.explain(model, X, head="multiclass").target == [1]
    model.compile(loss="categorical_hinge")
    assert lrp.explain(model, X).head == "multiclass"
    model = encoder()
    model.compile(loss="cosine_similarity")
    with pytest.raises(lrp.Error, match="embedding, by its loss cosine_similarity"):
        lrp.explain(model, X)


def test_shares_of_a_sum_and_a_classifier_on_an_embedding_are_classes():
    for last in [Custom(lambda h: h / ops.sum(h, 1, keepdims=True))], [layers.UnitNormalization(), dense(np.eye(2))]:
        assert lrp.explain(encoder(*last), X).head == "multiclass"
