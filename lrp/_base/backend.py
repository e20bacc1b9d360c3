"""Starting TensorFlow, and the check that Keras runs on it."""

import logging
import os
import sys

from lrp._base.errors import Error

TENSORFLOW_SETTINGS = {"TF_ENABLE_ONEDNN_OPTS": "1", "TF_CPP_MIN_LOG_LEVEL": "3", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}


def require_tensorflow() -> None:
    try:
        import keras
    except (ImportError, ValueError) as error:
        # Keras does not import at all when its configured backend is missing.
        backend = os.environ.get("KERAS_BACKEND") or getattr(error, "name", None)
        if backend in (None, "tensorflow", "keras"):
            raise
    else:
        backend = keras.backend.backend()
    if backend != "tensorflow":
        raise Error(
            f"lrp runs on Keras's TensorFlow backend, but Keras is set to {backend!r}. A saved .keras model loads on "
            "any backend, so set the environment variable KERAS_BACKEND=tensorflow before Keras is imported."
        )


def start_tensorflow() -> None:
    """Start TensorFlow in a process that is ours: a command or a worker.

    TF32 is turned off, since its rounding can switch a ReLU, which changes a map by far more than the rounding itself.
    """
    if "tensorflow" not in sys.modules:
        _import_with_our_settings()
    import tensorflow as tf

    tf.config.experimental.enable_tensor_float_32_execution(False)


def _import_with_our_settings() -> None:
    """Turn oneDNN on and the log off, unless the user has set them."""
    for name, value in TENSORFLOW_SETTINGS.items():
        os.environ.setdefault(name, value)
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] != "3":
        require_tensorflow()
        return
    # oneDNN's banner is written before the log level is read.
    sys.stderr.flush()
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        require_tensorflow()
        import tensorflow as tf

        tf.config.list_physical_devices()
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)
