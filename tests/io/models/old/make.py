"""Write the models in this folder, and their outputs, with the real old libraries. Run it once in each of these:

Python 3.6   keras==1.2.2 or keras==2.2.4, tensorflow==1.5.0, theano==0.9.0, h5py==2.10.0, with each KERAS_BACKEND
Python 3.9   tensorflow==2.9.3
Python 3.11  tensorflow==2.13.1; tensorflow==2.16.2 with keras==3.3.3; keras==3.11.3; tf-keras==2.22.0
"""

from importlib import import_module, util
from pathlib import Path

import numpy as np

keras = import_module("tf_keras" if util.find_spec("tf_keras") else "keras")
L, VERSION = keras.layers, getattr(keras, "__version__", "2.22.0")
tf = None if keras.backend.backend() == "theano" else import_module("tensorflow")


def chain(shape, *layers, **options):
    x = y = L.Input(shape=shape, **options)
    for layer in layers:
        y = layer(y)
    return keras.models.Model(x, y)


def on_ids(*layers):
    return chain((6,), L.Embedding(9, 3, mask_zero=True), *layers, dtype="int32")


def keras1_image():
    def branches(x):
        left = L.Convolution2D(2, 3, 3, border_mode="same", bias=False, dim_ordering="th")(x)
        return L.merge([L.merge([left, x], mode="sum"), L.LeakyReLU(0.1)(x)], mode="concat", concat_axis=1)

    return chain(
        (2, 6, 7),
        L.ZeroPadding2D((1, 0, 2, 1), dim_ordering="th"),
        L.Convolution2D(2, 2, 3, subsample=(2, 1), dim_ordering="th"),
        L.BatchNormalization(axis=1),
        branches,
        L.MaxPooling2D(dim_ordering="th"),
        L.Flatten(),
        L.Dropout(0.5),
        L.Dense(2, activation="softmax"),
    )


def keras1_signal():
    return keras.models.Sequential(
        [
            L.Convolution1D(3, 3, input_shape=(9, 3)),
            L.AveragePooling1D(),
            L.GRU(3, return_sequences=True, go_backwards=True),
            L.LSTM(3, return_sequences=True, consume_less="gpu"),
            L.TimeDistributed(L.Dense(2)),
            L.SimpleRNN(2),
        ]
    )


def padded():
    return on_ids(L.Bidirectional(L.LSTM(2, return_sequences=True)), L.LSTM(2, return_sequences=True))


def convolution():
    return chain((5, 5, 2), L.Conv2D(2, (3, 2)), L.Flatten(), L.Dense(2))


def strided():
    return chain((6, 6, 2), L.Conv2D(2, 3, strides=2, padding="same"))


def augmented():
    layers = L.RandomCrop(3, 4), L.RandomRotation(0.1), L.RandomFlip(), L.SpatialDropout2D(0.5)
    return chain((8, 7, 1), *layers, L.Flatten(), L.Dense(2))


def nested():
    """More than ten layers of a class, one that is used in two models, and layers with layers inside."""
    shared = L.Dense(2)
    inner = chain((3, 2), L.Dense(2, trainable=False), L.BatchNormalization(), shared, L.Dense(2, activation=L.PReLU()))
    attention = L.MultiHeadAttention(2, 2, dropout=0.1)
    cells = L.RNN([L.GRUCell(2), L.GRUCell(2)], return_sequences=True)
    dense = [L.Dense(2) for _ in range(11)]
    return chain((3, 2), inner, shared, lambda x: attention(x, x), cells, L.Bidirectional(L.LSTM(1)), *dense)


def masks():
    def block(x):
        x = L.Add()([x, L.MultiHeadAttention(2, 2)(x, x)])
        x = L.Concatenate()([L.Add()([x, tf.abs(x)]), tf.square(x)])
        return L.Concatenate(axis=1)([x, x])

    return on_ids(block, L.GRU(2))


def attention():
    """Before 2.10, attention took no notice of masks."""
    return on_ids(lambda x: L.MultiHeadAttention(2, 2)(x, x), L.GRU(2))


def axes():
    """Before 3.12, -3 was the last axis but one."""
    return chain((3, 3, 2), lambda x: L.MultiHeadAttention(2, 2, attention_axes=-3)(x, x), L.Flatten(), L.Dense(2))


def merges():
    """Merges of sequences with two different masks and with none. Before 3.4, they dropped all masks."""

    def block(ids):
        x = L.Embedding(9, 3, mask_zero=True)(ids)
        other = L.Dense(3)(L.Masking()(L.Reshape((6, 1))(keras.ops.cast(ids % 3, "float32"))))
        mixed = L.Multiply()([L.Add()([x, L.Embedding(9, 3)(ids)]), other])
        joined = L.Concatenate()([L.Maximum()([mixed, x]), L.Average()([x, other])])
        return L.Concatenate()([L.GRU(2)(joined), L.GlobalAveragePooling1D()(mixed), L.Flatten()(joined)])

    return keras.Sequential([L.Input((6,), dtype="int32"), chain((6,), block, dtype="int32"), L.Dense(2)])


def operations():
    def arithmetic(x):
        left, right = tf.split(tf.where(x > 0, tf.abs(x), -tf.square(x)), 2, axis=-1)
        y = tf.matmul(left, tf.nn.l2_normalize(right, -1), transpose_b=True) * tf.cast(tf.not_equal(x, 0), x.dtype)
        y = tf.concat([tf.tile(tf.ones((1, 1, 4)), [tf.shape(x)[0], 1, 1]), y], 1)
        return tf.reshape(tf.pad(y, [[0, 0], [1, 0], [0, 0]]), [tf.shape(x)[0], 24])

    return chain((4, 4), arithmetic, L.Dense(2))


def text():
    vectoriser = L.TextVectorization(output_sequence_length=4)
    vectoriser.adapt(["a b c", "b d d"])
    return chain((1,), vectoriser, L.Embedding(6, 2), L.Flatten(), L.Dense(2), dtype="string")


FILES = {
    "1.2.2": "keras1_image.h5 keras1_signal.json padded.h5" if tf else "keras1_image.h5 keras1_signal.h5",
    "2.2.4": "padded.h5" if tf else "convolution.json strided.h5",
    "2.9.0": "attention.h5 axes.h5",
    "2.13.1": "nested.keras",
    "2.22.0": "augmented.h5 nested.keras masks.h5 operations.keras text.keras convolution.json",
    "3.3.3": "augmented.keras padded.keras convolution.json merges.keras",
    "3.11.3": "axes.keras",
}

if __name__ == "__main__":
    random = np.random.RandomState(0)
    for name, suffix in (file.split(".") for file in FILES[VERSION].split()):
        model = globals()[name]()
        for layer in model.layers[2 if name == "text" else 0 :]:
            lows = [0.5 if "variance" in weight.name or "std" in weight.name else -1 for weight in layer.weights]
            layer.set_weights([random.uniform(lows[at], 1, np.shape(w)) for at, w in enumerate(layer.get_weights())])
        x = random.normal(size=(4, *model.input_shape[1:])).astype("float32")
        if name in ("padded", "masks", "attention", "merges"):
            x = (random.randint(1, 9, x.shape) * np.tri(4, 6, 2)).astype("int32")
        x = np.array([["a d z"], ["c b b a"]]) if name == "text" else x
        stem = str(Path(__file__).parent / f"{VERSION}_{name}{'' if tf else '_theano'}")
        np.savez(stem + ".npz", x=x, y=model.predict(x))
        if suffix == "json":
            Path(stem + ".json").write_text(model.to_json())
            model.save_weights(stem + (".weights.h5" if VERSION[0] == "3" else ".hdf5"))
        else:
            model.save(stem + "." + suffix)
