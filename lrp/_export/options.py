"""The options of an export are checked here, before anything slow happens."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Final

from lrp._base.errors import Error
from lrp._base.kinds import HEADS
from lrp._base.nest import Nest
from lrp._base.urls import without_secrets
from lrp._io.driver import Options
from lrp._io.models import CustomObjects
from lrp._io.samples.formats.images import resize_method
from lrp._io.samples.labels import DATASET, FOLDERS
from lrp._io.samples.masked import hides_values
from lrp._io.samples.preprocessing import check_name
from lrp._io.samples.spec import Hints
from lrp._results.layout import checked_kind

if TYPE_CHECKING:
    from lrp._explain.layouts import FeatureNames
    from lrp._explain.rule_tables import Rules

Keywords = Mapping[str, Any]  # those of `Analyzer.explain`, which `Question.of` checks

FORMATS = ("zarr", "npy", "png", "nifti")
RECONSTRUCTION_ERROR: Final = "reconstruction-error"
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

_LIKE_A_PATH = re.compile(r"\w[./\\]+\w")  # as no language model's token is


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """ExportOptions holds all that `lrp.export` or a command was told. `lrp.export` describes the attributes.

    Attributes:
        keywords: what is asked about each sample. It becomes a `Question` once its files have been read.
    """

    keywords: Keywords = field(default_factory=dict)
    top: int | None = None
    labels: object = None

    # The model
    rules: Rules | os.PathLike | None = None
    head: str | None = None
    feature_names: FeatureNames | None = None
    weights: str | None = None
    custom_objects: CustomObjects = None
    trust: bool = False

    # The inputs
    preprocess: str | Callable[[Nest], Nest] | None = None
    size: int | str | Sequence[int] | None = None
    resize: str | None = None
    key: str | None = None
    columns: str | Sequence[str | int] | None = None
    decimal: str | None = None
    header: bool | None = None
    storage_options: Options = None

    # The output
    format: str = "zarr"
    kind: str | None = None
    overwrite: bool = False
    keep_inputs: bool = True

    # Ray
    ray: str | None = None
    workers: int | None = None
    worker_cpus: float | None = None
    worker_gpus: float | None = None
    worker_memory: float | None = None

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise Error(f"There is no format {self.format!r}. Choose {', '.join(FORMATS)}.")
        if self.kind is not None:
            checked_kind(self.kind)
        self._check_model()
        self._check_inputs()
        self._check_question()
        self._check_ray()

    @property
    def rules_file(self) -> str | None:
        if isinstance(self.rules, str | os.PathLike) and self.rules not in PRESETS:
            return os.fspath(self.rules)
        return None

    @property
    def layer_names(self) -> tuple[str, ...]:
        layers = self.keywords.get("layers")
        if isinstance(layers, list | tuple):
            return tuple(layers)
        return (layers,) if layers else ()

    @property
    def hints(self) -> Hints:
        columns = self.columns.split(",") if isinstance(self.columns, str) else self.columns
        names = None if columns is None else tuple(str(column) for column in columns)
        return Hints(_size(self.size), self.key, names, self.decimal, self.header, resize_method(self.resize))

    def _check_model(self) -> None:
        if self.head not in (None, *HEADS):
            raise Error(f"There is no head {self.head!r}. Choose {', '.join(HEADS)}.")
        if self.rules_file is not None and not os.path.isfile(self.rules_file):
            raise Error(
                f"There is no preset or file '{without_secrets(self.rules_file)}'. "
                f"Give a JSON file, or one of {', '.join(PRESETS)}."
            )

    def _check_inputs(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise Error(f"The decimal mark is {self.decimal!r}. Give '.' or ','.")
        if isinstance(self.preprocess, str):
            check_name(self.preprocess)
        _size(self.size)
        resize_method(self.resize)

    def _check_question(self) -> None:
        given = {name: value for name, value in self.keywords.items() if value is not None}
        _check_count("batch_size", given.get("batch_size"))
        _check_count("top", self.top)
        for name, value in given.items():
            if name != "target" and hides_values(value):
                raise Error(f"{name} has masked values, which would be used. Fill them in, as with .filled(value).")
        target = given.get("target")
        if names_no_file(target) and (isinstance(target, os.PathLike) or _LIKE_A_PATH.search(str(target))):
            raise unknown_target(target)
        if names_no_file(self.labels) and self.labels not in (FOLDERS, DATASET):
            raise Error(
                f"The labels '{without_secrets(self.labels)}' are neither 'folders' nor a file. Give one of those."
            )
        if not all(isinstance(name, str) and name for name in self.layer_names):
            raise Error(f"layers is {given['layers']!r:.80}. Give the names of layers, such as layer.name, or 'auto'.")
        if self.top is not None and ("target" in given or "region" in given):
            raise Error("--top picks each sample's classes by its own scores. Leave out --target and --region.")
        if "baseline" in given and "background" in given:
            raise Error("A baseline is one reference, and a background is many. Give one or the other.")
        region = given.get("region")
        if names_no_file(region) and region != "predicted":
            raise Error(f"The region '{without_secrets(region)}' is neither 'predicted' nor a file. Give one of those.")

    def _check_ray(self) -> None:
        _check_count("workers", self.workers)
        if self.ray is not None and not (isinstance(self.ray, str) and self.ray):
            raise Error(f"ray is {without_secrets(self.ray)!r}. Give a cluster's address, or 'local'.")
        cpus = self.worker_cpus
        if cpus is not None and not (_is_whole_or_part(cpus) and cpus > 0):
            raise Error(f"worker_cpus is {cpus!r}. Give a whole number of cores, or a part of one.")
        gpus = self.worker_gpus
        if gpus is not None and not _is_whole_or_part(gpus):
            raise Error(f"worker_gpus is {gpus!r}. Give 0, a whole number of GPUs, or a part of one.")
        memory = self.worker_memory
        if memory is not None and not (_is_amount(memory) and memory > 0):
            raise Error(f"worker_memory is {memory!r}. Give a positive number of GiB.")
        if self.ray is None and any(value is not None for value in (self.workers, cpus, gpus, memory)):
            raise Error("Workers run on Ray. Add --ray local, or --ray with a cluster's address.")


def says(given: object, word: str) -> bool:
    """Tell whether an option that may also be an array is this word."""
    return isinstance(given, str) and given == word


def names_no_file(value: object) -> bool:
    """Tell whether this is a text or a path, but not that of a file. A URL is looked up later."""
    return isinstance(value, str | os.PathLike) and "://" not in str(value) and not os.path.isfile(value)


def unknown_target(target: object) -> Error:
    return Error(
        f"The target '{without_secrets(target)}' is neither a class's index nor a file. Give one of those, "
        f"'{RECONSTRUCTION_ERROR}' for an autoencoder, or a token for a keras-hub language model."
    )


def _size(size: object) -> tuple[int, int] | None:
    """Return the height and the width."""
    if size is None:
        return None
    if isinstance(size, str):
        sides = [int(side) if side.strip().isdecimal() else side for side in re.split("[xX,]", size)]
    else:
        sides = list(size) if isinstance(size, Sequence) else [size]
    if len(sides) not in (1, 2) or not all(map(_is_count, sides)):
        raise Error(f"The size is {size!r}. Give one side, or height and width, such as 224 or 480x640.")
    return int(sides[0]), int(sides[-1])


def _check_count(name: str, value: object) -> None:
    if value is not None and not _is_count(value):
        raise Error(f"{name} is {value!r}. Give a whole number, 1 or more.")


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0


def _is_amount(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf


def _is_whole_or_part(value: float) -> bool:
    """Ray takes whole numbers of cores and GPUs, or fractions below one."""
    return _is_amount(value) and (value < 1 or value % 1 == 0)
