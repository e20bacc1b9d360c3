"""Turn bytecode from a trusted file into a function. No other module does that."""

import base64
import marshal
import subprocess
import sys
import types
from collections.abc import Callable, Sequence
from functools import lru_cache

import keras
import numpy as np
import tensorflow as tf

from lrp._base.errors import Error
from lrp._io.models import bytecode_probe
from lrp._io.models.advice import TRUST
from lrp._io.models.allow_list import AllowList


def stored_function(stored: Sequence, allow_list: AllowList, layer_name: str, setting: str) -> Callable:
    """Return the function that Keras stored as its code, defaults and closure, for this setting of this layer.

    A custom object that is named after the layer takes its place, and then no bytecode is read.
    """
    stand_in = layer_name if setting == "function" else f"{layer_name}_{setting}"
    if stand_in in allow_list.custom_objects:
        return allow_list.custom_objects[stand_in]
    if not allow_list.trust:
        raise Error(f"it holds code, in the layer '{layer_name}', which would run on loading. {TRUST}")
    code, defaults, closure = stored
    if not _is_for_this_python(code):
        raise Error(
            f"the code of layer '{layer_name}' is for another version of Python. Define a function named {stand_in} "
            "that does the same, and pass it with --custom-objects (custom_objects= in Python)."
        )
    # The function's globals were not stored, so it gets the modules that such code commonly uses.
    usual_modules = {"tf": tf, "np": np, "keras": keras, "ops": keras.ops, "K": tf.keras.backend}
    return types.FunctionType(
        marshal.loads(base64.b64decode(code)),
        globals=usual_modules | allow_list.custom_objects,
        argdefs=tuple(defaults or ()),
        closure=tuple(types.CellType(value) for value in closure or ()),
    )


@lru_cache
def _is_for_this_python(code: str) -> bool:
    """Ask `bytecode_probe`, in a process of its own, whether this version of Python can run the code."""
    try:
        stored = base64.b64decode(code)
    except ValueError:  # Keras wrote no Base64 in the days of Python 3.6 and earlier
        return False
    command = [sys.executable, "-I", "-S", bytecode_probe.__file__]
    return subprocess.run(command, input=stored, capture_output=True).returncode == 0
