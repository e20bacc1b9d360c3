"""`Analyzer.relevance` gives the maps of `explain`, and makes its checks, on tensors."""

from dataclasses import dataclass

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers, ops

import lrp
from lrp import rules
from tests.support.checks import Custom, Subclassed
from tests.support.tiny import assert_same, batch, chain, convnet, dense, noise, randomize

X = noise(3, 4, 2)
IDS = np.array([[1, 2, 0], [3, 0, 0], [2, 2, 1]])


def in_graph(analyzer, x, *, open_axes=1, jit_compile=False, **options):
    """Call `relevance` in a tf.function that gets all arrays as tensors, whose first axes have no known length."""
    arrays = {name: value for name, value in options.items() if isinstance(value, np.ndarray)}

    def spec(array):
        return tf.TensorSpec([None] * min(open_axes, array.ndim) + list(array.shape[open_axes:]), array.dtype)

    def call(x, tensors):
        return analyzer.relevance(x, **(options | tensors))

    signature = tf.nest.map_structure(spec, [x, arrays])
    return tf.function(call, input_signature=signature, jit_compile=jit_compile)(x, arrays)


def assert_as_explain(model, x, rule=None, open_axes=1, **options):
    analyzer = lrp.Analyzer(model, rules=rule)
    compiled = in_graph(analyzer, x, open_axes=open_axes, **options)  # first, so that it makes the trace
    expected = analyzer.explain(x, **options).relevance
    for got in (compiled, analyzer.relevance(x, **options)):
        tf.nest.map_structure(assert_same, got, expected)


def classifier():
    return randomize(
        chain((4, 2), layers.Dense(3, "relu", name="hidden"), layers.Flatten(), layers.Dense(3, "softmax"))
    )


def tagger():
    return randomize(chain((4, 2), layers.Conv1D(3, 2, padding="same"), layers.Softmax()))


def padded_tagger():
    return randomize(chain((3,), layers.Embedding(4, 2, mask_zero=True), layers.Dense(3), dtype="int32"))


@dataclass(frozen=True)
class Against(lrp.targets.Objective):
    rival: object

    per_sample = ("rival",)

    def start(self, outputs):
        return outputs.one_hot(outputs.predicted) - outputs.one_hot(self.rival), None


def thorough(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (classifier, {"target": np.array([[0.0], [2], [1]]), "contrast": True}),
        (tagger, {"position": np.array([0, -1, 2])}),
        thorough(classifier, {}),
        thorough(classifier, {"target": np.array(1)}),
        thorough(classifier, {"target": [0, 2, 1], "condition": {"hidden": [0, 2]}}),
        thorough(classifier, {"target": Against([0, 2, 1])}),
        thorough(classifier, {"weights": np.array([1, -1, 0])}),
        thorough(classifier, {"weights": noise(3, 3), "baseline": noise(4, 2, seed=1)}),
        thorough(classifier, {"target": np.array([0, 2, 1]), "background": noise(2, 4, 2, seed=1)}),
        thorough(tagger, {"region": np.array([1, 0, 1, 1])}),
        thorough(tagger, {"region": noise(3, 4, 1) > -0.2, "target": np.array([0, 2, 1])}),
        thorough(tagger, {"region": "predicted", "target": np.array([0, 2, 1]), "contrast": True}),
    ],
)
@pytest.mark.filterwarnings("ignore:The region is empty", "ignore:The score is exactly 0")
def test_each_question_has_the_map_of_explain(make, options):
    assert_as_explain(make(), X, **options)


def test_a_negative_position_skips_padding():
    assert_as_explain(padded_tagger(), IDS, position=np.array([-2, -1, 1]))


@pytest.mark.thorough
def test_several_inputs_and_outputs_keep_their_structure():
    a, b = keras.Input((2,), name="a"), keras.Input((3,), name="b")
    joined = layers.Concatenate()([a, b])
    model = keras.Model({"a": a, "b": b}, {"one": layers.Dense(2)(joined), "two": layers.Dense(3)(joined)})
    assert_as_explain(model, {"b": noise(2, 3), "a": noise(2, 2)}, output="two", baseline={"b": 1.0})


@pytest.mark.thorough
@pytest.mark.parametrize("declares", [True, False])
def test_lengths_may_be_unknown(declares):
    parts = layers.Embedding(4, 2), layers.Conv1D(3, 2, padding="same")
    model = chain((None,), *parts, dtype="int32") if declares else Subclassed(lambda x, f, g: g(f(x)), *parts)
    model(IDS)
    assert_as_explain(model, IDS, open_axes=2, position=-1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="position is out of range"):
        in_graph(lrp.Analyzer(model), IDS, open_axes=2, position=3)


@pytest.mark.thorough
def test_a_model_with_a_fixed_batch_takes_any_number_of_samples():
    x = keras.Input((4, 2), batch_size=2)
    assert_as_explain(keras.Model(x, layers.Dense(3)(layers.Flatten()(x))), X, target=np.array([0, 2, 1]))


@pytest.mark.thorough
def test_samples_that_a_rule_cannot_tell_apart_go_one_by_one():
    def time_major(x, hidden, head):
        return head(ops.sum(hidden(ops.transpose(x, [1, 0, 2])), 0))

    model = Subclassed(time_major, layers.Dense(3), layers.Dense(3))
    assert_as_explain(model, X, rules.Epsilon(0.5, relative=True))


def test_a_graph_follows_the_weights():
    model = chain((3,), dense([2, -1, 3]))
    relevance = tf.function(lrp.Analyzer(model, rules=rules.Z()).relevance)
    assert_same(relevance(tf.ones([1, 3])), [[2, -1, 3]])
    model.set_weights([batch([1], [5], [-2])])
    assert_same(relevance(tf.ones([1, 3])), [[1, 5, -2]])


class Penalised(keras.Model):
    """A model that is punished for the relevance of its first input."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner
        self.analyzer = lrp.Analyzer(inner)

    def call(self, x):
        self.add_loss(ops.mean(self.analyzer.relevance(x)[:, 0] ** 2))
        return self.inner(x)


@pytest.mark.thorough
@pytest.mark.parametrize("jit_compile", [False, True])
def test_fit_learns_from_a_map_that_it_is_the_first_to_ask_for(jit_compile):
    x = np.repeat(noise(30, 1), 2, axis=1)
    last = dense([1, 0])
    trainer = Penalised(chain((2,), layers.Dropout(0.01), last))
    trainer.compile(keras.optimizers.SGD(0.2), "mse", jit_compile=jit_compile)
    trainer.fit(x, x[:, 0], batch_size=8, epochs=20, verbose=0)
    assert_same(last.kernel[:, 0], [0, 1], 0.1)


def test_a_gap_that_the_model_fills_in_is_allowed():
    model = chain((2,), Custom(lambda x: ops.where(ops.isnan(x), 2.0, x)), dense([3, 1]))
    assert_as_explain(model, batch([np.nan, 1]))


def with_count():
    x, count = keras.Input((2,)), keras.Input((1,), dtype="int32")
    return keras.Model([x, count], dense([1, 2])(x * ops.cast(count, "float32")))


WRONG_VALUES = [
    (classifier, X, {"target": np.array([0, 3, 1])}, "out of range"),
    thorough(classifier, X, {"target": np.array([0, -1, 1])}, "out of range"),
    thorough(classifier, X, {"target": np.array([0, 0.5, 1])}, "whole numbers"),
    thorough(classifier, X, {"target": np.array([1])}, "one per sample"),
    thorough(classifier, X, {"weights": np.array([1, np.nan, 0])}, "finite"),
    thorough(classifier, X * np.nan, {}, "x has NaN"),
    thorough(classifier, X, {"baseline": X * np.nan}, "reference has NaN"),
    thorough(tagger, X, {"position": np.array(4)}, "out of range"),
    thorough(tagger, X, {"region": np.array([1, 0.5, 0, 0])}, "or shades"),
    thorough(padded_tagger, IDS, {"position": np.array(1)}, "no padding"),
    thorough(padded_tagger, IDS / 2, {"position": 0}, "cannot hold"),
    thorough(lambda: chain((1,), dense([np.inf])), batch([1]), {}, "not finite"),
    thorough(convnet, np.eye(3, dtype="float32")[np.arange(64).reshape(1, 8, 8) % 3], {}, "one-hot"),
    thorough(with_count, [batch([1, 2]), np.array([[3]])], {}, "not all 0 or 1"),
]


@pytest.mark.parametrize(("make", "x", "options", "message"), WRONG_VALUES)
def test_wrong_values_are_refused_at_once_or_when_the_graph_runs(make, x, options, message):
    analyzer = lrp.Analyzer(make())
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        in_graph(analyzer, x, **options)
    with pytest.raises(lrp.Error, match=message):
        analyzer.relevance(x, **tf.nest.map_structure(tf.constant, options))


@pytest.mark.thorough
def test_under_xla_wrong_values_make_the_maps_nan():
    analyzer = lrp.Analyzer(padded_tagger())
    options = {"position": 0, "jit_compile": True}
    assert_same(in_graph(analyzer, IDS, **options), analyzer.explain(IDS, position=0).relevance)
    assert np.isnan(in_graph(analyzer, IDS + 1, **options)).all()
    assert np.isnan(in_graph(analyzer, IDS, target=np.array(3), **options)).all()


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X[0], {}, "no batch axis"),
        (["a text"], {}, "no real numbers"),
        (pd.DataFrame(X[0]), {}, "DataFrame"),
        (keras.Input((4, 2)), {}, "inside a layer"),
        (X, {"target": tf.one_hot([0, 1, 2], 3)}, "one-hot labels"),
        (X, {"weights": tf.ones(4)}, "weights has shape"),
        (X, {"position": tf.constant(0)}, "Leave position= out"),
        (X, {"baseline": tf.ones([2, 4, 2])}, "baseline has shape"),
        (X, {"background": tf.ones([2, 4])}, "background has shape"),
        (X, {"target": lrp.targets.detection()}, "detection"),
    ],
)
def test_what_does_not_fit_is_refused(x, options, message):
    with pytest.raises(lrp.Error, match=message):
        lrp.Analyzer(classifier()).relevance(x, **options)


@pytest.mark.thorough
def test_a_reconstruction_error_needs_a_given_baseline():
    model = chain((3,), layers.Dense(2, "tanh"), layers.Dense(3))
    assert_as_explain(model, noise(2, 3), target=lrp.targets.reconstruction_error(), baseline=0.1)
    with pytest.raises(lrp.Error, match="finds its own baseline"):
        lrp.Analyzer(model).relevance(noise(2, 3), lrp.targets.reconstruction_error())


def test_a_target_function_that_reads_a_graphs_tensor_is_refused():
    analyzer = lrp.Analyzer(classifier())
    with pytest.raises(lrp.Error, match="the caller's own graph"):
        tf.function(lambda scale: analyzer.relevance(X, lambda y: scale * y[:, 0]), autograph=False)(tf.constant(2.0))
