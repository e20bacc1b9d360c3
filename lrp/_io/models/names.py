"""The only place where a name in a file becomes a class or a function.

A file that is not trusted gets the user's own objects, and those parts of Keras and keras-hub that only compute.
Keras has several ways to read an entry such as {"module": ..., "class_name": ..., "registered_name": ...}, so it is
never handed the file's own entries. It gets new ones, in which every name stands for the object that was allowed.
"""

import importlib
import inspect
import sys
from dataclasses import dataclass
from typing import Any

import keras

from lrp._base.errors import Error
from lrp._base.private_api import public_symbol
from lrp._io.models.fixes import TRUST

Entry = dict[str, Any]

# The allow-lists, as the modules in which things are defined. The layers that run a SavedModel, or code from PyTorch
# or JAX, are defined elsewhere, and so is every function that reads, writes, downloads or deserialises.
_CLASSES = (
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
_FUNCTIONS = (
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
_HUBS = ("keras_hub", "keras_nlp")  # the second is the first's old name
# Where Keras looks for a name that comes without its module.
_MODULES_OF_FUNCTIONS = ("keras.activations", "keras.losses", "keras.metrics")
_MODULES_OF_CLASSES = (
    *("keras.layers", "keras.models", "keras.initializers", "keras.regularizers", "keras.constraints"),
    *("keras.dtype_policies", "keras.quantizers", "keras.losses", "keras.metrics", "keras.optimizers"),
    *("keras.src.layers", "keras.src.models"),
)
# Entries that stand for values which JSON lacks.
_VALUES = (
    *("__bytes__", "__ellipsis__", "__keras_tensor__", "__numpy__", "__slice__", "__tensor__", "__tuple__"),
    "TensorShape",
)
# Entries from which Keras would make a function, or any of TensorFlow's registered types.
_CODE = ("__lambda__", "__typespec__", "TypeSpec", "CompositeTensor")
# Lookup layers and tokenizers take a string in these settings for the path of a file.
_PATHS = ("vocabulary", "merges", "proto", "special_tokens", "language_tokens")


@dataclass(frozen=True)
class Names:
    """The classes and functions that one file may use."""

    custom_objects: dict[str, Any]
    trust: bool

    def registered(self, name: str) -> Any:
        """The custom or registered object of this name, whether it is allowed or not, or None."""
        key = self._key_of(name)
        return None if key is None else keras.saving.get_registered_object(key, self.custom_objects)

    def function(self, name: str) -> Any:
        """The custom or registered function of this name, or None."""
        found = self.registered(name)
        if found is not None:
            self._check_function(found, name)
        return found

    def settings(self, kind: Any, settings: Entry) -> Entry:
        """The settings from which this class may be built. Refuses the class if it is not allowed."""
        if self.trust:
            return settings
        if _is_from_library(kind) and not (inspect.isclass(kind) and _full_name(kind).startswith(_CLASSES)):
            raise _not_allowed(kind.__name__)
        for key in _PATHS:
            if isinstance(settings.get(key), str) and _library_takes(kind, key):
                raise Error(
                    f"layer '{settings.get('name')}' has the path of another file as its {key}, "
                    f"which loading would read. {TRUST}"
                )
        return self.checked(settings)

    def checked(self, part: Any) -> Any:
        """A copy of a part of a model's description, in which Keras can find nothing but what is allowed."""
        if self.trust:
            return part
        if isinstance(part, str) and ">" in part and _is_from_library(self.registered(part)):
            self.function(part)  # Keras puts a registered object in the place of its name
        if isinstance(part, list | tuple):
            return type(part)(self.checked(item) for item in part)
        if not isinstance(part, dict):
            return part
        for key, value in part.items():
            if key != "name" and value in ("serialize", "deserialize"):  # as it does with these, in an .h5 file
                raise _not_allowed(value)
        if part.get("class_name") in _CODE:
            raise _not_allowed(part["class_name"])
        if "class_name" not in part or "config" not in part:
            return {key: self.checked(value) for key, value in part.items()}
        rest = {key: value for key, value in part.items() if key not in ("module", "class_name", "registered_name")}
        del rest["config"]
        return self.checked(rest) | self._entry(part)

    def find_class(self, entry: Entry) -> tuple[str | None, Any]:
        """The name under which an entry's class is registered, and that class. Either may be None."""
        name, module = entry["class_name"], entry.get("module")
        registered_name = entry.get("registered_name", name) if "module" in entry else name
        key = self._key_of(registered_name) if registered_name else None
        if key is None:
            found = _in_module(module, name)
            if found is None and ("module" not in entry or _package(module) == "keras"):
                found = _in_module(_first_with(name, _MODULES_OF_CLASSES), name)
            if found is not None:
                return None, found
            key = self._key_of(name)
        return key, None if key is None else self.registered(key)

    def _entry(self, entry: Entry) -> Entry:
        name, config = entry["class_name"], entry["config"]
        if not isinstance(name, str):
            raise ValueError("the name of a class is not a string")
        if name in _VALUES:
            return {"class_name": name, "config": self.checked(config)}
        if name == "function":
            return self._function_entry(entry.get("module"), config)
        key, kind = self.find_class(entry)
        if kind is None:
            # A custom layer may bring along the class itself. With no module, Keras looks only among custom objects,
            # but for some entries of an .h5 file, where it would take its own class of that name.
            namesake = _in_module(_first_with(name, _MODULES_OF_CLASSES), name)
            settings = self.checked(config) if namesake is None else self.settings(namesake, config)
            registered_name = entry.get("registered_name") if "module" in entry else name
            return {"module": None, "class_name": name, "registered_name": registered_name, "config": settings}
        new = {"class_name": key or name, "registered_name": key, "config": self.settings(kind, config or {})}
        if "module" not in entry:  # which tells Keras to read the settings as those of an .h5 file
            return new
        if key is not None:
            return new | {"module": None}
        is_at_home = _in_module(entry["module"], name) is not None
        return new | {"module": entry["module"] if is_at_home else _first_with(name, _MODULES_OF_CLASSES)}

    def _function_entry(self, module: str | None, name: str) -> Entry:
        def entry(module: str | None, name: str) -> Entry:
            return {"module": module, "class_name": "function", "config": name, "registered_name": name}

        if (key := self._key_of(name)) is not None:
            self._check_function(self.registered(key), name)
            return entry(None, key)
        home = _first_with(name, _MODULES_OF_FUNCTIONS) if module == "builtins" else module
        if (found := _in_module(home, name)) is not None:
            self._check_function(found, name)
            return entry(home, name)
        # Up to 3.6, Keras saved a registered function without the name of its package.
        for key in keras.saving.get_custom_objects() if module == "builtins" else ():
            if key.endswith(f">{name}"):
                return self._function_entry(None, key)
        return entry(None, name)

    def _key_of(self, name: str) -> str | None:
        """The name under which Keras finds this custom or registered object, with or without its package."""
        package, _, plain_name = name.rpartition(">")
        if package in _HUBS and plain_name not in self.custom_objects and name not in self.custom_objects:
            _import_hub(package)
        if keras.saving.get_registered_object(name, self.custom_objects) is not None:
            return name
        return plain_name if plain_name in self.custom_objects else None

    def _check_function(self, found: Any, name: str) -> None:
        if self.trust or not _is_from_library(found):
            return
        full_name = _full_name(found)
        scales_pixels = full_name.startswith("keras.src.applications.") and full_name.endswith(".preprocess_input")
        if not inspect.isfunction(found) or not (full_name.startswith(_FUNCTIONS) or scales_pixels):
            raise _not_allowed(name)


def _in_module(module: str | None, name: str) -> Any:
    """The class or function of this name in a module of Keras or keras-hub, or None."""
    package = _package(module)
    if module is None or package not in ("keras", *_HUBS):
        return None
    if package in _HUBS:
        _import_hub(package)
    # No other module is imported for a file. Keras's and keras-hub's own have been imported with their packages.
    found = public_symbol(f"{module}.{name}") or getattr(sys.modules.get(module), name, None)
    if found is not None and not _is_from_library(found):  # such as something that this module has imported
        raise _not_allowed(f"{module}.{name}")
    return found


def _first_with(name: str, modules: tuple[str, ...]) -> str | None:
    """The first of these modules that has a class or a function of this name."""
    return next((module for module in modules if _is_from_library(getattr(sys.modules[module], name, None))), None)


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _import_hub(package: str) -> None:
    try:
        importlib.import_module("keras_hub")
    except ImportError as error:
        raise Error(f"it was made with the package {package}, which cannot be imported here. Install it.") from error


def _is_from_library(thing: object) -> bool:
    is_code = inspect.isclass(thing) or inspect.isfunction(thing)
    return is_code and _package(thing.__module__) in ("keras", *_HUBS)


def _library_takes(kind: Any, setting: str) -> bool:
    """Whether the class is, or derives from, one of the libraries' classes that has this setting."""
    bases = [base for base in getattr(kind, "__mro__", ()) if _is_from_library(base)]
    return any(setting in inspect.signature(base.__init__).parameters for base in bases)


def _full_name(thing: Any) -> str:
    return f"{thing.__module__}.{thing.__name__}"


def _not_allowed(name: str) -> Error:
    return Error(f"it uses '{name}', which could run code, or read or write other files. {TRUST}")
