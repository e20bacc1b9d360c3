"""Layers that users teach the library."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import keras

from lrp._errors import Error

Propagate = Callable[[Any, Any, Any, Any], Any]

_registered: WeakKeyDictionary[Any, Propagate] = WeakKeyDictionary()
changes = 0  # lets an analyzer see that its trace is out of date


def register(layer: type[keras.Layer] | keras.Layer, propagate: Propagate) -> None:
    """Say how relevance passes through a layer of your own, or through every layer of a class.

    `propagate(layer, x, y, relevance)` gets the layer, its first argument x, its output y, and the relevance of y. It
    returns the relevance of x, with the structure and shapes of x. It runs inside a compiled graph, so write it with
    TensorFlow or `keras.ops`. The layer's own `call` still computes y, and may use any operation.
    """
    global changes
    if not isinstance(layer, keras.Layer) and not (isinstance(layer, type) and issubclass(layer, keras.Layer)):
        raise Error(f"lrp.register got {layer!r}. Pass a Keras layer or a layer class.")
    if not callable(propagate):
        raise Error(f"lrp.register got propagate={propagate!r}. Pass a function of (layer, x, y, relevance).")
    _registered[layer] = propagate
    changes += 1


def lookup(layer: keras.Layer) -> Propagate | None:
    """A class's entry also covers the subclasses that keep its `call`."""
    classes = [base for base in type(layer).__mro__ if getattr(base, "call", None) is type(layer).call]
    return next((_registered[key] for key in (layer, *classes) if key in _registered), None)
