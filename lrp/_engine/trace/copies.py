"""Make light copies of a model's layers, which share its weights and call each other in place of the originals.

We trace the copies, so that the user's model never holds a hook of ours, or a tensor that a traced call left behind.
"""

import copy
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, update_wrapper, wraps
from types import CellType, CodeType, FunctionType, MethodType, NoneType, SimpleNamespace

import keras
import tensorflow as tf

from lrp._base import private_api
from lrp._base.nest import Nest

_SCALARS = frozenset({NoneType, bool, int, float, str, bytes})
_TfFunction = tf.types.experimental.PolymorphicFunction
_Seen = dict[int, tuple[object, object]]  # by its id, each value and what takes its place


class Copies:
    """Copies holds the copy of each layer of a model, as `copies[layer]`.

    `prepare(layer, its_copy)` may add hooks to each copy.

    While `opens_functions` is set, a `tf.function` of a copy runs as plain Python, so that its layers can be seen.
    That holds only in the thread that made the copies.
    """

    def __init__(self, model: keras.Layer, prepare: Callable[[keras.Layer, keras.Layer], None]) -> None:
        self.opens_functions = False
        self._thread = threading.get_ident()
        self._prepare = prepare
        self._copies: dict[int, keras.Layer] = {}
        self._originals: list[keras.Layer] = []  # so that no other object gets one of their ids
        self._update(model)

    def __getitem__(self, layer: keras.Layer) -> keras.Layer:
        return self._copies[id(layer)]

    def _update(self, outermost: keras.Layer) -> None:
        """Make the copies of this layer, and of those inside it, like their originals."""
        layers = private_api.all_layers(outermost)
        originals = layers + private_api.functional_forms(layers)
        self._originals += originals
        # All copies must exist before any is filled, since they refer to each other.
        for layer in originals:
            self._copies.setdefault(id(layer), object.__new__(type(layer)))
        methods = {kind: _methods(kind) for kind in set(map(type, originals))}
        seen: _Seen = {}
        for layer in originals:
            self._fill(layer, methods[type(layer)], seen)
        for layer in layers:
            self._prepare(layer, self[layer])

    def _fill(self, layer: keras.Layer, methods: dict[str, Nest], seen: _Seen) -> None:
        """Give a layer's copy the methods and attributes of the original, with copies in place of all layers."""
        layer_copy = self[layer]
        attributes = vars(layer_copy)
        attributes.clear()
        for name, method in methods.items():
            if isinstance(method, _TfFunction):
                plain = self._bound(method.python_function, layer_copy, seen)
                attributes[name] = self._switched(method.__get__(layer_copy, type(layer)), plain)
            elif self._redirected(method, seen) is not method:
                attributes[name] = self._bound(method, layer_copy, seen)
        for name, value in vars(layer).copy().items():
            attributes[name] = self._attribute(value, seen)
        for name in private_api.BUILD_METHODS:
            attributes[name] = self._building_the_original(layer, getattr(layer, name))
        private_api.stop_tracking(layer_copy)
        private_api.skip_invalid_name_scope(layer_copy)

    def _building_the_original(self, layer: keras.Layer, build: Callable[..., None]) -> Callable[..., None]:
        """Return a build method for a copy, which builds the original and copies it again.

        A layer that has never run makes its weights in its first call, and they must be the user's own.
        """

        @wraps(build)
        def build_and_update(*args: Nest, **kwargs: Nest) -> None:
            was_built = layer.built
            build(*args, **kwargs)
            if not was_built:
                self._update(layer)

        return build_and_update

    def _bound(self, function: Callable[..., Nest], copy: keras.Layer, seen: _Seen) -> MethodType:
        """Return the function as a method of a layer's copy."""
        redirected: Nest = self._redirected(function, seen)
        return MethodType(redirected, copy)

    def _attribute(self, value: object, seen: _Seen) -> object:
        """Return what a copy holds in place of one of the original's attributes.

        A copy gets lists and dicts of its own, since a call may add to them, as `add_loss` does.
        """
        redirected = self._redirected(value, seen)
        if redirected is value and isinstance(value, list | dict | set):
            return _untracked_copy(value)
        return redirected

    def _redirected(self, value: object, seen: _Seen) -> object:
        """Return the value with copies in place of the layers that it refers to, or itself if it has none."""
        if type(value) in _SCALARS:
            return value
        if id(value) in self._copies:
            return self._copies[id(value)]
        if id(value) not in seen:
            seen[id(value)] = (value, value)  # for a value that contains itself
            seen[id(value)] = (value, self._rebuilt(value, partial(self._redirected, seen=seen)))
        _, replacement = seen[id(value)]
        return replacement

    def _rebuilt(self, value: object, redirect: Callable[[object], object]) -> object:
        """Rebuild a container, a function or a plain object with `redirect` applied to its parts."""
        if isinstance(value, dict | list | tuple | deque):
            return _with_items(value, redirect)
        if private_api.is_node(value):
            return private_api.with_operation(value, redirect)
        if isinstance(value, _TfFunction):
            return self._switched(value, redirect(value.python_function))
        if isinstance(value, MethodType):
            owner = redirect(value.__self__)
            if owner is value.__self__:
                return value
            function: Nest = redirect(value.__func__)
            return MethodType(function, owner)
        if isinstance(value, FunctionType):
            return _with_closure(value, redirect, self._globals_of(value))
        if type(value) is partial:
            parts: Nest = redirect((value.func, value.args, value.keywords))
            function, args, keywords = parts
            return partial(function, *args, **keywords)
        if _is_plain_object(value) and any(id(member) in self._copies for member in _members(value)):
            helper = type(value).__new__(type(value))
            vars(helper).update({name: redirect(member) for name, member in vars(value).items()})
            return helper
        return value

    def _globals_of(self, function: FunctionType) -> dict[str, object]:
        """Return the function's globals, with copies in place of the model's layers that it names among them."""
        namespace = function.__globals__
        replaced = {}
        for name in _names(function.__code__):
            if id(namespace.get(name)) in self._copies:
                replaced[name] = self[namespace[name]]
        return namespace | replaced if replaced else namespace

    def _switched(self, compiled: Callable[..., Nest], plain: Nest) -> Callable[..., Nest]:
        """Return a function that calls `plain` while `opens_functions` is set, and else `compiled`."""

        @wraps(plain)
        def call(*args: Nest, **kwargs: Nest) -> Nest:
            is_open = self.opens_functions and threading.get_ident() == self._thread
            function = plain if is_open else compiled
            return function(*args, **kwargs)

        return call


def _methods(kind: type) -> dict[str, Nest]:
    """Return a class's `tf.function`s, and those of its plain methods that the user wrote."""
    members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    return {
        name: member
        for name, member in members.items()
        if isinstance(member, _TfFunction) or (isinstance(member, FunctionType) and not _is_from_framework(member))
    }


def _is_from_framework(code: type | FunctionType) -> bool:
    return str(code.__module__).startswith(("keras.", "keras_hub.", "tensorflow."))


def _names(code: CodeType) -> Iterator[str]:
    """Yield the names that this code, or code that it defines, may look up among its globals."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_plain_object(value: object) -> bool:
    """Tell whether an object has all its state in its `__dict__`, and a copy can be dropped unnoticed."""
    kind: Nest = type(value)
    if kind is SimpleNamespace:
        return True
    is_special = hasattr(kind, "__del__") or any(vars(base).get("__slots__") for base in kind.__mro__)
    is_from_framework = any(map(_is_from_framework, kind.__mro__))
    return kind.__new__ is object.__new__ and not is_special and not is_from_framework and hasattr(value, "__dict__")


def _members(value: object) -> Iterator[object]:
    """Yield an object's attributes, and the items of those that are containers."""
    for member in vars(value).values():
        yield member
        if isinstance(member, dict):
            yield from member.values()
        elif isinstance(member, list | tuple | deque):
            yield from member


def _untracked_copy(container: Nest) -> Nest:
    """Return a shallow copy of a container that no layer keeps track of.

    Keras and TensorFlow wrap containers, to tell the layer that owns them of each new item.
    """
    if not _is_from_framework(type(container)):
        return copy.copy(container)
    plain_type = next(kind for kind in (dict, list, set) if isinstance(container, kind))
    return plain_type(container)


def _with_items(container: Nest, redirect: Callable[[object], object]) -> object:
    """Return a container with `redirect` applied to its items, or the same one if none of them changes."""
    keys = list(container) if isinstance(container, dict) else range(len(container))
    items = list(container.values() if isinstance(container, dict) else container)
    new_items = [redirect(item) for item in items]
    if all(new is old for new, old in zip(new_items, items, strict=True)):
        return container
    if isinstance(container, tuple):
        return container._make(new_items) if hasattr(container, "_make") else tuple(new_items)
    result = _untracked_copy(container)
    for key, item in zip(keys, new_items, strict=False):
        result[key] = item
    return result


def _with_closure(
    function: FunctionType, redirect: Callable[[object], object], namespace: dict[str, object]
) -> FunctionType:
    """Return a function with these globals, and with `redirect` applied to its closure and defaults.

    It is the same function if none of them changes.
    """
    cells = list(function.__closure__ or ())
    changed = False
    for place, cell in enumerate(cells):
        with suppress(ValueError):  # the cell is still empty
            contents = redirect(cell.cell_contents)
            if contents is not cell.cell_contents:
                cells[place] = CellType(contents)
                changed = True
    defaults: Nest = redirect(function.__defaults__)
    if not changed and defaults is function.__defaults__ and namespace is function.__globals__:
        return function
    rebuilt = FunctionType(function.__code__, namespace, function.__name__, argdefs=defaults, closure=tuple(cells))
    rebuilt.__kwdefaults__ = function.__kwdefaults__
    update_wrapper(rebuilt, function)
    return rebuilt
