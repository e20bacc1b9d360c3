"""Run copies of a model's layers as `predict` runs the model, with a hook on every layer's call."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps

import keras

from lrp._base import nest, private_api
from lrp._base.nest import Nest
from lrp._engine.trace.copies import Copies

# A handler takes the user's layer, its copy, the copy's own call, and that call's positional and keyword arguments.
Handler = Callable[[keras.Layer, keras.Layer, Callable[..., Nest], Nest, Nest], Nest]

# These layers hand `training` on to their own layers or functions, or change their weights by it.
_NOT_ONLY_RANDOM = (
    keras.Model,
    keras.layers.Lambda,
    keras.layers.Pipeline,
    keras.layers.SpectralNormalization,
    keras.layers.TimeDistributed,
)


def call_as_it_is(layer: keras.Layer, copy: keras.Layer, call: Callable[..., Nest], args: Nest, kwargs: Nest) -> Nest:
    """Run the layer's own call. This is the handler that changes nothing."""
    return call(*args, **kwargs)


def infer(model: keras.Layer, x: Nest) -> Nest:
    """Call the model in inference mode, on a copy of the structure of x, which it may change."""
    x = nest.apply(lambda leaf: leaf, x)
    if isinstance(model, keras.Function) and isinstance(x, dict):
        x = _as_declared(model.input, x)
    return model(x, training=False)


def _as_declared(declared: Nest, x: Nest) -> Nest:
    """Arrange a dict of inputs as the model declares them, with None for optional inputs that are left out."""
    if isinstance(declared, dict):
        return dict.fromkeys(declared) | x
    return nest.apply(lambda model_input: x.get(model_input.name), declared)


@contextmanager
def intercepted(
    model: keras.Layer,
    handler: Handler = call_as_it_is,
    on_switched_off: Callable[[keras.Layer], None] = lambda layer: None,
) -> Iterator[Copies]:
    """Give copies of the model's layers, whose calls go to `handler`. The model itself is not touched.

    Dropout and Keras's other random layers stay off even where the model calls them with `training=True`.
    `on_switched_off` is called with each layer for which that happens.
    """
    thread: int | None = threading.get_ident()

    def add_hook(layer: keras.Layer, copy: keras.Layer) -> None:
        name = "quantized_call" if getattr(layer, "quantization_mode", None) else "call"
        original = getattr(copy, name)

        @wraps(original)
        def call(*args: Nest, **kwargs: Nest) -> Nest:
            if threading.get_ident() != thread:
                return original(*args, **kwargs)
            if _only_switches_randomness(layer):
                args, kwargs, was_on = _without_training(original, args, kwargs)
                if was_on and _is_random(layer):
                    on_switched_off(layer)
            return handler(layer, copy, original, args, kwargs)

        vars(copy)[name] = call

    try:
        yield Copies(model, add_hook)
    finally:
        thread = None  # a copy may live on, as the activation of a recurrent cell does


def has_batch_norm(layer: keras.Layer) -> bool:
    return any(isinstance(inner, keras.layers.BatchNormalization) for inner in private_api.all_layers(layer))


def _only_switches_randomness(layer: keras.Layer) -> bool:
    """Tell whether `training` does nothing in this layer but switch its randomness on."""
    is_from_keras = str(getattr(type(layer).call, "__module__", "")).startswith("keras.")
    return is_from_keras and not isinstance(layer, _NOT_ONLY_RANDOM) and not has_batch_norm(layer)


def _is_random(layer: keras.Layer) -> bool:
    """Tell whether the layer, or one inside it, draws random numbers in training."""
    for inner in private_api.all_layers(layer):
        if hasattr(inner, "dropout"):  # recurrent cells have a seed generator even without dropout
            if inner.dropout or getattr(inner, "recurrent_dropout", 0):
                return True
        elif any(isinstance(value, keras.random.SeedGenerator) for value in vars(inner).values()):
            return True
    return False


def _without_training(call: Callable[..., Nest], args: Nest, kwargs: Nest) -> tuple[Nest, Nest, bool]:
    """Return the arguments with `training` set to False, and whether it was True."""
    parameters = list(inspect.signature(call).parameters)
    if "training" in parameters[: len(args)]:
        place = parameters.index("training")
        return (*args[:place], False, *args[place + 1 :]), kwargs, args[place] is True
    if "training" in parameters or "training" in kwargs:
        return args, kwargs | {"training": False}, kwargs.get("training") is True
    return args, kwargs, False
