"""Pretrained models of keras-hub, with their own preprocessors."""

import numpy as np
import pytest

import lrp
from tests.support.tiny import assert_same, noise, totals

pytestmark = pytest.mark.download


def pretrained(task, name, **options):
    import keras_hub

    return getattr(keras_hub.models, task).from_preset(f"hf://{name}", **options)


def test_raw_images_are_explained_as_predict_sees_them():
    model = pretrained("ImageClassifier", "timm/resnet18.a1_in1k")
    raw = np.random.default_rng(0).integers(0, 256, (2, 150, 300, 3), "uint8")
    explanation = lrp.explain(model, raw)
    inside = lrp.explain(model, model.preprocessor(np.float32(raw)), preprocess=False)
    assert_same(explanation.score, model.predict(raw, verbose=0).max(1), 1e-3)
    assert_same(totals(explanation.relevance), totals(inside.relevance), 1e-3)
    assert explanation.relevance[:, :, 80:220].all(axis=-1).mean() > 0.9
    assert not explanation.relevance[:, :, :70].any(), "the preprocessor crops this off"
    assert_same(lrp.explain(model, np.float32(raw), preprocess=True).relevance, explanation.relevance)

    compared = lrp.explain(model, raw[:1], baseline=128)
    assert_same(compared.base, model.predict(0 * raw[:1] + 128, verbose=0)[:, compared.target[0]], 1e-3)
    assert_same(totals(compared.relevance), compared.score - compared.base, 1e-3)
    with pytest.raises(lrp.Error, match="preprocess=True if x is raw"):
        lrp.explain(model, noise(1, 224, 224, 3))


def test_word_pieces_are_merged():
    model = pretrained("TextClassifier", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", num_classes=2)
    texts = ["An unwatchable film.", "fun"]
    explanation = lrp.explain(model, texts, 1)
    assert_same(explanation.score, model.predict(texts, verbose=0)[:, 1], 1e-3)
    words, values = zip(*explanation.words()[0], strict=True)
    assert words == ("[CLS]", "an", "unwatchable", "film", ".", "[SEP]")
    assert len(explanation.tokens[0]) > len(words)
    assert_same(sum(values), totals(explanation.relevance)[0])
    for reference in ({"background": ["a very long and quite dull film", "no"]}, {"baseline": 103}):
        compared = lrp.explain(model, texts, 1, **reference)
        assert_same(
            [sum(value for _, value in each) for each in compared.words()], compared.score - compared.base, 2e-3
        )


def test_an_answer_is_explained_token_by_token():
    model, prompt = pretrained("CausalLM", "distilbert/distilgpt2"), "The café in Paris, the capital of"
    analyzer = lrp.Analyzer(model)
    generation = analyzer.explain_generation(prompt, tokens=3)
    model.compile(sampler="greedy", run_eagerly=True)
    assert prompt + "".join(generation.answer) == model.generate(prompt, max_length=generation.relevance.shape[1])
    count = len(generation.prompt)
    assert not np.triu(generation.relevance, count).any(), "a token cannot depend on itself or on later ones"

    first = analyzer.explain([prompt, "Hi"], contrast=True)[0]
    with pytest.raises(lrp.Error, match="another number of tokens"):
        analyzer.explain([prompt], baseline="Hi")
    with pytest.raises(lrp.Error, match="must be one string"):
        analyzer.explain([prompt, None])
    assert first.target[0] == generation.target[0]
    assert_same(first.relevance[0], generation.relevance[0, :count], 1e-3)
    assert [word for word, _ in first.words()[0]][-8:] == ["The", "café", "in", "Paris", ",", "the", "capital", "of"]
