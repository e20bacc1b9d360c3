"""keras-hub models, whose `predict` preprocesses although a call does not."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lrp

from .models import assert_same, seeded
from .test_text import assert_same_words

pytestmark = pytest.mark.slow
hub = pytest.importorskip("keras_hub")

RAW = np.random.default_rng(0).integers(0, 256, (2, 20, 16, 3), "uint8")


@pytest.fixture(scope="module")
def model():
    backbone = hub.models.VGGBackbone([1], [4], image_shape=(14, 14, 3))
    converter = hub.layers.VGGImageConverter(image_size=(14, 14), scale=1 / 127.5, offset=-1)
    preprocessor = hub.models.VGGImageClassifierPreprocessor(converter)
    return seeded(hub.models.VGGImageClassifier(backbone, 3, preprocessor, pooling="avg", pooling_hidden_dim=4))


def test_images_and_bytes_go_through_it(model):
    expected = lrp.explain(model, RAW)
    np.testing.assert_allclose(expected.score, model.predict(RAW, verbose=0).max(1), rtol=1e-4)
    np.save("raw.npy", RAW)
    for index, image in enumerate(RAW):
        Image.fromarray(image).save(f"{index}.png")
    for number, inputs in enumerate([RAW, "raw.npy", "*.png", iter(RAW)]):
        maps = lrp.export(model, inputs, f"{number}.zarr")
        assert_same(maps[:], expected)
        assert maps.attributes["preprocessing"]["name"] == "model"
    assert_same(lrp.export(model, RAW.astype(float), "floats", preprocess="model")[:], expected)
    assert_same(lrp.export(lrp.Analyzer(model, preprocess=True), RAW.astype(float), "floats")[:], expected)
    assert_same(lrp.export(model, RAW, "black", baseline=0)[:], lrp.explain(model, RAW, baseline=0))
    ranked = np.argsort(-model.predict(RAW, verbose=0))[:, :2]
    np.testing.assert_array_equal(lrp.export(model, RAW, "top", top=2).target, ranked.ravel())


def test_nothing_is_scaled_twice_or_skipped_in_silence(model):
    raw, bare = RAW[:, :14, :14], lrp.Analyzer(model, preprocess=False)
    assert_same(lrp.export(model, raw, "signed", preprocess="signed")[:], bare.explain(raw / 127.5 - 1))
    np.save("deep.npy", raw.astype("uint16"))
    for unclear in raw.astype(float), "deep.npy", iter(raw.astype("float32")):
        with pytest.raises(lrp.Error, match="--preprocess model"):
            lrp.export(model, unclear, "floats")
    assert_same(lrp.export(model, raw.astype(float), "floats", preprocess="none")[:], bare.explain(raw))
    with pytest.raises(lrp.Error, match="says otherwise"):
        lrp.export(lrp.Analyzer(model, preprocess=True), raw, "twice", preprocess="signed")
    lrp.export(bare, raw, "without")  # as earlier releases did by default
    with pytest.raises(lrp.Error, match="other preprocessing"):
        lrp.export(model, raw, "without")
    assert lrp.export(model, raw, "without", preprocess="none").done.all()


def test_classes_are_ranked_by_the_pixels_that_are_explained(model):
    """Rounding the resized pixels to bytes would change the order of such close classes."""
    raw = np.random.default_rng(0).integers(120, 128, (100, 20, 17, 3), "uint8")
    close = hub.models.VGGImageClassifier.from_config(model.get_config())
    close.set_weights(model.get_weights())
    close.weights[-1].assign_sub(model.predict(raw, verbose=0).mean(0))
    maps = lrp.export(close, raw, "top", top=3)
    assert (np.diff(maps.score.reshape(-1, 3)) <= 1e-6).all()


def test_a_backbone_without_its_preprocessor_gets_no_raw_pixels(model):
    Image.fromarray(RAW[0]).save("a.png")
    with pytest.raises(lrp.Error, match="keras-hub's VGGBackbone"):
        lrp.export(hub.models.VGGImageClassifier(model.backbone, 3, pooling="avg", pooling_hidden_dim=4), "a.png", "a")


def test_texts_go_through_it():
    tokenizer = hub.models.BertTokenizer(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "bor", "##ing", "film"])
    preprocessor = hub.models.BertTextClassifierPreprocessor(tokenizer, sequence_length=8)
    model = seeded(hub.models.BertTextClassifier(hub.models.BertBackbone(8, 1, 1, 4, 4), 3, preprocessor))
    texts = np.array(["boring film", "film"])
    assert_same_words(lrp.export(model, texts, "maps")[:], lrp.explain(model, texts))
    Path("texts.csv").write_text("review\nboring film\nfilm\n")
    assert_same_words(lrp.export(model, "texts.csv", "table", columns="review")[:], lrp.explain(model, texts))
    with pytest.raises(lrp.Error, match="--columns"):
        lrp.export(model, "texts.csv", "unnamed")
    ranked = np.argsort(-model.predict(texts.tolist(), verbose=0))[:, :2]
    np.testing.assert_array_equal(lrp.export(model, texts, "top", top=2).target, ranked.ravel())


def test_a_language_models_next_tokens_are_ranked_at_the_end_of_each_text():
    vocabulary = {token: index for index, token in enumerate(["<|endoftext|>", "a", "b", "Ġ", "Ġa", "Ġb"])}
    preprocessor = hub.models.GPT2CausalLMPreprocessor(hub.models.GPT2Tokenizer(vocabulary, ["Ġ a", "Ġ b"]), 6)
    model = seeded(hub.models.GPT2CausalLM(hub.models.GPT2Backbone(6, 1, 2, 8, 8, max_sequence_length=6), preprocessor))
    texts = ["a b a", "b"]
    tokens = preprocessor.generate_preprocess(texts)
    logits = np.asarray(model(tokens))[[0, 1], np.sum(tokens["padding_mask"], 1) - 1]
    maps = lrp.export(model, np.array(texts), "top", top=3)
    np.testing.assert_array_equal(maps.target.reshape(2, 3), np.argsort(-logits)[:, :3])
