"""What is drawn of an explanation, as which kind, and under which title."""

import io
from dataclasses import replace

import keras
import numpy as np
import pytest

import lrp

from .drawing import drawn, explained, noise, random_explanation, titles


def test_one_list_of_tokens_over_different_texts_is_refused():
    texts = {ids: replace(random_explanation(1, 2), inputs=np.array([ids])) for ids in [(1, 2), (3, 4)]}
    with pytest.raises(lrp.Error, match="different inputs"):
        lrp.plot.grid(texts, tokens=["a", "b"])
    figure = lrp.plot.grid(texts, tokens=lambda index: "-abcd"[index])
    assert [text.get_text() for ax in figure.axes for text in ax.texts] == list("abcd")


@pytest.mark.parametrize(
    ("head", "targets", "names", "expected"),
    [
        ("multiclass", [0, 1], None, ["target 0, ", "target 1, "]),
        ("binary", [0], None, ["target 0, "]),
        ("multilabel", [0], None, ["label 0, "]),
        ("regression", [0, 1], None, ["output 0, ", "output 1, "]),
        ("regression", [0], None, ["output 0, "]),
        ("regression", [0], ["price"], ["price, "]),
        ("multilabel", [1], ["cat", "dog"], ["dog, "]),
    ],
)
def test_a_title_names_the_unit_as_the_head_does(head, targets, names, expected):
    columns = {target: replace(random_explanation(1, 3, target=target), head=head) for target in targets}
    assert titles(lrp.plot.grid(columns, class_names=names)) == [f"{unit}score 2.5" for unit in expected]


def test_the_columns_of_a_grid_show_the_same_slices():
    first, second = np.zeros((2, 1, 6, 6, 6, 1))
    first[0, 1, 1, 1] = second[0, 4, 4, 4] = 1
    left, right, _ = lrp.plot.grid({"a": first, "b": second}).axes
    assert [text.get_text() for text in left.texts] == [text.get_text() for text in right.texts]


def test_every_input_with_relevance_is_drawn():
    relevance = {"photo": np.ones((1, 8, 8, 1)), "table": np.full((1, 3), -1.0), "mask": np.zeros((1, 3))}
    explanation = lrp.Explanation(relevance, np.ones(1), np.full(1, -1))
    figure = explanation.plot(feature_names=list("abc"))
    assert titles(figure) == ["score 1\ninput photo, sum 64", "score 1\ninput table, sum -3"]
    assert titles(explanation.plot(input="mask")) == ["score 1"]


def test_strings_are_shown_as_they_are():
    explanation = lrp.Explanation(np.array([[2.0, 1]]), np.ones(1), np.ones(1, int), np.array([["red", "small"]]))
    labels = [label.get_text() for label in explanation.plot().axes[0].get_yticklabels()]
    assert labels == ["feature 0 = red", "feature 1 = small"]
    assert [text.get_text() for text in explanation.plot(kind="text").axes[0].texts] == ["red", "small"]


@pytest.mark.parametrize("shape", [(), (1,), (3,), (3, 1), (101,), (4, 3)], ids=str)
def test_strings_of_any_shape_and_type_are_drawn_beside_numbers(shape):
    word, shown = "<b>$\\é$\n", "<b>$\\é$\\n"
    relevance = {"words": np.ones((1, *shape)), "size": np.ones((1, 1))}
    for value, dtype in [(word, str), (word, object), (word.encode(), bytes), (word.encode(), object)]:
        inputs = {"words": np.full((1, *shape), value).astype(dtype), "size": np.ones((1, 1))}
        explanation = lrp.Explanation(relevance, np.ones(1), np.ones(1, int), inputs)
        figure = explanation.plot()
        texts = [text.get_text() for ax in figure.axes for text in [*ax.texts, *ax.get_yticklabels()]]
        assert ("size = 1" if np.prod(shape) == 1 else "feature 0 = 1") in texts
        if shape != (4, 3):
            assert sum(text.endswith(shown) for text in texts) == np.prod(shape)
            assert lrp.plot.html(explanation, input="words", tokens=str).count("&lt;b&gt;") == np.prod(shape)
    figure.savefig(io.BytesIO(), dpi=20)  # as a formula, the word would raise here


def kind_of(ax):
    if ax.images:
        return "image" if ax.axison else "volume"
    return "signal" if ax.collections else "table" if ax.axison else "text"


@pytest.mark.parametrize(
    ("shape", "dtype", "kind"),
    [
        ((30,), "float32", "table"),
        ((500,), "float32", "signal"),
        ((30,), "int32", "text"),
        ((100, 6), "float32", "signal"),
        ((28, 28), "uint8", "image"),
        ((32, 20, 3), "float32", "image"),
        ((3, 32, 20), "float32", "image"),
        ((7, 7, 512), "float32", "image"),
        ((20, 24, 20), "float32", "volume"),
        ((8, 9, 10, 1), "float32", "volume"),
    ],
)
def test_the_picture_follows_the_shape(shape, dtype, kind):
    assert kind_of(drawn(explained(noise(1, *shape), np.ones((1, *shape), dtype)))) == kind


def test_the_picture_can_be_told_or_follows_the_options():
    explanation = explained(noise(1, 30), noise(1, 30))
    assert kind_of(drawn(explanation, kind="signal")) == "signal"
    assert kind_of(drawn(explanation, sampling_rate=10)) == "signal"
    assert kind_of(drawn(explanation, tokens=["a"] * 30)) == "text"


@pytest.mark.parametrize(
    ("units", "activation", "target", "expected"),
    [
        (1, None, None, "output 0, "),
        (3, "sigmoid", 2, "label 2, "),
        (1, "sigmoid", 0, "target 0, "),
        (3, "softmax", 1, "target 1, "),
    ],
    ids=["regression", "multilabel", "binary", "multiclass"],
)
def test_the_title_follows_the_head_that_the_analyzer_finds(units, activation, target, expected):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(units, activation)])
    explanation = lrp.explain(model, noise(1, 4), target)
    assert titles(explanation.plot()) == [f"{expected}score {explanation.score[0]:.3g}"]
