"""Adapt the config from another release of Keras 3, so that the installed one makes layers that compute the same."""

import inspect

import keras

from lrp._base.errors import Error
from lrp._io.models import masks
from lrp._io.models.advice import NAME_THE_RELEASE
from lrp._io.models.allow_list import AllowList, function_entry
from lrp._io.models.bytecode import stored_function
from lrp._io.models.config import ConfigEntry, decode
from lrp._io.models.files import UNKNOWN_KERAS3, ModelFile
from lrp._io.models.settings import as_resizing, with_same_attention_axes

# Settings that only some releases take, with the value at which they change nothing.
_NEUTRAL_VALUES = {
    "quantization_config": None,
    "salt": None,
    "sliding_window": None,
    "optional": False,
    "use_gate": False,
    "oov_method": "floormod",
}
_TRAINING_ONLY = ("value_range", "renorm", "renorm_clipping", "renorm_momentum", "input_axes", "output_axes")


class ConfigAdapter:
    """A ConfigAdapter rewrites one file's config, and collects the custom objects that the new config needs."""

    def __init__(self, file: ModelFile, allow_list: AllowList, has_masks: bool) -> None:
        self.file = file
        self.allow_list = allow_list
        self.has_masks = has_masks  # whether layers are to be replaced by their variants from `masks`
        self.added_objects: dict[str, object] = {}

    def adapt(self, part: object, layer_name: str = "model", setting: str = "function") -> object:
        """Return an adapted copy of a part of the config, which lies in this setting of the layer of this name."""
        if isinstance(part, list):
            return [self.adapt(item, layer_name, setting) for item in part]
        if not isinstance(part, dict):
            return part
        match part:
            case {"class_name": "__lambda__", "config": {"value": stored}}:
                return self._add_function(decode(stored), layer_name, setting)
            case {"class_name": "__lambda__", "config": dict(stored)}:
                bytecode = decode([stored["code"], stored["defaults"], stored["closure"]])
                return self._add_function(bytecode, layer_name, setting)
            case {"class_name": str(), "config": dict(settings)}:
                layer_name = str(settings.get("name", layer_name))
                # The loss is restored later, and nothing else that a model was compiled with is needed.
                needed = {key: value for key, value in part.items() if key != "compile_config"}
                return self._adapt_entry({key: self.adapt(value, layer_name, key) for key, value in needed.items()})
        return {key: self.adapt(value, layer_name, key) for key, value in part.items()}

    def _add_function(self, bytecode: list, layer_name: str, setting: str) -> ConfigEntry:
        """Make a custom object of a function that is stored as bytecode, and return an entry that names it."""
        key = f"stored function {len(self.added_objects)}"
        self.added_objects[key] = stored_function(bytecode, self.allow_list, layer_name, setting)
        return function_entry(module=None, name=key)

    def _adapt_entry(self, entry: ConfigEntry) -> ConfigEntry:
        """Adapt an entry whose inner parts have been adapted already."""
        release = self.file.release
        if entry["class_name"] == "OrthogonalInitializer":
            return entry | {"class_name": "Orthogonal"}
        registered_name, entry_class = self.allow_list.find_class(entry)
        entry["config"] = with_same_attention_axes(entry_class, entry["config"], self.file)
        if registered_name or not _is_layer_or_initializer(entry_class):
            return entry

        if release < (3, 11):
            _unwrap_single_output(entry["config"])
        if entry_class is keras.layers.Lambda:
            return self._adapt_lambda(entry)
        if entry_class is keras.layers.RandomCrop and release < (3, 8):
            _check_crop(entry["config"]["name"], release)
            entry_class = keras.layers.Resizing
            entry |= {"class_name": "Resizing", "config": as_resizing(entry["config"])}

        is_in_keras_layers = getattr(keras.layers, entry_class.__name__, None) is entry_class
        if not is_in_keras_layers and not issubclass(entry_class, keras.Initializer):
            return entry
        if release < (3, 16) and _trains_by_default(entry_class):
            # Augmentation noted its default in each call, which no longer gives way to `model(x, training=False)`.
            for node in entry.get("inbound_nodes", ()):
                node["kwargs"].pop("training", None)
        entry["config"] = _without_needless_settings(entry["config"], entry_class)
        return _with_old_masks(entry, entry_class, release) if self.has_masks else entry

    def _adapt_lambda(self, entry: ConfigEntry) -> ConfigEntry:
        settings = entry["config"]
        if isinstance(settings["function"], list):  # as Keras 2 stored bytecode, which Keras 3 reads too
            settings["function"] = self._add_function(settings["function"], settings["name"], setting="function")
        if not isinstance(settings.get("mask"), dict):
            return entry
        key = "Lambda with a mask"
        self.added_objects[key] = _LambdaWithMask
        return entry | {"module": None, "class_name": key, "registered_name": key}


class _LambdaWithMask:
    """A _LambdaWithMask builds a `Lambda` with its `mask` function, which Keras saves but does not load."""

    @classmethod
    def from_config(cls, config: dict[str, object]) -> keras.Layer:
        layer = keras.layers.Lambda.from_config(config | {"mask": None})
        layer.mask = keras.saving.deserialize_keras_object(config["mask"])
        layer.supports_masking = True
        return layer


def _is_layer_or_initializer(candidate: object) -> bool:
    return inspect.isclass(candidate) and issubclass(candidate, keras.Layer | keras.Initializer)


def _unwrap_single_output(settings: dict[str, object]) -> None:
    """Take a model's only output out of its list.

    Up to 3.10, Keras stored it in a list, which later releases hand to the next layer as such.
    """
    match settings:
        case {"output_layers": [[str(), int(), int()] as output]}:
            settings["output_layers"] = output


def _check_crop(layer_name: str, release: tuple[int, ...]) -> None:
    """Refuse a `RandomCrop` from before Keras 3.8, unless it is known to have resized its input at inference."""
    if release == UNKNOWN_KERAS3:
        raise Error(f"releases differ in what the RandomCrop '{layer_name}' does. {NAME_THE_RELEASE}")
    if release >= (3, 6):
        raise Error(f"layer '{layer_name}' is a RandomCrop, which no longer does what it did. Take it out.")


def _trains_by_default(entry_class: type) -> bool:
    """Tell whether this is a layer whose `call` has `training=True`, as those for augmentation do."""
    if not hasattr(entry_class, "call"):
        return False
    training = inspect.signature(entry_class.call).parameters.get("training")
    return training is not None and training.default is True


def _without_needless_settings(settings: dict[str, object], entry_class: type) -> dict[str, object]:
    """Drop the settings that the installed class does not name, and that have no effect on a trained model."""
    parameters = inspect.signature(entry_class).parameters
    kept = {key: value for key, value in settings.items() if key in parameters or not _has_no_effect(key, value)}
    if kept.get("score_mode") == "dot":  # the default, which Keras's reader of .h5 files takes for a function
        del kept["score_mode"]
    return kept


def _has_no_effect(key: str, value: object) -> bool:
    return key in _TRAINING_ONLY or (key in _NEUTRAL_VALUES and value == _NEUTRAL_VALUES[key])


def _with_old_masks(entry: ConfigEntry, layer_class: type, release: tuple[int, ...]) -> ConfigEntry:
    """Return the entry of the layer's variant that treats masks as that release did, if it needs one."""
    settings = entry["config"]
    recurrent_settings = settings["layer"]["config"] if layer_class is keras.layers.Bidirectional else settings
    variant = masks.find_variant(layer_class, recurrent_settings.get("return_sequences", True), release)
    if variant is None:
        return entry
    name = keras.saving.get_registered_name(variant.layer_class)
    return entry | {"class_name": name, "registered_name": name, "config": settings | variant.settings}
