"""Outputs that are put together from parts, or that are a probability with no logit."""

import numpy as np
import pytest
from keras import layers, ops

import lrp
from lrp import rules
from tests.support.tiny import assert_same, batch, chain, dense, gradient_times_input, noise


def ordinal(z):
    low, high = ops.sigmoid(-1 - z[:, :1]), ops.sigmoid(1 - z[:, :1])
    return ops.concatenate([low, high - low, 1 - high], 1)


def merged(z):
    p = ops.softmax(z)
    return ops.concatenate([p[:, :1], p[:, 1:2] + p[:, 2:3]], 1)


PARTS = {
    "ordinal": ordinal,
    "merged": merged,
    "padded": lambda z: ops.pad(ops.softmax(z - 9), [[0, 0], [0, 1]]),
    "two softmaxes": lambda z: ops.concatenate([ops.softmax(z[:, :2]), ops.softmax(z[:, 2:] + 9)], 1),
    "masked labels": lambda z: ops.where([True, True, True, False], ops.sigmoid(z - 5), 0.0),
}


@pytest.mark.parametrize("name", PARTS)
def test_the_predicted_unit_is_the_models_own(name):
    model, x = chain((4,), dense(np.eye(4)), PARTS[name]), noise(20, 4)
    analyzer = lrp.Analyzer(model)
    assert list(analyzer.explain(x).target) == list(np.argmax(model(x), 1))
    with pytest.raises(lrp.Error, match="contrast=True"):
        analyzer.explain(x, contrast=True)


def test_logits_break_the_ties_of_saturated_labels():
    assert lrp.explain(chain((3,), dense(np.eye(3), activation="sigmoid")), batch([30, 50, 40])).target == [1]


def test_a_softmax_among_regressions_does_not_make_them_classes():
    model = chain((4,), lambda z: ops.concatenate([z[:, :2], ops.softmax(z[:, 2:])], 1))
    model.compile(loss="mse")
    assert lrp.explain(model, noise(1, 4), 0).head == "regression"


@pytest.mark.parametrize("column", [slice(1, 2), 1], ids=["column", "vector"])
def test_one_class_of_a_softmax_is_explained_against_the_others(column):
    body, x = chain((2,), dense([[3, 1], [0, 1]], activation="softmax")), batch([1, 1])
    explanation = lrp.explain(chain((2,), body, lambda p: p[:, column]), x)
    assert_same(explanation.score, body(x)[:, 1])
    assert list(np.sign(explanation.relevance[0])) == list(np.sign(gradient_times_input(body, x, 1)[0])) == [-1, 1]


def test_a_probability_that_is_called_a_logit_is_refused():
    model = chain((2,), lambda x: layers.Average()([dense([w, 1], activation="sigmoid")(x) for w in (-2, -3)]))
    with pytest.raises(lrp.Error, match="a probability rather than a logit"):
        lrp.explain(model, batch([1, 1]), head="binary")


@pytest.mark.parametrize(
    "rule", [rules.ZPlus(), rules.AlphaBeta(), rules.ZB(0, 4), rules.ShareStride(rules.ZB())], ids=repr
)
def test_a_one_sided_rule_on_class_0_of_one_logit_warns(rule, recwarn):
    analyzer = lrp.Analyzer(chain((2,), dense([1, -3], activation="sigmoid", name="top")), rule)
    analyzer.explain(batch([4, 1]))
    assert not [each for each in recwarn if "Class 0" in str(each.message)]
    with pytest.warns(UserWarning, match="'top' shares by what raises the logit"):
        analyzer.explain(batch([1, 1]))
    assert "before a negative factor" in str(analyzer.plan())
