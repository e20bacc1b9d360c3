"""Every class in `keras.layers` is explained and checked, or refused for a reason. A new class fails here."""

import re
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers

import lrp
from tests.support.checks import Subclassed, assert_accounted, assert_gradient_times_input
from tests.support.releases import newer_keras
from tests.support.tiny import chain, noise, randomize

pytestmark = pytest.mark.thorough

VECTOR, SEQUENCE, IMAGE, VOLUME = (4,), (6, 4), (6, 6, 3), (4, 4, 4, 2)
BY_RANK = {1: SEQUENCE, 2: IMAGE, 3: VOLUME}
IDS = np.array([[1, 3, 0], [2, 2, 4]], "int32")


def on(shape, *args, **options):
    """The layer alone, on one input."""
    return lambda kind: (chain(shape, kind(*args, **options)), noise(2, *shape))


def on_pair(*args, listed=True, **options):
    def make(kind):
        inputs, layer = [keras.Input(SEQUENCE), keras.Input(SEQUENCE)], kind(*args, **options)
        model = keras.Model(inputs, layer(inputs) if listed else layer(*inputs))
        return model, [noise(2, *SEQUENCE), noise(2, *SEQUENCE, seed=1)]

    return make


def around(inner, shape=SEQUENCE):
    return lambda kind: (chain(shape, kind(inner())), noise(2, *shape))


def in_rnn(*args):
    return lambda kind: (chain(SEQUENCE, layers.RNN(kind(*(a() if callable(a) else a for a in args)))), noise(2, 6, 4))


def before_embedding(x, *args, **options):
    return lambda kind: (chain(x.shape[1:], kind(*args, **options), layers.Embedding(8, 2), dtype=x.dtype.name), x)


def ranked(pattern, *args, ranks=(1, 2, 3), **options):
    return {pattern.format(rank): on(BY_RANK[rank], *args, **options) for rank in ranks}


def normalization(kind):
    return chain(VECTOR, kind(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1]), layers.Dense(2)), noise(2, 4)


def words(kind):
    return chain((2,), kind(vocabulary=["a", "b"]), layers.Embedding(3, 2), dtype="string"), np.array([["a", "b"]])


def text(kind):
    vectorize = kind(vocabulary=["a", "b"], output_sequence_length=2)
    return chain((1,), vectorize, layers.Embedding(4, 2), layers.Flatten(), dtype="string"), np.array([["a b"]])


def crossing(kind):
    inputs = [keras.Input((1,), dtype="int32") for _ in range(2)]
    return keras.Model(inputs, layers.Embedding(8, 2)(kind(8)(inputs))), [IDS[:, :1], IDS[:, 1:2]]


AUGMENTATIONS = {
    **dict.fromkeys(
        """AugMix CutMix MixUp Mosaic RandAugment RandomElasticTransform RandomErasing RandomFlip
        RandomGaussianBlur RandomGrayscale RandomInvert RandomPerspective RandomShear Solarization""".split(),  # noqa: SIM905
        on(IMAGE),
    ),
    **dict.fromkeys(
        """RandomBrightness RandomColorDegeneration RandomContrast RandomHue RandomRotation RandomSaturation
        RandomSharpness RandomZoom""".split(),  # noqa: SIM905
        on(IMAGE, 0.3),
    ),
    "RandomColorJitter": on(IMAGE, brightness_factor=0.3),
    "Equalization": lambda kind: (Subclassed(lambda x, layer: layer(x), kind()), noise(2, *IMAGE)),
    "RandomCrop": on(IMAGE, 4, 4),
    "RandomPosterization": on(IMAGE, 4),
    "RandomTranslation": on(IMAGE, 0.3, 0.3),
}

# The z-rule is gradient × input on these.
PIECEWISE_LINEAR = {
    "Dense": on(SEQUENCE, 3, "relu"),
    "EinsumDense": on(SEQUENCE, "abc,cde->abde", (6, 2, 3), bias_axes="de"),
    "TernaryDense": on(VECTOR, 3),
    **ranked("Conv{}D", 2, 3, 2, "same"),
    **ranked("Conv{}DTranspose", 2, 3, 2),
    **ranked("DepthwiseConv{}D", 3, depth_multiplier=2, ranks=(1, 2)),
    **ranked("SeparableConv{}D", 2, 3, ranks=(1, 2)),
    **ranked("MaxPooling{}D", 2),
    **ranked("AveragePooling{}D", 3, 2, "same"),
    **ranked("GlobalMaxPooling{}D"),
    **ranked("GlobalAveragePooling{}D"),
    **ranked("AdaptiveMaxPooling{}D", 3),
    **ranked("AdaptiveAveragePooling{}D", 3),
    **ranked("Cropping{}D", 1),
    **ranked("ZeroPadding{}D", 1),
    **ranked("UpSampling{}D", 2),
    **ranked("SpatialDropout{}D", 0.5),
    **dict.fromkeys(("Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise"), on(VECTOR, 0.5)),
    **dict.fromkeys(("Identity", "Flatten", "Masking", "ReLU", "LeakyReLU", "PReLU"), on(SEQUENCE)),
    **dict.fromkeys(("Add", "Subtract", "Average", "Concatenate", "Maximum", "Minimum"), on_pair()),
    **AUGMENTATIONS,
    "ActivityRegularization": on(VECTOR, 0.1),
    "BatchNormalization": on(IMAGE),
    "Rescaling": on(VECTOR, 2, 1),
    "Reshape": on(SEQUENCE, (3, -1)),
    "Permute": on(SEQUENCE, (2, 1)),
    "RepeatVector": on(VECTOR, 3),
    "CenterCrop": on(IMAGE, 4, 3),
    "Resizing": on(IMAGE, 4, 9),
    "STFTSpectrogram": on((16, 1), "real", 8, 4, window=None),
    "Lambda": on(VECTOR, lambda x: 2 * x[:, 1:]),
    "TimeDistributed": around(lambda: layers.Conv1D(2, 3), IMAGE),
    "SpectralNormalization": around(lambda: layers.Dense(3)),
    "Pipeline": around(lambda: [layers.Rescaling(2), layers.RandomFlip()], IMAGE),
}

# Relevance is conserved on these. Their maps are compared with oracles in other files.
CONSERVING = {
    "Activation": on(VECTOR, "gelu"),
    "ELU": on(VECTOR),
    "Softmax": lambda kind: (chain(SEQUENCE, lambda x: kind(1)(x) * x), noise(2, *SEQUENCE)),
    "Normalization": normalization,
    **dict.fromkeys(("LayerNormalization", "RMSNormalization", "UnitNormalization"), on(SEQUENCE)),
    "GroupNormalization": on(SEQUENCE, 2),
    "AutoContrast": lambda kind: (chain(IMAGE, kind()), abs(noise(2, *IMAGE))),
    "Multiply": on_pair(),
    "Dot": on_pair(2, normalize=True),
    **dict.fromkeys(("Attention", "AdditiveAttention"), on_pair()),
    "MultiHeadAttention": on_pair(2, 3, listed=False),
    "GroupedQueryAttention": on_pair(3, 4, 2, listed=False),
    **dict.fromkeys(("SimpleRNN", "LSTM", "GRU"), on(SEQUENCE, 3, return_sequences=True)),
    **dict.fromkeys(("SimpleRNNCell", "LSTMCell", "GRUCell"), in_rnn(3)),
    "StackedRNNCells": in_rnn(lambda: [layers.LSTMCell(3), layers.GRUCell(2)]),
    "RNN": around(lambda: layers.GRUCell(3)),
    "Bidirectional": around(lambda: layers.LSTM(3)),
    **{f"ConvLSTM{rank}D": on((3, *BY_RANK[rank]), 2, 2) for rank in (1, 2, 3)},
    **dict.fromkeys(("Embedding", "ReversibleEmbedding"), lambda kind: (chain((3,), kind(5, 2), dtype="int32"), IDS)),
    "CategoryEncoding": lambda kind: (chain((3,), kind(5, "one_hot"), layers.Dense(2), dtype="int32"), IDS),
    "IntegerLookup": before_embedding(IDS, vocabulary=[3, 2]),
    "Hashing": before_embedding(IDS, 8),
    "Discretization": before_embedding(noise(2, 3), [-1, 0, 1]),
    "StringLookup": words,
    "TextVectorization": text,
    "HashedCrossing": crossing,
    "MelSpectrogram": on((64,), 16, 8, num_mel_bins=3),
}

# A model with the layer, and what the refusal says.
REFUSED = {
    "ContrastLimitedAdaptiveHistogramEqualization": (on((8, 8, 1), (-9, 9), tile_grid_size=(2, 2)), "histogram"),
}
# These wrap a function of another framework or a saved graph, and are refused as any such call is.
FOREIGN = {"TFSMLayer", "JaxLayer", "FlaxLayer", "TorchModuleWrapper"}
# These compute nothing that lies between an input and a score.
NOT_STEPS = {"Layer", "Wrapper", "InputLayer", "InputSpec", "MaxNumBoundingBoxes"}

CLASSES = {kind.__name__: kind for kind in vars(layers).values() if isinstance(kind, type)}


def built(name, make):
    if name not in CLASSES:
        pytest.skip("not in this release of Keras")
    model, x = make(CLASSES[name])
    return (model if name in ("STFTSpectrogram", "Normalization") else randomize(model)), x


def marked(names):
    faults = {"RandomGrayscale": "cannot put it into a model", "Discretization": "truncates its input in predict()"}
    return [pytest.param(name, marks=[newer_keras(faults[name])] if name in faults else []) for name in names]


def test_every_class_is_on_one_list():
    listed = [*PIECEWISE_LINEAR, *CONSERVING, *REFUSED, *FOREIGN, *NOT_STEPS]
    assert len(listed) == len(set(listed))
    assert not CLASSES.keys() - set(listed)


@pytest.mark.parametrize("name", marked(PIECEWISE_LINEAR))
def test_the_z_rule_is_gradient_times_input(name):
    assert_gradient_times_input(*built(name, PIECEWISE_LINEAR[name]))


@pytest.mark.parametrize("name", marked(CONSERVING))
def test_relevance_is_conserved(name):
    assert_accounted(*built(name, CONSERVING[name]))


@pytest.mark.parametrize("name", REFUSED)
def test_the_refusal_names_the_layer_and_the_reason(name):
    make, reason = REFUSED[name]
    with pytest.raises(lrp.UnsupportedError, match=rf"\({name}\) .*(\n.*)?({reason})"):
        lrp.Analyzer((case := built(name, make))[0]).plan(case[1])


def test_a_saved_graph_is_refused(tmp_path):
    chain(VECTOR, layers.Dense(2)).export(tmp_path / "saved", verbose=False)
    model = keras.Sequential([keras.Input(VECTOR), layers.TFSMLayer(tmp_path / "saved")])
    with pytest.raises(lrp.UnsupportedError, match=r"\(TFSMLayer\) calls a compiled function"):
        lrp.explain(model, noise(1, 4))


def test_the_manual_lists_the_same_layers():
    page = (Path(__file__).parents[3] / "docs" / "layers.md").read_text(encoding="utf-8")

    def named(heading):
        """The classes in the first column of a section's table. `Conv{1,2}D` stands for two."""
        rows = [row for row in page.split(f"\n## {heading}\n")[1].split("\n## ")[0].splitlines() if row.startswith("|")]
        names = re.findall(r"`([A-Z]\w*)(?:\{([\d,]+)\}(\w+))?`", " ".join(row.split("|")[1] for row in rows))
        return {start + rank + end for start, ranks, end in names for rank in ranks.split(",")}

    assert named("Built-in layers") == {*PIECEWISE_LINEAR, *CONSERVING}
    assert named("Refused layers") == {*REFUSED, *FOREIGN}
