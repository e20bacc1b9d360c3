"""Where the panels of a figure go."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib import pyplot

import lrp

from .drawing import random_explanation, titles


def test_a_grid_has_a_row_per_sample_and_a_column_per_entry():
    by_class = {target: random_explanation(2, 8, 8, 3, target=target) for target in (1, 0)}
    figure = lrp.plot.grid(by_class, class_names=["cat", "dog"])
    assert titles(figure) == ["input", "dog, score 2.5", "cat, score 2.5"] * 2
    assert figure.axes[3].get_subplotspec().rowspan == range(1, 2)
    figure = lrp.plot.grid({"ours": by_class[0][0], "theirs": np.ones((1, 8, 8, 3))}, limit=7)
    assert titles(figure) == ["input", "ours\ntarget 0, score 2.5", "theirs"]
    assert [ax.images[-1].get_clim() for ax in figure.axes[1:3]] == [(-7, 7)] * 2


@pytest.mark.parametrize("shape", [(8, 8, 3), (6, 6, 6, 1), (100, 40)], ids=str)
def test_each_map_of_a_grid_follows_its_own_input(shape):
    first = random_explanation(2, *shape)
    second = replace(first, inputs=-first.inputs)

    def inputs_of(figure):
        return [np.ravel(ax.images[0].get_array()).tolist() for ax in figure.axes if ax.get_title() == "input"]

    figure = lrp.plot.grid({"bare": first.relevance, "a": first, "b": second}, max_samples=1)
    assert [title.split("\n")[0] for title in titles(figure)] == ["bare", "input", "a", "input", "b"]
    assert inputs_of(figure) == inputs_of(first[0].plot()) + inputs_of(second[0].plot())
    assert inputs_of(lrp.plot.grid({"bare": first.relevance, "a": first, "b": first})) == inputs_of(first.plot())


def test_samples_that_are_left_out_are_mentioned():
    figure = random_explanation(50, 4).plot(max_samples=2)
    assert (len(titles(figure)), figure.get_suptitle()) == (2, "The first 2 of 50 samples")


def test_given_axes_are_used_and_nothing_is_added():
    figure, axes = pyplot.subplots(1, 2)
    assert random_explanation(2, 8, 8, 3).plot(ax=axes) is figure
    assert [len(ax.images) for ax in figure.axes] == [1, 1]


@pytest.mark.parametrize("count", [2, 3, 5])
@pytest.mark.parametrize("shape", [(8, 8, 8, 1), (32, 100, 3), (8, 8, 3), (50, 2)], ids=str)
def test_no_two_panels_share_a_place(shape, count):
    explanation = random_explanation(count, *shape)
    for figure in (explanation.plot(), lrp.plot.heatmap(explanation.relevance)):
        places = [ax.get_subplotspec().num1 for ax in figure.axes if ax.get_label() != "<colorbar>"]
        assert len(set(places)) == len(places) >= count


def test_a_title_heads_several_maps_or_names_each():
    explanation = random_explanation(3, 4)
    figure = explanation.plot(title="Ward A", max_samples=2)
    assert figure.get_suptitle() == "Ward A\nThe first 2 of 3 samples"
    assert titles(figure) == ["target 0, score 2.5"] * 2
    assert titles(explanation.plot(title=["(a)", "(b)", "(c)"])) == ["(a)", "(b)", "(c)"]


def test_given_axes_get_a_colour_bar_on_request():
    figure, axes = pyplot.subplots(1, 2)
    random_explanation(2, 8, 8, 3).plot(ax=axes, colorbar=True, limit=3)
    assert figure.axes[2].get_xlim() == (-3, 3)


def test_the_size_may_be_an_array():
    figure = lrp.plot.heatmap(np.ones((1, 8, 8)), figsize=np.array([4, 3]))
    assert figure.get_size_inches().tolist() == [4, 3]
