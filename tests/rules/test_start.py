"""Where relevance starts, worked out on paper."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import lrp
from lrp import rules
from tests.support.tiny import assert_same, batch, chain, dense

KERNEL = np.array([[6, 0, 0], [0, 3, 0]])
X = batch([1, 1])
APART, PLAIN = [[4, -1]], [[6, 0]]  # the mean logit is 2 x₀ + x₁


def classifier(activation=None, loss=None):
    model = chain((2,), dense(KERNEL, activation=activation, name="top"))
    model.compile(loss=loss)
    return model


@pytest.mark.parametrize(
    ("activation", "loss", "expected"),
    [
        ("softmax", None, APART),
        (None, keras.losses.CategoricalCrossentropy(from_logits=True), APART),
        (None, None, PLAIN),
        ("sigmoid", None, PLAIN),
        (None, "mse", PLAIN),
    ],
)
def test_only_rivals_start_from_what_sets_the_class_apart(activation, loss, expected):
    explanation = lrp.explain(classifier(activation, loss), X, 0)
    assert_same(explanation.relevance, expected)
    assert_same(explanation.score, [6])


def test_weights_references_and_named_presets_start_at_the_logit():
    model = classifier("softmax")
    for options in ({"weights": [1, 0, 0]}, {"baseline": 0}, {"rules": "epsilon_plus"}):
        assert_same(lrp.explain(model, X, **options).relevance, PLAIN)


def test_a_kept_analyzer_follows_a_new_loss():
    analyzer = lrp.Analyzer(model := classifier())
    assert_same(analyzer.explain(X).relevance, PLAIN)
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    assert_same(analyzer.explain(X).relevance, APART)


def test_the_mean_logit_is_in_the_ledger():
    ledger = lrp.Analyzer(classifier("softmax")).audit(X)
    assert_same([ledger.score, ledger.input, ledger.other], [[6], [3], [3]])


@pytest.mark.parametrize(
    ("mask", "expected"), [([0, -1e4, 0], [3, 0]), ([0, 0, -1e9], [3, -1.5]), ([0, -1e9, -1e9], [6, 0])]
)
def test_a_masked_class_is_no_rival(mask, expected):
    model = chain((2,), dense(KERNEL), lambda z: ops.softmax(z + np.float32(mask)))
    assert_same(lrp.explain(model, X).relevance, [expected])


def test_a_rule_file_keeps_the_start_and_one_of_version_1_has_none():
    model = classifier("softmax")
    old = '{"format": "lrp-rules", "version": 1, "rules": [{"step": "top", "rule": "Z"}]}'
    new = """{"format": "lrp-rules", "version": 2, "rules": [
      {"step": "top", "rule": "Z", "bias": true},
      {"step": "(start)", "rule": "Start", "apart": true, "nudge": true}
    ]}"""
    assert rules.from_json(lrp.Analyzer(model).plan().to_json()) == rules.from_json(new)
    assert_same(lrp.explain(model, X, rules=rules.from_json(new)).relevance, APART)
    assert_same(lrp.explain(model, X, rules=rules.from_json(old)).relevance, PLAIN)


def test_a_start_applies_to_no_layer():
    with pytest.raises(lrp.Error, match="applies to no step"):
        lrp.Analyzer(classifier(), {"top": rules.Start()})


@pytest.mark.parametrize("after", [layers.Identity, lambda: layers.Activation("tanh")], ids=["linear", "tanh"])
def test_shares_that_cancel_exactly_are_shown(after):
    model = chain((2,), dense([1, -1]), after(), dense([3], bias=[1]))
    assert_same(lrp.explain(model, batch([2, 2])).relevance, [[6, -6]])


def test_the_best_rivals_lead_is_charged_by_activity():
    """The logits are 6, 3 and 0. The weights' deviations are as 2 to 1, so that is how θ = (0 + 3) / 3 is charged."""
    model = chain((2,), dense(np.c_[KERNEL, [9, -9]]), lambda z: ops.softmax(z + np.float32([0, 0, 0, -1e9])))
    analyzer = lrp.Analyzer(model, [rules.Start(apart=True), {lrp.DENSE: rules.Margin()}])
    assert_same(analyzer.explain(X, 0).relevance, [[4 - 2 / 3, -1 - 1 / 3]])
    assert_same(analyzer.explain(X, 2).relevance, [[-2, -1]])  # a class with no lead is not charged
    for options in ({"weights": [1, -0.5, -0.5, 0]}, {"contrast": True}):
        assert_same(
            analyzer.explain(X, **options).relevance, lrp.explain(model, X, rules=rules.Z(), **options).relevance
        )


def test_a_margin_charges_a_loser_at_most_twice_its_own_lead():
    """The logits are 10, 6 and 1, so class 1 leads the mean by 1/3. So θ is 2/3, not 3, and is charged 9 to 4."""
    model = chain((2,), dense([[-9, 0, 0], [0, 4, 0]], bias=[1, 2, 1], activation="softmax"))
    analyzer = lrp.Analyzer(model, [rules.Start(apart=True), {lrp.DENSE: rules.Margin()}])
    x = batch([-1, 1])
    by_z_rule = np.array([-9 / 3, 4 - 4 / 3])
    assert_same(analyzer.explain(x, 1).relevance, [by_z_rule - 2 / 3 * np.array([9, 4]) / 13])
    assert_same(analyzer.audit(x, 1).bias, [2 - 4 / 3])
