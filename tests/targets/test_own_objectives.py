"""A user's own kind of question, which is a subclass of `Objective`."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import lrp
from tests.support.tiny import assert_same, batch, chain, dense, noise, randomize

X = batch([1, 2], [3, 1], [2, 5])
KERNEL = np.array([[1, 0, 2], [0, 1, -1]])


@dataclass(frozen=True)
class Versus(lrp.targets.Objective):
    rival: object
    scale: float = 1

    per_sample = ("rival",)

    def start(self, outputs):
        return self.scale * (outputs.one_hot(outputs.predicted) - outputs.one_hot(self.rival)), outputs.predicted


def linear():
    return chain((2,), dense(KERNEL, activation="softmax"))


def test_a_field_for_each_sample_is_cut_into_batches_and_rows():
    explanation = lrp.explain(linear(), X, Versus([0, 1, 2]), lrp.rules.Z(), batch_size=2)
    assert explanation.target.tolist() == [1, 2, 1]
    assert_same(explanation.score, [1, 4, 6])
    assert_same(explanation.relevance, [[-1, 2], [6, -2], [-4, 10]])
    with pytest.raises(lrp.Error, match="rival has 2 entries for 3 samples"):
        lrp.explain(linear(), X, Versus([0, 1]))


def test_it_goes_with_references_an_audit_and_a_position():
    analyzer = lrp.Analyzer(linear(), lrp.rules.Z())
    assert_same(analyzer.explain(X[:1], Versus(0), baseline=1).relevance, [[0, 1]])
    assert_same(analyzer.audit(X, Versus([0, 1, 2])).input, [1, 4, 6])
    steps = chain((3, 2), dense(KERNEL))
    assert_same(
        lrp.explain(steps, X[None], Versus(1), lrp.rules.Z(), position=1).relevance, [[[0, 0], [6, -2], [0, 0]]]
    )


def test_a_change_in_a_field_or_in_what_start_reads_is_seen():
    unit = 0

    class Unit(lrp.targets.Objective):
        def start(self, outputs):
            return tf.one_hot(unit, 3), None

    analyzer = lrp.Analyzer(linear(), lrp.rules.Z())
    for unit in (0, 1, 0):
        assert_same(analyzer.explain(X, Unit()).relevance, X * KERNEL[:, unit])
    assert analyzer.explain(X, Unit()).target.tolist() == [-1] * 3
    assert_same(analyzer.explain(X, Versus(0, 3)).score, 3 * analyzer.explain(X, Versus(0)).score)


def test_its_explanation_pickles_without_its_class():
    class Local(Versus):
        pass

    explanation = lrp.explain(linear(), X, Local(0))
    assert_same(pickle.loads(pickle.dumps(explanation))[1:].relevance, explanation.relevance[1:])


@pytest.mark.parametrize(
    ("start", "said"),
    [
        (lambda outputs: outputs.logits, "must return a pair"),
        (lambda outputs: (outputs.logits.numpy(), None), "Odd.start failed with AttributeError"),
        (lambda outputs: (tf.ones(7), None), r"shape \(7,\)"),
        (lambda outputs: (outputs.logits, outputs.logits), "one class for each sample"),
        (lambda outputs: (outputs.logits - tf.reduce_mean(outputs.logits, 0), None), "other samples"),
    ],
)
def test_a_wrong_start_is_named(start, said):
    class Odd(lrp.targets.Objective):
        def start(self, outputs):
            return start(outputs)

    with pytest.raises(lrp.Error, match=said):
        lrp.explain(randomize(chain((2,), layers.Dense(3))), noise(4, 2), Odd())


def test_a_field_that_lands_on_the_classes_axis_is_refused_though_the_lengths_agree():
    @dataclass(frozen=True)
    class Staked(lrp.targets.Objective):
        stake: object

        per_sample = ("stake",)

        def start(self, outputs):
            return outputs.one_hot(outputs.predicted) * tf.cast(self.stake, "float32"), None

    with pytest.raises(lrp.Error, match=r"field\[:, None\]"):
        lrp.explain(linear(), X, Staked([1, 10, 100]))
    with pytest.raises(lrp.Error, match="must be a tuple"):
        type("Odd", (lrp.targets.Objective,), {"per_sample": "stake"})
