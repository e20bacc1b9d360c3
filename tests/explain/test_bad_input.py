"""A mistake gets an `lrp.Error` that names its cause, and does no harm."""

import warnings

import keras
import numpy as np
import pytest
from keras import layers

import lrp
from lrp import rules
from tests.support.tiny import assert_same, batch, chain, convnet, dense, gradient_times_input, noise

X = noise(2, 8, 8, 3)


@pytest.fixture(scope="module")
def analyzer():
    return lrp.Analyzer(convnet(), rules=rules.Z())


def spoilt(value):
    x = X.astype("float64")
    x[1, 2, 3, 0] = value
    return x


INPUTS = {
    "no batch axis": (X[0], "batch"),
    "wrong size": (noise(2, 9, 8, 3), r"9, 8, 3"),
    "channels first": (noise(2, 3, 8, 8), r"8, 8, 3"),
    "extra axis": (X[None], r"8, 8, 3"),
    "empty": (X[:0], "(?i)empty|no samples"),
    "nan": (spoilt(np.nan), "(?i)nan|finite"),
    "infinite": (spoilt(-np.inf), "(?i)inf|finite"),
    "too large for float32": (spoilt(1e300), "(?i)inf|finite|float32"),
    "two inputs": ([X, X], "input"),
    "text": (np.full(X.shape, "a"), "(?i)number|numeric|type"),
    "complex": (X * 1j, "(?i)complex"),
    "none": (None, r"None|\bx\b|input"),
}
OPTIONS = [
    ({"target": 3}, "target"),
    ({"target": -1}, "target"),
    ({"target": [0, 3]}, "target"),
    ({"target": 1.5}, "target"),
    ({"target": "cat"}, "target"),
    ({"target": [0, 1, 2]}, "target"),
    ({"target": [[0, 1, 0], [1, 0, 0]]}, "one-hot"),
    ({"weights": np.ones((2, 4))}, "weights"),
    ({"weights": np.ones((3, 3))}, "weights"),
    ({"weights": np.full((2, 3), np.nan)}, "weights"),
    ({"weights": np.ones((2, 3)), "target": 1}, "weights"),
    ({"weights": np.ones((2, 3)), "contrast": True}, "contrast"),
    ({"output": "risk"}, "risk"),
    ({"output": 1}, "output"),
    ({"position": 0}, "position"),
    ({"layers": ["cnov"]}, "cnov"),
    ({"condition": {"cnov": [0]}}, "cnov"),
    ({"condition": {"conv": [4]}}, "channel"),
    ({"batch_size": 0}, "batch_size"),
    ({"batch_size": 1.5}, "batch_size"),
]


@pytest.mark.parametrize("name", INPUTS)
def test_a_bad_input(analyzer, name):
    x, cause = INPUTS[name]
    with pytest.raises(lrp.Error, match=cause):
        analyzer.explain(x)


@pytest.mark.parametrize(("options", "cause"), OPTIONS, ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_option(analyzer, options, cause):
    with pytest.raises(lrp.Error, match=cause):
        analyzer.explain(X, **options)


@pytest.mark.parametrize("classes", [[], [0, 3], [0.5]], ids=str)
def test_bad_classes(analyzer, classes):
    with pytest.raises(lrp.Error, match="class"):
        analyzer.explain_classes(X, classes)


def test_an_analyzer_still_works_after_a_mistake(analyzer):
    with pytest.raises(lrp.Error, match="target"):
        analyzer.audit(X, target=7)
    assert_same(analyzer.explain(X, 1).relevance, gradient_times_input(analyzer.model, X, 1))


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        ({"no_such_layer": rules.Z()}, "no_such_layer"),
        ({"block*": rules.Z()}, r"block\*"),
        ({"max_pool*": rules.Z()}, r"max_pool\*"),
        ("epsilon_pluss", "epsilon_pluss"),
        ({lrp.CONV: rules.ZPlus}, "ZPlus"),
        ({lrp.CONV: 0.25}, "0.25"),
        ({3: rules.Z()}, "selector"),
        ({lrp.CONV: rules.WinnerTakesAll()}, "WinnerTakesAll"),
        ({lrp.DENSE: rules.ValueOnly()}, "ValueOnly"),
        ({lrp.DENSE: rules.ZB(0, 1)}, "FIRST"),
        ({lrp.FIRST: rules.ZB([-9, -9], [9, 9])}, "shape"),
    ],
)
def test_a_bad_choice_of_rules(analyzer, chosen, cause):
    with pytest.raises(lrp.Error, match=cause):
        lrp.explain(analyzer.model, X, rules=chosen)


@pytest.mark.parametrize(
    ("rule", "options", "cause"),
    [
        ("Epsilon", {"epsilon": -1}, "epsilon"),
        ("Epsilon", {"epsilon": np.nan}, "epsilon"),
        ("Epsilon", {"epsilon": "small"}, "epsilon"),
        ("Gamma", {"gamma": -0.1}, "gamma"),
        ("Gamma", {"gamma": np.inf}, "gamma"),
        ("AlphaBeta", {"alpha": 2, "beta": 2}, "alpha"),
        ("AlphaBeta", {"alpha": 0.5, "beta": -0.5}, "beta"),
        ("ZB", {"low": 1, "high": 0}, "low"),
        ("ZB", {"low": [0, 2], "high": [1, 1]}, "low"),
        ("ZB", {"low": 0, "high": np.inf}, "high"),
    ],
)
def test_a_bad_parameter_of_a_rule(rule, options, cause):
    with pytest.raises(lrp.Error, match=cause):
        getattr(rules, rule)(**options)


@pytest.mark.parametrize("text", ["", "[1]", '{"conv": "NoSuchRule"}'])
def test_text_that_is_no_plan(text):
    with pytest.raises(lrp.Error, match="(?i)json|rule|plan"):
        rules.from_json(text)


def test_what_is_no_model():
    with pytest.raises(lrp.Error, match="(?i)model"):
        lrp.explain("model.keras", X)


@pytest.mark.parametrize("head", ["binary", "sofmax"])
def test_a_head_that_does_not_fit(analyzer, head):
    with pytest.raises(lrp.Error, match="head"):
        lrp.Analyzer(analyzer.model, head=head).explain(X)


def test_a_regression_takes_no_target():
    with pytest.raises(lrp.Error, match="binary"):
        lrp.explain(chain((2,), dense([1, 1])), batch([1, 1]), target=1)


@pytest.mark.parametrize("options", [{}, {"position": 3}, {"position": (0, 0)}], ids=str)
def test_a_sequence_of_outputs_needs_a_position_within_it(options):
    with pytest.raises(lrp.Error, match="position"):
        lrp.explain(chain((3, 2), layers.Dense(2)), noise(1, 3, 2), **options)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ({"left": noise(2, 2)}, "right"),
        ({"left": noise(2, 2), "rigth": noise(2, 2)}, "right"),
        ({"left": noise(2, 2), "right": noise(3, 2)}, "samples|batch"),
    ],
    ids=["missing", "misspelt", "unequal"],
)
def test_several_inputs_that_do_not_fit(x, cause):
    inputs = {name: keras.Input((2,), name=name) for name in ("left", "right")}
    with pytest.raises(lrp.Error, match=cause):
        lrp.explain(keras.Model(inputs, dense([1, 1])(inputs["left"] + inputs["right"])), x)


@pytest.mark.parametrize("ids", [[[1, 3]], [[1.5, 2.0]]], ids=["unknown", "fractional"])
def test_token_ids_that_the_model_cannot_look_up(ids):
    model = chain((2,), layers.Embedding(3, 2), layers.Flatten(), layers.Dense(1), dtype="int32")
    with pytest.raises(lrp.Error):
        lrp.explain(model, np.array(ids))


def test_a_map_that_is_not_finite_is_never_returned():
    with pytest.raises(lrp.Error, match="(?i)nan|finite"):
        lrp.explain(chain((2,), dense([1, np.nan])), batch([1, 1]))


def test_every_step_without_a_rule_is_listed_at_once():
    inner = keras.Sequential([layers.Lambda(keras.ops.inv, name="invert")], name="inner")
    model = chain((2, 2), inner, layers.Lambda(keras.ops.cholesky, name="factor"), layers.Flatten(), layers.Dense(1))
    with pytest.raises(lrp.UnsupportedError) as caught:
        lrp.Analyzer(model).plan()
    for part in ("inner/invert", "factor", "lrp.register"):
        assert part in str(caught.value)


def test_input_outside_the_bounds_gets_a_warning():
    analyzer = lrp.Analyzer(chain((2,), layers.Rescaling(1 / 255), dense([1, -1])), rules=rules.ZB(0, 255))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        analyzer.explain(batch([0, 255]))
    with pytest.warns(UserWarning, match="bounds"):
        analyzer.explain(batch([-1, 1]))
