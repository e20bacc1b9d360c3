"""The only place where bytecode from a file becomes a function."""

import base64
import marshal
import subprocess
import sys
import types
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lrp._base.errors import Error
from lrp._io.models import bytecode_probe
from lrp._io.models.fixes import TRUST
from lrp._io.models.names import Names


def stored_function(stored: Sequence[Any], names: Names, layer: str, setting: str = "function") -> Callable:
    """The function that Keras stored as its code, defaults and closure, for this setting of this layer.

    A custom object that is named after the layer takes its place, and then no bytecode is read.
    """
    stand_in = layer if setting == "function" else f"{layer}_{setting}"
    if stand_in in names.custom_objects:
        return names.custom_objects[stand_in]
    if not names.trust:
        raise Error(f"it holds code, in the layer '{layer}', which would run on loading. {TRUST}")
    code, defaults, closure = stored
    if not _is_for_this_python(code):
        raise Error(
            f"the code of layer '{layer}' is for another version of Python. Define a function named {stand_in} "
            "that does the same, and pass it with --custom-objects (custom_objects= in Python)."
        )
    return types.FunctionType(
        marshal.loads(base64.b64decode(code)),
        {"tf": tf, "np": np, "keras": keras, "ops": keras.ops, "K": tf.keras.backend, **names.custom_objects},
        argdefs=tuple(defaults or ()),
        closure=tuple(types.CellType(value) for value in closure or ()),
    )


@lru_cache
def _is_for_this_python(code: str) -> bool:
    try:
        stored = base64.b64decode(code)
    except ValueError:  # Keras wrote no Base64 in the days of Python 3.6 and earlier
        return False
    command = [sys.executable, "-I", "-S", bytecode_probe.__file__]
    return subprocess.run(command, input=stored, capture_output=True).returncode == 0
