"""Loading a model from a file, without running code from it."""

from __future__ import annotations

import errno
import os
import re
import sys
import tempfile
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

from lrp._base.errors import Error, explained
from lrp._io.models.files import ModelFile, identify, release
from lrp._io.models.fixes import CUSTOM_OBJECTS, TRUST
from lrp._io.models.modules import import_module

if TYPE_CHECKING:
    import keras

CustomObjects = Mapping[str, object] | ModuleType | str | os.PathLike | None

# The ways in which Keras says that it does not know a name. It has no class of error for that.
_UNKNOWN_NAME = (
    r"(?:Could not locate \w+|Unknown \w+:|activation function identifier:|Cannot deserialize object of type)"
    r" ['`]?([\w>.]+)"
)


def load_model(
    path: str | os.PathLike,
    *,
    weights: str | os.PathLike | None = None,
    custom_objects: CustomObjects = None,
    trust: bool = False,
) -> keras.Model:
    """Load a `.keras`, `.h5` or JSON file from Keras 1, 2 or 3, ready to be explained.

    Args:
        path: a local file. Its content decides how it is read, not its name.
        weights: the file with the weights, for a JSON file from `model.to_json()`, or in place of the model's own.
        custom_objects: the model's own layers and functions: a dict by name, or a module that defines them,
            or that module's name or path.
        trust: allow the file to run code, such as a `Lambda` layer's, and to read other files.
    """
    file = identify(path, trust=trust, weights=weights)
    objects = _by_name(custom_objects)

    import keras

    try:
        return _load(file, objects)
    except Error as error:
        raise Error(f"{file.path} (from Keras {file.version}): {error}") from error
    except Exception as error:
        raise Error(_diagnosis(file, error, keras.__version__)) from error


def _load(file: ModelFile, objects: dict[str, object]) -> keras.Model:
    import keras

    from lrp._io.models.keras2 import load_keras2
    from lrp._io.models.keras2_layers import keras2_hard_sigmoid
    from lrp._io.models.keras3 import load_keras3
    from lrp._io.models.losses import restore_loss
    from lrp._io.models.masks import needs_variants, use_variants
    from lrp._io.models.names import Names

    # A model from Keras 2 that lrp 0.1 loaded, and that was saved again, names this activation without its package.
    names = Names({"keras2_hard_sigmoid": keras2_hard_sigmoid} | objects, file.trust)
    model = load_keras2(file, names) if file.release < (3,) else load_keras3(file, names)
    if not isinstance(model, keras.Model):
        raise Error(f"it holds a {type(model).__name__}, not a model. Save a keras.Model.")
    if needs_variants(model, file.release):
        use_variants(model, file.release)
    restore_loss(model, file)
    return model


def from_tf_keras(model: Any) -> Any:
    """A copy in Keras 3 of a model from the package tf-keras. Anything else is returned as it is."""
    if (tf_keras := sys.modules.get("tf_keras")) is None or not isinstance(model, tf_keras.Model):
        return model
    from lrp._io.models.foreign import check_copy, stand_ins

    with (
        explained("Copying the tf_keras model", "Port it to Keras 3."),
        tempfile.TemporaryDirectory() as folder,
    ):
        objects = stand_ins(model)
        model.save(path := os.path.join(folder, "tf_keras_model.keras"))
        copy = load_model(path, custom_objects=objects, trust=True)  # its code is running already
        check_copy(model, copy)
    return copy


def _by_name(custom_objects: CustomObjects) -> dict[str, object]:
    if custom_objects is None or isinstance(custom_objects, Mapping):
        return dict(custom_objects or {})
    if not isinstance(custom_objects, ModuleType | str | os.PathLike):
        raise Error(f"custom_objects is a {type(custom_objects).__name__}. Pass a dict by name, or a module.")
    module = custom_objects if isinstance(custom_objects, ModuleType) else import_module(os.fspath(custom_objects))
    return {name: value for name, value in vars(module).items() if _is_offered(value, module)}


def _is_offered(value: object, module: ModuleType) -> bool:
    """Whether a file may use this member of the module with the custom objects.

    What the module merely imports from Keras must not stand in for the layers and activations of that name, and what it
    imports from Python's own library, such as `system`, is not meant for a file to call.
    """
    home = getattr(value, "__module__", None) or ""
    package = home.partition(".")[0]
    return callable(value) and (home == module.__name__ or package not in {"keras", *sys.stdlib_module_names})


def _diagnosis(file: ModelFile, error: Exception, keras_version: str) -> str:
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return f"There is no room to unpack {file.path} in {tempfile.gettempdir()}. Set TMPDIR to a larger folder."
    if unknown := re.search(_UNKNOWN_NAME, text):
        return f"{file.path} uses '{unknown[1]}', which is not part of Keras. {CUSTOM_OBJECTS}"
    if missing := re.search(r"parent module (\w+)\S* cannot be imported", text):
        return f"{file.path} was made with the package {missing[1]}, which cannot be imported here. Install it."
    if "arbitrary code execution" in text:
        return f"{file.path} holds code. {TRUST}"
    cause = text.rpartition("Exception encountered: ")[2].strip().split("\n")[0][:300]
    fix = "It may be damaged; save the model again as .keras."
    if file.other_weights:
        fix = f"Check that {file.weights.path} holds the weights of this model."
    elif file.release > release(keras_version):
        fix = f"Install Keras {file.version}."
    return (
        f"{file.path} (from Keras {file.version}) does not load in Keras {keras_version}: "
        f"{type(error).__name__}: {cause.rstrip('.')}. {fix}"
    )
