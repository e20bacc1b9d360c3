"""An explanation as an array, a DataFrame and SHAP's explanation."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import lrp

RELEVANCE = np.array([[1.0, -2], [3, 4], [0, 5]])
BARE = lrp.Explanation(RELEVANCE, np.array([0.0, 8, 7]), np.zeros(3, int))
NAMED = replace(BARE, inputs=10 * RELEVANCE, features=["age", "dose"], index=pd.Index(list("abc"), name="patient"))
BY_COLUMN = replace(
    BARE,
    relevance={"age": RELEVANCE[:, 0], "ward": RELEVANCE[:, 1:]},
    inputs={"ward": np.array([["east"], ["west"], ["east"]]), "age": np.array([30, 40, 50])},
)


def test_a_frame_has_the_index_and_names_of_the_picked_rows():
    expected = pd.DataFrame(RELEVANCE, NAMED.index, ["age", "dose"])
    pd.testing.assert_frame_equal(NAMED.to_frame(), expected)
    pd.testing.assert_frame_equal(NAMED[[2, 0]].to_frame(), expected.loc[["c", "a"]])


@pytest.mark.parametrize(
    ("explanation", "names"),
    [
        (BARE, ["feature 0", "feature 1"]),
        (BY_COLUMN, ["age", "ward"]),
        (replace(BARE, relevance={"place": RELEVANCE}), ["place[0]", "place[1]"]),
    ],
)
def test_arrays_and_named_inputs_make_a_frame_and_an_array(explanation, names):
    pd.testing.assert_frame_equal(explanation.to_frame(), pd.DataFrame(RELEVANCE, columns=names))
    np.testing.assert_array_equal(np.asarray(explanation), RELEVANCE, strict=True)


def test_numpy_gets_the_type_and_the_copy_that_it_asks_for():
    assert np.asarray(BARE, "float32").dtype == "float32"
    assert np.shares_memory(np.asarray(BARE), RELEVANCE)
    assert not np.shares_memory(np.array(BARE), RELEVANCE)


def test_what_is_no_table_is_refused():
    with pytest.raises(lrp.Error, match="not a table"):
        replace(BARE, relevance=np.ones((3, 8, 8, 3))).to_frame()
    with pytest.raises(lrp.Error, match="a, b do not make one array"):
        np.asarray(replace(BARE, relevance={"a": RELEVANCE, "b": RELEVANCE}))


@pytest.mark.parametrize(("package", "method"), [("pandas", "to_frame"), ("shap", "to_shap")])
def test_a_missing_package_is_named(package, method, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(lrp.Error, match=f"pip install {package}"):
        getattr(BARE, method)()


def test_shap_draws_the_way_from_the_base_to_the_score():
    import shap

    converted = BY_COLUMN.to_shap()
    assert converted.values.tolist() == RELEVANCE.tolist()
    assert converted.data.tolist() == [[30, "east"], [40, "west"], [50, "east"]]
    assert (converted.feature_names, converted.base_values.tolist()) == (["age", "ward"], [1, 1, 2])
    assert replace(NAMED, base=np.full(3, 0.5)).to_shap().base_values.tolist() == [0.5] * 3
    figure = shap.plots.waterfall(converted[1], show=False).figure
    assert "west = ward" in [label.get_text() for label in figure.axes[0].get_yticklabels()]
