"""NaN and infinity in an input, for models that fill them in and for models that do not."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import lrp
from tests.support.checks import Custom
from tests.support.tiny import assert_same, batch, chain, dense, noise, randomize, totals

X = batch([1, np.nan, 3], [1, 2, np.nan])
FILLS = {
    "isnan": lambda x: ops.where(ops.isnan(x), 4.0, x),
    "is_finite": lambda x: tf.where(tf.math.is_finite(x), x, 4.0),
    "nan_to_num": lambda x: ops.nan_to_num(x, nan=4.0),
    "unequal": lambda x: tf.where(x != x, 4 * tf.ones_like(x), x),
    "neither": lambda x: tf.where(~(tf.math.is_nan(x) | tf.math.is_inf(x)), x, [4.0, 4, 4]),
    "above": lambda x: tf.where(x > -999, x, 4.0),
}


@pytest.mark.parametrize(
    "form", [pytest.param(form, marks=[pytest.mark.thorough] * (form != "isnan")) for form in FILLS]
)
def test_a_gap_gets_the_relevance_of_what_fills_it(form):
    analyzer = lrp.Analyzer(chain((3,), Custom(FILLS[form]), dense([1, 2, 3])))
    assert_same(analyzer.explain(X).relevance, [[1, 8, 9], [1, 4, 12]])
    assert_same(analyzer.explain(X, baseline=0).relevance, [[1, 8, 9], [1, 4, 12]])
    assert_same(analyzer.explain(X, background=X).relevance, [[0, 2, -1.5], [0, -2, 1.5]])


@pytest.mark.thorough
@pytest.mark.parametrize("gap", [np.nan, np.inf])
def test_an_input_may_be_normalised_first_and_marked_as_missing(gap):
    def prepare(x):
        known = tf.math.is_finite(x)
        return tf.concat([tf.where(known, (x - [1.0, 1, 1]) / 2, 0), tf.cast(~known, x.dtype)], 1)

    analyzer = lrp.Analyzer(chain((3,), Custom(prepare), dense([2, 4, 6, 0, 7, 0])))
    x = batch([2, gap, 3])
    assert_same(analyzer.explain(x).relevance, [[1, 7, 6]])
    assert_same(analyzer.explain(x, baseline=0).relevance, [[2, 9, 9]])


@pytest.mark.thorough
def test_a_gap_that_is_filled_from_other_cells_hands_them_its_relevance():
    model = chain((3,), Custom(lambda x: tf.where(tf.math.is_nan(x), x[:, :1], x)), dense([1, 2, 3]))
    assert_same(lrp.explain(model, X).relevance, [[3, 0, 9], [4, 4, 0]])
    assert_same(totals(lrp.explain(model, X, baseline=0).relevance), [12, 8])


@pytest.mark.thorough
@pytest.mark.parametrize("rules", ["auto", [lrp.rules.Start(), "epsilon_gamma_box"]])
def test_a_fill_is_preprocessing(rules):
    body = randomize(chain((6, 6, 2), layers.Conv2D(3, 3, activation="relu"), layers.Flatten(), layers.Dense(1)))
    model, x = chain((6, 6, 2), Custom(ops.nan_to_num), body), noise(2, 6, 6, 2)
    assert_same(lrp.explain(model, x, rules=rules).relevance, lrp.explain(body, x, rules=rules).relevance)
    x[:, 2, 3] = np.nan
    got, filled = lrp.explain(model, x, rules=rules), lrp.explain(body, np.nan_to_num(x), rules=rules)
    assert_same(got.relevance, filled.relevance)


@pytest.mark.parametrize(
    "first",
    [lambda: dense(np.eye(3), name="first"), lambda: layers.ReLU(name="first")],
    ids=["weights", "relu"],
)
def test_a_gap_that_is_read_before_it_is_filled_is_refused(first):
    model = chain((3,), first(), dense(np.eye(3), name="second"), Custom(ops.nan_to_num), dense([1, 2, 3]))
    with pytest.raises(lrp.Error, match="^x has NaN .* layer '(first|second)' gets them"):
        lrp.explain(model, X)


def test_only_the_input_that_is_filled_may_have_gaps():
    a, b = keras.Input((3,), name="a"), keras.Input((3,), name="b")
    analyzer = lrp.Analyzer(keras.Model([a, b], dense([1, 2, 3])(ops.nan_to_num(a) + b)))
    ones = np.ones_like(X)
    assert_same(analyzer.explain({"a": X, "b": ones}).relevance["a"], [[1, 0, 9], [1, 4, 0]])
    with pytest.raises(lrp.Error, match="In baseline, the input 'b' has NaN"):
        analyzer.explain({"a": X, "b": ones}, baseline={"b": X})


def test_a_table_may_have_gaps_too():
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame(X, columns=["age", "dose", "weight"]).astype({"dose": "Float32"})
    model = chain((3,), Custom(ops.nan_to_num), dense([1, 2, 3]))
    assert_same(lrp.explain(model, table).relevance, [[1, 0, 9], [1, 4, 0]])
    with pytest.raises(lrp.Error, match="The column 'dose' of x has NaN"):
        lrp.explain(chain((3,), dense([1, 2, 3])), table)
