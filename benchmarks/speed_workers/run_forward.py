"""The compiled forward pass, which is the yardstick."""

import keras_models
import tensorflow as tf
from measure import serve


def prepare(name, model, preset):
    forward = tf.function(lambda x: model(x, training=False), autograph=False)
    return lambda x: forward(x).numpy()


if __name__ == "__main__":
    serve(keras_models.build, prepare)
