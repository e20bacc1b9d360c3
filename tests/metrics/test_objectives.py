"""An objective of the user's own counts as the weights that it gives the unchanged samples."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import lrp
from lrp.metrics import class_sensitivity, compare, perturbation, randomisation, similarity
from tests.support.tiny import assert_same, batch, chain, dense

from .linear import X, linear


@dataclass(frozen=True)
class Lead(lrp.targets.Objective):
    """The largest logit less the one at `rank`. Both change when the sample does."""

    rank: int = 1

    per_sample = ("rank",)

    def start(self, outputs):
        order = tf.argsort(outputs.logits, direction="DESCENDING")
        rival = tf.gather(order, self.rank, batch_dims=1)
        return outputs.one_hot(order[:, 0]) - outputs.one_hot(rival), order[:, 0]


@dataclass(frozen=True)
class Squares(lrp.targets.Objective):
    """The sum of the squared logits, which is about no class, and tells logits from probabilities."""

    def start(self, outputs):
        return outputs.logits, None


def lead_weights(logits, rank=1):
    order = np.argsort(-np.asarray(logits))
    one_hot = np.eye(order.shape[1], dtype="float32")
    return one_hot[order[:, 0]] - one_hot[order[np.arange(len(order)), rank]]


def most_first(model, x, maps, *target, **options):
    return perturbation(model, x, maps, *target, steps=2, **options).most_first


@pytest.fixture(scope="module")
def model():
    return linear(4)


def test_the_weights_stay_while_the_sample_is_removed():
    model, x = chain((2,), dense([[5, 1, 0], [0, 2, 1]])), batch([1, 1])
    assert_same(most_first(model, x, lrp.explain(model, x, Lead())), [[2, -2, 0]])


def test_every_way_to_pass_an_objective_gives_the_curves_of_its_weights(model):
    objective = Lead(np.array([1, 2, 3, 1, 2, 3]))
    explanation = lrp.explain(model, X, objective)
    expected = most_first(model, X, explanation.relevance, weights=lead_weights(model(X), objective.rank))
    assert_same(most_first(model, X, explanation, batch_size=4), expected)
    assert_same(most_first(model, X[2:4], explanation[2:4]), expected[2:4])
    assert_same(most_first(model, X, explanation.relevance, objective), expected)
    assert_same(most_first(lambda x: model(x), X, explanation, objective), expected)
    assert_same(most_first(model, X, pickle.loads(pickle.dumps(explanation)), objective), expected)


def test_an_explanation_of_an_objective_is_not_read_as_anything_else(model):
    explanation = lrp.explain(model, X, Lead())
    unpickled = pickle.loads(pickle.dumps(explanation))
    for arguments, message in [
        ((model, X, unpickled), "objective again as `target`"),
        ((model, X, unpickled, Squares()), "another .* objective"),
        ((model, X, explanation, Lead(2)), "another .* objective"),
        ((model, X, explanation, 0), "not about a class"),
        ((lambda x: model(x), X, explanation), "objective as `target`"),
        ((lambda x: tf.nn.softmax(model(x)), X, X, Lead()), "needs the logits"),
    ]:
        with pytest.raises(lrp.Error, match=message):
            perturbation(*arguments)


@pytest.mark.thorough
def test_an_objective_sees_the_logits_at_its_position():
    model, x = chain((2, 1), dense([[1, -2]]), layers.Softmax()), batch([[2], [-1]])
    probabilities = np.asarray(model(x))[:, -1]
    explanation = lrp.explain(model, x, Squares(), position=-1)
    assert_same(most_first(model, x, explanation)[:, 0], probabilities @ [-1, 2])
    assert_same(most_first(model, x, x, Squares(), position=1)[:, 0], probabilities @ [-1, 2])


@pytest.mark.thorough
def test_all_methods_are_compared_on_the_objective(model):
    analyzer = lrp.Analyzer(model, lrp.rules.Z())
    expected = analyzer.explain(X, weights=lead_weights(model(X)))
    methods = {"z": analyzer, "gradient": "gradient_x_input", "function": analyzer.explain, "bare": expected.relevance}
    by_target = compare(model, X, methods, Lead(), steps=2)
    by_explanation = compare(model, X, methods | {"finished": analyzer.explain(X, Lead())}, steps=2)
    for comparison in (by_target, by_explanation):
        assert not comparison.class_similarity
        for name in methods:
            assert_same(comparison.explanations[name].relevance, expected.relevance, 1e-3)
            assert_same(comparison.curves[name].most_first, most_first(model, X, expected), 1e-3)


@pytest.mark.thorough
def test_the_sanity_checks_take_an_objective(model):
    analyzer = lrp.Analyzer(model, lrp.rules.Z())
    weights = lead_weights(model(X))
    expected = randomisation(model, X, lambda x, target: analyzer.explain(x, weights=weights))
    for method in (analyzer, analyzer.explain):
        assert_same(list(randomisation(model, X, method, Lead()).values()), list(expected.values()), 1e-3)

    lead = analyzer.explain(X, Lead())
    for other in (2, Squares()):
        found = class_sensitivity(model, X, analyzer, Lead(), other=other)
        assert_same(found, similarity(lead, analyzer.explain(X, other)))
    of_classes = np.array([similarity(lead, analyzer.explain(X, each)) for each in range(4)])
    drawn = np.abs(of_classes - class_sensitivity(model, X, analyzer, Lead())).argmin(0)
    assert (drawn != lead.target).all()
    with pytest.raises(lrp.Error, match="as `other`"):
        class_sensitivity(model, X, analyzer, Squares())
