"""Reading the weights that Keras 1 or 2 saved, in either of their two layouts."""

import io
import re
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

import h5py
import keras
import numpy as np

from lrp._base.errors import Error
from lrp._base.private_api import all_layers
from lrp._io.models import keras1
from lrp._io.models.files import WEIGHTS, ModelFile
from lrp._io.models.fixes import REBUILD
from lrp._io.models.foreign import Foreign
from lrp._io.models.hdf5 import open_hdf5
from lrp._io.models.unpacking import unpacked

_MISFIT = "Give the weights that were saved from this model."


class Weights:
    """They are stored by the order and the classes of Keras 2's layers, which need not be those of Keras 3."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.members: dict[keras.Model, list[keras.Layer]] = {}
        self.frozen: set[keras.Model] = set()
        self.kinds: dict[keras.Layer, str] = {}
        self._loaded: set[keras.Layer] = set()
        self._by_name: dict[str, h5py.Group] = {}

    def load(self, model: keras.Model) -> None:
        for layer in all_layers(model):
            if isinstance(activation := getattr(layer, "activation", None), keras.layers.PReLU):
                activation(layer.output)  # Keras 3 would make its weights only in the first run
        file = self.file.weights
        with ExitStack() as stack:
            path = stack.enter_context(unpacked(file)) / WEIGHTS if file.suffix == ".keras" else file.path
            stored = stack.enter_context(open_hdf5(path, file.trust))
            if file.suffix == ".h5":
                self._from_lists(model, stored.get("model_weights", stored))
            else:
                assets = path.with_name("assets") if file.suffix == ".keras" else None
                self._from_tree(model, _with_slashes(stored, stack), assets)
                if missing := [layer for layer in all_layers(model) if _own(layer) and layer not in self._loaded]:
                    raise Error(f"there are no weights for layer '{missing[0].name}'. {_MISFIT}")
        for layer in all_layers(model):
            if isinstance(layer, keras.layers.Normalization):
                layer.finalize_state()

    def _from_lists(self, model: keras.Model, stored: h5py.Group) -> None:
        """A list for each of the model's layers. Their names differ if the model was built twice."""
        layers = [layer for layer in self.members[model] if layer.weights]
        groups = [stored[name] for name in _names(stored, "layer_names") if _names(stored[name], "weight_names")]
        if len(layers) != len(groups):
            raise Error(f"the model has {len(layers)} layers with weights, and there are {len(groups)}. {_MISFIT}")
        if _names(stored.get("top_level_model_weights", stored), "weight_names"):
            raise Error(f"the model has weights outside its layers. {REBUILD}")
        backend = self.file.weights.backend
        if groups and not backend and self.file.release < (2,):  # TensorFlow's names end in ":0"
            backend = "tensorflow" if ":" in _names(groups[0], "weight_names")[0] else "theano"
        for layer, group in zip(layers, groups, strict=True):
            trainable, fixed = self._in_order(layer)
            variables, values = trainable + fixed, [np.asarray(group[name]) for name in _names(group, "weight_names")]
            if self.file.release < (2,) or not self.file.weights.backend and self.file.release < (2, 3):
                keras1.modern_values(values, variables, all_layers(layer))
            _assign(layer, variables, values)
        for layer in all_layers(model):
            if isinstance(layer, keras.layers.BatchNormalization) and self.file.release < (1, 0, 8):
                keras1.modern_variance(layer, self.file.release, backend)
        if backend == "theano":
            for layer in all_layers(model):
                _from_theano(layer)

    def _in_order(self, layer: keras.Layer) -> tuple[list[keras.Variable], list[keras.Variable]]:
        """The trainable and the other weights, each in the order of Keras 2."""
        if isinstance(layer, keras.layers.TimeDistributed):
            parts = [layer.layer]
        elif layer in self.members:
            parts = self.members[layer]
        else:
            return (layer.trainable_weights, layer.non_trainable_weights) if layer.trainable else ([], layer.weights)
        groups = [self._in_order(part) for part in parts]
        trainable, fixed = (list({id(w): w for group in groups for w in group[side]}.values()) for side in (0, 1))
        return ([], trainable + fixed) if layer in self.frozen else (trainable, fixed)

    def _from_tree(self, layer: keras.Layer, group: h5py.Group, assets: Path | None) -> None:
        """A group for each layer, in which the layers inside it go by their attributes' names."""
        self._loaded.add(layer)
        self._by_name[layer.name], own = group, group.get("vars", {})
        if hasattr(layer, "set_vocabulary"):
            layer.load_own_variables(own)
            _load_vocabulary(layer, assets, group.name)
        elif layer in self.members:
            self._from_list(
                self.members[layer], group.get("layers", group.get("_layer_checkpoint_dependencies", {})), assets
            )
        elif not isinstance(layer, Foreign):
            _assign(layer, _own(layer), [np.asarray(own[str(at)]) for at in range(len(own))])
            for name in group:
                inner = getattr(layer, name, None)
                if isinstance(inner, keras.Layer):
                    self._from_tree(inner, group[name], assets)
                elif isinstance(inner, list | tuple | dict):
                    self._from_list(list(inner.values() if isinstance(inner, dict) else inner), group[name], assets)

    def _from_list(self, layers: list[keras.Layer], group: h5py.Group, assets: Path | None) -> None:
        """Its groups are named by class, and numbered. A layer that is used in two places is stored in the first."""
        groups: dict[str, list[h5py.Group]] = defaultdict(list)
        for name in sorted(group, key=lambda name: (len(name), name)):
            groups[re.sub(r"_\d+$|_", "", name)].append(group[name])
        kinds = [self.kinds.get(layer, type(layer).__name__).lower().replace("_", "") for layer in layers]
        left = Counter(kinds)
        for layer, kind in zip(layers, kinds, strict=True):
            if len(groups[kind]) < left[kind] and layer.name in self._by_name:
                self._from_tree(layer, self._by_name[layer.name], assets)
            elif groups[kind]:
                self._from_tree(layer, groups[kind].pop(0), assets)
            left[kind] -= 1
        if spare := [
            each.name
            for kind, found in groups.items()
            for each in found
            if "oplambda" not in kind and kind != "inputlayer"
        ]:
            raise Error(f"the weights at {spare[0]} belong to no layer. {_MISFIT}")


def _load_vocabulary(layer: keras.Layer, assets: Path | None, place: str) -> None:
    if assets is None:
        if not layer.get_config().get("vocabulary"):
            raise Error(f"there is no vocabulary for layer '{layer.name}'. Give the .keras file of the whole model.")
        return
    folder = (assets / place.lstrip("/")).resolve()
    if not folder.is_relative_to(assets.resolve()):
        raise Error(f"the vocabulary of layer '{layer.name}' is outside the model's file. Save the model again.")
    layer.load_assets(str(folder))


def _with_slashes(stored: h5py.File, stack: ExitStack) -> h5py.Group:
    """On Windows, Keras 2 put a group's whole path into its name."""
    if not any("\\" in name for name in stored):
        return stored
    tree = stack.enter_context(h5py.File(io.BytesIO(), "w"))
    for name in stored:
        if "\\" in name:
            stored.copy(f"{name}/vars", tree.require_group(name.replace("\\", "/")))
    return tree


def _names(group: h5py.Group, key: str) -> list[str]:
    names, part = list(group.attrs.get(key, ())), 0
    while f"{key}{part}" in group.attrs:  # long lists are split
        names += list(group.attrs[f"{key}{part}"])
        part += 1
    return [name.decode() if isinstance(name, bytes) else name for name in names]


def _own(layer: keras.Layer) -> list[keras.Variable]:
    inner = {id(weight) for each in all_layers(layer)[1:] for weight in each.weights}
    return [weight for weight in layer.weights if id(weight) not in inner]


def _assign(layer: keras.Layer, variables: list[keras.Variable], values: list[np.ndarray]) -> None:
    expected, found = [tuple(variable.shape) for variable in variables], [value.shape for value in values]
    if expected != found:
        raise Error(f"layer '{layer.name}' needs weights of shapes {expected}, but has {found}. {_MISFIT}")
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def _from_theano(layer: keras.Layer) -> None:
    """Theano flips a convolution's kernel, and pads by rules of its own."""
    window = getattr(layer, "kernel_size", None) or getattr(layer, "pool_size", None)
    if window is None:
        return
    convolves = isinstance(layer, keras.layers.Conv1D | keras.layers.Conv2D | keras.layers.Conv3D)
    centred = convolves and set(layer.strides) == {1} and all(side % 2 for side in window)
    if (layer.weights and not convolves) or (layer.padding == "same" and not centred):
        raise Error(
            f"layer '{layer.name}' ran on Theano, which pads or lays it out in another way. Port it to Keras 3."
        )
    if convolves:
        layer.kernel.assign(np.flip(layer.kernel, tuple(range(len(window)))))
