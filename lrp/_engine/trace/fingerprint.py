"""Hash all that a model's code can read besides its weights, so that a trace is shared only while that stays the same.

A trace freezes whatever the code read while it ran: a layer's attributes, but also globals, closures and class
attributes. Pickle already visits all that an object refers to, and copes with cycles. So we pickle the model into a
hash, and only tell pickle how to look inside what it would store by name or not at all: layers, functions, classes and
modules. The bytes are never read back. If anything cannot be compared, the model has no fingerprint.

The simpler ways are too slow, or miss changes. On a small model, tracing again (`record.digest`) takes 4 to 30 times as
long as a repeated map, and tracing only the user's own layers still takes longer than the map. A fingerprint takes
about a tenth of the map. Cloudpickle stores an importable function by its name, so it misses a change to a global that
the function reads. `inspect.getclosurevars` misses the globals of nested functions.
"""

import dis
import hashlib
import pickle
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType

import keras
import tensorflow as tf

from lrp._base import private_api

_FRAMEWORKS = frozenset({"keras", "keras_hub", "tensorflow"})
# The functions of these modules give the same results for the same arguments, so we need not look inside them.
_PURE_MODULES = re.compile(
    r"(keras|keras_hub|tensorflow|numpy|abc|builtins|collections|copyreg|dataclasses|enum|functools|itertools|logging"
    r"|lrp|math|_?operator|types|typing|warnings)(\..*)?"
)
# Code that uses one of these names may read what we cannot see, such as a file.
_READS_OUTSIDE = re.compile("open|eval|exec|globals|__import__|load|loadtxt|genfromtxt|fromfile|read_file|init_scope")
# Members with these names play no part in a call of a built model.
_NOT_AT_INFERENCE = re.compile(r"__init__|build|(get|from)_config|(train|test|predict)_(step|function)|_abc_impl")
# These objects of Keras hold settings that a user may change.
_KERAS_SETTINGS = keras.utils.Config | keras.Initializer | keras.Regularizer | keras.constraints.Constraint
_MOST_BYTES = 64 * 2**20

# The contents of an object that is compared by its identity alone.
_IDENTITY_ONLY = ()


@dataclass(frozen=True)
class Fingerprint:
    """A Fingerprint equals an earlier one of the same model if nothing that its code can read has changed."""

    digest: bytes
    # The digest holds the ids of these objects. They are kept alive so that no other object gets one of those ids.
    _kept_alive: list[object] = field(compare=False)


def fingerprint(model: keras.Layer) -> Fingerprint | None:
    """Return the model's fingerprint, or None if its code can read what cannot be compared, such as a file or `os`."""
    config = keras.config
    file = _HashingFile()
    pickler = _ContentsPickler(file)
    try:
        pickler.dump([model, config.epsilon(), config.floatx(), config.image_data_format(), config.dtype_policy().name])
    except Exception:  # besides our own PicklingErrors, an object's own way to be pickled may raise anything
        return None
    return Fingerprint(file.hash.digest(), pickler.identified)


class _HashingFile:
    """A _HashingFile keeps only a hash of what is written to it."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self._size = 0

    def write(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > _MOST_BYTES:
            raise pickle.PicklingError("comparing this would take longer than tracing")
        self.hash.update(data)


class _ContentsPickler(pickle.Pickler):
    """A _ContentsPickler writes an object as its id and its `_contents`, unless pickle's own way sees all of it."""

    def __init__(self, file: _HashingFile) -> None:
        super().__init__(file, protocol=4)
        self.identified: list[object] = []  # the objects whose ids have been written

    def reducer_override(self, item: object) -> tuple[type, tuple[()], object]:
        if item is tuple:  # the constructor that is named below, which must not lead here again
            return NotImplemented
        contents = _contents(item)
        if contents is None:
            return NotImplemented
        self.identified.append(item)
        # Pickle wants a constructor, its arguments and a state. Only a state may refer back to the item itself.
        return tuple, (), (id(item), contents)


def _contents(item: object) -> object:
    """Return what code can reach through an object, or None if pickle finds all of that by itself."""
    module = type(item).__module__
    if module.startswith("keras_hub.") and module.endswith("tokenizer"):  # no relevance passes it
        return _IDENTITY_ONLY
    if isinstance(item, keras.Operation):  # such as a layer
        attributes = _used_at_inference(private_api.own_attributes(item))
        return type(item), attributes, private_api.stored_arguments(item)
    if isinstance(item, FunctionType):
        return _contents_of_function(item)
    if isinstance(item, CodeType):  # which cannot change
        return _IDENTITY_ONLY
    if isinstance(item, type):
        return _contents_of_class(item)
    if isinstance(item, ModuleType):
        return _contents_of_module(item)
    if isinstance(item, BuiltinFunctionType | MethodType | property | staticmethod | classmethod):
        # Each of these wrappers has some of the three.
        return getattr(item, "__self__", None), getattr(item, "__func__", None), getattr(item, "fget", None)
    if hasattr(type(item), "cache_info") and not _PURE_MODULES.fullmatch(item.__module__):
        raise pickle.PicklingError("what a function has cached cannot be seen")
    if module.partition(".")[0] in _FRAMEWORKS:
        return _contents_of_framework_object(item)
    return _contents_of_other_object(item)


def _contents_of_function(function: FunctionType) -> object:
    """Return a function's code and all that it can read: its closure, globals, imports, defaults and attributes."""
    closure = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the cell is still empty
            closure.append(cell.cell_contents)
    if _PURE_MODULES.fullmatch(function.__globals__.get("__name__", "")):
        # It may be a decorator's wrapper around the user's function.
        return _callables([*closure, getattr(function, "__wrapped__", None)])
    global_names, module_names = _globals_and_imports(function.__code__)
    global_values = [function.__globals__.get(name) for name in global_names]
    modules = [sys.modules[name] for name in module_names]
    defaults = (function.__defaults__, function.__kwdefaults__)
    return function.__code__, closure, global_values, modules, defaults, vars(function)


@lru_cache(4096)
def _globals_and_imports(code: CodeType) -> tuple[list[str], list[str]]:
    """Return the names of the globals that this code reads and of the modules that it imports, nested code included.

    It reads the bytecode, since `code.co_names` does not tell the global `x` from the attribute in `self.x`.
    """
    if any(_READS_OUTSIDE.fullmatch(name) for name in code.co_names):
        raise pickle.PicklingError(f"{code.co_name} may read files")
    global_names = []
    module_names = []
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            global_names.append(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            module_names.append(instruction.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):  # a nested function, lambda or comprehension
            nested_globals, nested_modules = _globals_and_imports(constant)
            global_names += nested_globals
            module_names += nested_modules
    return global_names, module_names


def _contents_of_class(kind: type) -> object:
    """Return a class's members and bases. Of a library's class, return only `call`, which users sometimes patch."""
    if _PURE_MODULES.fullmatch(kind.__module__):
        return getattr(kind, "call", _IDENTITY_ONLY)
    return _members(kind), kind.__bases__


def _contents_of_module(module: ModuleType) -> object:
    """Return the members of one of the user's modules."""
    if _PURE_MODULES.fullmatch(module.__name__):
        return _IDENTITY_ONLY
    if module.__name__.partition(".")[0] in sys.stdlib_module_names:
        raise pickle.PicklingError(f"{module.__name__} has state of its own")
    return _members(module)


def _contents_of_framework_object(item: object) -> object:
    """Return the part of an object of Keras or TensorFlow that a user may have changed."""
    if isinstance(item, _KERAS_SETTINGS) or type(item) is tf.Module:
        return vars(item)
    # Keras and TensorFlow wrap containers, to track what they hold.
    if isinstance(item, dict):
        return dict(item)
    if isinstance(item, list | set):
        return list(item)
    if callable(item):  # such as a `tf.function`, which holds the user's function
        return _callables(getattr(item, "__dict__", {}).values())
    return _IDENTITY_ONLY  # such as a variable, whose contents are read in every batch


def _contents_of_other_object(item: object) -> object:
    """Return the attributes of an object whose own `__getstate__` may hide some from pickle, and else None."""
    kind = type(item)
    may_hide_attributes = kind.__getstate__ is not object.__getstate__ and hasattr(item, "__dict__")
    if may_hide_attributes and not _PURE_MODULES.fullmatch(kind.__module__):
        return kind, vars(item), item.__getstate__()
    return None


def _members(namespace: type | ModuleType) -> dict[str, object]:
    """Return the members of a class or a module, without Python's own notes, such as `__doc__`."""
    members = {
        name: member
        for name, member in vars(namespace).items()
        if not name.startswith("__") or isinstance(member, FunctionType)
    }
    return _used_at_inference(members)


def _used_at_inference(attributes: dict[str, object]) -> dict[str, object]:
    return {name: attributes[name] for name in _names_used_at_inference(tuple(attributes))}


@lru_cache(1024)  # the layers of one class all have the same names
def _names_used_at_inference(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if not _NOT_AT_INFERENCE.fullmatch(name)]


def _callables(items: Iterable[object]) -> list[object]:
    return [item for item in items if callable(item)]
