"""Telling what a model file is from its content. Needs no TensorFlow, so that mistakes are answered at once."""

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
from lrp._base.urls import is_url, shown
from lrp._io.models.fixes import NAME_THE_RELEASE, TRUST
from lrp._io.models.hdf5 import open_hdf5

WEIGHTS = "model.weights.h5"  # inside a .keras file
MAX_CONFIG_BYTES = 256 * 2**20
MAX_PACKING_RATIO = 100  # Keras does not compress, and trained weights hardly shrink

_SAVE_WHOLE = "Build the model in Python, call model.load_weights() on this file, then model.save('model.keras')."
_GIVE_BOTH = (
    "Give the JSON file from model.to_json() as the model, and the weights with --weights (weights= in Python)."
)
_SAVE_H5 = "Load it with Keras 2 (the package tf-keras) and save it with model.save('model.h5')."
_COPY_AGAIN = "Copy or download it again, or save the model again."
_OTHER_FRAMEWORK = "Only Keras models can be explained: save one with model.save('model.keras')."


@dataclass(frozen=True)
class ModelFile:
    path: Path
    suffix: str  # the one that fits its content
    version: str  # of the Keras that wrote it
    config: Any  # None if it holds weights only
    backend: str = ""
    training_config: Any = None  # what an .h5 file says about how the model was compiled
    trust: bool = False
    other_weights: "ModelFile | None" = None

    @property
    def weights(self) -> "ModelFile":
        return self.other_weights or self

    @property
    def release(self) -> tuple[int, ...]:
        return release(self.version)

    @property
    def loss(self) -> Any:
        """The loss as it is stored, here or else with the weights. None if the model was not compiled."""
        config = self.config or {}
        for place in (self.training_config, config.get("compile_config"), config):  # the last is for Keras 1.0
            if isinstance(place, dict) and place.get("loss") is not None:
                return place["loss"]
        return self.other_weights.loss if self.other_weights else None


def release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version))) or (3,)


def identify(path: str | os.PathLike, *, trust: bool, weights: str | os.PathLike | None = None) -> ModelFile:
    """Describe a file that can be loaded, or say what it is instead and what to do."""
    file = _described(path, trust)
    if weights is not None:
        file = replace(file, other_weights=_described(weights, trust))
    if file.config is None and file.suffix != ".json":
        raise Error(f"{path} holds weights only, not the model's architecture. {_GIVE_BOTH} Or: {_SAVE_WHOLE}")
    if not isinstance(file.config, dict) or "class_name" not in file.config:
        raise Error(f"{path} is damaged: it does not describe a model. {_COPY_AGAIN}")
    if file.weights.suffix == ".json":
        raise Error(f"{file.weights.path} holds no weights. {_GIVE_BOTH}")
    if file.release < (1,):
        raise Error(f"{path} cannot be loaded, as releases differ in what their layers compute. {NAME_THE_RELEASE}")
    return file


def check_local(path: str | os.PathLike) -> None:
    """Refuse a URL before anything can quote its password or its query."""
    if is_url(path) or (shown(path) != os.fspath(path) and not os.path.exists(path)):
        raise Error(f"{shown(path)} is a URL. Download the file, and give its local path.")


def member_of(folder: Path, path: Path, trust: bool) -> Path:
    """The path of a file in an unzipped model. Unless the model is trusted, it must not be a link out of the folder."""
    target = path.resolve()
    # In Hugging Face's cache, all of a model's files are links into one folder, which holds nothing else.
    store = (folder / "config.json").resolve().parent
    if trust or target.is_relative_to(folder.resolve()) or (target.parent == store and store.name == "blobs"):
        return path
    raise Error(f"{path} is a link to a file outside the model's folder, which loading would read. {TRUST}")


def _described(path: str | os.PathLike, trust: bool) -> ModelFile:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"A model's path is a {type(path).__name__}. Pass the path of a .keras or .h5 file.")
    check_local(path)
    try:
        return replace(_identify(Path(path).expanduser(), trust), trust=trust)
    except PermissionError as error:
        raise Error(f"{path} cannot be read: {error.strerror}. Check its permissions.") from error
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise Error(f"{path} is damaged or incomplete ({error}). {_COPY_AGAIN}") from error


def _identify(path: Path, trust: bool) -> ModelFile:
    if path.is_dir():
        return _folder(path, trust)
    if not path.is_file():
        if path.with_name(path.name + ".index").is_file():
            raise Error(f"{path} is a TensorFlow checkpoint, which holds weights only. {_SAVE_WHOLE}")
        raise Error(f"There is no file {path}. Give the path of a local .keras or .h5 file.")
    with path.open("rb") as stream:
        start = stream.read(64)
    if start.startswith(b"PK"):
        return _archive(path)
    if h5py.is_hdf5(path):
        return _hdf5(path, trust)
    if start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith((b"{", b'"{')):
        return _json(path, trust)
    if path.name == "saved_model.pb":
        return _folder(path.parent, trust)
    if start.startswith(b"version https://git-lfs"):
        raise Error(f"{path} is a Git LFS pointer, not the model itself. Fetch the model with `git lfs pull`.")
    if path.suffix in (".index", ".ckpt", ".safetensors") or ".data-0" in path.name:
        raise Error(f"{path} is a checkpoint, which holds weights only. {_SAVE_WHOLE}")
    if path.suffix in (".pt", ".pth", ".onnx", ".tflite", ".pb", ".pkl", ".joblib"):
        raise Error(f"{path} is not a Keras model. {_OTHER_FRAMEWORK}")
    if not start:
        raise Error(f"{path} is empty. {_COPY_AGAIN}")
    raise Error(f"{path} is damaged, or not a Keras model: it is no .keras archive, HDF5 or JSON. {_COPY_AGAIN}")


def _json(path: Path, trust: bool) -> ModelFile:
    config = json.loads(path.read_bytes()) if path.stat().st_size <= MAX_CONFIG_BYTES else None
    config = json.loads(config) if isinstance(config, str) else config  # from json.dump(model.to_json(), file)
    if not isinstance(config, dict) or "class_name" not in config:
        raise Error(f"{path} is a JSON file that does not describe a Keras model. {_GIVE_BOTH}")
    # The config.json of an unzipped model has its version beside it, and the earliest releases wrote none.
    beside = path.with_name("metadata.json")
    metadata = config
    if path.name == "config.json" and beside.is_file():
        metadata = json.loads(member_of(path.parent, beside, trust).read_bytes())
    return ModelFile(path, ".json", _text(metadata, "keras_version", "3" if "module" in config else "0"), config)


def _folder(path: Path, trust: bool) -> ModelFile:
    if (path / "saved_model.pb").exists() or (path / "saved_model.pbtxt").exists():
        raise Error(
            f"{path} is a TensorFlow SavedModel, which Keras 3 can run but not look into. Save the original model "
            f"with model.save('model.keras'). Or, if Keras 2 wrote the folder: {_SAVE_H5}"
        )
    if not all((path / name).is_file() for name in ("config.json", "metadata.json", WEIGHTS)):
        raise Error(f"{path} is a folder, not a model. Give the path of a .keras or .h5 file.")
    metadata = json.loads(member_of(path, path / "metadata.json", trust).read_bytes())
    config = json.loads(member_of(path, path / "config.json", trust).read_bytes())
    return ModelFile(path, ".keras", _version(metadata), config)


def _archive(path: Path) -> ModelFile:
    with zipfile.ZipFile(path) as archive:
        if "config.json" not in archive.namelist():
            raise Error(f"{path} is a zip archive with no Keras model in it. {_OTHER_FRAMEWORK}")
        unpacked = sum(member.file_size for member in archive.infolist())
        described = sum(archive.getinfo(name).file_size for name in ("metadata.json", "config.json"))
        if described > MAX_CONFIG_BYTES or unpacked > max(MAX_CONFIG_BYTES, MAX_PACKING_RATIO * path.stat().st_size):
            raise Error(
                f"{path} unpacks to {unpacked / 2**20:,.0f} MiB. The limit is {MAX_PACKING_RATIO} times the file's "
                f"size, and {MAX_CONFIG_BYTES >> 20} MiB for the model's description. Save the model again."
            )
        if damaged := archive.testzip():  # Keras reads weights without checking them
            raise Error(f"{path} is damaged: the checksum of {damaged} is wrong. {_COPY_AGAIN}")
        metadata, config = (json.loads(archive.read(name)) for name in ("metadata.json", "config.json"))
    return ModelFile(path, ".keras", _version(metadata), config)


def _hdf5(path: Path, trust: bool) -> ModelFile:
    with open_hdf5(path, trust) as file:
        about = {**(file["model_weights"].attrs if "model_weights" in file else {}), **file.attrs}
        if about.keys() & {"model_config", "layer_names", "layer_names0"}:
            config = json.loads(about.get("model_config", "null"))
            training_config = json.loads(about.get("training_config", "null"))
            return ModelFile(path, ".h5", _version(about), config, _text(about, "backend", ""), training_config)
        if "layers" in file or "vars" in file:
            return ModelFile(path, ".weights.h5", "unknown", None)
    raise Error(f"{path} is an HDF5 file with no Keras model in it. Give the model first, then the inputs.")


def _version(metadata: object) -> str:
    return _text(metadata, "keras_version", "unknown")


def _text(metadata: object, key: str, default: str) -> str:
    value = metadata.get(key, default) if isinstance(metadata, dict) else default
    return value.decode() if isinstance(value, bytes) else str(value)
