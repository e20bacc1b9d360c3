"""All that a model's code can read besides its weights, so that a trace is shared only while that stays the same.

Pickle does the crawling, into a hash. We only tell it how to look inside layers, functions, classes and modules.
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
_STEADY = re.compile(  # modules whose functions give the same results for the same arguments
    r"(keras|keras_hub|tensorflow|numpy|abc|builtins|collections|copyreg|dataclasses|enum|functools|itertools|logging"
    r"|math|_?operator|types|typing|warnings)(\..*)?"
)
_LOOKS_OUTSIDE = re.compile("open|eval|exec|globals|__import__|load|loadtxt|genfromtxt|fromfile|read_file|init_scope")
_NOT_AT_INFERENCE = re.compile(r"__init__|build|(get|from)_config|(train|test|predict)_(step|function)|_abc_impl")
_DATA = keras.utils.Config | keras.Initializer | keras.Regularizer | keras.constraints.Constraint
_MOST_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Fingerprint:
    digest: bytes
    _named: list[object] = field(compare=False)  # the digest holds their ids, which no other objects may get


def fingerprint(model: keras.Layer) -> Fingerprint | None:
    """None if the model's code can read something that cannot be compared, such as a file or the `os` module."""
    config, sink = keras.config, _Hash()
    crawler = _Crawler(sink)
    try:
        crawler.dump([model, config.epsilon(), config.floatx(), config.image_data_format(), config.dtype_policy().name])
    except Exception:  # an object's own way to be pickled may raise anything
        return None
    return Fingerprint(sink.hash.digest(), crawler.named)


class _Hash:
    def __init__(self) -> None:
        self.hash, self._size = hashlib.sha256(), 0

    def write(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > _MOST_BYTES:
            raise pickle.PicklingError("comparing this would take longer than tracing")
        self.hash.update(data)


class _Crawler(pickle.Pickler):
    def __init__(self, sink: _Hash) -> None:
        super().__init__(sink, protocol=4)
        self.named: list[object] = []

    def reducer_override(self, item: object) -> tuple[type, tuple[()], object]:
        if item is tuple or (parts := _parts(item)) is None:
            return NotImplemented
        self.named.append(item)
        return tuple, (), (id(item), parts)


def _parts(item: object) -> object:
    """What is inside, or None where pickle knows that."""
    module = type(item).__module__
    if module.startswith("keras_hub.") and module.endswith("tokenizer"):  # no relevance passes it
        return ()
    if isinstance(item, keras.Operation):
        return type(item), _used(private_api.own_attributes(item)), private_api.stored_arguments(item)
    if isinstance(item, FunctionType):
        return _of_function(item)
    if isinstance(item, CodeType):
        return ()
    if isinstance(item, type):
        return getattr(item, "call", ()) if _STEADY.fullmatch(item.__module__) else (_members(item), item.__bases__)
    if isinstance(item, ModuleType):
        return _of_module(item)
    if isinstance(item, BuiltinFunctionType | MethodType | property | staticmethod | classmethod):
        return [getattr(item, name, None) for name in ("__self__", "__func__", "fget")]
    if hasattr(type(item), "cache_info") and not _STEADY.fullmatch(item.__module__):
        raise pickle.PicklingError("what a function has cached cannot be seen")
    if module.partition(".")[0] not in _FRAMEWORKS:
        omits = type(item).__getstate__ is not object.__getstate__ and hasattr(item, "__dict__")
        return (type(item), vars(item), item.__getstate__()) if omits and not _STEADY.fullmatch(module) else None
    if isinstance(item, _DATA) or type(item) is tf.Module:
        return vars(item)
    if isinstance(item, list | set | dict):  # Keras and TensorFlow wrap them, to track what they hold
        return dict(item) if isinstance(item, dict) else list(item)
    return _callables(getattr(item, "__dict__", {}).values()) if callable(item) else ()


def _of_function(function: FunctionType) -> object:
    closure = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is still empty
            closure.append(cell.cell_contents)
    if _STEADY.fullmatch(
        function.__globals__.get("__name__", "")
    ):  # it may be a decorator's, around the user's function
        return _callables([*closure, getattr(function, "__wrapped__", None)])
    names, modules = _reads(function.__code__)
    outside = [function.__globals__.get(name) for name in names], [sys.modules[name] for name in modules]
    return function.__code__, closure, outside, function.__defaults__, function.__kwdefaults__, vars(function)


@lru_cache(4096)
def _reads(code: CodeType) -> tuple[list[str], list[str]]:
    """The globals that this code names, and the modules that it imports."""
    if any(map(_LOOKS_OUTSIDE.fullmatch, code.co_names)):
        raise pickle.PicklingError(f"{code.co_name} may read files")
    instructions = list(dis.get_instructions(code))
    names = [each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    modules = [each.argval for each in instructions if each.opname == "IMPORT_NAME"]
    for more_names, more_modules in (_reads(inner) for inner in code.co_consts if isinstance(inner, CodeType)):
        names, modules = names + more_names, modules + more_modules
    return names, modules


def _of_module(module: ModuleType) -> object:
    if _STEADY.fullmatch(module.__name__):
        return ()
    if module.__name__.partition(".")[0] in sys.stdlib_module_names:
        raise pickle.PicklingError(f"{module.__name__} has state of its own")
    return _members(module)


def _members(namespace: type | ModuleType) -> dict[str, object]:
    members = vars(namespace).items()
    return _used({name: x for name, x in members if not name.startswith("__") or isinstance(x, FunctionType)})


def _used(attributes: dict[str, object]) -> dict[str, object]:
    return {name: attributes[name] for name in _used_names(tuple(attributes))}


@lru_cache(1024)
def _used_names(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if not _NOT_AT_INFERENCE.fullmatch(name)]


def _callables(items: Iterable[object]) -> list[object]:
    return [item for item in items if callable(item)]
