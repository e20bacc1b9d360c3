"""What the graph does not prove is said in the plan, can be overruled, and is refused where it may be wrong."""

from functools import reduce
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import lrp
from lrp import rules
from lrp._engine.plan.program import Program
from tests.support.checks import Custom, Subclassed
from tests.support.tiny import assert_same, batch, chain, dense, noise, relevance

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:Layer .* was passed an input with a mask")


def product(join, **second):
    a, b = keras.Input((2,), name="a"), keras.Input((2,), **{"name": "b"} | second)
    return keras.Model([a, b], dense([1, 1])(join(a, b)))


def test_a_clip_is_no_gate_and_a_residual_gate_is_one():
    x = [batch([2, 8]), batch([0.5, 0.25])]
    assert_same(relevance(product(lambda a, b: a * ops.clip(b, 0, 1)), x), [[[0.5, 1]], [[0.5, 1]]])
    residual = product(lambda a, b: a * (1 + ops.sigmoid(b)))
    assert_same(relevance(residual, x), relevance(product(lambda a, b: a + a * ops.sigmoid(b)), x))
    assert "taken for a gate (else select Uniform())" in str(lrp.Analyzer(residual).plan())


@pytest.mark.parametrize("pool", [lambda y: y[:, 0], lambda y: ops.mean(y, 1)], ids=["one box", "mean"])
def test_class_times_objectness_is_no_attention(pool):
    model = chain((4, 2), layers.Conv1D(3, 2), lambda h: pool(layers.Dense(3, "softmax")(h) * layers.Dense(1)(h)))
    assert [step.rule for step in lrp.Analyzer(model).plan() if step.kind is lrp.PRODUCT] == [rules.Uniform()]


def test_a_mask_by_name_is_said_and_can_be_overruled():
    model, x = product(ops.multiply, name="lesion_mask"), [batch([2, 8]), batch([1, 0.5])]
    assert "'lesion_mask' is taken for a mask, because of its name" in str(lrp.Analyzer(model).plan())
    assert_same(lrp.explain(model, x).relevance, [[[2, 4]], [[0, 0]]])
    assert_same(lrp.explain(model, x, masks=[]).relevance, [[[1, 2]], [[1, 2]]])
    assert_same(lrp.explain(model, x, masks=["a"]).relevance, [[[0, 0]], [[2, 4]]])
    with pytest.raises(lrp.Error, match="inputs are"):
        lrp.explain(model, x, masks=["lesion"])


def test_counts_are_not_taken_for_a_mask():
    model, prices = product(lambda a, b: a * ops.cast(b, "float32"), dtype="int32"), batch([2, 8])
    assert_same(lrp.explain(model, [prices, np.array([[1, 0]])]).relevance, [[[2, 0]], [[0, 0]]])
    with pytest.raises(lrp.UnsupportedError, match=r"'b' .* not all 0 or 1. Pass masks=\[\]"):
        lrp.explain(model, [prices, np.array([[3, 1]])])
    assert_same(lrp.explain(model, [prices, np.array([[3, 1]])], masks=["b"]).relevance, [[[6, 8]], [[0, 0]]])
    assert_same(lrp.explain(model, [prices, np.array([[3, 1]])], masks=[]).relevance, [[[3, 4]], [[3, 4]]])


@pytest.mark.parametrize(
    ("add_up", "expected"), [(ops.cumsum, [2, 2]), (lambda b, axis: ops.sum(b, axis, True), [2, 4])]
)
def test_integers_count_through_a_sum(add_up, expected):
    model = product(lambda a, b: a + ops.cast(add_up(b, 1), "float32"), dtype="int32")
    assert_same(relevance(model, [batch([3, 4]), np.array([[1, 2]])]), [[[3, 4]], [expected]])


def pinned(layer, *after):
    """A model that calls the layer with training=True, which every release of Keras follows in `predict`."""
    return Subclassed(lambda x, first, *rest: reduce(lambda h, f: f(h), rest, first(x, training=True)), layer, *after)


@pytest.mark.parametrize(
    "make",
    [
        layers.BatchNormalization,
        lambda: layers.BatchNormalization(axis=1, scale=False),
        lambda: keras.Sequential([layers.Dense(2), layers.BatchNormalization()]),
        lambda: layers.TimeDistributed(layers.BatchNormalization()),
    ],
    ids=["plain", "channels first", "nested", "at each step"],
)
def test_a_norm_that_is_pinned_to_batch_statistics_is_followed_for_one_sample(make):
    model, x = pinned(make(), layers.Flatten(), dense(noise(24))), 5 + noise(2, 3, 4, 2)
    with pytest.warns(UserWarning, match="training=True, so its output depends on the whole batch"):
        explanation = lrp.explain(model, x[:1])
    assert not any(weight.numpy().any() for weight in model.weights if "moving_mean" in weight.path)
    with pytest.raises(lrp.Error, match="one sample at a time"):
        lrp.explain(model, x)
    assert_same(explanation.score, model(x[:1], training=False)[:, 0], 1e-3)


def test_a_pinned_norm_is_refused_without_positions_and_is_no_matter_when_frozen():
    with pytest.raises(lrp.UnsupportedError, match="'norm' .* training=True"):
        lrp.explain(pinned(layers.BatchNormalization(name="norm"), dense([1, 2])), noise(1, 2))
    frozen = pinned(layers.BatchNormalization(epsilon=1e-12, trainable=False), dense([1, 2]))
    assert_same(lrp.explain(frozen, batch([1, 1], [2, 3])).relevance, [[1, 2], [2, 6]])


def test_a_layers_own_use_of_a_pinned_flag_is_followed():
    class Doubling(keras.Layer):
        def call(self, x, training=False):
            return 2 * x if training else x

    assert_same(lrp.explain(pinned(Doubling(), dense([1, 2])), batch([1, 1])).relevance, [[2, 4]])


def test_pinned_dropout_is_off_and_named():
    model = pinned(layers.Dropout(0.9, name="drop"), dense([1, 2]))
    with pytest.warns(UserWarning, match="'drop' with training=True"):
        assert_same(lrp.explain(model, batch([1, 1])).relevance, [[1, 2]])
    assert "training=True" in str(lrp.Analyzer(model).plan(noise(2, 2)))


def test_a_layer_whose_own_default_is_training_is_not_named():
    model = chain((4, 4, 1), layers.RandomFlip(), layers.Resizing(2, 2), layers.Flatten(), dense([1, 2, 3, 4]))
    assert "training" not in str(lrp.Analyzer(model).plan())


def test_nor_is_a_block_with_a_norm_whose_own_default_is_training():
    class Block(keras.Layer):
        def __init__(self):
            super().__init__()
            self.norm = layers.BatchNormalization()

        def call(self, x, training=True):
            return self.norm(x, training=training)

    assert "training" not in str(lrp.Analyzer(chain((2,), Block(), dense([1, 2]))).plan())


@pytest.mark.parametrize(
    ("shape", "make_first", "chosen", "expected"),
    [
        ((6, 6, 1), lambda: layers.Conv2D(2, 3, name="first"), "auto", ["first"]),
        ((6, 6, 1), lambda: layers.Conv2D(2, 2, 2, name="first"), "auto", ["first"]),
        ((6, 6, 1), lambda: layers.Conv2D(2, 3, name="first"), [{lrp.FIRST: rules.FromBackground()}, "auto"], []),
        ((6, 1), lambda: layers.Conv1D(2, 3, name="first"), "auto", []),
    ],
    ids=["pixels", "patches", "the user's own choice", "a signal"],
)
def test_a_program_knows_where_the_default_assumed_pixels(shape, make_first, chosen, expected):
    model = chain(shape, make_first(), layers.Flatten(), layers.Dense(2, "softmax"))
    with mock.patch.object(Program, "plan", autospec=True, side_effect=Program.plan) as plan:
        lrp.Analyzer(model, chosen).plan()
    program = plan.call_args.args[0]
    assert [program.rows[step].name for step in program.steps_assuming_pixels] == expected


def test_one_hot_channels_are_refused_where_a_stride_would_spread_relevance_over_absent_values():
    body = [layers.Conv2D(2, 1) for _ in range(15)]
    model = chain((6, 6, 2), layers.Conv2D(2, 3, 2), *body, layers.Flatten(), layers.Dense(1))
    stripe = np.tile([1, 1, 0, 0, 0, 0], (1, 6, 1))
    assert lrp.explain(model, np.stack([stripe, stripe], -1)).relevance.any()
    with pytest.raises(lrp.UnsupportedError, match="one-hot"):
        lrp.explain(model, np.stack([stripe, 1 - stripe], -1))


def test_a_check_that_crashes_has_not_passed():
    def only_traced(x):
        assert not tf.executing_eagerly(), "graph only"
        return 2 * x

    with pytest.warns(UserWarning, match="could not be checked.*graph only"):
        lrp.explain(chain((2,), Custom(only_traced)), noise(1, 2))


@pytest.mark.parametrize("head", [ops.sigmoid, ops.softmax])
def test_a_weight_behind_the_head_is_not_frozen(head):
    model, x = chain((2,), dense([[1, 0], [2, 1]]), Custom(lambda z, w: w * head(z) + 1e-9, 1.0)), batch([1, 1])
    analyzer = lrp.Analyzer(model)
    analyzer.explain(x)
    model.layers[-1].set_weights([np.array(100.0)])
    assert_same(analyzer.explain(x).score, model(x)[:, 0])


@pytest.mark.parametrize(
    ("units", "activation", "loss", "head"),
    [
        (3, "softmax", "mse", "multiclass"),
        (3, None, None, "multiclass"),
        (3, None, keras.losses.Huber(), "regression"),
        (3, "sigmoid", None, "multilabel"),
        (3, None, keras.losses.BinaryCrossentropy(from_logits=True), "multilabel"),
        (1, None, keras.losses.BinaryCrossentropy(from_logits=True), "binary"),
        (1, "sigmoid", ["mse"], "binary"),
        (1, None, "binary_crossentropy", "regression"),
    ],
)
def test_the_head_follows_the_graph_and_the_loss(units, activation, loss, head):
    model = chain((2,), layers.Dense(units, activation))
    model.compile(loss=loss)
    assert lrp.explain(model, noise(1, 2), weights=np.ones(units)).head == head


def test_a_request_that_does_not_suit_the_head_is_refused():
    model, x = chain((2,), dense([[1, 0], [2, 1]], activation="sigmoid")), batch([1, 1])
    analyzer = lrp.Analyzer(model)
    assert "independent labels, by its sigmoid" in str(analyzer.plan())
    with pytest.raises(lrp.Error, match="contrast"):
        analyzer.explain(x, contrast=True)
    model.compile(loss={"unknown": "mae", model.layers[-1].name: "mse"})
    with pytest.raises(lrp.Error, match="target="):
        analyzer.explain(x)
    for head, options in (("multilabel", {"contrast": True}), ("regression", {}), ("binary", {})):
        with pytest.raises(lrp.Error, match=head):
            lrp.explain(model, x, head=head, **options)
    assert_same(lrp.explain(model, x, contrast=True, head="multiclass").score, [2])
    assert_same(lrp.explain(model, x, 0, head="regression").score, model(x)[:, 0])


def test_a_condition_for_each_sample_is_refused():
    with pytest.raises(lrp.Error, match="a condition holds for all samples"):
        lrp.explain(chain((3,), dense(np.eye(3), name="hidden")), noise(2, 3), condition={"hidden": [[1], [2]]})
