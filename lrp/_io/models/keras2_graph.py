"""Connect the layers of a functional model of Keras 1 or 2.

A layer can be called several times. Its entry lists the inputs of each call under "inbound_nodes", as references of the
form [layer's name, number of the call, number of the output]. A reference may have a fourth item: the keyword arguments
of the call that reads it.
"""

from collections.abc import Iterator
from typing import TypeGuard

import keras

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._io.models.config import ConfigEntry
from lrp._io.models.keras2_operations import TensorFunction
from lrp._io.models.masks import call_with_old_masks

# A reference with this in the place of a layer's name has a value in the place of the output's number.
_CONSTANT = "_CONSTANT_VALUE"

# The outputs of the calls that have been made, by the layer's name and the call's number.
_CallOutputs = dict[tuple[str, int], list[keras.KerasTensor]]


def connect_layers(
    model: ConfigEntry, layers: list[keras.Layer | TensorFunction], release: tuple[int, ...]
) -> keras.Model:
    """Call the layers as the model's entry says, and return the model. `layers` are in the entry's order."""
    settings = model["config"]
    entry_by_name = {entry["name"]: entry for entry in settings["layers"]}
    layer_by_name: dict[str, keras.Layer] = dict(zip(entry_by_name, layers, strict=True))
    waiting = _number_calls(entry_by_name, settings["output_layers"])
    outputs: _CallOutputs = {}
    for name, entry in entry_by_name.items():
        if entry["class_name"] == "InputLayer":
            outputs[name, 0] = [layer_by_name[name].output]

    # The file lists the calls by layer, so a call of a shared layer may have to wait for a later round.
    while waiting:
        waiting_before = len(waiting)
        for (name, call), node in list(waiting.items()):
            if _has_its_inputs(node, outputs):
                outputs[name, call] = _call_layer(layer_by_name[name], node, outputs, release)
                del waiting[name, call]
        if len(waiting) == waiting_before:
            name, _ = next(iter(waiting))
            raise Error(f"the inputs of layer '{name}' are missing. Save the model again.")

    model_inputs = _unwrap_single(_resolve(settings["input_layers"], outputs))
    model_outputs = _unwrap_single(_resolve(settings["output_layers"], outputs))
    return keras.Model(model_inputs, model_outputs, name=settings.get("name"))


def _number_calls(entry_by_name: dict[str, ConfigEntry], output_layers: object) -> dict[tuple[str, int], object]:
    """Return the inbound node of each call, by the layer's name and the number that references give to that call."""
    nodes_by_name = {name: entry["inbound_nodes"] for name, entry in entry_by_name.items()}
    # The calls of a nested model are numbered from 0 or from 1, depending on how it was built.
    first_call: dict[str, int] = {}
    for name, call, *_ in _references([nodes_by_name, output_layers]):
        first_call[name] = min(call, first_call.get(name, call))

    calls = {}
    for name, nodes in nodes_by_name.items():
        for call, node in enumerate(nodes, start=first_call.get(name, 0)):
            calls[name, call] = node
    return calls


def _has_its_inputs(node: object, outputs: _CallOutputs) -> bool:
    return all(name == _CONSTANT or (name, call) in outputs for name, call, *_ in _references(node))


def _call_layer(
    layer: keras.Layer | TensorFunction, node: object, outputs: _CallOutputs, release: tuple[int, ...]
) -> list[keras.KerasTensor]:
    """Call a layer with the inputs and the keyword arguments of one inbound node, and return its outputs."""
    first_reference = next(_references(node))
    stored_options = first_reference[3] if len(first_reference) > 3 else {}
    options = {key: value for key, value in _resolve(stored_options, outputs).items() if value is not None}
    inputs = _resolve(_unwrap_single(node), outputs)
    if isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional) and isinstance(inputs, list):
        options["initial_state"] = inputs[1:]
        inputs = inputs[0]
    return keras.tree.flatten(call_with_old_masks(layer, inputs, options, release))


def _resolve(structure: object, outputs: _CallOutputs) -> Nest:
    """Return a copy of the structure in which each reference is replaced by its tensor or its constant."""
    if _is_reference(structure):
        name, call, output = structure[:3]
        return output if name == _CONSTANT else outputs[name, call][output]
    if isinstance(structure, dict):
        return {key: _resolve(value, outputs) for key, value in structure.items()}
    if isinstance(structure, list | tuple):
        return type(structure)(_resolve(item, outputs) for item in structure)
    return structure


def _unwrap_single(structure: Nest) -> Nest:
    """Return the only item of a list of one, and anything else as it is."""
    return structure[0] if isinstance(structure, list) and len(structure) == 1 else structure


def _is_reference(item: object) -> TypeGuard[list]:
    return isinstance(item, list) and len(item) in (3, 4) and isinstance(item[0], str) and isinstance(item[1], int)


def _references(structure: object) -> Iterator[list]:
    """Yield the references in a structure, also those among keyword arguments."""
    if _is_reference(structure):
        yield structure
        yield from _references(structure[3:])
    elif isinstance(structure, dict):
        yield from _references(tuple(structure.values()))
    elif isinstance(structure, list | tuple):
        for item in structure:
            yield from _references(item)
