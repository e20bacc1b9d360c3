import keras
import numpy as np
import pytest
from keras import layers, ops

import lrp
from tests.support.checks import Subclassed
from tests.support.tiny import assert_same, batch, chain, dense

VOCABULARY, TEXTS = ["dull", "film", "fun"], ["Dull film, so dull!", "fun"]
EXPECTED = [[("dull", -3), ("film", 1), ("so", 0.5), ("dull", -3)], [("fun", 2)]]


def summed(**options):
    table = layers.Embedding(5, 1, weights=[batch([0], [0.5], [-3], [1], [2])])
    return layers.TextVectorization(vocabulary=VOCABULARY, **options), table, lambda h: ops.sum(h, axis=1)


def bag(mode):
    return layers.TextVectorization(vocabulary=VOCABULARY, output_mode=mode), dense([0.5, -3, 1, 2])


MODELS = {
    "padded": lambda: chain((), *summed(output_sequence_length=6), dtype="string"),
    "a column": lambda: chain((1,), *summed(), dtype="string"),
    "subclassed": lambda: Subclassed(lambda x, split, table: ops.sum(table(split(x)), 1), *summed()[:2]),
    "counted": lambda: chain((), *bag("count"), dtype="string"),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_word_gets_its_value(name):
    explanation = lrp.explain(MODELS[name](), TEXTS, batch_size=1)
    assert explanation.words() == EXPECTED
    assert explanation[1].tokens == [["fun"]]


def test_text_that_is_cut_off_has_no_tokens():
    model = chain((), *summed(output_sequence_length=2), dtype="string")
    assert lrp.explain(model, TEXTS).words() == [EXPECTED[0][:2], EXPECTED[1]]


def test_a_longer_reference_gives_padding_relevance():
    explanation = lrp.explain(MODELS["a column"](), "fun", baseline="dull film")
    assert explanation.words() == [[("fun", 5), ("", -1)]]


def test_a_longer_reference_is_refused_where_padding_would_change_the_score():
    words, table = layers.TextVectorization(vocabulary=["dull", "film"]), layers.Embedding(4, 1)
    model = chain((), words, table, layers.GlobalAveragePooling1D(), dtype="string")
    with pytest.raises(lrp.Error, match="longer than the texts"):
        lrp.explain(model, "film", baseline="dull film")


def test_against_a_reference_a_bag_of_words_is_a_table():
    explanation = lrp.explain(chain((), *bag("multi_hot"), dtype="string"), ["fun film"], background=["dull film"])
    assert explanation.features == ["[UNK]", *VOCABULARY]
    assert_same(explanation.relevance, [[0, 3, 0, 2]])


def test_text_beside_numbers_gets_a_value_for_each_token():
    text, length, (split, table, add) = keras.Input((), dtype="string"), keras.Input((1,)), summed()
    model = keras.Model([text, length], add(table(split(text))) + length)
    tokens, numbers = lrp.explain(model, [np.array(TEXTS[1:]), batch([7])]).relevance
    assert_same([tokens, numbers], [[[2]], [[7]]])


def test_text_that_is_split_twice_is_refused():
    model = chain((), lambda x: sum(add(table(split(x))) for split, table, add in (summed(), summed())), dtype="string")
    with pytest.raises(lrp.UnsupportedError, match="an input of its own"):
        lrp.explain(model, TEXTS)


@pytest.mark.parametrize(
    ("mode", "weights", "expected"),
    [("count", [7, 2, -5], [7, -5, 0, 0]), ("one_hot", np.arange(1, 13), [1, 6, 0, 0])],
)
def test_padding_is_no_unknown_word(mode, weights, expected):
    words = layers.TextVectorization(vocabulary=["good", "bad"], output_mode=mode, split=None)
    # The shape is given, since Keras 3.10 infers a wrong one for one-hot words.
    flatten = layers.Lambda(lambda x: keras.ops.reshape(x, (-1, len(weights))), output_shape=(len(weights),))
    model = chain((4,), words, flatten, dense(weights), dtype="string")
    (found,) = lrp.explain(model, np.array([["odd", "bad", "", ""]], object)).words()
    assert_same([value for _, value in found], expected)
