"""None of these runs on a GPU. They act out what TensorFlow's and Keras's source say that one does."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import lrp
from lrp._base.devices import describe_device
from lrp._explain.compiled import Compiled
from tests.support import gpu
from tests.support.checks import Custom, Subclassed, assert_accounted
from tests.support.tiny import assert_same, chain, dense, noise, randomize

PADDED = np.array([[3, 1, 2, 0, 0], [1, 2, 0, 0, 0], [2, 3, 1, 1, 2]])


@pytest.fixture
def cudnn(monkeypatch):
    calls = []
    gpu.report_a_gpu(monkeypatch)
    monkeypatch.setattr(tf.raw_ops, "CudnnRNNV3", lambda **given: calls.append(1) or gpu.cudnn(**given))
    return calls


def reader(recurrent):
    """It reads the padded steps too."""
    steps = layers.Embedding(4, 3, mask_zero=True), recurrent, Custom(lambda x: x), layers.Flatten(), layers.Dense(2)
    return randomize(chain((5,), *steps, dtype="int32"))


def one_by_one(model, x):
    """Keras leaves cuDNN for a whole batch if one sample does not suit it."""
    return np.concatenate([model(sample[None]) for sample in x])


@pytest.mark.filterwarnings("ignore:.*does not support masking")
@pytest.mark.parametrize(
    ("make", "on_cudnn"),
    [
        (lambda: layers.LSTM(3, return_sequences=True), True),
        pytest.param(lambda: layers.GRU(3, return_sequences=True, use_cudnn=True), True, marks=pytest.mark.slow),
        (lambda: layers.GRU(3, zero_output_for_mask=True), True),
        (lambda: layers.LSTM(3, return_sequences=True, go_backwards=True), True),
        pytest.param(lambda: layers.Bidirectional(layers.GRU(3, return_sequences=True)), True, marks=pytest.mark.slow),
        (lambda: layers.LSTM(3, return_sequences=True, use_cudnn=False), False),
        pytest.param(
            lambda: layers.LSTM(3, return_sequences=True, recurrent_dropout=0.1), False, marks=pytest.mark.slow
        ),
        pytest.param(lambda: layers.GRU(3, return_sequences=True, reset_after=False), False, marks=pytest.mark.slow),
    ],
)
def test_a_masked_recurrent_layer_is_explained_as_keras_runs_it(make, on_cudnn, cudnn):
    model = reader(make())
    assert_accounted(model, PADDED, one_by_one(model, PADDED))
    assert bool(cudnn) == on_cudnn


@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_padding_that_cudnn_does_not_take_is_explained_as_in_keras_loop(cudnn):
    model, x = reader(layers.LSTM(3, return_sequences=True)), np.array([[0, 3, 1, 0, 0], [1, 0, 2, 0, 0], *PADDED])
    assert_accounted(model, x, one_by_one(model, x))


def with_tf32(monkeypatch):
    gpu.report_a_gpu(monkeypatch)
    gpu.round_products(monkeypatch)


def test_rounding_is_not_taken_for_mixed_samples(monkeypatch):
    def make():  # The output is what is left of two large sums.
        return chain((2,), Custom(lambda x, w: ops.sum(x @ w, 1, True), [[1.0003], [-1.0]]), dense([1]))

    x = np.array([[3.01, 3]], "float32")
    expected = lrp.explain(make(), x).relevance
    with_tf32(monkeypatch)
    assert abs(make()(x.repeat(3, 0))[0] / make()(x) - 1) > 0.01
    assert_same(lrp.explain(make(), x).relevance, expected, 1e-2)


def test_slight_mixing_is_not_taken_for_rounding(monkeypatch):
    with_tf32(monkeypatch)
    model = chain((3,), Custom(lambda x: x + 2e-3 * ops.mean(x, 0), name="odd"), dense([1, 2, 4]))
    with pytest.raises(lrp.UnsupportedError, match="'odd' .* mixes the samples"):
        lrp.explain(model, noise(2, 3))


@pytest.mark.filterwarnings("error::UserWarning")
def test_rounding_is_not_taken_for_relevance_that_is_lost(monkeypatch):
    with_tf32(monkeypatch)
    monkeypatch.setattr("lrp._explain.compiled.EAGER_RUNS", 9)  # compiled, these products are not rounded
    explanation = lrp.explain(chain((2,), dense([1, -1])), [[3.0029, 3], [1, 2], [2, 1]], baseline=0)
    assert abs(explanation.relevance.sum(1) / (explanation.score - explanation.base) - 1).max() > 0.1


def test_rounding_does_not_change_the_plan(monkeypatch):
    def attention(x, scores):
        e = ops.exp(scores(x))
        return ops.einsum("bth,btc->bhc", e, x) / ops.sum(e, 1)[..., None]

    def plan():
        model = Subclassed(lambda x, scores, last: last(attention(x, scores))[:, 0], layers.Dense(4), layers.Dense(2))
        return [(step.kind, step.rule) for step in lrp.Analyzer(model).plan(noise(1, 6, 5))]

    expected = plan()
    with_tf32(monkeypatch)
    assert plan() == expected


def embedder():
    return randomize(chain((2,), layers.Embedding(4, 3, name="words"), layers.Flatten(), dense([1] * 6), dtype="int32"))


@pytest.mark.parametrize(("x", "baseline"), [([[1, 2], [3, 4]], None), ([[4, 1]], None), ([[1, 2]], [4, 0])])
def test_an_id_beyond_the_vocabulary_is_refused_where_it_would_read_zeros(x, baseline, monkeypatch):
    gpu.read_zeros_beyond_tables(monkeypatch)
    with pytest.raises(lrp.Error, match="'words' looks up the id 4 in a table of 4 rows"):
        lrp.explain(embedder(), x, baseline=baseline)


def test_an_id_beyond_the_vocabulary_is_refused_on_the_cpu_and_under_xla():
    model = embedder()
    for jit_compile in (False, True):
        analyzer = lrp.Analyzer(model, jit_compile=jit_compile)
        for wrong in (4, -5):
            with pytest.raises(lrp.Error, match="ids in range"):
                analyzer.explain([[1, 2], [3, wrong]])
        assert_same(analyzer.explain([[0, 3], [1, -1]]).score, model(np.array([[0, 3], [1, -1]]))[:, 0])


@pytest.mark.parametrize(
    "read",
    [lambda w, at: tf.gather(w.value, at), lambda w, at: tf.gather_nd(w[None], tf.stack([0 * at, at], 1))],
    ids=["ResourceGather", "GatherNd"],
)
def test_a_sequence_longer_than_its_table_of_positions_is_refused_under_xla(read):
    positions = Custom(lambda x, w: x + read(w, tf.range(tf.shape(x)[1])), noise(4, 2))
    analyzer = lrp.Analyzer(
        chain((None, 2), positions, layers.GlobalAveragePooling1D(), dense([1, 2])), jit_compile=True
    )
    analyzer.explain(noise(1, 4, 2))
    with pytest.raises(lrp.Error, match="the id 4 in a table of 4 rows"):
        analyzer.explain(noise(1, 5, 2))


def with_room_for(samples, monkeypatch, error=None):
    tried, call = [], Compiled.__call__

    def limited(self, arguments):
        tried.append(len(arguments.inputs[0]))
        if tried[-1] > samples:
            raise error or tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")
        return call(self, arguments)

    monkeypatch.setattr(Compiled, "__call__", limited)
    return tried


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"target": np.arange(11) % 2}, None),
        ({"background": noise(5, 3, seed=1)}, tf.errors.InternalError(None, None, "Dst tensor is not initialized.")),
        ({}, tf.errors.NotFoundError(None, None, "No algorithm worked!  Error messages:\n  eng1: RESOURCE_EXHAUSTED")),
    ],
)
def test_a_batch_that_does_not_fit_is_halved_once_and_for_all(options, error, monkeypatch):
    analyzer, x = lrp.Analyzer(randomize(chain((3,), layers.Dense(4, "relu"), layers.Dense(2)))), noise(11, 3)
    expected = analyzer.explain(x, **options)
    tried = with_room_for(3, monkeypatch, error)
    for _ in range(2):
        tried.clear()
        got = analyzer.explain(x, **options)
        assert_same(got.relevance, expected.relevance)
        assert_same(got.score, expected.score)
    assert 1 < max(tried) <= 3


@pytest.mark.parametrize(
    ("room", "size", "said"), [(3, 4, "of 4 .* Lower batch_size"), (0, None, "smallest batch_size")]
)
def test_a_batch_that_may_not_be_halved_names_batch_size(room, size, said, monkeypatch):
    with_room_for(room, monkeypatch)
    with pytest.raises(lrp.Error, match=said):
        lrp.explain(chain((3,), layers.Dense(2)), noise(11, 3), batch_size=size)


def test_a_sample_that_does_not_fit_is_not_blamed_on_its_shape(monkeypatch):
    def full(*operands, **options):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    model = chain((3,), layers.Dense(2))
    monkeypatch.setattr(tf, "matmul", full)
    with pytest.raises(lrp.Error, match="fits in memory"):
        lrp.explain(model, noise(1, 3))


def test_the_device_is_named_and_so_is_a_gpu_that_tensorflow_misses(monkeypatch):
    devices = []
    for name in ("get_visible_devices", "list_physical_devices"):
        monkeypatch.setattr(tf.config, name, lambda kind: devices)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda device: {"device_name": device})
    monkeypatch.setattr("shutil.which", lambda program: program)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert describe_device() == "CPU"
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert "tensorflow[and-cuda]" in describe_device()
    devices.append("Tesla T4")
    assert describe_device() == "GPU (Tesla T4)"


@pytest.mark.slow
def test_a_model_on_another_logical_device_gets_the_same_maps():
    script = """
import tensorflow as tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
import lrp
from keras import layers, ops
from tests.support.checks import Custom
from tests.support.tiny import assert_same, chain, randomize

def maps(device):
    with tf.device(device):
        gated = Custom(lambda x, w: ops.exp(x @ w) / ops.sum(ops.exp(x @ w), 1, keepdims=True) * x, [[1.0]] * 3)
        steps = layers.Embedding(4, 3), layers.LSTM(3, return_sequences=True), gated, layers.Flatten(), layers.Dense(2)
        analyzer = lrp.Analyzer(randomize(chain((2,), *steps, dtype="int32")))
        assert analyzer.model.weights[0].value.device.endswith(device)
        return [analyzer.explain([[1, 2], [3, 0]]).relevance for _ in range(3)]  # the last is compiled

assert_same(maps("CPU:1"), maps("CPU:0"))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
