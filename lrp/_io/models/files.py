"""Tell what a model file is from its content.

This needs no TensorFlow, so that mistakes are answered at once.
"""

import json
import os
import re
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py

from lrp._base.errors import Error
from lrp._base.urls import check_local
from lrp._io.models.advice import NAME_THE_RELEASE, TRUST
from lrp._io.models.hdf5 import open_hdf5

WEIGHTS = "model.weights.h5"  # inside a .keras file
MAX_CONFIG_BYTES = 256 * 2**20
MAX_PACKING_RATIO = 100  # Keras does not compress, and trained weights hardly shrink
UNKNOWN_KERAS3 = (3,)  # the release of a file that does not say which Keras 3 wrote it

_BEFORE_JSON = b"\xef\xbb\xbf\xff\xfe \t\r\n"  # byte order marks and white space

_SAVE_WHOLE = "Build the model in Python, call model.load_weights() on this file, then model.save('model.keras')."
_GIVE_BOTH = (
    "Give the JSON file from model.to_json() as the model, and the weights with --weights (weights= in Python)."
)
_SAVE_H5 = "Load it with Keras 2 (the package tf-keras) and save it with model.save('model.h5')."
_COPY_AGAIN = "Copy or download it again, or save the model again."
_OTHER_FRAMEWORK = "Only Keras models can be explained: save one with model.save('model.keras')."


@dataclass(frozen=True)
class ModelFile:
    """A ModelFile describes a file that holds a model's config, its weights, or both."""

    path: Path
    suffix: str  # the one that fits its content
    version: str  # of the Keras that wrote it
    config: Any  # the JSON that describes the model, or None if the file holds weights only
    backend: str = ""
    training_config: object = None  # what an .h5 file says about how the model was compiled
    trust: bool = False  # whether it may run code and read other files
    other_weights: "ModelFile | None" = None  # the file that the user gave in place of its own weights

    @property
    def weights(self) -> "ModelFile":
        """Return the file from which the weights are loaded."""
        return self.other_weights or self

    @property
    def release(self) -> tuple[int, ...]:
        """Return `version` as numbers, which can be compared."""
        return release(self.version)

    @property
    def loss(self) -> object:
        """Return the loss as it is stored, here or else with the weights, or None if the model was not compiled."""
        config = self.config or {}
        for place in (self.training_config, config.get("compile_config"), config):  # the last is for Keras 1.0
            if isinstance(place, dict) and place.get("loss") is not None:
                return place["loss"]
        return self.other_weights.loss if self.other_weights else None


def release(version: str) -> tuple[int, ...]:
    """Return the numbers in a version of Keras, such as (2, 2, 4) for "2.2.4-tf", or else `UNKNOWN_KERAS3`."""
    numbers = tuple(map(int, re.findall(r"\d+", version)))
    return numbers or UNKNOWN_KERAS3


def identify(path: str | os.PathLike, *, trust: bool, weights: str | os.PathLike | None = None) -> ModelFile:
    """Describe a file that can be loaded, or say what it is instead and what to do."""
    file = _describe(path, trust)
    if weights is not None:
        file = replace(file, other_weights=_describe(weights, trust))
    if file.config is None and file.suffix != ".json":
        raise Error(f"{path} holds weights only, not the model's architecture. {_GIVE_BOTH} Or: {_SAVE_WHOLE}")
    if not isinstance(file.config, dict) or "class_name" not in file.config:
        raise Error(f"{path} is damaged: it does not describe a model. {_COPY_AGAIN}")
    if file.weights.suffix == ".json":
        raise Error(f"{file.weights.path} holds no weights. {_GIVE_BOTH}")
    if file.release < (1,):
        raise Error(f"{path} cannot be loaded, as releases differ in what their layers compute. {NAME_THE_RELEASE}")
    return file


def checked_member(folder: Path, path: Path, trust: bool) -> Path:
    """Return the path of a file in an unzipped model, and refuse a link out of the folder unless it is trusted."""
    target = path.resolve()
    # In Hugging Face's cache, all of a model's files are links into one folder, which holds nothing else.
    config_folder = (folder / "config.json").resolve().parent
    is_in_hugging_face_cache = target.parent == config_folder and config_folder.name == "blobs"
    if trust or target.is_relative_to(folder.resolve()) or is_in_hugging_face_cache:
        return path
    raise Error(f"{path} is a link to a file outside the model's folder, which loading would read. {TRUST}")


def _describe(path: str | os.PathLike, trust: bool) -> ModelFile:
    """Describe one file, and turn whatever reading it raises into an `Error` that says what to do."""
    if not isinstance(path, str | os.PathLike):
        raise Error(f"A model's path is a {type(path).__name__}. Pass the path of a .keras or .h5 file.")
    check_local(path)
    try:
        return replace(_describe_by_content(Path(path).expanduser(), trust), trust=trust)
    except PermissionError as error:
        raise Error(f"{path} cannot be read: {error.strerror}. Check its permissions.") from error
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise Error(f"{path} is damaged or incomplete ({error}). {_COPY_AGAIN}") from error


def _describe_by_content(path: Path, trust: bool) -> ModelFile:
    """Describe a file by its first bytes. Its name serves only to say what it is if it cannot be loaded."""
    if path.is_dir():
        return _describe_folder(path, trust)
    if not path.is_file():
        if path.with_name(path.name + ".index").is_file():
            raise Error(f"{path} is a TensorFlow checkpoint, which holds weights only. {_SAVE_WHOLE}")
        raise Error(f"There is no file {path}. Give the path of a local .keras or .h5 file.")
    with path.open("rb") as stream:
        start = stream.read(64)
    if start.startswith(b"PK"):
        return _describe_archive(path)
    if h5py.is_hdf5(path):
        return _describe_hdf5(path, trust)
    text_start = start.replace(b"\0", b"").lstrip(_BEFORE_JSON)  # UTF-16 and UTF-32 put zeros between the characters
    if text_start.startswith((b"{", b'"{')):
        return _describe_json(path, trust)
    if path.name == "saved_model.pb":
        return _describe_folder(path.parent, trust)
    if start.startswith(b"version https://git-lfs"):
        raise Error(f"{path} is a Git LFS pointer, not the model itself. Fetch the model with `git lfs pull`.")
    if path.suffix in (".index", ".ckpt", ".safetensors") or ".data-0" in path.name:
        raise Error(f"{path} is a checkpoint, which holds weights only. {_SAVE_WHOLE}")
    if path.suffix in (".pt", ".pth", ".onnx", ".tflite", ".pb", ".pkl", ".joblib"):
        raise Error(f"{path} is not a Keras model. {_OTHER_FRAMEWORK}")
    if not start:
        raise Error(f"{path} is empty. {_COPY_AGAIN}")
    raise Error(f"{path} is damaged, or not a Keras model: it is no .keras archive, HDF5 or JSON. {_COPY_AGAIN}")


def _describe_json(path: Path, trust: bool) -> ModelFile:
    """Describe the output of `model.to_json()`, or the config.json of an unzipped model."""
    config = json.loads(path.read_bytes()) if path.stat().st_size <= MAX_CONFIG_BYTES else None
    if isinstance(config, str):  # from json.dump(model.to_json(), file)
        config = json.loads(config)
    if not isinstance(config, dict) or "class_name" not in config:
        raise Error(f"{path} is a JSON file that does not describe a Keras model. {_GIVE_BOTH}")

    # The config.json of an unzipped model has its version beside it.
    metadata_path = path.with_name("metadata.json")
    metadata = config
    if path.name == "config.json" and metadata_path.is_file():
        metadata = json.loads(checked_member(path.parent, metadata_path, trust).read_bytes())
    # Without a version, the file is from Keras 3, which names modules, or from the earliest releases, which wrote none.
    version = _metadata_text(metadata, "keras_version", default="3" if "module" in config else "0")
    return ModelFile(path, suffix=".json", version=version, config=config)


def _describe_folder(path: Path, trust: bool) -> ModelFile:
    """Describe an unzipped `.keras` model."""
    if (path / "saved_model.pb").exists() or (path / "saved_model.pbtxt").exists():
        raise Error(
            f"{path} is a TensorFlow SavedModel, which Keras 3 can run but not look into. Save the original model "
            f"with model.save('model.keras'). Or, if Keras 2 wrote the folder: {_SAVE_H5}"
        )
    if not all((path / name).is_file() for name in ("config.json", "metadata.json", WEIGHTS)):
        raise Error(f"{path} is a folder, not a model. Give the path of a .keras or .h5 file.")
    metadata = json.loads(checked_member(path, path / "metadata.json", trust).read_bytes())
    config = json.loads(checked_member(path, path / "config.json", trust).read_bytes())
    return ModelFile(path, suffix=".keras", version=_version(metadata), config=config)


def _describe_archive(path: Path) -> ModelFile:
    """Describe a `.keras` file, which is a zip archive."""
    with zipfile.ZipFile(path) as archive:
        if "config.json" not in archive.namelist():
            raise Error(f"{path} is a zip archive with no Keras model in it. {_OTHER_FRAMEWORK}")
        _check_unpacked_size(path, archive)
        damaged_member = archive.testzip()  # Keras reads weights without checking them
        if damaged_member:
            raise Error(f"{path} is damaged: the checksum of {damaged_member} is wrong. {_COPY_AGAIN}")
        metadata = json.loads(archive.read("metadata.json"))
        config = json.loads(archive.read("config.json"))
    return ModelFile(path, suffix=".keras", version=_version(metadata), config=config)


def _check_unpacked_size(path: Path, archive: zipfile.ZipFile) -> None:
    """Refuse an archive that could fill the memory or the disk, before anything in it is unpacked."""
    total_bytes = sum(member.file_size for member in archive.infolist())
    json_bytes = archive.getinfo("metadata.json").file_size + archive.getinfo("config.json").file_size
    max_total_bytes = max(MAX_CONFIG_BYTES, MAX_PACKING_RATIO * path.stat().st_size)
    if json_bytes > MAX_CONFIG_BYTES or total_bytes > max_total_bytes:
        raise Error(
            f"{path} unpacks to {total_bytes / 2**20:,.0f} MiB. The limit is {MAX_PACKING_RATIO} times the file's "
            f"size, and {MAX_CONFIG_BYTES >> 20} MiB for the model's description. Save the model again."
        )


def _describe_hdf5(path: Path, trust: bool) -> ModelFile:
    """Describe an `.h5` file, with a whole model or its weights, or a `.weights.h5` file."""
    with open_hdf5(path, trust) as file:
        attributes = dict(file["model_weights"].attrs) if "model_weights" in file else {}
        attributes.update(file.attrs)
        if attributes.keys() & {"model_config", "layer_names", "layer_names0"}:
            return ModelFile(
                path,
                suffix=".h5",
                version=_version(attributes),
                config=json.loads(attributes.get("model_config", "null")),
                backend=_metadata_text(attributes, "backend", default=""),
                training_config=json.loads(attributes.get("training_config", "null")),
            )
        if "layers" in file or "vars" in file:
            return ModelFile(path, suffix=".weights.h5", version="unknown", config=None)
    raise Error(f"{path} is an HDF5 file with no Keras model in it. Give the model first, then the inputs.")


def _version(metadata: object) -> str:
    return _metadata_text(metadata, "keras_version", default="unknown")


def _metadata_text(metadata: object, key: str, default: str) -> str:
    """Return a value from a file's metadata as a string, whatever the file has stored there."""
    value = metadata.get(key, default) if isinstance(metadata, dict) else default
    return value.decode() if isinstance(value, bytes) else str(value)
