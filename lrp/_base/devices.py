"""What differs on a GPU: its rounding, and how it runs out of memory."""

import os
import shutil
from contextlib import AbstractContextManager

import tensorflow as tf

_OUT_OF_MEMORY = (
    "Dst tensor is not initialized",  # no room for a copy from the host
    "RESOURCE_EXHAUSTED",  # the reason that is given for each of cuDNN's algorithms that has failed
    "_STATUS_ALLOC_FAILED",  # from cuDNN and cuBLAS
    "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",  # its name from cuDNN 9 on
)


def describe_device() -> str:
    """Say where TensorFlow computes. It says only in its log that it has passed over a GPU."""
    gpus = tf.config.get_visible_devices("GPU")
    if gpus:
        name = tf.config.experimental.get_device_details(gpus[0]).get("device_name")
        return f"GPU ({name})" if name else "GPU"
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or tf.config.list_physical_devices("GPU")
    if shutil.which("nvidia-smi") and not is_hidden:
        return "CPU. NVIDIA's driver is installed, but TensorFlow finds no GPU. Try: pip install 'tensorflow[and-cuda]'"
    return "CPU"


def may_use_tf32() -> bool:
    """Tell whether products may round their float32 operands to the ten bits that float16 has."""
    return bool(tf.config.list_logical_devices("GPU")) and tf.config.experimental.tensor_float_32_execution_enabled()


def without_tf32() -> AbstractContextManager[object]:
    """Return a context that computes on the CPU, since TensorFlow's own switch holds for all threads."""
    return tf.device("/CPU:0")


def is_out_of_memory(error: BaseException | None) -> bool:
    """Tell whether memory ran out. TensorFlow often says so only in the text of another error."""
    if isinstance(error, tf.errors.ResourceExhaustedError | MemoryError):
        return True
    return isinstance(error, tf.errors.OpError) and any(sign in error.message for sign in _OUT_OF_MEMORY)
