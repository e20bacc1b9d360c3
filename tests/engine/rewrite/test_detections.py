"""A score that survives non-max suppression leads back to its box."""

import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import lrp
from tests.support.checks import Custom, Subclassed
from tests.support.tiny import assert_same, batch, chain, dense, relevance

# The first two overlap.
BOXES = batch([0, 0, 0.5, 0.5], [0, 0, 0.5, 0.45], [0.6, 0.6, 1.2, 1.2])


def combined(scores, count=3):
    boxes = tf.tile(BOXES[None, :, None], [tf.shape(scores)[0], 1, 1, 1])
    return tf.image.combined_non_max_suppression(boxes, scores, count, count, score_threshold=0.0)


def detector(suppress):
    """Each box's score is one input times its number."""
    return Subclassed(lambda x, scores: suppress(scores(x)), dense(np.diag([1, 2, 3])))


def test_each_detection_leads_to_its_own_box():
    analyzer = lrp.Analyzer(detector(lambda scores: combined(scores[..., None]).nmsed_scores))
    x = batch([0.7, 0.4, 0.1], [0.75, 0.375, 0.25])  # in the second, all scores are equal
    first, second = (analyzer.explain(x, target).relevance for target in (0, 1))
    assert_same([first[0], second[0]], [[0, 0.8, 0], [0, 0, 0.3]])
    assert_same(first[1] + second[1], [0.75, 0, 0.75])


@pytest.mark.thorough
@pytest.mark.usefixtures("compiled")
def test_a_detection_among_several_classes_starts_at_its_logit():
    model = chain((3, 2), layers.Activation("sigmoid"), Custom(lambda scores: combined(scores).nmsed_scores))
    x = batch([[1, -3], [2, -4], [-5, 3]])
    assert_same(relevance(model, x), [[[0, 0], [0, 0], [0, 3]]])
    assert_same(relevance(model, x, target=1), [[[0, 0], [2, 0], [0, 0]]])


@pytest.mark.thorough
def test_the_indices_of_a_suppression_only_steer():
    model = detector(lambda scores: tf.gather(scores[0], tf.image.non_max_suppression(BOXES, scores[0], 2))[None])
    assert_same(relevance(model, batch([0.7, 0.4, 0.1]), target=1), [[0, 0, 0.3]])


def padded(scores):
    boxes = tf.tile(BOXES[None], [tf.shape(scores)[0], 1, 1])
    kept, _ = tf.image.non_max_suppression_padded(boxes, scores, 2, pad_to_max_output_size=True)
    return tf.gather(scores, kept, batch_dims=1)


def mapped(scores):
    def kept(scores):
        return tf.gather(scores, tf.image.non_max_suppression(BOXES, scores, 2))

    return tf.ensure_shape(tf.map_fn(kept, scores), [None, 2])


@pytest.mark.slow
@pytest.mark.parametrize("suppress", [padded, mapped])
def test_a_suppression_in_a_loop_leads_back_to_its_box(suppress):
    x = batch([0.7, 0.4, 0.1], [0.5, 0.1, 0.2])
    assert_same(relevance(detector(suppress), x, target=1), [[0, 0, 0.3], [0.5, 0, 0]])


@pytest.mark.thorough
def test_a_soft_suppression_lowers_a_score_by_a_constant_factor():
    def soft(scores):
        return tf.image.non_max_suppression_with_scores(BOXES, scores[0], 3, soft_nms_sigma=0.5)[1][None]

    lowered = 0.7 * np.exp(-(0.9**2) / (2 * 0.5))  # the first two boxes have an IoU of 0.9
    assert_same(relevance(detector(soft), batch([0.7, 0.4, 0.1]), target=1), [[lowered, 0, 0]])


@pytest.mark.thorough
def test_the_corners_of_a_combined_suppression_are_sent_to_the_raw_scores():
    model = detector(lambda scores: combined(scores[..., None]).nmsed_boxes[:, 0])
    with pytest.raises(lrp.UnsupportedError, match="ends at the raw scores"):
        lrp.explain(model, batch([0.7, 0.4, 0.1]), 1)


@pytest.mark.thorough
def test_a_map_over_the_samples_is_opened_and_one_over_features_is_refused():
    x = batch([1, 2, 3], [4, 5, 6])
    over_samples = detector(lambda scores: tf.map_fn(lambda row: row[::-1] * 2, scores))
    assert_same(relevance(over_samples, x, target=0), [[0, 0, 18], [0, 0, 36]])
    over_features = detector(lambda scores: tf.transpose(tf.map_fn(lambda column: column * 2, tf.transpose(scores))))
    with pytest.raises(lrp.UnsupportedError, match="control flow"):
        lrp.explain(over_features, x, 0)
