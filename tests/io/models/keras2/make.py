"""Write the models in this folder, and their outputs, with real Keras 2: `pip install tensorflow==2.14 'numpy<2'`."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers as L

HERE = Path(__file__).parent


def chain(shape, *layers, dtype="float32"):
    x = y = keras.Input(shape, dtype=dtype)
    for layer in layers:
        y = layer(y)
    return keras.Model(x, y)


def convolutions():
    return keras.Sequential(
        [
            L.DepthwiseConv2D(3, depth_multiplier=2, input_shape=(8, 8, 2)),
            L.BatchNormalization(),
            L.LeakyReLU(0.1),
            L.SeparableConv2D(3, 3, activation=L.LeakyReLU(0.2)),
            L.Conv2DTranspose(2, 3, strides=2, kernel_regularizer="l2"),
            L.GlobalAveragePooling2D(),
            L.Dense(3, activation="softmax"),
        ]
    )


def recurrent():
    return chain(
        (6,),
        L.Embedding(9, 3, mask_zero=True, input_length=6),
        L.Bidirectional(L.LSTM(3, return_sequences=True)),
        L.GRU(3, return_sequences=True),
        L.GRU(3, return_sequences=True, reset_after=False),
        L.RNN([L.LSTMCell(2), L.SimpleRNNCell(3)]),
        L.Dense(2),
        dtype="int32",
    )


def hard_sigmoid():
    return chain(
        (5, 2),
        L.Bidirectional(L.LSTM(3, recurrent_activation="hard_sigmoid", return_sequences=True)),
        L.TimeDistributed(L.Dense(3, activation="hard_sigmoid")),
        L.Flatten(),
        L.Dense(4),
        L.Activation("hard_sigmoid"),
        L.Dense(2),
    )


def nested():
    """Weights of equal shapes in parallel branches, some frozen: only the right order gives the right output."""
    x = keras.Input((4,))
    left = L.BatchNormalization()(L.Dense(4, trainable=False)(x))
    right = L.Dense(4)(L.BatchNormalization(trainable=False)(L.Dense(4)(x)))
    inner = keras.Model(x, L.Subtract()([right, left]))
    frozen = keras.Sequential([L.Dense(4, input_shape=(4,)), L.BatchNormalization(), L.Dense(4)])
    frozen.trainable = False
    deferred = keras.Sequential([L.Dense(4, activation="tanh")])
    return chain((4,), inner, deferred, inner, keras.Sequential([frozen, L.Dense(4)]), L.Normalization(), L.Dense(2))


def nested_in_sequential():
    return keras.Sequential([chain((4,), L.Dense(4), L.BatchNormalization()), L.Dense(2)])


def two_inputs():
    a, b = keras.Input((5, 4), name="a"), keras.Input((3, 4), name="b")
    _, *state = L.LSTM(4, return_state=True)(a)
    y = L.LSTM(4, return_sequences=True)(b, initial_state=state)
    y = L.LayerNormalization()(y + L.MultiHeadAttention(2, 2)(y, a))
    return keras.Model([a, b], L.Dense(2)(tf.reduce_mean(y, axis=1)))


def operations():
    x = keras.Input((4, 4, 3))
    y = keras.applications.mobilenet_v2.preprocess_input(keras.applications.resnet50.preprocess_input(x))
    y = tf.concat([tf.nn.relu(y), 1 - x[:, ::-1, :, :2] * [2.0, 3.0]], axis=-1)
    y = tf.squeeze(tf.expand_dims(tf.transpose(y, [0, 2, 1, 3]), 1), 1)
    return keras.Model(x, L.Dense(2)(tf.reshape(y[:, 0], [-1, 20])))


class Scale(L.Layer):
    def build(self, shape):
        self.factor = self.add_weight(name="factor", shape=shape[-1:])

    def call(self, x):
        return x * self.factor


def custom():
    return chain((3,), Scale(), L.Dense(2))


def time_major():
    return chain((5, 2), L.LSTM(2, time_major=True))


if __name__ == "__main__":
    random, expected = np.random.default_rng(0), {}
    makers = [convolutions, recurrent, hard_sigmoid, nested, nested_in_sequential, two_inputs, operations, custom]
    for make in [*makers, time_major]:
        model, name = make(), make.__name__
        for weight in model.weights:
            if weight.dtype.is_floating:
                weight.assign(random.uniform(0.5 if "variance" in weight.name else -1, 1, weight.shape))
        for layer in model.layers:
            layer.finalize_state()
        inputs = [
            random.normal(size=(4, *x.shape[1:])).astype("float32")
            if x.dtype.is_floating
            else random.integers(1, 9, (4, 6), "int32") * np.tri(4, 6, 2, "int32")
            for x in model.inputs
        ]
        model.save(HERE / f"{name}.h5")
        expected |= {f"{name}.x{index}": x for index, x in enumerate(inputs)}
        expected[f"{name}.y"] = model(inputs if len(inputs) > 1 else inputs[0]).numpy()
    np.savez(HERE / "expected.npz", **expected)
    model = chain((3,), L.Dense(2))
    model.save(HERE / "archive.keras")
    model.save_weights(HERE / "weights_only.h5")
