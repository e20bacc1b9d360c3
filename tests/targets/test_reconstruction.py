"""An autoencoder's error is blamed on the reading that is broken."""

import pickle

import keras
import numpy as np
import pytest
from keras import layers

import lrp
from tests.support.tiny import assert_same, chain, dense

ERROR = lrp.targets.reconstruction_error()
BROKEN = 5


def projection(level, sensors=16):
    """Return the layers of an autoencoder that maps readings onto a plane around `level`, and healthy readings."""
    random = np.random.default_rng(0)
    plane = np.linalg.qr(random.normal(size=(sensors, 2)))[0]
    centre = np.full(sensors, level)
    encoder = dense(plane, 20 - centre @ plane, activation="relu")
    decoder = dense(plane.T, centre - 20 * plane.sum(1))
    return [encoder, decoder], (centre + 0.3 * random.normal(size=(6, 2)) @ plane.T).astype("float32")


def share_on_broken(maps):
    flat = maps.reshape(len(maps), -1)
    return flat[:, BROKEN] / abs(flat).sum(1)


@pytest.mark.parametrize("level", [4, pytest.param(-300, marks=pytest.mark.thorough)])
def test_a_reading_is_blamed_whether_it_rose_fell_or_dropped_out(level):
    steps, x = projection(level)
    model = chain((16,), *steps)
    x[:, BROKEN] = [0, 0, level - 2, level - 1, level + 1, level + 5]
    explanation = lrp.explain(model, x, ERROR)
    squares = (x - np.asarray(model(x))) ** 2
    np.testing.assert_allclose(explanation.score, squares.mean(1), rtol=1e-3)
    assert (share_on_broken(explanation.relevance) > 0.97).all()
    assert (share_on_broken(explanation.relevance) > share_on_broken(squares)).all()
    np.testing.assert_allclose(explanation.relevance.sum(1), explanation.score - explanation.base, rtol=1e-2)


@pytest.mark.thorough
def test_an_image_may_be_reconstructed_flat_and_beside_other_outputs():
    (encoder, decoder), x = projection(4)
    x[:, BROKEN] = 0
    image = keras.Input((4, 4, 1))
    code = encoder(layers.Flatten()(image))
    model = keras.Model(image, {"code": code, "image": decoder(code)})
    assert (share_on_broken(lrp.explain(model, x.reshape(-1, 4, 4, 1), ERROR).relevance) > 0.97).all()


@pytest.mark.thorough
def test_a_model_may_take_bytes():
    steps, healthy = projection(4)
    model = chain((16,), layers.Rescaling(1 / 40), *steps, layers.Rescaling(40), dtype="uint8")
    x = (40 * healthy).round().astype("uint8")
    x[:, BROKEN] = 0
    explanation = lrp.explain(model, x, ERROR)
    assert_same(explanation.score, ((x - np.asarray(model(x))) ** 2).mean(1), 1e-3)
    assert (share_on_broken(explanation.relevance) > 0.95).all()


@pytest.mark.thorough
def test_a_reconstruction_in_another_scale_is_warned_of():
    steps, x = projection(4)
    with pytest.warns(UserWarning, match="normalises its input"):
        lrp.explain(chain((16,), layers.Rescaling(1 / 40), *steps), 40 * x, ERROR)


@pytest.mark.thorough
def test_a_baseline_of_the_user_takes_the_place_of_the_reconstruction():
    steps, healthy = projection(4)
    x = healthy.copy()
    x[:, BROKEN] = 9
    explanation = lrp.explain(chain((16,), *steps), x, ERROR, baseline=healthy)
    assert not np.delete(explanation.relevance, BROKEN, axis=1).any()
    assert_same(explanation.relevance[:, BROKEN], explanation.score, 1e-3)


@pytest.mark.thorough
def test_mending_the_most_relevant_reading_removes_the_error():
    steps, healthy = projection(4)
    model = chain((16,), *steps)
    x = healthy.copy()
    x[:, BROKEN] = 0
    explanation = pickle.loads(pickle.dumps(lrp.explain(model, x, ERROR)))
    curves = lrp.metrics.perturbation(model, x, explanation, baseline=healthy, steps=16)
    assert_same(curves.most_first[:, 0], explanation.score, 1e-3)
    assert (curves.most_first[:, 1] < 1e-6).all()
    assert_same(curves.least_first[:, 15], explanation.score, 1e-3)


@pytest.mark.thorough
def test_what_has_no_reconstruction_error_is_refused():
    steps, x = projection(4)
    with pytest.raises(lrp.Error, match="no autoencoder"):
        lrp.explain(chain((16,), steps[0]), x, ERROR)
    with pytest.raises(lrp.Error, match="leave rules= out"):
        lrp.explain(chain((16,), *steps), x, ERROR, rules="epsilon_plus")
    readings = keras.Input((16,))
    twice = keras.Model(readings, [steps[1](steps[0](readings)), layers.Dense(16)(readings)])
    with pytest.raises(lrp.Error, match="output="):
        lrp.explain(twice, x, ERROR)
    assert (lrp.explain(twice, x, ERROR, output=0).score < 1e-9).all()
