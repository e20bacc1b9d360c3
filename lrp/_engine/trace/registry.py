"""Layers that users teach the library."""

import inspect
from collections.abc import Callable
from itertools import count
from weakref import WeakKeyDictionary

import keras
import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, work_dtype
from lrp._engine.graph.primitives import Registered, Slot
from lrp._engine.trace.intercept import intercepted

Propagate = Callable[[keras.Layer, Nest, Nest, Nest], Nest]

_registered: WeakKeyDictionary[object, Propagate] = WeakKeyDictionary()
changes = 0  # lets an analyzer see that its trace is out of date


def register(layer: type[keras.Layer] | keras.Layer, propagate: Propagate) -> None:
    """Say how relevance passes through a layer of your own, or through every layer of a class.

    `propagate(layer, x, y, relevance)` gets the layer, its input x, its output y, and the relevance of y. It returns
    the relevance of x, with the structure and shapes of x. x is the layer's first argument; where other arguments are
    floating-point tensors too, it is the list of them all. The function runs inside a compiled graph, so write it with
    TensorFlow or `keras.ops`. The layer's own `call` still computes y, and may use any TensorFlow operation.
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


def filled(template: Nest, function: Callable[[Slot], Tensor]) -> Nest:
    return keras.tree.map_structure(lambda item: function(item) if isinstance(item, Slot) else item, template)


def primitive(layer: keras.Layer, args: Nest, kwargs: Nest, outputs: Nest) -> Registered | None:
    """Reads every tensor among the arguments, and calls the layer again whenever it runs."""
    if not (propagate := lookup(layer)):
        return None
    arguments = _template((args, kwargs))
    first, *others = inspect.signature(layer.call).bind(*arguments[0], **arguments[1]).arguments.values()
    floats = [a for a in others if any(isinstance(x, Slot) and x.dtype.is_floating for x in keras.tree.flatten(a))]

    def compute(*tensors: Tensor) -> list[Tensor]:
        args, kwargs = filled(arguments, lambda slot: tf.identity(tf.cast(tensors[slot.place], slot.dtype)))
        with intercepted(layer) as copies:
            results = keras.tree.flatten(copies[layer](*args, **kwargs))
        return [tf.cast(y, work_dtype(y.dtype)) for y in results if tf.is_tensor(y)]

    return Registered(compute, propagate, [first, *floats] if floats else first, _template(outputs))


def _template(structure: Nest) -> Nest:
    places = count()
    return keras.tree.map_structure(lambda x: Slot(next(places), x.dtype) if tf.is_tensor(x) else x, structure)
