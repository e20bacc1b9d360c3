"""Rebuilding a model of Keras 1 or 2, whose graphs Keras 3 reads only in part."""

from collections.abc import Iterator
from typing import Any, TypeGuard

import keras

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.private_api import safe_mode
from lrp._io.models import keras1
from lrp._io.models.files import ModelFile
from lrp._io.models.fixes import REBUILD
from lrp._io.models.keras2_layers import make_layer
from lrp._io.models.keras2_operations import OPERATION_LAYERS, Operation, make_operation
from lrp._io.models.keras2_weights import Weights
from lrp._io.models.masks import call_with_old_masks, check_inner_attention
from lrp._io.models.names import Names
from lrp._io.models.settings import decode

_MODELS = ("Sequential", "Functional", "Model")


def load_keras2(file: ModelFile, names: Names) -> keras.Model:
    builder = _Builder(file, names)
    config = decode(file.config)
    with safe_mode(not names.trust), keras.saving.custom_object_scope(names.custom_objects):
        model: keras.Model = builder.make(keras1.as_keras2(config) if file.release < (2,) else config)
    if model not in builder.weights.members or not model.built:
        raise Error(f"the file does not give the model's layers and input shape. {REBUILD}")
    if file.release < (2, 10):
        for layer in builder.weights.kinds:
            if isinstance(layer, keras.Layer) and layer not in builder.weights.members:
                check_inner_attention(layer)
    builder.weights.load(model)
    return model


class _Builder:
    def __init__(self, file: ModelFile, names: Names) -> None:
        self.file = file
        self.names = names
        self.weights = Weights(file)

    def make(self, entry: dict[str, Any]) -> keras.Layer | Operation:
        kind, config = entry["class_name"], entry["config"]
        if kind in OPERATION_LAYERS:
            return make_operation(config)
        if kind not in _MODELS:
            made = make_layer(entry, self.file, self.names, self.make)
        else:
            if isinstance(config, list):  # a Sequential model before Keras 2.2.3
                config = {"layers": config, "name": entry.get("name")}
            layers = [self.make(member) for member in config["layers"]]
            if kind == "Sequential":
                made = _sequential(config, layers)
            else:
                made = _functional(config, layers, self.file.release)
            self.weights.members[made] = [layer for layer in layers if isinstance(layer, keras.Layer)]
            if not config.get("trainable", True):
                self.weights.frozen.add(made)
        self.weights.kinds[made] = kind
        return made


def _sequential(config: dict[str, Any], layers: list[keras.Layer | Operation]) -> keras.Model:
    first = config["layers"][0]["config"]
    shape = _input_shape(config["layers"][0]) or config.get("build_input_shape")
    if shape and not isinstance(layers[0], keras.layers.InputLayer):
        dtype = first.get("dtype") if isinstance(first.get("dtype"), str) else None
        layers = [keras.Input(batch_shape=shape, dtype=dtype), *layers]
    return keras.Sequential(layers, name=config.get("name"))


def _input_shape(entry: dict[str, Any]) -> list[int | None] | None:
    config = entry["config"]
    if entry["class_name"] in _MODELS:
        return _input_shape((config if isinstance(config, list) else config["layers"])[0])
    return config.get("batch_input_shape")


def _functional(config: dict[str, Any], layers: list[keras.Layer | Operation], release: tuple[int, ...]) -> keras.Model:
    entries = {entry["name"]: entry for entry in config["layers"]}
    named: dict[str, keras.Layer] = dict(zip(entries, layers, strict=True))
    # The calls of a nested model are numbered from 0 or from 1, depending on how it was built.
    first_call: dict[str, int] = {}
    nodes = {name: entry["inbound_nodes"] for name, entry in entries.items()}
    for name, call, *_ in _references([nodes, config["output_layers"]]):
        first_call[name] = min(call, first_call.get(name, call))

    made = {(name, 0): [named[name].output] for name in entries if entries[name]["class_name"] == "InputLayer"}
    waiting = {(name, call): node for name in nodes for call, node in enumerate(nodes[name], first_call.get(name, 0))}

    def resolve(structure: object) -> Nest:
        if _is_reference(structure):
            name, call, output = structure[:3]
            return output if name == "_CONSTANT_VALUE" else made[name, call][output]
        if isinstance(structure, dict):
            return {key: resolve(value) for key, value in structure.items()}
        return type(structure)(map(resolve, structure)) if isinstance(structure, list | tuple) else structure

    while waiting:
        before = len(waiting)
        for (name, call), node in list(waiting.items()):
            if all(source == "_CONSTANT_VALUE" or (source, at) in made for source, at, *_ in _references(node)):
                first = next(_references(node))
                options = resolve(first[3]) if len(first) > 3 else {}
                made[name, call] = keras.tree.flatten(_call(named[name], resolve(_alone(node)), options, release))
                del waiting[name, call]
        if len(waiting) == before:
            raise Error(f"the inputs of layer '{next(iter(waiting))[0]}' are missing. Save the model again.")
    inputs, outputs = (_alone(resolve(config[side])) for side in ("input_layers", "output_layers"))
    return keras.Model(inputs, outputs, name=config.get("name"))


def _call(layer: keras.Layer | Operation, inputs: Nest, options: dict[str, object], release: tuple[int, ...]) -> Nest:
    options = {key: value for key, value in options.items() if value is not None}
    if isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional) and isinstance(inputs, list):
        inputs, options["initial_state"] = inputs[0], inputs[1:]
    return call_with_old_masks(layer, inputs, options, release)


def _alone(structure: Nest) -> Nest:
    return structure[0] if isinstance(structure, list) and len(structure) == 1 else structure


def _is_reference(item: object) -> TypeGuard[list]:
    """Whether this is [layer's name, call, output], perhaps followed by the options of the call that reads it."""
    return isinstance(item, list) and len(item) in (3, 4) and isinstance(item[0], str) and isinstance(item[1], int)


def _references(structure: object) -> Iterator[list]:
    if _is_reference(structure):
        yield structure
        yield from _references(structure[3:])
    elif isinstance(structure, dict | list | tuple):
        for item in structure.values() if isinstance(structure, dict) else structure:
            yield from _references(item)
