"""A small export of each kind of data besides images. Each is written to the current folder."""

from pathlib import Path

import keras
import numpy as np
import pandas as pd
from keras import layers

import lrp

WORDS = ["<script>alert(1)</script>", "good", "bad", "film", "a", "plot"]
CLOTHES = ["Bag", "Hat", "Sandal", "Shirt"]
SHARED_CHANNEL = 4
FAULTY = [17, 5]  # the worse first
# The files of `sure_mistakes`, the surest first, with their logits. The first four have a confidence of exactly 1.
SUREST_FIRST = {"a/n11": 40, "b/n2": 30, "a/n3": 30, "a/n10": 30, "b/n1": 13, "a/n20": 12, "b/n9": 2}


def _export(stack, shape, x, **options):
    model = keras.Sequential([keras.Input(shape, dtype="string" if shape == () else None), *stack, layers.Dense(2)])
    options = {"labels": np.arange(len(x)) % 2, "layers": stack[-2].name} | options
    return lrp.export(model, x, "maps.zarr", **options), model


def _noise(*shape):
    return np.random.default_rng(0).normal(size=(24, *shape)).astype("float32")


def signal(steps=900, channels=3):
    stack = [layers.Conv1D(4, 5, activation="relu"), layers.GlobalAveragePooling1D()]
    return _export(stack, (steps, channels), _noise(steps, channels))


def volume():
    stack = [layers.Conv3D(2, 3, activation="relu"), layers.GlobalAveragePooling3D()]
    return _export(stack, (8, 10, 6, 1), _noise(8, 10, 6, 1))


def table():
    return _export([layers.Dense(4, "relu"), layers.Dense(4)], (6,), pd.DataFrame(_noise(6), columns=WORDS))


def text(**options):
    vectoriser = layers.TextVectorization(vocabulary=WORDS, standardize=None)
    stack = [vectoriser, layers.Embedding(8, 4), layers.Dense(4, "relu"), layers.GlobalAveragePooling1D()]
    random = np.random.default_rng(0)
    return _export(
        stack, (), np.array([" ".join(random.choice(WORDS, 3 + row)) for row in range(24)], object), **options
    )


def clothes():
    """A table of 300 rows. Each class has a channel of its own, and all share another, which Shirt uses most."""
    stack = [layers.Dense(5, "relu", use_bias=False, name="hidden"), layers.Dense(4, "softmax", use_bias=False)]
    model = keras.Sequential([keras.Input((5,)), *stack], name="wardrobe")
    model.set_weights([np.eye(5), np.vstack([np.eye(4), np.ones(4)])])
    target = np.arange(300) % 4
    x = np.random.default_rng(0).uniform(0, 0.2, (300, 5)).astype("float32")
    x[np.arange(300), target] += 1
    x[target == 3, SHARED_CHANNEL] += 2
    return lrp.export(model, x, "maps.zarr", rules=lrp.rules.Z(), layers="hidden", labels=target)


def reviews():
    """Texts of five words and three of padding. "xyzzy" decides a quarter of class 0, and no other word any text."""
    bad, good = ["dull", "slow", "weak", "flat", "long"], ["fine", "warm", "witty", "bold", "xyzzyish"]
    vectoriser = layers.TextVectorization(vocabulary=[*bad, *good, "xyzzy"], output_sequence_length=8)
    embedding, dense = layers.Embedding(13, 2), layers.Dense(2, "softmax", use_bias=False)
    model = keras.Sequential(
        [keras.Input((), dtype="string"), vectoriser, embedding, layers.GlobalAveragePooling1D(), dense]
    )
    embedding.set_weights([np.array([[0.1, 0.1], [0, 0], *[[0.3, 0]] * 5, *[[0, 0.3]] * 5, [9, 0]])])
    dense.set_weights([np.eye(2)])
    random = np.random.default_rng(0)
    texts = [" ".join(random.permutation(good if row % 2 else bad)) for row in range(32)]
    texts[::8] = [f"{text} xyzzy" for text in texts[::8]]
    return lrp.export(model, np.array(texts, object), "maps.zarr", rules=lrp.rules.Z())


def tagged(tag_weight=1):
    """Bright images are of class 1, and half of them have a tag in a corner, which the model sees with this weight."""
    x = 0.5 * (np.arange(80) % 2)[:, None, None, None] + np.random.default_rng(0).uniform(0, 0.2, (80, 16, 16, 1))
    x[1::4, :3, :3] = 2
    inputs = keras.Input(x.shape[1:])
    both = layers.GlobalAveragePooling2D()(layers.Concatenate()([inputs, layers.ReLU()(inputs - 1)]))
    model = keras.Model(inputs, layers.Dense(1, "sigmoid")(both))
    model.set_weights([np.array([[10], [200 * tag_weight]]), np.array([-3.5])])
    return lrp.export(model, x, "maps.zarr", rules=lrp.rules.Z()), model


def sure_mistakes():
    model = keras.Sequential([keras.Input((2,)), layers.Dense(2, "softmax", use_bias=False)])
    model.set_weights([np.eye(2)])
    for name, logit in SUREST_FIRST.items():
        path = Path("in", f"{name}.npy")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, np.float32([logit, 0]))
    return lrp.export(model, "in", "maps.zarr", rules=lrp.rules.Z(), labels=[1] * len(SUREST_FIRST))


def _autoencoder():
    """It reconstructs each of five sensors as the mean of all."""
    model = keras.Sequential([keras.Input((20, 5)), layers.Dense(1, use_bias=False, name="code"), layers.Dense(5)])
    model.set_weights([np.full((5, 1), 0.2), np.ones((1, 5)), np.zeros(5)])
    return model


def anomalies():
    """The errors of sensors that all follow one curve. In two windows the third jumps."""
    x = 0.1 * _noise(20, 5) + np.sin(np.arange(20, dtype="float32"))[:, None]
    x[FAULTY, 8:12, 2] += [[6], [4]]
    return lrp.export(_autoencoder(), x, "maps.zarr", target=lrp.targets.reconstruction_error())


def function():
    model = _autoencoder()
    return lrp.export(model, _noise(20, 5), "maps.zarr", target=lambda y: y[:, 3, 0] - y[:, 9, 1], layers="code"), model
