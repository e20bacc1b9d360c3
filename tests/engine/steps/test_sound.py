"""Fourier transforms and spectrograms, against matrices and derivatives from NumPy's transforms in float64."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops
from numpy import fft

import lrp
from lrp._engine.rewrite import rewrite
from tests.support.checks import Custom, called
from tests.support.graphs import traced
from tests.support.tiny import assert_same, chain, dense, noise, randomize, totals

signal = tf.signal
FILTER = (noise(9, seed=3) + 1j * noise(9, seed=4)).astype("complex64")
MIXER = (noise(9, 9, seed=5) + 1j * noise(9, 9, seed=6)).astype("complex64")
HANN = np.hanning(9)[:-1]


def as_complex(x):
    return tf.cast(x, "complex64")


def frames(x):
    return np.lib.stride_tricks.sliding_window_view(x, 8, -1)[..., ::4, :] * HANN


def squared(parts):
    return parts[0] ** 2 + parts[1] ** 2


def keras_filter(x):
    real, imaginary = ops.rfft(x)
    return ops.irfft((real * FILTER.real - imaginary * FILTER.imag, real * FILTER.imag + imaginary * FILTER.real))


# The shape of a sample, a function, and the same in NumPy.
LINEAR = {
    "both parts": ((16,), lambda x: ops.concatenate(ops.rfft(x), 1), lambda x: np.c_[(z := fft.rfft(x)).real, z.imag]),
    "cropped": ((16,), lambda x: ops.rfft(x, 11)[1], lambda x: fft.rfft(x, 11).imag),
    "padded": ((16,), lambda x: ops.rfft(x, 21)[0], lambda x: fft.rfft(x, 21).real),
    "two signals": ((2, 8), lambda x: ops.fft((x[:, 0], x[:, 1]))[1], lambda x: fft.fft(x[:, 0] + 1j * x[:, 1]).imag),
    "filter": ((16,), lambda x: signal.irfft(signal.rfft(x) * FILTER), lambda x: fft.irfft(fft.rfft(x) * FILTER)),
    "filter in parts": ((16,), keras_filter, lambda x: fft.irfft(fft.rfft(x) * FILTER)),
    "mixed modes": ((16,), lambda x: signal.irfft(signal.rfft(x) @ MIXER), lambda x: fft.irfft(fft.rfft(x) @ MIXER)),
    "resampled": ((16,), lambda x: signal.irfft(signal.rfft(x), [7]), lambda x: fft.irfft(fft.rfft(x), 7)),
    "low pass": (
        (4, 6),
        lambda x: signal.irfft2d(signal.rfft2d(x)[..., :2], [4, 6]),
        lambda x: fft.irfft2(fft.rfft2(x)[..., :2], (4, 6)),
    ),
    "cast back": (
        (16,),
        lambda x: tf.cast(signal.ifft(tf.math.conj(tf.stop_gradient(signal.fft(as_complex(x)))) / 2), "float32"),
        lambda x: fft.ifft(fft.fft(x).conj() / 2).real,
    ),
    "there and back": ((16,), lambda x: ops.istft(ops.stft(x, 8, 2, 8), 8, 2, 8)[:, 2:-2], lambda x: x[:, 2:-2]),
}
AMPLITUDES = {
    "rfft": ((16,), lambda x: tf.abs(signal.rfft(x)), lambda x: abs(fft.rfft(x))),
    "fft": ((15,), lambda x: tf.abs(signal.fft(as_complex(x))), lambda x: abs(fft.fft(x))),
    "stft": ((16,), lambda x: tf.abs(signal.stft(x, 8, 4)), lambda x: abs(fft.rfft(frames(x)))),
    "fft2d": (
        (4, 6),
        lambda x: tf.abs(signal.fftshift(signal.fft2d(as_complex(x)), (1, 2))),
        lambda x: abs(fft.fftshift(fft.fft2(x), (1, 2))),
    ),
    "rfft3d": ((3, 2, 4), lambda x: tf.abs(signal.rfft3d(x)), lambda x: abs(fft.rfftn(x, axes=(1, 2, 3)))),
    "keras rfft": ((16,), lambda x: ops.sqrt(squared(ops.rfft(x))), lambda x: abs(fft.rfft(x))),
    "keras fft": ((16,), lambda x: ops.sqrt(squared(ops.fft((x, ops.zeros_like(x))))), lambda x: abs(fft.fft(x))),
}
POWERS = {
    "square": ((16,), lambda x: tf.abs(signal.rfft(x)) ** 2, lambda x: abs(fft.rfft(x)) ** 2),
    "conjugate": (
        (16,),
        lambda x: tf.math.real((z := signal.rfft(x)) * tf.math.conj(z)),
        lambda x: abs(fft.rfft(x)) ** 2,
    ),
    "keras stft": (
        (16,),
        lambda x: squared(ops.stft(x, 8, 4, 8, center=False)),
        lambda x: abs(fft.rfft(frames(x))) ** 2,
    ),
    "convolution of two signals": (
        (2, 8),
        lambda x: signal.irfft(signal.rfft(x[:, 0]) * signal.rfft(x[:, 1])),
        lambda x: fft.irfft(fft.rfft(x[:, 0]) * fft.rfft(x[:, 1])),
    ),
}
# With the degree to which each is homogeneous.
CASES = {name: (*case, 1) for name, case in (LINEAR | AMPLITUDES).items()} | {n: (*c, 2) for n, c in POWERS.items()}


def slope_times_input(function, x, weights):
    """By central differences in float64."""
    x = np.float64(x)
    steps = 1e-6 * np.eye(x[0].size).reshape(-1, *x.shape[1:])
    slopes = [totals(weights * (function(x + step) - function(x - step))) / 2e-6 for step in steps]
    return x * np.transpose(slopes).reshape(x.shape)


@pytest.mark.parametrize("name", CASES)
def test_the_default_is_gradient_times_input_over_the_degree(name):
    shape, function, in_numpy, degree = CASES[name]
    model, x = chain(shape, Custom(function)), noise(2, *shape)
    weights = noise(*in_numpy(x).shape, seed=2)
    explanation = lrp.explain(model, x, weights=weights)
    assert_same(explanation.score, totals(weights * in_numpy(x)), 1e-3)
    assert_same(explanation.relevance, slope_times_input(in_numpy, x, weights) / degree, 1e-3)
    graph = rewrite(*traced(model))
    assert not [node for node in graph.nodes() if node.output.live and node.output.dtype.is_complex]


def test_an_added_spectrum_is_a_bias():
    model, x = chain((16,), Custom(lambda x: signal.irfft(signal.rfft(x) + FILTER))), noise(2, 16)
    ledger = lrp.Analyzer(model).audit(x, weights=np.ones(16))
    assert_same(ledger.input, x.sum(1))
    assert_same(ledger.bias, np.full(2, FILTER[0].real))


def test_a_learnt_filter_is_read_as_it_is_now():
    layer = Custom(lambda x, a, b: signal.irfft(signal.rfft(x) * tf.complex(a + 0, b + 0)), np.ones(9), np.zeros(9))
    analyzer, x, weights = lrp.Analyzer(chain((16,), layer)), noise(2, 16), noise(2, 16, seed=2)
    assert_same(analyzer.explain(x, weights=weights).relevance, x * weights)
    layer.set_weights([FILTER.real, FILTER.imag])
    assert_same(analyzer.explain(x, weights=weights).relevance, slope_times_input(LINEAR["filter"][2], x, weights))


def test_a_gate_on_a_spectrum_gets_nothing():
    def masked(x):
        return signal.irfft(signal.rfft(x[:, :16]) * as_complex(tf.sigmoid(x[:, 16:])))

    x, weights = noise(2, 25), noise(2, 16, seed=2)
    expected = x[:, :16] * fft.irfft(fft.rfft(weights) / (1 + np.exp(-x[:, 16:])))
    assert_same(
        lrp.explain(chain((25,), Custom(masked)), x, weights=weights).relevance, np.pad(expected, [(0, 0), (0, 9)])
    )


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda z: tf.math.angle(z), "uses Angle, for"),
        (lambda z: tf.abs(tf.exp(z)), "non-linear function of complex numbers"),
        (lambda z: signal.irfft(z / as_complex(tf.abs(z))), "no rule"),
    ],
    ids=["phase", "exponential", "whitening"],
)
def test_what_is_not_linear_in_a_spectrum_is_refused(function, reason):
    with pytest.raises(lrp.UnsupportedError, match=reason):
        lrp.explain(chain((16,), Custom(lambda x: function(signal.rfft(x)))), noise(2, 16))


def mel(**options):
    return layers.MelSpectrogram(64, 32, num_mel_bins=8, sampling_rate=8000, **options)


def mel_power(bands, x):
    padded = np.pad(np.float64(x), [(0, 0), (32, 32)], "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 64, -1)[:, ::32] * np.hanning(65)[:-1]
    return (abs(fft.rfft(windows)) ** 2 @ bands).swapaxes(1, 2)


@pytest.mark.parametrize("top_db", [80, 10], ids=["nothing cut off", "much cut off"])
def test_each_decibel_above_silence_goes_to_the_power_that_it_comes_from(top_db):
    layer, x, weights = mel(top_db=top_db, ref_power=3), noise(2, 128) * [[1], [0.01]], noise(2, 8, 5, seed=2)
    bands = np.float64(layer.linear_to_mel_weight_matrix(8, 33, 8000, 20, 4000))

    def cut(x):
        return np.maximum(power := mel_power(bands, x), power.max((1, 2), keepdims=True) / 10 ** (top_db / 10))

    model = chain((128,), layer, layers.Flatten(), dense(weights[0].ravel()))
    above_silence = 10 * np.log10(cut(x)) + 100
    explanation = lrp.explain(model, x)
    assert_same(explanation.relevance, slope_times_input(cut, x, weights[0] * above_silence / cut(x)) / 2, 1e-3)
    assert_same(explanation.score, [called(model, np.float32(sample[None])).item() for sample in x])
    ledger = lrp.Analyzer(model).audit(x)
    assert_same(ledger.bias, called(model, np.zeros((2, 128), "float32"))[:, 0], 1e-3)
    assert_same(ledger.input + ledger.bias, ledger.score, 1e-3)


def test_the_plan_says_that_a_sample_is_taken_alone():
    assert "as in a batch of one" in repr(lrp.Analyzer(chain((128,), mel())).plan())


def test_a_mel_spectrogram_of_any_length_and_of_silence():
    body = [layers.Conv1D(4, 3, activation="relu", data_format="channels_first"), lambda h: ops.mean(h, -1)]
    analyzer = lrp.Analyzer(randomize(chain((None,), mel(), *body, layers.Dense(2))))
    for length in (256, 400):
        x = noise(2, length) * (np.arange(length) < 100) * [[1], [0]]
        relevance = analyzer.explain(x).relevance
        assert np.isfinite(relevance).all()
        np.testing.assert_array_equal(relevance != 0, x != 0)


def test_a_mel_spectrogram_with_other_code_is_refused():
    class Doubled(layers.MelSpectrogram):
        def call(self, x):
            return 2 * super().call(x)

    with pytest.raises(lrp.UnsupportedError, match="loudest cell of the whole batch"):
        lrp.explain(chain((128,), Doubled(64, 32, num_mel_bins=8)), noise(1, 128))


def spectrogram(x):
    return tf.abs(signal.stft(x, 64, 32))


def cut_off(decibels):
    return tf.maximum(decibels, tf.reduce_max(decibels, (1, 2), keepdims=True) - 40)


def stft_layer(mode):
    return [layers.Reshape((-1, 1)), layers.STFTSpectrogram(mode, 64, 32)]


# Each makes bands × time or time × bands.
FRONT_ENDS = {
    "mel": lambda: [mel()],
    "mel power": lambda: [mel(power_to_db=False)],
    "log of mel": lambda: [mel(power_to_db=False), lambda p: ops.log(p + 1e-6)],
    "log": lambda: [Custom(lambda x: tf.math.log(spectrogram(x)))],
    "decibels": lambda: [Custom(lambda x: cut_off(20 * ops.log10(spectrogram(x) + 1e-6)))],
    **{f"STFTSpectrogram {mode}": lambda mode=mode: stft_layer(mode) for mode in ("log", "magnitude", "psd")},
}


@pytest.mark.parametrize("name", FRONT_ENDS)
def test_a_tone_counts_for_the_score_if_making_it_louder_raises_the_score(name):
    """Loud tones have positive decibels and quiet ones negative, and both must get the same signs."""
    time = np.arange(512) / 8000
    low, high = np.sin(2 * np.pi * 500 * time), np.sin(2 * np.pi * 3000 * time + 1)
    front = chain((512,), *FRONT_ENDS[name](), layers.Flatten())
    hiss, loudness = 1e-2 * noise(512), np.array([[30], [0.02]])
    levels = called(front, np.float32([low + hiss, high + hiss]))
    weights = (levels[0] > np.quantile(levels[0], 0.97)) * 1.0 - (levels[1] > np.quantile(levels[1], 0.97))
    model = keras.Model(front.input, dense(weights)(front.output))

    def score(a, b):
        return np.array([called(model, np.float32(x[None])).item() for x in loudness * (a * low + b * high + hiss)])

    assert (score(1.1, 1) > score(1, 1)).all()
    assert (score(1, 1.1) < score(1, 1)).all()
    x = loudness * (low + high + hiss)
    per_unit = lrp.explain(model, x).relevance / x
    assert (per_unit @ low > 0).all()
    assert (per_unit @ high < 0).all()


@pytest.mark.parametrize(("mode", "degree"), [("magnitude", 1), ("psd", 2), ("stft", 1)])
def test_the_default_on_the_stft_layer_is_gradient_times_input_over_the_degree(mode, degree):
    model, x = chain((128,), *stft_layer(mode)), tf.constant(noise(2, 128))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = model(x)
    weights = noise(*y.shape, seed=2)
    above_silence = tf.math.divide_no_nan(y - model(0 * x), y)  # a magnitude has a floor, which is a bias
    expected = x * tape.gradient(y, x, weights * above_silence) / degree
    assert_same(lrp.explain(model, x, weights=weights).relevance, expected, 1e-3)
