"""Copy a Keras model, and put new layers into it."""

from collections.abc import Callable, Iterator

import keras

from lrp._base.errors import Error
from lrp._base.private_api import all_layers


def copy_of(model: keras.Model) -> keras.Model:
    """Return a copy of a model, with weights of its own.

    Layers without weights are shared, since some cannot be made again from their configuration.
    """
    copies: dict[keras.Layer, keras.Layer] = {}

    def copy_layer(layer: keras.Operation) -> keras.Operation:
        if not getattr(layer, "weights", None):
            return layer
        return copies.setdefault(layer, type(layer).from_config(layer.get_config()))

    classes_by_name = {type(layer).__name__: type(layer) for layer in all_layers(model)}
    with keras.saving.custom_object_scope(classes_by_name):
        copy = keras.models.clone_model(_as_functional(model), clone_function=copy_layer, recursive=True)
    for layer, copied_layer in copies.items():
        copied_layer.set_weights(layer.get_weights())
    for layer in all_layers(copy):
        if isinstance(layer, keras.layers.Normalization) and layer.weights:  # it works from constants made of them
            layer.finalize_state()
    return copy


def layer_named(model: keras.Model, name: str) -> keras.Layer:
    """Find a layer by its name, its path or the end of its path, as `explain` does."""
    layers_by_path = dict(_paths_and_layers(model))
    if name in layers_by_path:
        return layers_by_path[name]
    paths = [path for path in layers_by_path if path.endswith(f"/{name}")]
    if not paths:
        last_paths = list(layers_by_path)[-8:]
        raise Error(
            f"The model's graph has no layer {name!r}. Nothing can be put inside a layer's own `call`, so name one of "
            f"those around it, such as {last_paths}."
        )
    layer, *other_layers = {layers_by_path[path] for path in paths}  # a shared layer has several paths
    if other_layers:
        raise Error(f"Several layers are named {name!r}. Use one of the paths {paths}.")
    return layer


def insert_after(model: keras.Model, target: keras.Layer, inserted: Callable) -> keras.Model:
    """Return a model of the same layers, in which the output of the layer `target` goes through `inserted`."""

    def rebuild(layer: keras.Layer) -> keras.Layer:
        holds_target = layer is not target and has_graph(layer) and target in all_layers(layer)
        return insert_after(layer, target, inserted) if holds_target else layer

    def call(layer: keras.Layer, *arguments: object, **options: object) -> object:
        output = layer(*arguments, **options)
        return inserted(output) if layer is target else output

    return keras.models.clone_model(_as_functional(model), clone_function=rebuild, call_function=call)


def has_graph(layer: object) -> bool:
    """Tell whether this is a Functional or a built Sequential model, whose layers can be connected anew."""
    return isinstance(layer, keras.Function) or (isinstance(layer, keras.Sequential) and hasattr(layer, "inputs"))


def _as_functional(model: keras.Model) -> keras.Model:
    """Turn a Sequential model into a Functional one, since `clone_model` lets us call only the layers of those."""
    if not isinstance(model, keras.Sequential):
        return model
    inputs = model.inputs[0] if len(model.inputs) == 1 else model.inputs
    outputs = model.outputs[0] if len(model.outputs) == 1 else model.outputs
    return keras.Model(inputs, outputs, name=model.name)


def _paths_and_layers(model: keras.Model) -> Iterator[tuple[str, keras.Layer]]:
    """Yield each layer of a model and of the models inside it, with a path such as "backbone/conv"."""
    for layer in model.layers:
        if not isinstance(layer, keras.layers.InputLayer):
            yield layer.name, layer
        if has_graph(layer):
            for path, inner_layer in _paths_and_layers(layer):
                yield f"{layer.name}/{path}", inner_layer
