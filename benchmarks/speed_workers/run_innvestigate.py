"""iNNvestigate. Its counterpart of `epsilon_plus` is its preset A; it has no gamma rule."""

import keras_models
import tensorflow as tf
from innvestigate.analyzer import LRP, LRPSequentialPresetA
from measure import serve


def build(name):
    model = keras_models.build(name)
    model.get_weights()  # In graph mode this is what initialises them.
    return model


def prepare(name, model, preset):
    # Epsilon is its cheapest working rule for batch norm: with none, it fails on TensorFlow 2.14.
    options = {"bn_layer_rule": "Epsilon", "disable_model_checks": True}
    if preset == "epsilon":
        return LRP(model, rule="Epsilon", **options).analyze
    return LRPSequentialPresetA(model, epsilon=1e-6, **options).analyze


if __name__ == "__main__":
    tf.compat.v1.disable_eager_execution()
    serve(build, prepare)
