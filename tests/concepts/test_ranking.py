import keras
import numpy as np
import pytest

import lrp
from lrp.concepts import _features
from lrp.concepts._views import explain_through_channel, relevant_box


def test_top_samples_have_the_largest_shares_however_the_store_is_cut(maps, x, monkeypatch):
    share = x[..., 0].sum((1, 2)) / x.sum((1, 2, 3))
    monkeypatch.setattr(_features, "_VALUES_AT_ONCE", 14)
    assert lrp.concepts.top_samples(maps, "conv", 0, k=5).tolist() == np.argsort(-share)[:5].tolist()
    assert len(lrp.concepts.top_samples(maps, "conv", 1, k=500)) == 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("dense", 0), "Use 'conv'"), (("conv", 2), "from 0 to 1"), (("conv", -1), "from 0 to 1"), (("conv", 0, 0), "k")],
)
def test_bad_questions_are_refused(maps, arguments, message):
    with pytest.raises(lrp.Error, match=message):
        lrp.concepts.top_samples(maps, *arguments)


def test_a_concept_is_cropped_to_where_its_channel_looks(maps, model, x):
    red = explain_through_channel(maps, model, layer="conv", channel=0, rows=[190])
    np.testing.assert_allclose(red.relevance, x[[190]] * [1 / 400, 0, 0], atol=1e-6)
    assert relevant_box(red) == (slice(12, 19), slice(0, 7))
    figure = lrp.plot.concept(maps, "conv", 0, model, k=2)
    drawn = [ax for ax in figure.axes if ax.get_title().startswith("sample")]
    rows = lrp.concepts.top_samples(maps, "conv", 0, k=2)
    for ax, row in zip(drawn, rows, strict=True):
        assert ax.get_title().startswith(f"sample {row},")
        np.testing.assert_allclose(ax.images[0].get_array(), x[row, 12:19, :7, 0] / 400, atol=1e-6)


def test_another_model_is_refused(maps, model):
    other = keras.models.clone_model(model)
    other.set_weights([2 * weight for weight in model.get_weights()])
    with pytest.raises(lrp.Error, match="does not give the export's relevance"):
        lrp.plot.concept(maps, "conv", 0, other)


def test_a_concept_shows_whole_texts_with_the_relevance_that_each_has_alone(tmp_path):
    vectoriser, embedding = keras.layers.TextVectorization(vocabulary=["good", "so"]), keras.layers.Embedding(4, 2)
    stack = [vectoriser, embedding, keras.layers.GlobalAveragePooling1D(name="mean"), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((), dtype="string"), *stack])
    model.set_weights([np.array([[0.0, 0], [0, 0], [6, 0], [0, 1]]), np.ones((2, 1)), np.zeros(1)])
    maps = lrp.export(model, np.array(["good", "good so so"]), tmp_path / "maps", rules=lrp.rules.Z(), layers="mean")
    np.testing.assert_allclose(
        explain_through_channel(maps, model, layer="mean", channel=0, rows=[0, 1]).relevance,
        [[6, 0, 0], [2, 0, 0]],
        1e-5,
    )
    drawn = [text.get_text().strip() for ax in lrp.plot.concept(maps, "mean", 0, model).axes for text in ax.texts]
    assert drawn == ["good", "good", "so", "so"]


def test_a_dead_channel_has_no_telling_samples(model, x, tmp_path):
    maps = lrp.export(model, x[:3] * [0, 1, 0], tmp_path / "maps", rules=lrp.rules.Z(), layers="conv")
    with pytest.raises(lrp.Error, match="Channel 0 of 'conv' has no positive relevance"):
        lrp.concepts.top_samples(maps, "conv", 0)


def test_a_concept_is_drawn_for_a_model_that_takes_its_only_input_in_a_dict(x, tmp_path):
    image = keras.Input((20, 20, 3), name="image")
    convolution = keras.layers.Conv2D(1, 1, kernel_initializer="ones", name="conv")
    pooled = keras.layers.GlobalAveragePooling2D()(convolution(image))
    model = keras.Model({"image": image}, keras.layers.Dense(2, kernel_initializer="ones")(pooled))
    maps = lrp.export(model, {"image": x[:3]}, tmp_path / "maps", rules=lrp.rules.Z(), layers="conv")
    titles = [ax.get_title() for ax in lrp.plot.concept(maps, "conv", 0, model, k=2).axes]
    assert sum("cropped at" in title for title in titles) == titles.count("input") == 2
