"""`detection(k)` explains the logit of the anchor that the k-th most confident box came from."""

import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops
from matplotlib.patches import Rectangle

import lrp
from lrp._results.detections import BOX_FORMATS, Detections, corners_of
from lrp.plot._detection import with_box
from lrp.targets import detection
from tests.support.checks import Subclassed
from tests.support.tiny import assert_same, batch, chain, dense

# Three anchors as shares of the picture, in the order top, left, bottom, right. The first two overlap.
BOXES = batch([0, 0, 0.5, 0.5], [0, 0, 0.5, 0.45], [0.5, 0.25, 1, 1])
# The picture's pixels are the logits of the anchors (rows) and the classes (columns), plus 4.
X = batch([[5, 1], [6, 1], [1, 3.5]], [[1, 7], [1, 0.5], [0.5, 1]])[..., None]
THRESHOLD = 0.2  # of the probability, which leaves two detections in the first sample and one in the second


def sigmoid(logits):
    return 1 / (1 + np.exp(-np.asarray(logits)))


def detector(decode):
    """`decode` gets the boxes, and the logits as samples x anchors x classes."""

    def call(x, convolution):
        logits = tf.reshape(convolution(x), [-1, 3, 2])
        return decode(tf.tile(BOXES[None], [tf.shape(x)[0], 1, 1]), logits)

    constant = keras.initializers.Constant
    return Subclassed(call, layers.Conv2D(1, 1, kernel_initializer=constant(1), bias_initializer=constant(-4)))


def combined(boxes, logits):
    return tf.image.combined_non_max_suppression(boxes[:, :, None], tf.sigmoid(logits), 3, 3, score_threshold=THRESHOLD)


def padded(boxes, logits):
    scores = tf.reduce_max(tf.sigmoid(logits), -1)
    kept, count = tf.image.non_max_suppression_padded(boxes, scores, 3, 0.5, THRESHOLD, pad_to_max_output_size=True)
    found = {"boxes": boxes, "scores": scores, "classes": tf.argmax(logits, -1)}
    return {name: tf.gather(y, kept, batch_dims=1) for name, y in found.items()} | {"num_detections": count}


def of_one_sample(boxes, logits, suppress=tf.image.non_max_suppression):
    scores = tf.reduce_max(tf.sigmoid(logits), -1)
    kept = suppress(boxes, scores, 3, 0.5, THRESHOLD)
    return tf.gather(boxes, kept), tf.gather(scores, kept), tf.gather(tf.argmax(logits, -1), kept)


def mapped(boxes, logits):
    def with_padding(sample):
        found = of_one_sample(*sample)
        widths = [[0, 3 - tf.shape(found[0])[0]], [0, 0]]
        return tuple(tf.ensure_shape(tf.pad(y, widths[: y.shape.rank]), [3, *y.shape[1:]]) for y in found)

    return tf.map_fn(with_padding, (boxes, logits), fn_output_signature=(tf.float32, tf.float32, tf.int64))


def top_k(boxes, logits):
    """As in DETR's heirs: the best pairs of anchor and class, with the sigmoid after the choice."""
    best, places = tf.math.top_k(tf.reshape(logits * 1, [-1, 6]), 3)
    return [tf.gather(boxes, places // 2, batch_dims=1), tf.sigmoid(best), places % 2]


FORMS = {
    "combined": combined,
    "padded": padded,
    "mapped": mapped,
    "one sample": lambda boxes, logits: [y[None] for y in of_one_sample(boxes[0], logits[0])],
}


def only(sample, anchor, label):
    expected = np.zeros_like(X[sample])
    expected[anchor, label] = X[sample, anchor, label]
    return expected


@pytest.mark.parametrize("form", [pytest.param(name, marks=pytest.mark.slow) for name in FORMS])
def test_a_detection_leads_to_its_anchor_and_padding_to_nothing(form):
    analyzer = lrp.Analyzer(detector(FORMS[form]), lrp.rules.Z())
    first = analyzer.explain(X, detection(0, box_format="rel_yxyx"))
    assert_same(first.relevance, [only(0, 1, 0), only(1, 0, 1)])
    assert_same(first.score, [2, 3])
    assert_same(first.detection.confidence, sigmoid([2, 3]))
    assert_same(first.detection.box, BOXES[[1, 0]])
    assert_same(first.detection.corners, [[0, 0, 0.9, 1.5], [0, 0, 1, 1.5]])
    assert first.target.tolist() == [0, 1]

    with pytest.warns(UserWarning, match="fewer than 2 detections"):
        second = analyzer.explain(X, detection(1))
    assert_same(second.relevance, [only(0, 2, 1), 0 * X[1]])
    np.testing.assert_allclose(second.score, [-0.5, np.nan])
    assert second.target.tolist() == [1, -1]
    assert second.detection.found.tolist() == [True, False]
    assert np.isnan(second[1].detection.box).all()


def test_boxes_are_ranked_by_their_best_class_where_the_model_does_not_sort_them():
    analyzer = lrp.Analyzer(detector(lambda boxes, logits: {"logits": logits, "pred_boxes": boxes}), lrp.rules.Z())
    assert_same(analyzer.explain(X[:1], detection(1)).relevance, [only(0, 0, 0)])
    assert_same(analyzer.explain(X[:1], detection(0, ignore=0)).relevance, [only(0, 2, 1)])
    with pytest.raises(lrp.Error, match="at most 3 boxes"):
        analyzer.explain(X, detection(3))


@pytest.mark.thorough
def test_a_top_k_before_the_sigmoid():
    explanation = lrp.explain(detector(top_k), X[:1], detection(2), lrp.rules.Z())
    assert_same(explanation.relevance, [only(0, 2, 1)])
    assert_same(explanation.detection.confidence, sigmoid([-0.5]))
    assert explanation.target.tolist() == [1]


@pytest.mark.thorough
def test_a_saturated_confidence_is_still_followed():
    explanation = lrp.explain(detector(combined), 20 * X[1:] * (X[1:] > 4), detection(0), lrp.rules.Z())
    assert_same(explanation.score, [136])


@pytest.mark.thorough
@pytest.mark.parametrize(
    "rules", [None, lrp.rules.Z(), lrp.rules.ZPlus(), lrp.rules.Gamma(4), lrp.rules.AlphaBeta(2, 1)]
)
def test_a_low_confidence_does_not_invert_the_map(rules):
    """Each anchor adds up a quarter of the picture. The object raises its anchor's logit, but only to -2."""

    def call(x, convolution):
        return {"boxes": tf.ones([tf.shape(x)[0], 4, 4]), "scores": tf.reshape(convolution(x), [-1, 4])}

    constant = keras.initializers.Constant
    convolution = layers.Conv2D(1, 4, 4, activation="sigmoid", kernel_initializer="ones", bias_initializer=constant(-6))
    x = np.zeros((1, 8, 8, 1), "float32")
    x[0, 5:7, 1:3] = 1
    analyzer = lrp.Analyzer(Subclassed(call, convolution), rules)
    explanation = analyzer.explain(x, detection(0))
    assert_same(explanation.score, [-2])
    assert explanation.relevance[x > 0].min() > 0
    assert explanation.relevance.min() >= 0
    ledger = analyzer.audit(x, detection(0))
    assert_same(ledger.score, [-2])
    assert_same(ledger.input, [explanation.relevance.sum()])


@pytest.mark.thorough
def test_objectness_times_class_is_explained_by_both_logits():
    def decode(boxes, logits):
        probabilities = tf.sigmoid(logits)
        return boxes, probabilities[..., :1] * probabilities[..., 1:]

    explanation = lrp.explain(detector(decode), X[:1], detection(1), lrp.rules.Z())
    assert_same(explanation.detection.confidence, [sigmoid(1) * sigmoid(-3)])
    assert_same(explanation.score, [-2])
    assert_same(explanation.relevance, [only(0, 0, 0) + only(0, 0, 1)])


@pytest.mark.thorough
def test_a_softmaxs_background_is_not_taken_for_a_detection():
    model = detector(lambda boxes, logits: (boxes, tf.nn.softmax(logits)))
    with pytest.raises(lrp.Error, match="ignore="):
        lrp.explain(model, X, detection(0))
    explanation = lrp.explain(model, X, detection(0, ignore=0))
    assert explanation.target.tolist() == [1, 1]
    assert_same(explanation.detection.confidence, sigmoid([2.5, 6]))


@pytest.mark.thorough
def test_a_reference_is_read_at_the_same_anchor():
    baseline = np.full_like(X[0], 2)
    baseline[2, 0] = 9  # which is the baseline's own best detection
    explanation = lrp.explain(detector(combined), X[:1], detection(0), baseline=baseline)
    assert_same(explanation.base, [-2])
    assert_same(explanation.relevance, [only(0, 1, 0) * 4 / 6])


@pytest.mark.slow
def test_the_metrics_read_the_same_anchor_after_another_has_taken_over():
    model = detector(combined)
    explanation = pickle.loads(pickle.dumps(lrp.explain(model, X, detection(0), lrp.rules.Z())))
    methods = {"lrp": explanation, "gradient": "gradient_x_input"}
    comparison = lrp.metrics.compare(model, X, methods, baseline=0, patch=1, steps=6)
    for name in methods:
        assert_same(comparison.curves[name].most_first[:, :2], [[2, -4], [3, -4]])
    with pytest.raises(lrp.Error, match="Sample 1 has no such detection"):
        lrp.metrics.compare(model, X, {"ones": np.ones_like(X)}, detection(1))


@pytest.mark.slow
def test_padding_that_looks_like_a_detection_is_refused():
    model = detector(lambda boxes, logits: {name: padded(boxes, logits)[name] for name in ("boxes", "scores")})
    with pytest.raises(lrp.Error, match="num_detections"):
        lrp.explain(model, X, detection(1))


@pytest.mark.thorough
def test_outputs_that_are_not_clear_are_refused():
    with pytest.raises(lrp.Error, match="detector's boxes"):
        lrp.explain(chain((2,), dense([[1, 0], [0, 1]])), batch([1, 2]), detection(0))
    model = detector(lambda boxes, logits: [boxes, logits[..., 0], logits[..., 1]])
    with pytest.raises(lrp.Error, match="output="):
        lrp.explain(model, X, detection(0))
    assert_same(lrp.explain(model, X, detection(0), output=2).score, [-0.5, 3])


@pytest.mark.parametrize("options", [{"k": -1}, {"k": 1.5}, {"k": True}, {"box_format": "ltrb"}, {"ignore": "sky"}])
def test_wrong_arguments_are_refused(options):
    with pytest.raises(lrp.Error, match=next(iter(options))):
        detection(**options)


def test_a_detection_has_no_position():
    with pytest.raises(lrp.Error, match="position="):
        lrp.explain(detector(combined), X, detection(0), position=1)


@pytest.mark.skipif(not hasattr(keras.utils, "bounding_boxes"), reason="Keras has the formats from 3.8 on")
@pytest.mark.parametrize("box_format", BOX_FORMATS)
def test_the_formats_are_those_of_keras(box_format):
    corners = batch([10, 20, 70, 50])
    if box_format == "rel_center_yxhw":  # which Keras does not have
        boxes = batch([35 / 60, 40 / 80, 30 / 60, 60 / 80])
    else:
        boxes = ops.convert_to_numpy(keras.utils.bounding_boxes.convert_format(corners, "xyxy", box_format, 60, 80))
    assert_same(corners_of(boxes, box_format, height=60, width=80), corners)


def boxes_and_titles(figure):
    boxes = [artist for ax in figure.axes for artist in ax.patches if isinstance(artist, Rectangle)]
    return boxes, " ".join(ax.get_title() for ax in figure.axes).replace("\n", " ")


@pytest.mark.slow
def test_the_picture_shows_the_box_and_the_class():
    with pytest.warns(UserWarning, match="fewer than 2"):
        explanation = lrp.explain(detector(combined), X, detection(1))  # the operation tells its format
    boxes, titles = boxes_and_titles(explanation.plot(kind="image", class_names=["cat", "$dog$"]))
    assert_same([box.get_bbox().extents + 0.5 for box in boxes], [[0.5, 1.5, 2, 3]] * 2)
    assert "$dog$, confidence 0.38" in titles
    assert "no such detection" in titles
    assert "assuming" not in titles


@pytest.mark.slow
def test_the_picture_says_so_where_it_assumes_a_format():
    explanation = lrp.explain(detector(top_k), X, detection(0))
    assert np.isnan(explanation.detection.corners).all()
    boxes, titles = boxes_and_titles(explanation.plot(kind="image"))
    assert "assuming box_format='rel_yxyx'" in titles
    assert {box.get_linestyle() for box in boxes} == {"--"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Some samples have fewer", "ignore:1 of 2 samples failed")
def test_the_box_survives_an_export(tmp_path):
    analyzer = lrp.Analyzer(detector(combined), lrp.rules.Z())
    maps = lrp.export(analyzer, X[::-1], tmp_path / "maps", target=detection(1), labels=[0, 1])
    assert maps.done.tolist() == [False, True]
    assert "detection" in maps.failures[0]
    stored = lrp.load(tmp_path / "maps")[1]
    assert_same(stored.relevance, [only(0, 2, 1)])
    assert_same(stored.detection.box, BOXES[[2]])
    assert_same(stored.detection.corners, [[0.5, 1.5, 2, 3]])
    assert_same(stored.detection.confidence, sigmoid([-0.5]))
    assert stored.target[0] == maps.predicted[1] == 1
    assert_same(lrp.metrics.perturbation(analyzer.model, X[:1], stored, detection(1), patch=1).most_first[:, 0], [-0.5])
    with pytest.raises(lrp.Error, match="another target"):
        lrp.export(analyzer, X[::-1], tmp_path / "maps", target=detection(0), labels=[0, 1])


def test_a_report_has_the_box_painted_into_the_picture():
    corners = batch([2, 1, 6, 9])
    found = Detections(box=corners, corners=corners, confidence=np.ones(1))
    explanation = lrp.Explanation(np.zeros((1, 5, 8, 3)), np.ones(1), np.zeros(1, int), detection=found)
    expected = np.zeros((5, 8), bool)
    expected[1:, 2:6] = True
    expected[2:4, 3:5] = False
    np.testing.assert_array_equal(with_box(np.zeros((5, 8, 3)), explanation, 0).any(-1), expected)


@pytest.mark.thorough
def test_a_blank_map_at_a_confidence_of_exactly_one_half_is_warned_of():
    picture = keras.Input((2, 2, 1))
    start = {"kernel_initializer": "ones", "bias_initializer": keras.initializers.Constant(-4)}
    scores = keras.layers.Conv2D(1, 2, activation="sigmoid", **start)(picture)
    boxes = keras.layers.Conv2D(4, 2, activation="sigmoid", kernel_initializer="zeros")(picture)
    model = keras.Model(picture, {"boxes": boxes, "scores": scores})
    with pytest.warns(UserWarning, match="exactly 0"):
        lrp.explain(model, np.ones((1, 2, 2, 1)), lrp.targets.detection(0), rules=lrp.rules.Epsilon())
