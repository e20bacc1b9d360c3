"""Read the weights that Keras 1 or 2 saved, in either of their two layouts.

An `.h5` file has a list of weights for each of the model's layers. A `.keras` or `.weights.h5` file has a tree of
groups, with one for each layer at any depth.
"""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import keras
import numpy as np

from lrp._base.errors import Error
from lrp._base.private_api import all_layers
from lrp._io.models import keras1
from lrp._io.models.advice import REBUILD
from lrp._io.models.files import WEIGHTS, ModelFile
from lrp._io.models.hdf5 import open_hdf5
from lrp._io.models.tf_keras_copy import Foreign
from lrp._io.models.unpacking import unpacked

_GIVE_OWN_WEIGHTS = "Give the weights that were saved from this model."


@dataclass
class Keras2Structure:
    """A Keras2Structure records how a rebuilt model and the models inside it were made up in Keras 2.

    Weights are stored by the order and the classes of Keras 2's layers, which need not be those of Keras 3.
    """

    layers_of: dict[keras.Model, list[keras.Layer]] = field(default_factory=dict)  # in the file's order
    frozen: set[keras.Model] = field(default_factory=set)  # the models that were not trainable
    class_names: dict[keras.Layer, str] = field(default_factory=dict)  # as the file has them


def load_weights(model: keras.Model, file: ModelFile, structure: Keras2Structure) -> None:
    """Assign the stored weights to a model that was rebuilt from this file."""
    for layer in all_layers(model):
        activation = getattr(layer, "activation", None)
        if isinstance(activation, keras.layers.PReLU):
            activation(layer.output)  # Keras 3 would make its weights only in the first run

    with ExitStack() as stack:
        path = file.weights.path
        assets = None
        if file.weights.suffix == ".keras":
            folder = stack.enter_context(unpacked(file.weights))
            path = folder / WEIGHTS
            assets = folder / "assets"
        stored = stack.enter_context(open_hdf5(path, file.weights.trust))
        if file.weights.suffix == ".h5":
            _load_lists(model, stored.get("model_weights", stored), file, structure)
        else:
            _WeightTreeReader(structure, assets).load_model(model, _with_nested_groups(stored, stack))

    for layer in all_layers(model):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()


def _load_lists(model: keras.Model, stored: h5py.Group, file: ModelFile, structure: Keras2Structure) -> None:
    """Load the weights from an `.h5` file.

    Layers and lists are paired by their order, because their names differ if the model was built twice.
    """
    layers = [layer for layer in structure.layers_of[model] if layer.weights]
    all_groups = [stored[name] for name in _listed_names(stored, "layer_names")]
    groups = [group for group in all_groups if _listed_names(group, "weight_names")]
    if len(layers) != len(groups):
        raise Error(
            f"the model has {len(layers)} layers with weights, and there are {len(groups)}. {_GIVE_OWN_WEIGHTS}"
        )
    if _listed_names(stored.get("top_level_model_weights", stored), "weight_names"):
        raise Error(f"the model has weights outside its layers. {REBUILD}")

    # Early releases of Keras 2 also read the weights of Keras 1, whose files name no backend.
    may_be_from_keras1 = file.release < (2,) or (file.release < (2, 3) and not file.weights.backend)
    for layer, group in zip(layers, groups, strict=True):
        trainable, fixed = _variables_in_keras2_order(layer, structure)
        variables = trainable + fixed
        values = [np.asarray(group[name]) for name in _listed_names(group, "weight_names")]
        if may_be_from_keras1:
            keras1.translate_weights(values, variables, all_layers(layer))
        _assign(layer, variables, values)

    backend = _backend(file, groups)
    for layer in all_layers(model):
        if isinstance(layer, keras.layers.BatchNormalization) and file.release < (1, 0, 8):
            keras1.correct_variance(layer, file.release, backend)
        if backend == "theano":
            _convert_from_theano(layer)


def _backend(file: ModelFile, groups: list[h5py.Group]) -> str:
    """Return the backend on which the weights were trained. In Keras 1, only the names of the weights tell."""
    if file.weights.backend or not groups or file.release >= (2,):
        return file.weights.backend
    first_name = _listed_names(groups[0], "weight_names")[0]
    return "tensorflow" if ":" in first_name else "theano"  # TensorFlow's names end in ":0"


def _variables_in_keras2_order(
    layer: keras.Layer, structure: Keras2Structure
) -> tuple[list[keras.Variable], list[keras.Variable]]:
    """Return a layer's trainable variables and its other ones, each in the order of Keras 2."""
    if isinstance(layer, keras.layers.TimeDistributed):
        inner_layers = [layer.layer]
    elif layer in structure.layers_of:
        inner_layers = structure.layers_of[layer]
    elif layer.trainable:
        return layer.trainable_weights, layer.non_trainable_weights
    else:
        return [], layer.weights

    trainable = []
    fixed = []
    for inner in inner_layers:
        inner_trainable, inner_fixed = _variables_in_keras2_order(inner, structure)
        trainable += inner_trainable
        fixed += inner_fixed
    if layer in structure.frozen:
        return [], _without_repeats(trainable) + _without_repeats(fixed)
    return _without_repeats(trainable), _without_repeats(fixed)


def _without_repeats(variables: Iterable[keras.Variable]) -> list[keras.Variable]:
    return list({id(variable): variable for variable in variables}.values())


def _listed_names(group: h5py.Group, key: str) -> list[str]:
    """Return the names in an attribute of a group. Keras splits a long list over attributes that it numbers."""
    names = list(group.attrs.get(key, ()))
    part = 0
    while f"{key}{part}" in group.attrs:
        names += list(group.attrs[f"{key}{part}"])
        part += 1
    return [name.decode() if isinstance(name, bytes) else name for name in names]


def _convert_from_theano(layer: keras.Layer) -> None:
    """Flip a convolution's kernel, as Theano did, and refuse a layer that Theano padded by rules of its own."""
    window = getattr(layer, "kernel_size", None) or getattr(layer, "pool_size", None)
    if window is None:
        return
    convolves = isinstance(layer, keras.layers.Conv1D | keras.layers.Conv2D | keras.layers.Conv3D)
    is_centred = convolves and set(layer.strides) == {1} and all(side % 2 for side in window)
    if (layer.weights and not convolves) or (layer.padding == "same" and not is_centred):
        raise Error(
            f"layer '{layer.name}' ran on Theano, which pads or lays it out in another way. Port it to Keras 3."
        )
    if convolves:
        layer.kernel.assign(np.flip(layer.kernel, axis=tuple(range(len(window)))))


class _WeightTreeReader:
    """A _WeightTreeReader loads the weights and the vocabularies from a `.keras` or `.weights.h5` file."""

    def __init__(self, structure: Keras2Structure, assets: Path | None) -> None:
        self.structure = structure
        self.assets = assets  # the folder with the vocabularies, which only a `.keras` file has
        self._loaded: set[keras.Layer] = set()
        self._group_by_layer_name: dict[str, h5py.Group] = {}

    def load_model(self, model: keras.Model, root: h5py.Group) -> None:
        """Load all of a model's weights, and refuse a file that lacks any."""
        self._load_layer(model, root)
        for layer in all_layers(model):
            if _own_variables(layer) and layer not in self._loaded:
                raise Error(f"there are no weights for layer '{layer.name}'. {_GIVE_OWN_WEIGHTS}")

    def _load_layer(self, layer: keras.Layer, group: h5py.Group) -> None:
        """Load a layer from its group, which has its own weights under "vars"."""
        self._loaded.add(layer)
        self._group_by_layer_name[layer.name] = group
        own_values = group.get("vars", {})
        if hasattr(layer, "set_vocabulary"):
            layer.load_own_variables(own_values)
            self._load_vocabulary(layer, group)
        elif layer in self.structure.layers_of:
            layers_group = group.get("layers", group.get("_layer_checkpoint_dependencies", {}))
            self._load_list(self.structure.layers_of[layer], layers_group)
        elif not isinstance(layer, Foreign):
            values = [np.asarray(own_values[str(index)]) for index in range(len(own_values))]
            _assign(layer, _own_variables(layer), values)
            self._load_inner_layers(layer, group)

    def _load_inner_layers(self, layer: keras.Layer, group: h5py.Group) -> None:
        """Load the layers inside a layer, whose groups are named after the attributes that hold them."""
        for name in group:
            inner = getattr(layer, name, None)
            if isinstance(inner, keras.Layer):
                self._load_layer(inner, group[name])
            elif isinstance(inner, dict):
                self._load_list(list(inner.values()), group[name])
            elif isinstance(inner, list | tuple):
                self._load_list(list(inner), group[name])

    def _load_list(self, layers: list[keras.Layer], group: h5py.Group) -> None:
        """Load a list of layers, whose groups are named by class and numbered: dense, dense_1, conv2d and so on."""
        unused_groups: dict[str, list[h5py.Group]] = defaultdict(list)
        for name in sorted(group, key=lambda name: (len(name), name)):  # dense_2 before dense_10
            class_key = re.sub(r"_\d+$|_", "", name)
            unused_groups[class_key].append(group[name])

        class_keys = [self._class_key(layer) for layer in layers]
        layers_left = Counter(class_keys)
        for layer, class_key in zip(layers, class_keys, strict=True):
            # A layer that is used in two places is stored only in the first, which leaves too few groups here.
            has_too_few_groups = len(unused_groups[class_key]) < layers_left[class_key]
            if has_too_few_groups and layer.name in self._group_by_layer_name:
                self._load_layer(layer, self._group_by_layer_name[layer.name])
            elif unused_groups[class_key]:
                self._load_layer(layer, unused_groups[class_key].pop(0))
            layers_left[class_key] -= 1

        for class_key, spare in unused_groups.items():
            may_be_spare = "oplambda" in class_key or class_key == "inputlayer"  # which have no weights
            if spare and not may_be_spare:
                raise Error(f"the weights at {spare[0].name} belong to no layer. {_GIVE_OWN_WEIGHTS}")

    def _class_key(self, layer: keras.Layer) -> str:
        """Return the name of a layer's class in Keras 2, in lower case and without underscores."""
        class_name = self.structure.class_names.get(layer, type(layer).__name__)
        return class_name.lower().replace("_", "")

    def _load_vocabulary(self, layer: keras.Layer, group: h5py.Group) -> None:
        """Load a layer's vocabulary from the folder among the assets that has the same path as its group."""
        if self.assets is None:
            if not layer.get_config().get("vocabulary"):
                raise Error(
                    f"there is no vocabulary for layer '{layer.name}'. Give the .keras file of the whole model."
                )
            return
        folder = (self.assets / group.name.lstrip("/")).resolve()
        if not folder.is_relative_to(self.assets.resolve()):
            raise Error(f"the vocabulary of layer '{layer.name}' is outside the model's file. Save the model again.")
        layer.load_assets(str(folder))


def _with_nested_groups(stored: h5py.File, stack: ExitStack) -> h5py.Group:
    """Return the tree of groups, which is rebuilt in memory for a file from Windows.

    There, Keras 2 put a group's whole path into its name, with backslashes.
    """
    if not any("\\" in name for name in stored):
        return stored
    tree = stack.enter_context(h5py.File(io.BytesIO(), "w"))
    for name in stored:
        if "\\" in name:
            stored.copy(f"{name}/vars", tree.require_group(name.replace("\\", "/")))
    return tree


def _own_variables(layer: keras.Layer) -> list[keras.Variable]:
    """Return the variables of a layer that belong to none of the layers inside it."""
    inner_ids: set[int] = set()
    for inner in all_layers(layer)[1:]:
        inner_ids.update(map(id, inner.weights))
    return [variable for variable in layer.weights if id(variable) not in inner_ids]


def _assign(layer: keras.Layer, variables: list[keras.Variable], values: list[np.ndarray]) -> None:
    """Assign the values to the variables, and refuse them unless their number and shapes are right."""
    expected = [tuple(variable.shape) for variable in variables]
    found = [value.shape for value in values]
    if expected != found:
        raise Error(f"layer '{layer.name}' needs weights of shapes {expected}, but has {found}. {_GIVE_OWN_WEIGHTS}")
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
