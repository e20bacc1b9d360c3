"""What a Keras model says about its inputs and its weights, before it has been run."""

import hashlib

import keras
import numpy as np

from lrp._base.nest import Nest


def declared_inputs(model: keras.Layer) -> Nest:
    """Return the symbolic inputs of a Functional or Sequential model in their structure, and None for any other."""
    if isinstance(model, keras.Sequential):
        inputs = getattr(model, "inputs", None) if model.built else None
        return inputs[0] if inputs and len(inputs) == 1 else None
    return model.input if isinstance(model, keras.Function) else None


def preprocessor_of(model: keras.Layer) -> keras.Layer | None:
    """Return the preprocessor of a keras-hub task, which `predict` applies although a call does not.

    Any other model's preprocessing is part of its call.
    """
    is_task = any(kind.__module__.startswith("keras_hub.") and kind.__name__ == "Task" for kind in type(model).__mro__)
    return model.preprocessor if is_task else None


def weights_digest(model: keras.Model) -> str:
    """Return the SHA-256 of the weights' shapes and values, in order."""
    digest = hashlib.sha256()
    for weight in model.weights:
        values = np.ascontiguousarray(weight.numpy())
        digest.update(str(tuple(weight.shape)).encode())
        digest.update(values.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
