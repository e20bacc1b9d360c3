"""A keras-hub detector is explained for the detections that its `predict` gives."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import lrp
from lrp._explain.adapters.images import _Conversion
from lrp.targets import detection
from tests.engine.trace.families import FAMILIES, RESNET, tiny
from tests.support.checks import EXACT, Subclassed
from tests.support.tiny import assert_same, batch, noise, totals

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning:keras")]


@pytest.fixture
def hub():
    return pytest.importorskip("keras_hub")


def assert_as_predicted(model, x, explanation, k):
    predicted = model.predict(x, verbose=0)
    assert (predicted["num_detections"] > k).all()
    assert_same(explanation.detection.box, predicted["boxes"][:, k])
    assert_same(explanation.detection.confidence, predicted["confidence"][:, k])
    assert_same(keras.ops.sigmoid(explanation.score), predicted["confidence"][:, k])
    assert explanation.target.tolist() == predicted["labels"][:, k].tolist()


def test_retinanet_on_raw_images_that_are_resized_and_padded(hub):
    encoder = tiny("ResNetBackbone", **RESNET, image_shape=(None, None, 3))()
    backbone = hub.models.RetinaNetBackbone(encoder, min_level=2, max_level=4, use_p5=True)
    converter = hub.layers.RetinaNetImageConverter(
        image_size=(32, 32), scale=1 / 255, pad_to_aspect_ratio=True, crop_to_aspect_ratio=False
    )
    preprocessor = hub.models.RetinaNetObjectDetectorPreprocessor(converter)
    model = hub.models.RetinaNetObjectDetector(
        backbone, 3, "yxyx", preprocessor=preprocessor, pre_logits_num_conv_layers=0
    )
    model.prediction_decoder = hub.layers.NonMaxSuppression("yxyx", True, max_detections=5)
    for weight in model.box_head.weights:  # the boxes would start outside the picture
        weight.assign(0.01 * noise(*weight.shape))
    x = np.random.default_rng(0).integers(0, 256, (2, 32, 64, 3), "uint8")

    explanation = lrp.explain(model, x, detection(1), EXACT)
    assert_as_predicted(model, x, explanation, 1)
    top, left, bottom, right = explanation.detection.box.T  # in a picture of half the size, with 8 rows above it
    assert_same(explanation.detection.corners, 2 * np.stack([left, top - 8, right, bottom - 8], 1), 1e-3)

    logits = np.asarray(model(preprocessor(x.astype("float32")))["cls_logits"])
    distances = abs(logits - explanation.score[:, None, None])
    weights = distances == distances.min(axis=(1, 2), keepdims=True)
    assert_same(
        explanation.relevance, lrp.explain(model, x, None, EXACT, weights=weights, output="cls_logits").relevance
    )


def test_dfine(hub):
    backbone = tiny("DFineBackbone", **FAMILIES["DFine"])()
    decoder = hub.layers.NonMaxSuppression("yxyx", True, iou_threshold=0.9, confidence_threshold=1e-4, max_detections=4)
    model = hub.models.DFineObjectDetector(backbone, 3, prediction_decoder=decoder)
    x = noise(2, 16, 16, 3)
    analyzer = lrp.Analyzer(model)
    explanation = analyzer.explain(x, detection(1))
    assert_as_predicted(model, x, explanation, 1)
    assert_same(explanation.detection.corners, explanation.detection.box[:, [1, 0, 3, 2]])
    assert totals(abs(explanation.relevance)).all()


def test_the_layer_inside_a_model_tells_its_format(hub):
    boxes = batch([0, 0, 2, 2], [0, 0, 2, 1.9], [3, 3, 1, 1])

    def call(x, suppress):
        return suppress(tf.tile(boxes[None], [x.shape[0], 1, 1]), tf.reshape(2 * x, [-1, 3, 2]))

    model = Subclassed(call, hub.layers.NonMaxSuppression("xywh", True, max_detections=3, name="decoder"))
    x = batch([[1, -1], [2, -1], [-1, 0.5]])[..., None]
    expected = x * batch([[0, 0], [0, 0], [0, 2]])[..., None]
    explanation = lrp.explain(model, x, detection(1), lrp.rules.Z())
    assert_same(explanation.relevance, expected)
    assert_same(explanation.detection.corners, [[3, 3, 4, 4]])
    by_output = lrp.explain(model, x, 1, lrp.rules.Z(), output="confidence").relevance
    assert_same(np.sign(by_output), np.sign(expected))


def test_corners_go_back_through_a_crop(hub):
    converter = hub.layers.ImageConverter(
        image_size=(20, 20), scale=[0.1, 0.2, -0.3], offset=1, crop_to_aspect_ratio=True
    )
    corners = _Conversion(converter, (60, 100, 3)).corners_back(batch([0, 0, 20, 20], [5, 2, 10, 30]))
    assert_same(corners, [[20, 0, 80, 60], [35, 6, 50, 90]], 1e-3)
