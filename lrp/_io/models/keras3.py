"""Load a file from any release of Keras 3, which may have other settings and layers than the installed one.

Keras never reads the file's own config. It gets a copy that has been adapted and checked.
"""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import h5py
import keras

from lrp._base.private_api import safe_mode
from lrp._io.models import masks
from lrp._io.models.allow_list import AllowList
from lrp._io.models.config import ConfigEntry, entries
from lrp._io.models.files import UNKNOWN_KERAS3, WEIGHTS, ModelFile
from lrp._io.models.keras3_config import ConfigAdapter
from lrp._io.models.unpacking import unpacked


def load_keras3(file: ModelFile, allow_list: AllowList) -> object:
    """Load what a file of Keras 3 holds. That need not be a model, which is for the caller to check."""
    model: keras.Model = _build(file, allow_list, has_masks=False)
    if not isinstance(model, keras.Model):
        return model
    if masks.needs_variants(model, file.release):
        # Only the built model tells whether it has masks, and its graph has noted by then where they go.
        model = _build(file, allow_list, has_masks=True)
    if file.release == UNKNOWN_KERAS3:
        masks.check_masks_of_unknown_release(model)
    elif file.release < (3, 16):
        masks.hand_on_masks(model)  # also in the user's own subclasses, which have no variant
    if (3, 0) < file.release < (3, 4):
        masks.check_masks_of_lists(model, _custom_layers_that_take_lists(file.config))
    if file.other_weights:
        _load_weights(model, file.other_weights)
    return model


def _build(file: ModelFile, allow_list: AllowList, has_masks: bool) -> object:
    """Adapt and check the file's config, and let Keras load a copy of the file that has the new config."""
    adapter = ConfigAdapter(file, allow_list, has_masks)
    adapted = adapter.adapt(file.config)
    allow_list = replace(allow_list, custom_objects=allow_list.custom_objects | adapter.added_objects)
    config = allow_list.checked(adapted)

    options = {"custom_objects": allow_list.custom_objects, "safe_mode": not allow_list.trust}
    if file.suffix == ".json":
        return keras.saving.deserialize_keras_object(config, **options)
    if file.suffix == ".h5":
        with tempfile.TemporaryDirectory() as temporary:
            path = shutil.copyfile(file.path, Path(temporary, "model.h5"))
            with h5py.File(path, "r+") as copy:
                copy.attrs["model_config"] = json.dumps(config)
            with safe_mode(not allow_list.trust):  # Keras 3.10 ignores the argument for this format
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
    with tempfile.TemporaryDirectory() as temporary:  # Keras goes by the file's name, and not by its content
        copy = shutil.copyfile(file.path, Path(temporary, "model" + file.suffix))
        model.load_weights(copy)


def _custom_layers_that_take_lists(config: ConfigEntry) -> set[str]:
    """Return the names of the layers that are not Keras's own, and whose first call had a list of inputs."""
    names = set()
    for entry in entries(config):
        match entry:
            case {"class_name": str(class_name), "name": str(name), "inbound_nodes": [{"args": [list(), *_]}, *_]}:
                if not hasattr(keras.layers, class_name) and class_name not in ("Functional", "Sequential"):
                    names.add(name)
    return names
