"""Raw images through the preprocessors of tiny keras-hub models."""

import keras
import numpy as np
import pytest
from keras import layers

import lrp
from tests.support.tiny import assert_same, randomize

pytestmark = pytest.mark.slow
hub = pytest.importorskip("keras_hub")

RAW = np.random.default_rng(0).integers(0, 256, (2, 8, 16, 3), "uint8")
FLOATS = RAW.astype("float32")


def classifier(preprocessor, size=(8, 16)):
    backbone = hub.models.VGGBackbone([1], [4], image_shape=(*size, 3))
    return randomize(hub.models.ImageClassifier(backbone, 5, preprocessor))


def converter(size=(8, 16), **options):
    return hub.models.VGGImageClassifierPreprocessor(hub.layers.VGGImageConverter(size, **options))


@pytest.mark.parametrize(
    "make", [lambda: converter(scale=1 / 127.5, offset=-1), lambda: layers.Rescaling(1 / 255)], ids=["hub's", "own"]
)
def test_floats_are_refused_unless_the_user_says_what_they_are(make):
    model = classifier(make())
    expected = lrp.explain(model, RAW)
    assert_same(expected.score, model.predict(RAW, verbose=0).max(1))
    for x in FLOATS, RAW.astype(int), list(FLOATS), {"images": FLOATS}:
        with pytest.raises(lrp.Error, match="preprocess=True if x is raw"):
            lrp.explain(model, x)
    assert_same(lrp.explain(model, FLOATS, preprocess=True).relevance, expected.relevance)
    assert_same(lrp.explain(model, {"images": RAW}).relevance["images"], expected.relevance)
    assert_same(lrp.explain(model, model.preprocessor(FLOATS), preprocess=False).score, expected.score)
    assert lrp.Analyzer(model).plan().rules == expected.rules


def test_a_preprocessor_that_does_nothing_needs_no_choice():
    model = classifier(hub.models.VGGImageClassifierPreprocessor())
    assert_same(lrp.explain(model, FLOATS).score, model.predict(FLOATS, verbose=0).max(1))


def test_a_preprocessor_that_bends_the_values_is_refused():
    with pytest.raises(lrp.UnsupportedError, match="Apply it yourself"):
        lrp.explain(classifier(layers.Lambda(keras.ops.square)), RAW)


@pytest.mark.parametrize(
    ("offset", "first"),
    [(0, lrp.rules.ZB()), (-1, lrp.rules.ZB()), ([-1, -0.5, 0], lrp.rules.Gamma()), (0, lrp.rules.Flat())],
)
def test_a_preprocessors_padding_is_like_a_padding_layer(offset, first):
    options = {"scale": 1 / 255, "offset": offset, "crop_to_aspect_ratio": False, "pad_to_aspect_ratio": True}
    model, rules = classifier(converter((16, 16), **options), (16, 16)), [{lrp.FIRST: first}, "auto"]
    steps = [layers.ZeroPadding2D((4, 0)), layers.Rescaling(1 / 255, offset), model]
    explanation = lrp.explain(model, RAW, rules=rules)
    assert_same(explanation.score, model.predict(RAW, verbose=0).max(1))
    expected = lrp.explain(keras.Sequential([keras.Input((8, 16, 3)), *steps]), FLOATS, rules=rules, head="multiclass")
    assert_same(explanation.relevance, expected.relevance, 1e-3)
    assert explanation.rules == lrp.Analyzer(model, rules).plan().rules


def test_padded_images_go_with_references_and_gradients():
    options = {"scale": 1 / 255, "offset": -1, "crop_to_aspect_ratio": False, "pad_to_aspect_ratio": True}
    model = classifier(converter((12, 12), **options), (12, 12))
    explanation = lrp.explain(model, RAW, 1, background=RAW[::-1] // 2)
    assert_same(explanation.base[0], model.predict(RAW // 2, verbose=0)[:, 1].mean())
    assert_same(explanation.relevance.sum((1, 2, 3)), explanation.score - explanation.base, 1e-3)
    methods = ["integrated_gradients", "gradcam"]
    found = lrp.metrics.compare(model, RAW, methods, 1, patch=4, steps=1, baseline=0).explanations[methods[0]]
    assert_same(found.relevance.sum((1, 2, 3)), found.score - model.predict(0 * RAW, verbose=0)[:, 1], 5e-2)


def test_the_metrics_run_the_function_that_was_explained():
    model = classifier(converter(scale=1 / 127.5, offset=-1))
    through, past = model.predict(RAW, verbose=0)[:, 1], np.asarray(model(FLOATS))[:, 1]

    def start(x, maps, *target, **options):
        return lrp.metrics.perturbation(model, x, maps, *target, patch=4, steps=1, **options).most_first[:, 0]

    assert_same(start(RAW, FLOATS, 1), through)
    assert_same(start(FLOATS, FLOATS, 1, preprocess=True), through)
    assert_same(start(FLOATS, lrp.explain(model, FLOATS, 1, preprocess=True)), through)
    assert_same(start(RAW, lrp.explain(model, RAW, 1, preprocess=False)), past)
    with pytest.raises(lrp.Error, match="not about the same function"):
        start(RAW, lrp.explain(model, RAW), preprocess=False)

    methods = {"own": lrp.Analyzer(model, preprocess=True), "gradient": "gradient_x_input"}
    comparison = lrp.metrics.compare(model, FLOATS, methods, 1, patch=4, steps=1)
    assert_same(comparison.explanations["gradient"].score, through)
    assert_same(comparison.curves["gradient"].most_first[:, 0], through)


@pytest.mark.parametrize("name", ["compare", "class_sensitivity", "randomisation", "focus"])
def test_each_metric_lets_the_user_choose(name):
    model, metric = classifier(converter(scale=1 / 255)), getattr(lrp.metrics, name)
    raw, options = (RAW // 4 * 4).repeat(2, 0), {"labels": range(4)} if name == "focus" else {}
    with pytest.raises(lrp.Error, match="preprocess=True if x is raw"):
        metric(model, np.float32(raw), **options)
    found, expected = metric(model, np.float32(raw), preprocess=True, **options), metric(model, raw, **options)
    if name == "compare":
        found, expected = found.curves["auto"].area, expected.curves["auto"].area
    assert_same(keras.tree.flatten(found), keras.tree.flatten(expected), 1e-3)
