"""Several methods side by side."""

import keras
import numpy as np
import pytest

import lrp
from lrp.metrics import compare, perturbation

from .linear import X, blind, exact, linear


def test_compare_takes_rules_functions_and_finished_maps():
    model = linear(3)
    true = exact(model)(X, np.argmax(model(X), axis=1))
    methods = {"z": lrp.rules.Z(), "preset": "epsilon_plus", "blind": blind, "reversed": -true}

    comparison = compare(model, X, methods, mask=np.arange(200) < 50, steps=4)

    areas = {name: curves.area for name, curves in comparison.curves.items()}
    np.testing.assert_allclose(areas["z"], perturbation(model, X, true, steps=4).area, rtol=1e-4)
    np.testing.assert_allclose(areas["reversed"], -areas["z"], rtol=1e-4)
    assert abs(areas["random order"].mean()) < 0.2 * areas["z"].mean()
    assert list(comparison.class_similarity) == ["z", "preset", "blind"]
    np.testing.assert_allclose(comparison.class_similarity["blind"], 1)
    np.testing.assert_allclose(comparison.mass_inside["blind"], abs(X[:, :50]).sum(1) / abs(X).sum(1), rtol=1e-5)
    assert [line.split("  ")[0] for line in str(comparison).splitlines()[2:-1]] == [*methods, "random order"]
    assert [ax.get_title().split("\n")[0] for ax in comparison.plot(max_samples=1).axes[:4]] == list(methods)


def test_a_flipped_sign_counts_as_the_same_map_only_among_many_classes():
    methods = {"flips": lambda x, target: x * np.where(target == 0, 1, -1)[:, None]}
    for classes, expected in [(2, -1), (3, 1)]:
        comparison = compare(linear(classes), X, methods, target=0, steps=1)
        np.testing.assert_allclose(comparison.class_similarity["flips"], expected)


@pytest.mark.parametrize("activation", [None, "sigmoid"])
def test_compare_reads_one_unit_in_the_explained_direction(activation):
    comparison = compare(linear(1, activation), X, {"z": lrp.rules.Z()}, steps=4)
    assert (comparison.curves["z"].area > 0).all()
    assert not comparison.class_similarity, "every method would get -1"


def test_compare_refuses_what_would_not_be_a_fair_comparison():
    model = linear(3)
    by_class = {str(target): lrp.Explanation(X, np.ones(6), np.full(6, target)) for target in (0, 1)}
    for methods, message in [
        (by_class, "other samples or targets"),
        ([lrp.rules.Z()], "does not name its methods"),
        ({"auto": lrp.presets.auto}, "without being called"),
        ({"other": lrp.Analyzer(linear(3))}, "another model"),
        ({"short": X[:2]}, "relevance has shape"),
    ]:
        with pytest.raises(lrp.Error, match=message):
            compare(model, X, methods)


def test_maps_that_mark_different_places_are_not_similar():
    def own_third(x, target):
        return np.abs(x) * (np.arange(200) // 67 == target[:, None])

    np.testing.assert_array_equal(compare(linear(3), X, {"m": own_third}, steps=1).class_similarity["m"], 0)


def test_a_function_that_explains_a_regression_speaks_for_a_higher_output():
    model = linear(1)
    methods = {"m": lambda x, target: lrp.explain(model, x)}
    assert (compare(model, X, methods, target=1, steps=4).curves["m"].area > 0).all()
    with pytest.raises(lrp.Error, match="speaks for a higher output"):
        compare(model, X, methods, target=0)


def test_the_direction_of_a_bare_map_of_one_unit_is_not_guessed():
    with pytest.raises(lrp.Error, match="'theirs' does not say which way"):
        compare(linear(1, "sigmoid"), X, {"auto": "auto", "theirs": X})


def test_a_bare_map_of_one_input_among_several_can_be_drawn():
    inputs = {"a": keras.Input((6,), name="a"), "b": keras.Input((2,), name="b")}
    model = keras.Model(inputs, keras.layers.Dense(3)(keras.layers.Concatenate()([inputs["a"], inputs["b"]])))
    x = {"a": X[:, :6], "b": X[:, 6:8]}
    figure = compare(model, x, {"auto": "auto", "theirs": x["a"]}, input="a", steps=2).plot(input="a", max_samples=1)
    assert [ax.get_title().split("\n")[0] for ax in figure.axes] == ["auto", "theirs"]
