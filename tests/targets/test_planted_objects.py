"""A detector that has learnt to find planted objects is explained by the object in its box, and not by the other."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import lrp
from tests.support.checks import Subclassed

SIDE = 32
STRIDE = 4
CELLS = SIDE // STRIDE
SIZE = 7  # of an object
_rows, _columns = np.indices((SIZE, SIZE)) - SIZE // 2
SHAPES = np.float32([np.maximum(abs(_rows), abs(_columns)) == 3, abs(_rows) == abs(_columns)])  # a frame and a cross


def scenes(count, seed):
    """Return noisy pictures with two objects each, the objects' top left corners, and their classes."""
    random = np.random.default_rng(seed)
    x = random.normal(0.3, 0.08, (count, SIDE, SIDE, 1)).astype("float32")
    places = random.integers(0, SIDE - SIZE, (4 * count, 2, 2))
    places = places[abs(places[:, 0] - places[:, 1]).max(1) >= SIZE + 3][:count]
    classes = random.integers(0, 2, (count, 2))
    for sample, each in np.ndindex(count, 2):
        top, left = places[sample, each]
        x[sample, top : top + SIZE, left : left + SIZE, 0] += random.uniform(0.3, 0.6) * SHAPES[classes[sample, each]]
    return x, places, classes


def trained_detector():
    """Each cell has an anchor, and scores the classes of an object whose middle is in it. It sees far beyond it."""
    keras.utils.set_random_seed(0)
    body = [layers.Conv2D(16, 3, stride, "same", activation="relu") for stride in (1, 2, 2, 1, 1)]
    head = layers.Conv2D(2, 3, padding="same", bias_initializer=keras.initializers.Constant(-3))
    network = keras.Sequential([keras.Input((SIDE, SIDE, 1)), layers.Rescaling(4, -1.2), *body, head])
    x, places, classes = scenes(1024, seed=0)
    y = np.zeros((len(x), CELLS, CELLS, 2), "float32")
    cells = (places + SIZE // 2) // STRIDE
    y[np.arange(len(x))[:, None], cells[..., 0], cells[..., 1], classes] = 1
    network.compile(keras.optimizers.Adam(5e-3), keras.losses.BinaryCrossentropy(from_logits=True))
    network.fit(x, y, batch_size=16, epochs=5, verbose=0)

    middles = (np.indices((CELLS, CELLS)).reshape(2, -1).T + 0.5) * STRIDE
    anchors = np.float32(np.hstack([middles - 5.5, middles + 5.5]) / SIDE)

    def detect(x, network):
        scores = tf.reshape(tf.sigmoid(network(x)), [-1, CELLS**2, 2])
        boxes = tf.tile(anchors[None, :, None], [tf.shape(x)[0], 1, 1, 1])
        return tf.image.combined_non_max_suppression(boxes, scores, 4, 4, iou_threshold=0.2)

    return Subclassed(detect, network)


def shares_of_objects(explanation, places):
    """Return the positive relevance's shares on the object in the box and on the other, and which is in the box."""
    left, top, right, bottom = explanation.detection.corners.T
    middles = np.stack([top + bottom, left + right], 1) / 2
    own = abs(places + SIZE / 2 - middles[:, None]).max(-1).argmin(1)
    positive = explanation.relevance[..., 0].clip(0)
    shares = np.zeros((len(own), 2))
    for sample, each in np.ndindex(shares.shape):
        top, left = places[sample, each]
        on_object = positive[sample, max(top - 1, 0) : top + SIZE + 1, max(left - 1, 0) : left + SIZE + 1]
        shares[sample, int(each != own[sample])] = on_object.sum() / positive[sample].sum()
    return shares[:, 0], shares[:, 1], own


@pytest.mark.slow
def test_a_map_lies_in_its_own_box_and_not_in_another_objects():
    detector = trained_detector()
    analyzer = lrp.Analyzer(detector)
    x, places, classes = scenes(64, seed=2)
    for k in (0, 1):
        explanation = analyzer.explain(x, lrp.targets.detection(k))
        on_own, on_other, own = shares_of_objects(explanation, places)
        assert np.mean(explanation.target == classes[np.arange(len(x)), own]) > 0.9
        assert on_own.mean() > 0.7  # an object with its rim has 8% of the pixels
        assert on_other.mean() < 0.03
        assert (on_own > on_other).all()

    bias = detector.trainable_weights[-1]
    bias.assign(bias - explanation.score.max() - 1)  # the same detector, with far less confidence
    doubtful = analyzer.explain(x, lrp.targets.detection(1))
    assert (doubtful.score < 0).all()
    assert shares_of_objects(doubtful, places)[0].mean() > 0.7
