"""Light copies of a model's layers. They share the model's weights, and call each other in place of the originals.

We trace the copies, so that the user's model never holds a hook of ours, or a tensor that a traced call left behind.
"""

import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial, update_wrapper, wraps
from types import CellType, FunctionType, MethodType, NoneType

import keras
import tensorflow as tf

from lrp._base import private_api
from lrp._base.nest import Nest

_PLAIN = frozenset({NoneType, bool, int, float, str, bytes})
_TfFunction = tf.types.experimental.PolymorphicFunction


class Copies:
    """The copy of each layer of a model, as `copies[layer]`. `prepare(layer, its_copy)` may add hooks to each copy.

    While `opens_functions` is set, a `tf.function` of a copy runs as plain Python, so that its layers can be seen.
    """

    def __init__(self, model: keras.Layer, prepare: Callable[[keras.Layer, keras.Layer], None]) -> None:
        self.opens_functions = False
        self._prepare = prepare
        self._copies: dict[int, keras.Layer] = {}
        self._originals: list[keras.Layer] = []  # so that no other object gets one of their ids
        self._update(model)

    def __getitem__(self, layer: keras.Layer) -> keras.Layer:
        return self._copies[id(layer)]

    def _update(self, outermost: keras.Layer) -> None:
        """Make the copies of this layer, and of those inside it, like their originals."""
        layers = private_api.all_layers(outermost)
        hidden = private_api.functional_forms(layers)
        self._originals += layers + hidden
        for layer in layers + hidden:
            self._copies.setdefault(id(layer), object.__new__(type(layer)))
        functions = {kind: _tf_function_names(kind) for kind in set(map(type, layers + hidden))}
        seen: dict[int, tuple[object, object]] = {}
        for layer in layers + hidden:
            attributes = vars(self[layer])
            attributes.clear()
            for name in functions[type(layer)]:
                method = inspect.getattr_static(layer, name)
                plain = MethodType(method.python_function, self[layer])
                attributes[name] = self._switched(method.__get__(self[layer], type(layer)), plain)
            for name, value in vars(layer).copy().items():
                attributes[name] = self._attribute(value, seen)
            for name in private_api.BUILD_METHODS:
                attributes[name] = self._building_the_original(layer, getattr(layer, name))
            private_api.stop_tracking(self[layer])
            private_api.skip_invalid_name_scope(self[layer])
        for layer in layers:
            self._prepare(layer, self[layer])

    def _building_the_original(self, layer: keras.Layer, build: Callable[..., None]) -> Callable[..., None]:
        """A layer that has never run makes its weights in its first call, and they must be the user's own."""

        @wraps(build)
        def build_and_update(*args: Nest, **kwargs: Nest) -> None:
            was_built = layer.built
            build(*args, **kwargs)
            if not was_built:
                self._update(layer)

        return build_and_update

    def _attribute(self, value: object, seen: dict[int, tuple[object, object]]) -> object:
        """A copy gets lists and dicts of its own, since a call may add to them, as `add_loss` does."""
        redirected = self._redirected(value, seen)
        if redirected is value and isinstance(value, list | dict | set):
            return _untracked_copy(value)
        return redirected

    def _redirected(self, value: object, seen: dict[int, tuple[object, object]]) -> object:
        """The value with copies in place of the layers that it refers to. It is the same object if there are none."""
        if type(value) in _PLAIN:
            return value
        if id(value) in self._copies:
            return self._copies[id(value)]
        if id(value) not in seen:
            seen[id(value)] = (value, value)  # for a value that contains itself
            seen[id(value)] = (value, self._rebuilt(value, partial(self._redirected, seen=seen)))
        return seen[id(value)][1]

    def _rebuilt(self, value: object, redirect: Callable[[object], object]) -> object:
        if isinstance(value, dict | list | tuple):
            return _with_items(value, redirect)
        if private_api.is_node(value):
            return private_api.with_operation(value, redirect)
        if isinstance(value, _TfFunction):
            return self._switched(value, redirect(value.python_function))
        if isinstance(value, MethodType) and id(value.__self__) in self._copies:
            return MethodType(value.__func__, self[value.__self__])
        if isinstance(value, FunctionType):
            return _with_closure(value, redirect)
        if type(value) is partial:
            parts: Nest = redirect((value.func, value.args, value.keywords))
            function, args, keywords = parts
            return partial(function, *args, **keywords)
        return value

    def _switched(self, compiled: Callable[..., Nest], plain: Nest) -> Callable[..., Nest]:
        @wraps(plain)
        def call(*args: Nest, **kwargs: Nest) -> Nest:
            function = plain if self.opens_functions else compiled
            return function(*args, **kwargs)

        return call


def _tf_function_names(kind: type) -> list[str]:
    members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    return [name for name, member in members.items() if isinstance(member, _TfFunction)]


def _untracked_copy(container: Nest) -> Nest:
    """Keras and TensorFlow wrap containers, to tell the layer that owns them of each new item."""
    if not type(container).__module__.startswith(("keras.", "tensorflow.")):
        return copy.copy(container)
    plain_type = next(kind for kind in (dict, list, set) if isinstance(container, kind))
    return plain_type(container)


def _with_items(container: Nest, redirect: Callable[[object], object]) -> object:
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


def _with_closure(function: FunctionType, redirect: Callable[[object], object]) -> FunctionType:
    cells = list(function.__closure__ or ())
    changed = False
    for place, cell in enumerate(cells):
        with suppress(ValueError):  # the cell is still empty
            if (contents := redirect(cell.cell_contents)) is not cell.cell_contents:
                cells[place] = CellType(contents)
                changed = True
    defaults: Nest = redirect(function.__defaults__)
    if not changed and defaults is function.__defaults__:
        return function
    rebuilt = FunctionType(function.__code__, function.__globals__, function.__name__, defaults, tuple(cells))
    rebuilt.__kwdefaults__ = function.__kwdefaults__
    update_wrapper(rebuilt, function)
    return rebuilt
