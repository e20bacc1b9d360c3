"""The picture of a similarity joins the parts that its pairs say."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.patches import PathPatch

import lrp
from lrp._results import Parts, Similarity, Span
from tests.plot.drawing import PNG, random_explanation, titles


def similarity(shape, parts, pairs):
    """One pair of samples, whose pairs are given as {(a's index..., b's index...): relevance}."""
    array = np.zeros((1, *parts.shape, *parts.shape))
    for index, relevance in pairs.items():
        array[(0, *index)] = relevance
    side = random_explanation(1, *shape, target=-1)
    return Similarity("cosine", np.array([0.5]), side, side, array, (parts, parts))


def table(pairs, features=3):
    return similarity((features,), Parts("table", ("",), (features,)), pairs)


def links(figure):
    """The links of the first panel, from the weakest up."""
    return [each for each in figure.axes[0].get_children() if isinstance(each, PathPatch)]


def ends(figure):
    return [link.get_path().vertices[[0, -1]].tolist() for link in links(figure)]


def linked_labels(figure):
    labels = {(text.get_ha(), text.get_position()[1]): text.get_text() for text in figure.axes[0].texts}
    return [(labels["right", start[1]], labels["left", end[1]]) for start, end in ends(figure)]


def test_the_pieces_of_a_word_share_one_link_and_words_stay_text():
    found = similarity((4,), Parts("text", ("",), (4,)), {(0, 2): 1, (1, 2): 2, (2, 0): -2})
    relevance = np.array([[3.0, 0, -2, 0]])
    a = replace(found.a, relevance=relevance, _spans=[[Span("kitten", 0, 2), Span(r"$\no$", 2, 3)]])
    b = replace(a, _spans=[[Span("x", 0, 1), Span("y", 1, 2), Span("cat", 2, 3)]])
    figure = replace(found, a=a, b=b).plot()
    figure.canvas.draw()
    assert linked_labels(figure) == [(r"$\no$", "x"), ("kitten", "cat")]
    assert "[padding]" not in [text.get_text() for text in figure.axes[0].texts]
    against, strongest = links(figure)
    assert against.get_linewidth() < strongest.get_linewidth()
    assert [np.argmax(link.get_edgecolor()[:3]) for link in (against, strongest)] == [2, 0]  # blue and red
    assert titles(figure) == ["cosine 0.5, sum of all pairs 1"]


def test_ids_are_looked_up():
    found = similarity((2,), Parts("text", ("",), (2,)), {(0, 1): 1})
    side = replace(found.a, inputs=np.array([[1, 0]]))
    assert linked_labels(replace(found, a=side, b=side).plot(tokens=["no", "yes"].__getitem__)) == [("yes", "no")]


def test_a_wide_table_shows_only_the_features_of_the_top_links():
    figure = table({(70, 3): 3, (5, 90): 2, (6, 6): 1}, features=100).plot(top=2)
    names = [[label.split(" = ")[0] for label in pair] for pair in linked_labels(figure)]
    assert names == [["feature 5", "feature 90"], ["feature 70", "feature 3"]]
    assert len(figure.axes[0].texts) == 2 * 3


def test_links_join_the_middles_of_patches():
    signal = similarity((10, 2), Parts("signal", ("",), (3,), (0,), 4), {(0, 2): 1})
    assert ends(signal.plot()) == [[[1.5, 2], [8.5, 1]]]
    image = similarity((3, 8, 20), Parts("image", ("",), (2, 5), (1, 2), 4), {(0, 4, 1, 0): 1})
    assert ends(image.plot()) == [[[18, 2], [23 + 2, 6]]]
    volume = similarity((8, 8, 20), Parts("volume", ("",), (2, 2, 5), (0, 1, 2), 4), {(0, 1, 4, 1, 0, 0): 1})
    assert ends(volume.plot(axis=1)) == [[[18, 2], [23 + 2, 6]]]


def test_samples_share_a_scale_and_a_figure_says_when_some_are_left_out():
    found = table({(0, 1): 1})[[0, 0, 0]]
    found = replace(found, pairs=found.pairs * np.array([0.1, 1, 1])[:, None, None])
    figure = found.plot(max_samples=2)
    assert figure.get_suptitle() == "The first 2 of 3 samples"
    assert links(figure)[0].get_linewidth() < links(found[0].plot())[0].get_linewidth()


def test_a_distance_shows_both_maps_and_a_notebook_shows_either():
    side = random_explanation(1, 4, target=-1)
    distance = Similarity("distance", side.score, side, side)
    assert [title.split("\n")[0] for title in titles(distance.plot())] == ["a", "b"]
    assert distance._repr_png_().startswith(PNG)
    assert table({})._repr_png_().startswith(PNG)


@pytest.mark.parametrize("options", [{"top": 0}, {"axis": 1}, {"overlay": True}, {"feature_names": ["a"]}, {"ax": []}])
def test_a_wrong_option_is_named_and_leaves_no_figure(options):
    with pytest.raises(lrp.Error, match=next(iter(options))):
        table({(0, 1): 1}).plot(**options)
    assert not pyplot.get_fignums()
