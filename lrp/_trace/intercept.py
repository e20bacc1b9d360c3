"""Run a model in inference mode with a hand on every layer's call, and leave it as it was found."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import keras
import tensorflow as tf

from lrp import _tensorflow

# Intercepting changes layer instances for a moment, and models may share layers.
LOCK = threading.RLock()

# Takes the layer, its own call, and that call's positional and keyword arguments.
Handler = Callable[[keras.Layer, Callable[..., Any], Any, Any], Any]


def call_as_it_is(layer: keras.Layer, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return call(*args, **kwargs)


@contextmanager
def intercepted(model: keras.Layer, handler: Handler = call_as_it_is) -> Iterator[None]:
    """Send this thread's calls of the model's layers to `handler`. Other threads see no change."""
    with LOCK:
        layers = _tensorflow.all_layers(model)
        before = [(dict(vars(layer)), _containers(layer)) for layer in layers]
        try:
            for layer in layers:
                method = "quantized_call" if getattr(layer, "quantization_mode", None) else "call"
                vars(layer)[method] = _wrap(layer, getattr(layer, method), handler)
            yield
        finally:
            for layer, (attributes, containers) in zip(layers, before, strict=True):
                _restore(vars(layer), attributes, containers)


@contextmanager
def functions_inlined(inlined: bool = True) -> Iterator[None]:
    """A nested `tf.function` would hide its layers, and would keep our version of them in its cache."""
    was = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(inlined)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(was)


def _wrap(layer: keras.Layer, original: Callable[..., Any], handler: Handler) -> Callable[..., Any]:
    parameters, thread = list(inspect.signature(original).parameters), threading.get_ident()

    @wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() != thread:
            return original(*args, **kwargs)
        # This beats a `training=True` that is written into the model.
        if "training" in parameters[: len(args)]:
            place = parameters.index("training")
            args = (*args[:place], False, *args[place + 1 :])
        elif "training" in parameters or "training" in kwargs:
            kwargs["training"] = False
        return handler(layer, original, args, kwargs)

    return call


def _containers(layer: keras.Layer) -> list[tuple[Any, Any]]:
    """Each list and dict of the layer, with a copy."""
    values = [value for value in vars(layer).values() if isinstance(value, list | dict)]
    return [(value, list(value) if isinstance(value, list) else dict(value)) for value in values]


def _restore(now: dict[str, Any], attributes: dict[str, Any], containers: list[tuple[Any, Any]]) -> None:
    """Take out the wrappers, and the tensors that the calls kept, such as losses and attention scores."""
    for name, value in list(now.items()):
        if value is not attributes.get(name) and (name in ("call", "quantized_call") or _holds_tensor(value)):
            if name in attributes:
                now[name] = attributes[name]
            else:
                del now[name]
    for container, copy in containers:
        if not (_holds_tensor(container) or _holds_tensor(copy)):
            continue
        if isinstance(container, list):
            list.__setitem__(container, slice(None), copy)
        else:
            container.clear()
            container.update(copy)


def _holds_tensor(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_holds_tensor, list(value.values() if isinstance(value, dict) else value)))
    return isinstance(value, tf.Tensor)
