"""Turn the names in a model's file into classes and functions. No other module does that.

A file that is not trusted gets the user's own objects, and those parts of Keras and keras-hub that only compute.
Keras has several ways to read an entry such as {"module": ..., "class_name": ..., "registered_name": ...}, so it is
never handed the file's own entries. It gets new ones, in which every name stands for the object that was allowed.
"""

import importlib
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, TypeGuard

import keras

from lrp._base.errors import Error
from lrp._base.private_api import public_symbol
from lrp._io.models.advice import TRUST
from lrp._io.models.config import ConfigEntry

# The allow-lists, as the modules in which things are defined. The layers that run a SavedModel, or code from PyTorch
# or JAX, are defined elsewhere, and so is every function that reads, writes, downloads or deserialises.
_ALLOWED_CLASSES = (
    "keras.src.activations.",
    "keras.src.applications.",
    "keras.src.constraints.",
    "keras.src.dtype_policies.",
    "keras.src.initializers.",
    "keras.src.layers.",
    "keras.src.legacy.layers.",
    "keras.src.losses.",
    "keras.src.metrics.",
    "keras.src.models.",
    "keras.src.ops.",
    "keras.src.optimizers.",
    "keras.src.quantizers.",
    "keras.src.random.",
    "keras.src.regularizers.",
    "keras_hub.src.layers.",
    "keras_hub.src.models.",
    "keras_hub.src.samplers.",
    "keras_hub.src.tokenizers.",
)
_ALLOWED_FUNCTIONS = (
    "keras.src.activations.activations.",
    "keras.src.layers.merging.",
    "keras.src.legacy.backend.",
    "keras.src.losses.losses.",
    "keras.src.metrics.accuracy_metrics.",
    "keras.src.ops.",
    "keras.src.random.random.",
    "keras.src.utils.numerical_utils.",
    "keras_hub.src.utils.keras_utils.gelu_approximate",
)
_HUB_PACKAGES = ("keras_hub", "keras_nlp")  # the second is the first's old name
_LIBRARIES = ("keras", *_HUB_PACKAGES)
# Where Keras looks for a name that comes without its module.
_MODULES_OF_FUNCTIONS = ("keras.activations", "keras.losses", "keras.metrics")
_MODULES_OF_CLASSES = (
    *("keras.layers", "keras.models", "keras.initializers", "keras.regularizers", "keras.constraints"),
    *("keras.dtype_policies", "keras.quantizers", "keras.losses", "keras.metrics", "keras.optimizers"),
    *("keras.src.layers", "keras.src.models"),
)
# Entries that stand for values which JSON lacks.
_VALUE_ENTRIES = (
    *("__bytes__", "__ellipsis__", "__keras_tensor__", "__numpy__", "__slice__", "__tensor__", "__tuple__"),
    "TensorShape",
)
# Entries from which Keras would make a function, or any of TensorFlow's registered types.
_CODE_ENTRIES = ("__lambda__", "__typespec__", "TypeSpec", "CompositeTensor")
# Lookup layers and tokenizers take a string in these settings for the path of a file.
_PATH_SETTINGS = ("vocabulary", "merges", "proto", "special_tokens", "language_tokens")


@dataclass(frozen=True)
class AllowList:
    """An AllowList finds the classes and functions that one file names, and refuses those that it may not use."""

    custom_objects: dict[str, Any]
    trust: bool  # whether the file may use anything

    def find_registered(self, name: str) -> Any:
        """Return the custom or registered object of this name, whether it is allowed or not, or None."""
        key = self._registered_key(name)
        return None if key is None else keras.saving.get_registered_object(key, self.custom_objects)

    def find_function(self, name: str) -> Callable | None:
        """Return the custom or registered function of this name, or None. Refuse one that is not allowed."""
        function = self.find_registered(name)
        if function is not None:
            self._check_function(function, name)
        return function

    def find_class(self, entry: ConfigEntry) -> tuple[str | None, Any]:
        """Return the name under which an entry's class is registered, and that class, whether it is allowed or not.

        The name is None for a class that is found in a module of Keras or keras-hub. Both are None for an unknown one.
        """
        class_name = entry["class_name"]
        module = entry.get("module")
        has_module = "module" in entry  # those of an .h5 file do not
        registered_name = entry.get("registered_name", class_name) if has_module else class_name
        key = self._registered_key(registered_name) if registered_name else None
        if key is None:
            found = _find_in_module(module, class_name)
            if found is None and (not has_module or _package(module) == "keras"):
                found = _find_keras_class(class_name)
            if found is not None:
                return None, found
            key = self._registered_key(class_name)
        if key is None:
            return None, None
        return key, self.find_registered(key)

    def checked_settings(self, entry_class: object, settings: dict[str, object]) -> dict[str, object]:
        """Return the settings from which this class may be built. Refuse the class if it is not allowed."""
        if self.trust:
            return settings
        if _is_from_library(entry_class):
            is_allowed = inspect.isclass(entry_class) and _full_name(entry_class).startswith(_ALLOWED_CLASSES)
            if not is_allowed:
                raise _not_allowed(entry_class.__name__)
        for key in _PATH_SETTINGS:
            if isinstance(settings.get(key), str) and _has_library_setting(entry_class, key):
                raise Error(
                    f"layer '{settings.get('name')}' has the path of another file as its {key}, "
                    f"which loading would read. {TRUST}"
                )
        return self.checked_dict(settings)

    def checked(self, part: object) -> object:
        """Return a copy of any part of a model's config, in which Keras can find nothing but what is allowed."""
        if self.trust:
            return part
        if isinstance(part, dict):
            return self.checked_dict(part)
        if isinstance(part, list | tuple):
            return type(part)(self.checked(item) for item in part)
        if isinstance(part, str) and ">" in part:
            # Keras puts a registered object in the place of its name, which has the form "package>name".
            self._check_function(self.find_registered(part), part)
        return part

    def checked_dict(self, part: dict[str, object]) -> dict[str, object]:
        """Do what `checked` does, for a part that is a dict."""
        if self.trust:
            return part
        for key, value in part.items():
            # In an .h5 file, Keras puts its own functions of these names in the place of the strings.
            if key != "name" and value in ("serialize", "deserialize"):
                raise _not_allowed(value)
        if part.get("class_name") in _CODE_ENTRIES:
            raise _not_allowed(part["class_name"])
        if "class_name" not in part or "config" not in part:
            return {key: self.checked(value) for key, value in part.items()}
        rewritten_keys = ("module", "class_name", "registered_name", "config")
        rest = {key: value for key, value in part.items() if key not in rewritten_keys}
        return self.checked_dict(rest) | self._rewrite_entry(part)

    def _rewrite_entry(self, entry: ConfigEntry) -> ConfigEntry:
        """Return a new entry, which Keras can read only as the value, the function or the class that was checked."""
        class_name = entry["class_name"]
        if not isinstance(class_name, str):
            raise ValueError("the name of a class is not a string")
        if class_name in _VALUE_ENTRIES:
            return {"class_name": class_name, "config": self.checked(entry["config"])}
        if class_name == "function":
            return self._rewrite_function(entry.get("module"), name=entry["config"])
        key, entry_class = self.find_class(entry)
        if entry_class is None:
            return self._rewrite_unknown_class(entry)

        settings = self.checked_settings(entry_class, entry["config"] or {})
        rewritten: ConfigEntry = {"class_name": key or class_name, "registered_name": key, "config": settings}
        if "module" not in entry:  # which tells Keras to read the settings as those of an .h5 file
            return rewritten
        if key is not None:
            module = None
        elif _find_in_module(entry["module"], class_name) is not None:
            module = entry["module"]
        else:
            module = _first_module_with(class_name, _MODULES_OF_CLASSES)
        return rewritten | {"module": module}

    def _rewrite_unknown_class(self, entry: ConfigEntry) -> ConfigEntry:
        """Return a new entry for a class that was not found, and that a custom layer may bring along itself.

        With no module, Keras looks only among custom objects. The exception is some entries of an .h5 file, where it
        would take its own class of that name, so such a class must be allowed too.
        """
        class_name = entry["class_name"]
        namesake = _find_keras_class(class_name)
        if namesake is None:
            settings = self.checked(entry["config"])
        else:
            settings = self.checked_settings(namesake, entry["config"])
        registered_name = entry.get("registered_name") if "module" in entry else class_name
        return {"module": None, "class_name": class_name, "registered_name": registered_name, "config": settings}

    def _rewrite_function(self, module: str | None, name: str) -> ConfigEntry:
        """Return a new entry for a function. If it is unknown, Keras may look for it only among custom objects."""
        key = self._registered_key(name)
        if key is not None:
            self._check_function(self.find_registered(key), name)
            return function_entry(module=None, name=key)

        has_no_module = module == "builtins"  # as Keras writes for a function that it stores by its name alone
        if has_no_module:
            module = _first_module_with(name, _MODULES_OF_FUNCTIONS)
        function = _find_in_module(module, name)
        if function is not None:
            self._check_function(function, name)
            return function_entry(module, name)

        if has_no_module:
            # Up to 3.6, Keras saved a registered function without the name of its package.
            for registered_name in keras.saving.get_custom_objects():
                if registered_name.endswith(f">{name}"):
                    return self._rewrite_function(module=None, name=registered_name)
        return function_entry(module=None, name=name)

    def _registered_key(self, name: str) -> str | None:
        """Return the name under which Keras finds this custom or registered object, with or without its package."""
        package, _, plain_name = name.rpartition(">")
        if package in _HUB_PACKAGES and plain_name not in self.custom_objects and name not in self.custom_objects:
            _import_hub(package)  # which registers its classes
        if keras.saving.get_registered_object(name, self.custom_objects) is not None:
            return name
        return plain_name if plain_name in self.custom_objects else None

    def _check_function(self, function: object, name: str) -> None:
        """Refuse anything from Keras or keras-hub that is not one of the allowed functions."""
        if self.trust or not _is_from_library(function):
            return
        full_name = _full_name(function)
        scales_pixels = full_name.startswith("keras.src.applications.") and full_name.endswith(".preprocess_input")
        if not inspect.isfunction(function) or not (full_name.startswith(_ALLOWED_FUNCTIONS) or scales_pixels):
            raise _not_allowed(name)


def function_entry(module: str | None, name: str) -> ConfigEntry:
    """Return the entry with which Keras finds a function in this module, or with None among the custom objects."""
    return {"module": module, "class_name": "function", "config": name, "registered_name": name}


def _find_keras_class(name: str) -> object:
    """Return the class that Keras takes for a name that comes without its module, or None."""
    return _find_in_module(_first_module_with(name, _MODULES_OF_CLASSES), name)


def _find_in_module(module: str | None, name: str) -> object:
    """Return the class or function of this name in a module of Keras or keras-hub, or None."""
    package = _package(module)
    if module is None or package not in _LIBRARIES:
        return None
    if package in _HUB_PACKAGES:
        _import_hub(package)
    # No other module is imported for a file. Keras's and keras-hub's own have been imported with their packages.
    found = public_symbol(f"{module}.{name}") or getattr(sys.modules.get(module), name, None)
    if found is not None and not _is_from_library(found):  # such as something that this module has imported
        raise _not_allowed(f"{module}.{name}")
    return found


def _first_module_with(name: str, modules: tuple[str, ...]) -> str | None:
    """Return the first of these modules that has a class or a function of this name, or None."""
    for module in modules:
        if _is_from_library(getattr(sys.modules[module], name, None)):
            return module
    return None


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _import_hub(package: str) -> None:
    try:
        importlib.import_module("keras_hub")
    except ImportError as error:
        raise Error(f"it was made with the package {package}, which cannot be imported here. Install it.") from error


def _is_from_library(candidate: object) -> TypeGuard[type | FunctionType]:
    """Tell whether this is a class or a function that Keras or keras-hub defines."""
    is_code = inspect.isclass(candidate) or inspect.isfunction(candidate)
    return is_code and _package(candidate.__module__) in _LIBRARIES


def _has_library_setting(entry_class: object, setting: str) -> bool:
    """Tell whether the class is, or derives from, a class of Keras or keras-hub that has this setting."""
    bases: tuple[type[object], ...] = getattr(entry_class, "__mro__", ())
    library_bases = [base for base in bases if _package(base.__module__) in _LIBRARIES]
    return any(setting in inspect.signature(base.__init__).parameters for base in library_bases)


def _full_name(code: type | FunctionType) -> str:
    return f"{code.__module__}.{code.__name__}"


def _not_allowed(name: object) -> Error:
    return Error(f"it uses '{name}', which could run code, or read or write other files. {TRUST}")
