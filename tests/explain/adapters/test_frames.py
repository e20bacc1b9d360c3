import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers

import lrp
from tests.support.checks import Subclassed
from tests.support.tiny import assert_same, chain, dense

ROWS = pd.DataFrame({"age": [1, 2], "smokes": [True, False], "dose": [0.5, 5]}, index=["a", "b"])
WARDS = pd.DataFrame({"id": ["x", "y"], "ward": pd.Categorical(["west", "east"]), "visits": pd.array([1, 3], "Int64")})


def by_column():
    inputs = [keras.Input((1,), dtype="int64", name="visits"), keras.Input((1,), dtype="string", name="ward")]
    ward = layers.StringLookup(vocabulary=["east", "west"], output_mode="one_hot")(inputs[1])
    both = layers.Concatenate()([keras.ops.cast(inputs[0], "float32"), ward])
    return keras.Model(inputs, dense([2, 0, 10, -10])(both))


@pytest.mark.parametrize("subclassed", [False, True])
def test_the_columns_are_one_input(subclassed):
    layer = dense([2, 3, -1])
    explanation = lrp.explain(Subclassed(lambda x, f: f(x), layer) if subclassed else chain((3,), layer), ROWS)
    assert_same(explanation.relevance, [[2, 3, -0.5], [4, 0, -5]])
    assert (explanation.features, list(explanation[1].index)) == (list(ROWS), ["b"])


@pytest.mark.parametrize(
    "reference",
    [{"background": ROWS[["dose", "age", "smokes"]]}, {"baseline": ROWS.mean()[::-1]}, {"baseline": [1.5, 0.5, 2.75]}],
    ids=["frame", "row", "array"],
)
def test_references_go_by_their_names(reference):
    explanation = lrp.explain(chain((3,), dense([2, 3, -1])), ROWS, **reference)
    assert_same(explanation.relevance, [[-1, 1.5, 2.25], [1, -1.5, -2.25]])


def test_columns_reach_inputs_by_name_and_integers_are_data():
    assert_same(lrp.explain(by_column(), WARDS).relevance, [[0, -10, 2], [0, 10, 6]])
    assert_same(lrp.explain(by_column(), WARDS, background=WARDS).relevance, [[0, -10, -2], [0, 10, 2]])


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (WARDS.drop(columns="ward"), {}, "has the input 'ward'"),
        (WARDS.assign(ward=["west", None]), {}, "'ward' of x has missing values"),
        (WARDS.set_axis(["ward", "ward", "visits"], axis=1), {}, "several columns 'ward'"),
        (WARDS, {"background": WARDS[["ward"]]}, "background has no column 'visits'"),
        (WARDS, {"baseline": 0}, "Give it a string"),
    ],
    ids=lambda words: words if isinstance(words, str) else "",
)
def test_mistakes_are_named(table, options, words):
    with pytest.raises(lrp.Error, match=words):
        lrp.explain(by_column(), table, **options)


def test_text_for_a_model_of_numbers_names_its_column():
    with pytest.raises(lrp.Error, match="'id' of x holds text"):
        lrp.explain(chain((3,), dense(np.ones(3))), WARDS)


def test_a_text_gets_the_sum_over_its_tokens():
    note, dose = keras.Input((), dtype="string", name="note"), keras.Input((1,), name="dose")
    counts = layers.TextVectorization(vocabulary=["ill"], output_mode="count")(note)
    model = keras.Model([note, dose], dense([1, 10])(counts) + dose)
    assert_same(lrp.explain(model, pd.DataFrame({"dose": [2], "note": ["ill so ill"]})).relevance, [[2, 21]])
