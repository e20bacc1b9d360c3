"""Any target can be exported, and only the same one resumes a store."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import lrp
from lrp.concepts._views import explain_through_channel
from tests.cli.processes import PATIENCE, environment
from tests.targets import test_detection as planted

from .models import assert_same, seeded, snapshot, watch_inputs

KERNEL = np.float32([[1, -1, 2], [2, 0.5, -1]])
X = np.random.default_rng(0).normal(size=(12, 2)).astype("float32")


@pytest.fixture(scope="module")
def analyzer():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3, use_bias=False)])
    model.set_weights([KERNEL])
    return lrp.Analyzer(model, lrp.rules.Z())


@dataclass(frozen=True)
class Against(lrp.targets.Objective):
    """Class 0 against a rival of each sample's own."""

    rival: np.ndarray
    weight: float = 1

    per_sample = ("rival",)

    def start(self, outputs):
        return outputs.one_hot(0) - self.weight * outputs.one_hot(self.rival), None


def capped(limit):
    """Below the limit, which no sample of X reaches, all of these give the same maps."""
    return lambda y: keras.ops.minimum(y[:, 0] - 2 * y[:, 1], limit)


def assert_refused(analyzer, inputs, target, match="another target"):
    before = snapshot("maps")
    with pytest.raises(lrp.Error, match=match):
        lrp.export(analyzer, inputs, "maps", target=target)
    assert snapshot("maps") == before


def test_a_function_is_exported_and_resumed_only_with_the_values_that_it_captured(analyzer):
    for _ in range(2):
        maps = lrp.export(analyzer, X, "maps", target=capped(100.0))
    np.testing.assert_allclose(maps[:].relevance, X * (KERNEL[:, 0] - 2 * KERNEL[:, 1]), rtol=1e-4, atol=1e-5)
    assert (maps.attributes["explained"]["target"], maps.base, set(maps.target)) == ("function", None, {-1})
    assert_refused(analyzer, X, capped(200.0))
    assert_refused(analyzer, X, None)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["variable", "tensor", "layer", "tf.function"])
def test_a_change_in_whatever_a_function_reads_is_seen(analyzer, kind):
    def target_with(value):
        limits = np.full(200, 100, "float32")
        limits[7] = value
        if kind == "layer":
            layer = keras.layers.Dense(
                1, bias_initializer=keras.initializers.Constant(value), kernel_initializer="ones"
            )
            layer.build((None, 3))
            return lambda y: keras.ops.minimum(y[:, 0], layer(y)[:, 0])
        if kind == "tf.function":
            return tf.function(capped(value))
        held = tf.Variable(limits, trainable=False) if kind == "variable" else tf.constant(limits)
        return lambda y: tf.minimum(y[:, 0], held[7])

    for _ in range(2):
        maps = lrp.export(analyzer, X, "maps", target=target_with(100.0))
    assert maps.attributes["objective"]["code_sha256"]
    assert_refused(analyzer, X, target_with(200.0))


def test_an_objective_gets_the_rows_of_its_arrays_and_must_keep_them(analyzer):
    rival = 1 + np.arange(12) % 2
    for _ in range(2):
        maps = lrp.export(analyzer, X, "maps", target=Against(rival), batch_size=5)
    np.testing.assert_allclose(maps[:].relevance, X * (KERNEL[:, 0] - KERNEL.T[rival]), rtol=1e-4, atol=1e-5)
    assert (maps.attributes["explained"]["target"], maps.attributes["objective"]["name"]) == ("objective", "Against")
    assert_refused(analyzer, X, Against(np.append(rival[:-1], 0)))
    assert_refused(analyzer, X, Against(rival, weight=1.001))
    assert_refused(analyzer, X, Against(rival[1:]), "11 targets and 12 samples")


@pytest.mark.thorough
def test_an_objectives_arrays_do_not_follow_files_into_another_order(analyzer):
    np.save("a.npy", X[0])
    np.save("b.npy", X[1])
    lrp.export(analyzer, "*.npy", "maps", target=Against([1, 2]))
    Path("a.npy").rename("c.npy")
    assert_refused(analyzer, "*.npy", Against([1, 2]), "another order")


@pytest.mark.thorough
def test_an_objective_that_calls_python_is_compared_by_all_its_maps(analyzer):
    @dataclass(frozen=True)
    class Hidden(lrp.targets.Objective):
        odd_one: float

        def start(self, outputs):
            def choose(logits):
                return np.isclose(logits[:, 0], self.odd_one).astype("int32")

            chosen = tf.numpy_function(choose, [outputs.logits], tf.int32)
            return outputs.one_hot(tf.reshape(chosen, [-1])), None

    for _ in range(2):
        maps = lrp.export(analyzer, X, "maps", target=Hidden(np.inf))
    assert maps.attributes["objective"]["code_sha256"] is None
    assert_refused(analyzer, X, Hidden(X[-1] @ KERNEL[:, 0]))


@pytest.mark.thorough
def test_after_an_upgrade_all_maps_of_a_function_are_compared_once(analyzer, monkeypatch):
    lrp.export(analyzer, X, "maps", target=capped(100.0))
    monkeypatch.setattr(keras, "__version__", "99")
    counts = []
    watch_inputs(monkeypatch, lambda x: counts.append(len(x)))
    for explained_again in (12, 8):
        counts.clear()
        lrp.export(analyzer, X, "maps", target=capped(100.0))
        assert sum(counts) == 1 + explained_again


@pytest.mark.parametrize("format", ["zarr", pytest.param("npy", marks=pytest.mark.thorough)])
def test_an_autoencoders_error_brings_its_own_base(format):
    model = seeded(keras.Sequential([keras.Input((2,)), keras.layers.Dense(1), keras.layers.Dense(2)]))
    target = lrp.targets.reconstruction_error()
    for _ in range(2):
        maps = lrp.export(model, X, "maps", target=target, format=format, labels=np.arange(12) % 2)
    np.testing.assert_allclose(maps.score, np.mean((X - model(X).numpy()) ** 2, axis=1), rtol=1e-4)
    np.testing.assert_allclose(maps[:].relevance.sum(1), maps.score - maps.base, rtol=1e-3, atol=1e-5)
    assert_same(maps[:], lrp.explain(model, X, target))
    assert (maps.attributes["explained"]["target"], dict(maps[0].rules)) == ("reconstruction-error", {})


@pytest.mark.thorough
def test_a_concept_is_explained_again_for_an_autoencoder_but_not_for_a_function():
    model = seeded(keras.Sequential([keras.Input((2,)), keras.layers.Dense(3, name="code"), keras.layers.Dense(2)]))
    asked = {"layer": "code", "channel": 1, "rows": np.arange(3)}
    error = lrp.targets.reconstruction_error()
    maps = lrp.export(model, X, "errors", target=error, layers="code")
    expected = lrp.explain(model, X[:3], error, condition={"code": [1]})
    assert_same(explain_through_channel(maps, model, **asked), expected)
    maps = lrp.export(model, X, "sums", target=capped(100.0), layers="code")
    with pytest.raises(lrp.Error, match="does not keep its target"):
        explain_through_channel(maps, model, **asked)


def test_a_lost_target_is_told_from_one_that_is_no_class(analyzer):
    lrp.export(analyzer, X, "maps", target=Against(1))
    Path("maps/target/c.0").unlink()
    with pytest.raises(lrp.Error, match="damaged in 'target'"):
        lrp.load("maps")[0]
    assert set(lrp.export(analyzer, X, "maps", target=Against(1)).target) == {-1}


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:Some samples have fewer")
def test_a_detection_keeps_its_box_and_a_picture_without_one_fails_alone():
    analyzer = lrp.Analyzer(planted.detector(planted.combined), lrp.rules.Z())
    x = planted.X[[1] * 9 + [0, 1]]  # only sample 9 has two detections
    second = lrp.targets.detection(1, box_format="rel_yxyx")
    for _ in range(2):
        with pytest.warns(UserWarning, match="too few detections"):
            maps = lrp.export(analyzer, x, "maps", target=second)
    assert (np.flatnonzero(maps.done).tolist(), maps.attributes["explained"]["target"]) == ([9], "detection")
    assert_same(maps[9], lrp.Explanation(planted.only(0, 2, 1)[None], [-0.5], [1]))
    found = maps[9].detection
    np.testing.assert_allclose([found.box[0], found.corners[0]], [planted.BOXES[2], [0.5, 1.5, 2, 3]], rtol=1e-6)
    np.testing.assert_allclose(found.confidence, planted.sigmoid([-0.5]), rtol=1e-5)
    assert_refused(analyzer, x, lrp.targets.detection(0, box_format="rel_yxyx"))


SCRIPT = """
import sys
from dataclasses import dataclass

import keras
import numpy as np

import lrp

for _ in range(int(sys.argv[1])):  # so that Keras numbers its layers otherwise
    keras.layers.Dense(1)
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3, kernel_initializer="ones")])
head = keras.layers.Dense(1, kernel_initializer="ones")
head.build((None, 3))
OFFSETS = {"b": 1.0, "a": 2.0}


@dataclass(frozen=True)
class Second(lrp.targets.Objective):
    def start(self, outputs):
        second = keras.ops.argsort(outputs.logits)[:, -2]
        return outputs.one_hot(second), second


targets = {"function": lambda y: keras.ops.max(y, axis=1) + OFFSETS["a"] * head(y)[:, 0], "objective": Second()}
for name, target in targets.items():
    maps = lrp.export(model, np.ones((3, 2)), name, target=target, progress=True)
    assert maps.attributes["objective"]["code_sha256"]
"""


@pytest.mark.slow
def test_the_same_target_resumes_in_a_new_process():
    for number in range(2):
        command = [sys.executable, "-c", SCRIPT, str(number)]
        result = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=PATIENCE)
        assert result.returncode == 0, result.stderr
    assert (result.stderr.count("Resuming: 3 samples"), "Comparing" in result.stderr) == (2, False)
