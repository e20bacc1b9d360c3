"""Targets at positions, `layers=` and `condition=`."""

from collections import namedtuple

import keras
import numpy as np
import pytest
from keras import layers, ops

import lrp
from lrp import rules
from tests.support.checks import EXACT, Custom, Subclassed
from tests.support.releases import newer_keras
from tests.support.tiny import assert_same, batch, chain, dense, noise, randomize, totals


def segmenter(data_format, head):
    steps = [
        layers.Conv2D(3, 2, padding="same", data_format=data_format, name="hidden"),
        layers.ReLU(name="relu"),
        layers.Conv2D(3, 1, data_format=data_format),
    ]
    axis = 1 if data_format == "channels_first" else -1
    heads = {"softmax": layers.Softmax(axis), "sigmoid": ops.sigmoid, "none": lambda x: x}
    return lrp.Analyzer(randomize(chain((3, 3, 3), *steps, heads[head])), rules.Z())


@newer_keras("adds the bias along the width, if that is as long as the channels")
@pytest.mark.parametrize("head", ["softmax", "sigmoid", "none"])
def test_channels_first_finds_its_classes_and_channels(head):
    x, options = noise(2, 3, 3, 3), {"position": (0, 2), "condition": {"relu": [0, 2]}}
    expected = segmenter("channels_last", head).explain(x, **options)
    got = segmenter("channels_first", head).explain(np.moveaxis(x, -1, 1), **options)
    assert list(got.target) == list(expected.target)
    assert_same(np.moveaxis(got.relevance, 1, -1), expected.relevance)


def test_uniform_probabilities_do_not_hide_the_class_axis():
    analyzer = lrp.Analyzer(chain((2, 2), layers.Softmax(1)), rules.Z())
    analyzer.plan()
    assert_same(analyzer.explain(batch([[1, 2], [3, 4]]), 0, position=1).relevance, [[[0, 2], [0, 0]]])


@pytest.mark.parametrize("head", [layers.Dense(3, "softmax"), layers.TimeDistributed(layers.Dense(3, "softmax"))])
def test_each_sample_can_have_its_own_token(head):
    model = randomize(chain((None,), layers.Embedding(5, 2), head, dtype="int32"))
    table, kernel, bias = model.get_weights()
    ids = np.array([[1, 2, 3], [4, 3, 0]])
    explanation = lrp.explain(model, ids, [2, 0], rules.Z(), position=[2, 0])
    expected = [[0, 0, table[3] @ kernel[:, 2]], [table[4] @ kernel[:, 0], 0, 0]]
    assert_same(explanation.relevance, expected)
    assert_same(explanation.score, totals(expected) + bias[[2, 0]])


def test_a_masked_class_is_never_the_predicted_one():
    x, allowed = keras.Input((2,)), keras.Input((2,), dtype="bool")
    model = keras.Model([x, allowed], layers.Softmax()(x, mask=allowed))
    explanation = lrp.explain(model, [batch([5, 2]), np.array([[False, True]])])
    assert_same(explanation.relevance[0], [[0, 2]])


def test_every_layer_on_the_only_way_holds_the_score():
    inner = chain((3, 3, 1), layers.Conv2D(2, 2, name="conv"), layers.Activation("gelu", name="gelu"))
    steps = [
        layers.Rescaling(2, name="scale"),
        layers.TimeDistributed(keras.Sequential([inner, layers.Flatten(name="flat")]), name="frames"),
        Subclassed(lambda x, pair: pair(x)[0], Custom(lambda x: (x * ops.sigmoid(x), None), name="pair")),
        layers.Dropout(0.5, name="dropout"),
        layers.Bidirectional(layers.LSTM(2), name="both"),
        layers.Dense(2, "softmax", name="head"),
    ]
    model = chain((4, 3, 3, 1), *steps)
    shapes = {"scale": (4, 3, 3, 1), "conv": (4, 2, 2, 2), "gelu": (4, 2, 2, 2), "both": (4,), "head": (2,)}
    shapes |= dict.fromkeys(("flat", "frames", "pair", "dropout"), (4, 8))
    explanation = lrp.explain(model, noise(2, 4, 3, 3, 1), rules=EXACT, layers=list(shapes))
    for name, shape in shapes.items():
        assert explanation.layers[name].shape == (2, *shape)
        assert_same(totals(explanation.layers[name]), explanation.score, 1e-3)


def test_an_embedding_has_relevance_for_each_feature():
    table = layers.Embedding(3, 2, weights=[batch([0, 0], [1, 2], [3, -1])], name="words")
    analyzer = lrp.Analyzer(chain((2,), table, layers.Flatten(), dense([1, 1, 1, 1]), dtype="int32"), rules.Z())
    assert_same(analyzer.explain([[1, 2]], layers="words").layers["words"], [[[1, 2], [3, -1]]])
    assert_same(analyzer.explain([[1, 2]], condition={"words": 1}).relevance, [[2, -1]])


def test_two_conditions_keep_the_paths_through_both():
    first, second = dense([[1, 2], [3, 4]], name="first"), dense([[5, 6], [7, 8]], name="second")
    model = chain((2,), lambda x: x + first(x), lambda x: x + second(x), dense([1, 1]))
    explanation = lrp.explain(model, batch([1, 1]), rules=rules.Z(), condition={"first": [0], "second": [1]})
    assert_same(explanation.relevance, [[1 * 6, 3 * 6]])


def test_channels_of_time_distributed_channels_first_frames():
    frames = layers.TimeDistributed(layers.Conv1D(2, 1, data_format="channels_first"), name="frames")
    model = chain((2, 2, 2), frames, layers.Flatten(), layers.Dense(1))
    hidden = lrp.explain(model, noise(1, 2, 2, 2), layers=["frames"], condition={"frames": [0]}).layers["frames"]
    assert hidden[:, :, 0].all()
    assert not hidden[:, :, 1].any()


def test_layers_of_one_name_go_by_their_paths():
    left, right = (keras.Sequential([dense([w], name="inner")], name=n) for w, n in ((2, "left"), (3, "right")))
    analyzer = lrp.Analyzer(chain((1,), lambda x: left(x) + right(x)), rules.Z())
    with pytest.raises(lrp.Error, match="left/inner"):
        analyzer.explain(batch([1]), layers=["inner"])
    assert_same(analyzer.explain(batch([1]), layers=["right/inner"]).layers["right/inner"], [[3]])


def test_a_time_major_layer_has_the_samples_first():
    def time_major(x, layer):
        return ops.transpose(layer(ops.transpose(x, (1, 0, 2))), (1, 0, 2))

    model, x = Subclassed(time_major, layers.Dense(2, name="dense")), noise(3, 5, 4)
    hidden = lrp.explain(model, x, weights=np.ones((5, 2)), layers=["dense"]).layers["dense"]
    assert_same(hidden.reshape(3, 5, 2), model(x))


def test_a_named_tuple_comes_back_as_one():
    pair = namedtuple("Pair", "left right")
    model = Subclassed(lambda x, layer: layer(x.left + x.right), dense([2]))
    relevance = lrp.explain(model, pair(batch([1]), batch([3])), rules=rules.Z()).relevance
    assert_same(np.array([relevance.left, relevance.right]), [[[2]], [[6]]])
