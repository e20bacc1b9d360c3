"""The arguments of an export, checked before anything slow happens."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from lrp._base.errors import Error
from lrp._base.kinds import HEADS
from lrp._base.urls import without_secrets
from lrp._io.models import CustomObjects
from lrp._io.samples.formats.images import resize_method
from lrp._io.samples.labels import DATASET, FOLDERS
from lrp._io.samples.masked import hides_values
from lrp._io.samples.preprocessing import check_name
from lrp._io.samples.remote import Options
from lrp._io.samples.spec import Hints

if TYPE_CHECKING:
    from lrp._explain.request import Position

FORMATS = ("zarr", "npy", "png", "nifti")
# `lrp.presets` needs TensorFlow, and a misspelt name should not have to wait for that.
PRESETS = (
    "attnlrp",
    "auto",
    "cp_lrp",
    "deep_taylor",
    "epsilon_alpha2_beta1",
    "epsilon_alpha2_beta1_flat",
    "epsilon_gamma_box",
    "epsilon_plus",
    "epsilon_plus_flat",
)

_AMOUNTS = {
    "worker_cpus": "a whole number of cores, or a part of one",
    "worker_gpus": "0, a whole number of GPUs, or a part of one",
    "worker_memory": "a positive number of GiB",
}


@dataclass(frozen=True, kw_only=True)
class Arguments:
    """`lrp.export` describes them."""

    rules: Any = None
    head: str | None = None
    target: object = None
    contrast: bool = False
    output: str | int | None = None
    position: Position = None
    region: Any = None
    top: int | None = None
    baseline: object = None
    background: object = None
    layers: Any = None
    labels: object = None
    batch_size: int | None = None
    format: str = "zarr"
    overwrite: bool = False
    keep_inputs: bool = True
    preprocess: str | Callable | None = None
    size: int | str | Sequence[int] | None = None
    resize: str | None = None
    key: str | None = None
    columns: str | Sequence[str | int] | None = None
    decimal: str | None = None
    header: bool | None = None
    ray: str | None = None
    workers: int | None = None
    worker_cpus: float | None = None
    worker_gpus: float | None = None
    worker_memory: float | None = None
    storage_options: Options = None
    weights: str | None = None
    custom_objects: CustomObjects = None
    trust: bool = False

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise Error(f"There is no format {self.format!r}. Choose {', '.join(FORMATS)}.")
        if self.head not in (None, *HEADS):
            raise Error(f"There is no head {self.head!r}. Choose {', '.join(HEADS)}.")
        for name in ("batch_size", "workers", "top"):
            if (value := getattr(self, name)) is not None and not _is_count(value):
                raise Error(f"{name} is {value!r}. Give a whole number, 1 or more.")
        if self.ray is not None and not (isinstance(self.ray, str) and self.ray):
            raise Error(f"ray is {without_secrets(self.ray)!r}. Give a cluster's address, or 'local'.")
        needs = {name: getattr(self, name) for name in ("worker_cpus", "worker_gpus", "worker_memory")}
        for name, value in needs.items():
            if value is not None and not _is_amount(value, name):
                raise Error(f"{name} is {value!r}. Give {_AMOUNTS[name]}.")
        if self.ray is None and any(value is not None for value in (self.workers, *needs.values())):
            raise Error("Workers run on Ray. Add --ray local, or --ray with a cluster's address.")
        if self.decimal not in (None, ".", ","):
            raise Error(f"The decimal mark is {self.decimal!r}. Give '.' or ','.")
        if isinstance(self.preprocess, str):
            check_name(self.preprocess)
        for name in ("position", "region", "baseline", "background"):
            if hides_values(getattr(self, name)):
                raise Error(f"{name} has masked values, which would be used. Fill them in, as with .filled(value).")
        if _names_no_file(self.target) and self.target != DATASET:
            raise Error(
                f"The target '{without_secrets(self.target)}' is neither a class's index nor a file. Give one of those."
            )
        if _names_no_file(self.labels) and self.labels not in (FOLDERS, DATASET):
            raise Error(
                f"The labels '{without_secrets(self.labels)}' are neither 'folders' nor a file. Give one of those."
            )
        if not all(isinstance(name, str) and name for name in self.layer_names):
            raise Error(f"layers is {self.layers!r:.80}. Give the names of layers, such as layer.name, or 'auto'.")
        if self.top is not None and (self.target is not None or self.region is not None):
            raise Error("--top picks each sample's classes by its own scores. Leave out --target and --region.")
        if self.baseline is not None and self.background is not None:
            raise Error("A baseline is one reference, and a background is many. Give one or the other.")
        if _names_no_file(self.region) and self.region != "predicted":
            raise Error(
                f"The region '{without_secrets(self.region)}' is neither 'predicted' nor a file. Give one of those."
            )
        if self.rules_file is not None and not os.path.isfile(self.rules_file):
            raise Error(
                f"There is no preset or file '{without_secrets(self.rules_file)}'. "
                f"Give a JSON file, or one of {', '.join(PRESETS)}."
            )
        _size(self.size)
        resize_method(self.resize)

    @property
    def rules_file(self) -> str | None:
        is_path = isinstance(self.rules, str | os.PathLike) and self.rules not in PRESETS
        return os.fspath(self.rules) if is_path else None

    @property
    def layer_names(self) -> tuple[str, ...]:
        return tuple(self.layers) if isinstance(self.layers, list | tuple) else (self.layers,) if self.layers else ()

    @property
    def hints(self) -> Hints:
        columns = self.columns.split(",") if isinstance(self.columns, str) else self.columns
        names = None if columns is None else tuple(str(column) for column in columns)
        return Hints(_size(self.size), self.key, names, self.decimal, self.header, resize_method(self.resize))


def _size(size: Any) -> tuple[int, int] | None:
    if size is None:
        return None
    if isinstance(size, str):
        sides = [int(side) if side.strip().isdecimal() else side for side in re.split("[xX,]", size)]
    else:
        sides = list(size) if isinstance(size, Sequence) else [size]
    if len(sides) not in (1, 2) or not all(map(_is_count, sides)):
        raise Error(f"The size is {size!r}. Give one side, or height and width, such as 224 or 480x640.")
    return int(sides[0]), int(sides[-1])


def _names_no_file(value: object) -> bool:
    """A URL is looked up later, with the storage options."""
    return isinstance(value, str | os.PathLike) and "://" not in str(value) and not os.path.isfile(value)


def _is_amount(value: Any, name: str) -> bool:
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= float(value) < math.inf:
        return False
    return (float(value) > 0 or name == "worker_gpus") and (value < 1 or value % 1 == 0 or name == "worker_memory")


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0
