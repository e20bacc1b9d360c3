"""Similarity through the preprocessors of keras-hub."""

import numpy as np
import pytest

import lrp
from tests.support.tiny import assert_same

hub = pytest.importorskip("keras_hub")


@pytest.mark.slow
def test_the_patches_of_resized_images_are_those_of_the_raw_ones():
    converter = hub.layers.VGGImageConverter((4, 4), crop_to_aspect_ratio=False, scale=1 / 255)
    backbone = hub.models.VGGBackbone([1], [8], image_shape=(4, 4, 3))
    model = hub.models.ImageClassifier(backbone, 6, hub.models.VGGImageClassifierPreprocessor(converter))
    a, b = np.random.default_rng(0).integers(0, 256, (2, 1, 8, 16, 3), "uint8")
    found = lrp.explain_similarity(model, a, b, patch=8, rules=lrp.rules.Z())
    assert found.pairs.shape == (1, 1, 2, 1, 2)
    assert_same(found.pairs.sum(axis=(3, 4)), found.a.relevance.reshape(1, 1, 8, 2, 8, 3).sum(axis=(2, 4, 5)), 1e-3)


@pytest.mark.download
@pytest.mark.usefixtures("by_parts")
def test_minilm_pairs_synonyms_whatever_the_padding():
    model = hub.models.TextEmbedder.from_preset("hf://sentence-transformers/all-MiniLM-L6-v2")
    a = ["A cat sleeps on the sofa.", "The physician bought a new automobile in town last week."]
    b = ["On the couch, a kitten is resting.", "A car was purchased by the doctor."]
    found = lrp.explain_similarity(model, a, b)
    assert_same(found.score, (model.predict(a, verbose=0) * model.predict(b, verbose=0)).sum(axis=1))
    synonyms = [{"cat": "kitten", "sofa": "couch"}, {"physician": "doctor", "automobile": "car"}]
    for sample, partners in enumerate(synonyms):
        for word, partner in partners.items():
            row = found.pairs[sample, found.a.tokens[sample].index(word)]
            assert found.b.tokens[sample][row.argmax()] == partner

    (alone,) = lrp.explain_similarity(model, a[0], b[0]).pairs
    assert_same(found.pairs[0, : len(alone)], alone, 1e-3)
    assert not found.pairs[0, len(alone) :].any()
    (from_ids,) = lrp.explain_similarity(model, model.preprocessor(a[:1]), model.preprocessor(b[:1])).pairs
    assert_same(from_ids[: alone.shape[0], : alone.shape[1]], alone, 1e-3)
