"""Loading a file from any release of Keras 3, which may have other settings and layers than the installed one.

Keras never reads the file's own description of the model. It gets a copy that has been adapted and checked.
"""

import inspect
import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import keras

from lrp._base.errors import Error
from lrp._base.private_api import safe_mode
from lrp._io.models import masks
from lrp._io.models.bytecode import stored_function
from lrp._io.models.files import WEIGHTS, ModelFile
from lrp._io.models.fixes import NAME_THE_RELEASE
from lrp._io.models.keras1 import entries
from lrp._io.models.names import Entry, Names
from lrp._io.models.settings import as_resizing, decode, with_same_attention_axes
from lrp._io.models.unpacking import unpacked

# Settings that only some releases take, with the value at which they change nothing.
_IDLE = {
    **dict.fromkeys(("quantization_config", "salt", "sliding_window"), None),
    **dict.fromkeys(("optional", "use_gate"), False),
    "oov_method": "floormod",
}
_TRAINING_ONLY = ("value_range", "renorm", "renorm_clipping", "renorm_momentum", "input_axes", "output_axes")


def load_keras3(file: ModelFile, names: Names) -> object:
    model = _built(file, names, has_masks=False)
    if not isinstance(model, keras.Model):
        return model
    if masks.needs_variants(model, file.release):
        # Only the built model tells whether it has masks, and its graph has noted by then where they go.
        model = _built(file, names, has_masks=True)
    if file.release == (3,):
        masks.check_masks_of_unknown_release(model)
    elif file.release < (3, 16):
        masks.hand_on_masks(model)  # also in the user's own subclasses, which have no variant
    if (3, 0) < file.release < (3, 4):
        masks.check_masks_of_lists(model, _custom_layers_that_take_lists(file.config))
    if file.other_weights:
        _load_weights(model, file.other_weights)
    return model


def _built(file: ModelFile, names: Names, has_masks: bool) -> Any:
    adapter = _Adapter(file, names, has_masks)
    config = adapter.adapted(file.config)
    names = replace(names, custom_objects=names.custom_objects | adapter.made)
    config = names.checked(config)
    options = {"custom_objects": names.custom_objects, "safe_mode": not names.trust}
    if file.suffix == ".json":
        return keras.saving.deserialize_keras_object(config, **options)
    if file.suffix == ".h5":
        with tempfile.TemporaryDirectory() as name:
            path = shutil.copyfile(file.path, Path(name, "model.h5"))
            with h5py.File(path, "r+") as copy:
                copy.attrs["model_config"] = json.dumps(config)
            with safe_mode(not names.trust):  # Keras 3.10 ignores the argument for this format
                return keras.saving.load_model(path, compile=False, **options)
    with unpacked(file) as folder:
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "metadata.json").write_text(json.dumps({"keras_version": file.version}))
        return keras.saving.load_model(folder, compile=False, **options)


def _load_weights(model: keras.Model, file: ModelFile) -> None:
    if file.suffix == ".keras":
        with unpacked(file) as folder:
            model.load_weights(folder / WEIGHTS)
        return
    with tempfile.TemporaryDirectory() as name:  # Keras goes by the file's name, and not by its content
        model.load_weights(shutil.copyfile(file.path, Path(name, "model" + file.suffix)))


class _Adapter:
    """Rewrites a description so that the installed Keras makes the layers that the file's release made."""

    def __init__(self, file: ModelFile, names: Names, has_masks: bool) -> None:
        self.file = file
        self.names = names
        self.has_masks = has_masks
        self.made: dict[str, object] = {}  # the custom objects that the new description needs

    def adapted(self, part: Any, layer: str = "model", setting: str = "function") -> Any:
        """`part` is in this setting of the layer of this name."""
        if isinstance(part, list):
            return [self.adapted(item, layer, setting) for item in part]
        if not isinstance(part, dict):
            return part
        match part:
            case {"class_name": "__lambda__", "config": {"value": stored}}:
                return self._function(decode(stored), layer, setting)
            case {"class_name": "__lambda__", "config": dict(stored)}:
                return self._function(decode([stored["code"], stored["defaults"], stored["closure"]]), layer, setting)
            case {"class_name": str(), "config": dict(settings)}:
                layer = str(settings.get("name", layer))
                # The loss is restored later, and nothing else that a model was compiled with is needed.
                entry = {key: self.adapted(value, layer, key) for key, value in part.items() if key != "compile_config"}
                return self._entry(entry)
        return {key: self.adapted(value, layer, key) for key, value in part.items()}

    def _function(self, stored: list[Any], layer: str, setting: str) -> Entry:
        key = f"stored function {len(self.made)}"
        self.made[key] = stored_function(stored, self.names, layer, setting)
        return {"module": None, "class_name": "function", "config": key, "registered_name": key}

    def _entry(self, entry: Entry) -> Entry:
        if entry["class_name"] == "OrthogonalInitializer":
            return entry | {"class_name": "Orthogonal"}
        registered_name, kind = self.names.find_class(entry)
        entry["config"] = with_same_attention_axes(kind, entry["config"], self.file)
        if registered_name or not inspect.isclass(kind) or not issubclass(kind, keras.Layer | keras.Initializer):
            return entry
        if self.file.release < (3, 11):
            _unwrap_lone_output(entry["config"])
        if kind is keras.layers.Lambda:
            return self._lambda(entry)
        if kind is keras.layers.RandomCrop and self.file.release < (3, 8):
            _check_crop(entry["config"]["name"], self.file.release)
            kind = keras.layers.Resizing
            entry |= {"class_name": "Resizing", "config": as_resizing(entry["config"])}
        if getattr(keras.layers, kind.__name__, None) is not kind and not issubclass(kind, keras.Initializer):
            return entry
        if hasattr(kind, "call") and self.file.release < (3, 16):
            # Augmentation noted its default in each call, which no longer gives way to `model(x, training=False)`.
            default = getattr(inspect.signature(kind.call).parameters.get("training"), "default", None)
            for node in entry.get("inbound_nodes", ()) if default is True else ():
                node["kwargs"].pop("training", None)
        taken = inspect.signature(kind).parameters
        settings = {key: value for key, value in entry["config"].items() if key in taken or not _is_idle(key, value)}
        if settings.get("score_mode") == "dot":  # the default, which Keras's reader of .h5 files takes for a function
            del settings["score_mode"]
        entry |= {"config": settings}
        return _with_old_masks(entry, kind, self.file.release) if self.has_masks else entry

    def _lambda(self, entry: Entry) -> Entry:
        settings = entry["config"]
        if isinstance(settings["function"], list):  # as Keras 2 stored bytecode, which Keras 3 reads too
            settings["function"] = self._function(settings["function"], settings["name"], "function")
        if not isinstance(settings.get("mask"), dict):
            return entry
        self.made["Lambda with a mask"] = _LambdaWithMask
        return entry | {"module": None, "class_name": "Lambda with a mask", "registered_name": "Lambda with a mask"}


class _LambdaWithMask:
    """Builds a `Lambda` with its `mask` function, which Keras saves but does not load."""

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> keras.Layer:
        layer = keras.layers.Lambda.from_config(config | {"mask": None})
        layer.mask = keras.saving.deserialize_keras_object(config["mask"])
        layer.supports_masking = True
        return layer


def _check_crop(name: str, release: tuple[int, ...]) -> None:
    if release == (3,):
        raise Error(f"releases differ in what the RandomCrop '{name}' does. {NAME_THE_RELEASE}")
    if release >= (3, 6):
        raise Error(f"layer '{name}' is a RandomCrop, which no longer does what it did. Take it out.")


def _with_old_masks(entry: Entry, kind: type, release: tuple[int, ...]) -> Entry:
    settings = entry["config"]
    recurrent = settings["layer"]["config"] if kind is keras.layers.Bidirectional else settings
    found = masks.variant(kind, recurrent.get("return_sequences", True), release)
    if found is None:
        return entry
    variant, further_settings = found
    name = keras.saving.get_registered_name(variant)
    return entry | {"class_name": name, "registered_name": name, "config": settings | further_settings}


def _custom_layers_that_take_lists(config: Entry) -> set[str]:
    names = set()
    for entry in entries(config):
        match entry:
            case {"class_name": str(kind), "name": str(name), "inbound_nodes": [{"args": [list(), *_]}, *_]}:
                if not hasattr(keras.layers, kind) and kind not in ("Functional", "Sequential"):
                    names.add(name)
    return names


def _unwrap_lone_output(settings: dict[str, Any]) -> None:
    """Up to 3.10, Keras stored a model's only output as a list, which later releases hand to the next layer as such."""
    match settings:
        case {"output_layers": [[str(), int(), int()] as output]}:
            settings["output_layers"] = output


def _is_idle(key: str, value: object) -> bool:
    return key in _TRAINING_ONLY or (key, value) in _IDLE.items()
