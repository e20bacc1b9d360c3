"""Describe what a model takes, and what the user has said about the files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING

from lrp._base import nest
from lrp._base.nest import Nest
from lrp._io.batch import Shape

if TYPE_CHECKING:
    import keras

_LOWEST_SOUND_RATE = 100  # in Hz; a layer may also call a stride or a share its sampling rate


@dataclass(frozen=True)
class Spec:
    """A Spec describes one input of a model. The shape has no batch axis, and None stands for what is not known."""

    name: str = ""  # empty for a model's only input
    shape: tuple[int | None, ...] | None = None
    dtype: str | None = None
    sampling_rates: tuple[tuple[str, int], ...] = ()  # the layers that are made for sound, each with its rate in Hz

    @property
    def is_text(self) -> bool:
        return self.dtype == "object"  # of Python's strings, which may have any length

    @property
    def is_cell(self) -> bool:
        """This tells whether a sample has one value for it, as in a table's column."""
        return self.shape in ((), (1,))

    def fit(self, shape: Shape) -> Shape | None:
        """Return the shape in which the model takes such a sample, with a lone channel's axis added, or None."""
        if self.shape is None:
            return shape
        candidates = [shape]
        if self.shape[-1:] == (1,):
            candidates.append((*shape, 1))
        if self.shape[:1] == (1,):
            candidates.append((1, *shape))
        for candidate in candidates:
            if len(candidate) == len(self.shape) and all(
                wanted in (None, found) for wanted, found in zip(self.shape, candidate, strict=True)
            ):
                return candidate
        return None

    def is_stack(self, shape: Shape) -> bool:
        """Tell whether an array of this shape is many samples along its first axis, rather than one."""
        if not shape or self.shape is None:
            return bool(shape)
        return len(shape) > len(self.shape) or (self.fit(shape) is None and self.fit(shape[1:]) is not None)


@dataclass(frozen=True)
class Hints:
    """Hints holds what cannot be told from a file and the model alone."""

    size: tuple[int, int] | None = None  # of images: height and width
    key: str | None = None  # of the array in an .npz or HDF5 file
    columns: tuple[str, ...] | None = None  # of a table: names, numbers from 1, or ranges of those
    decimal: str | None = None  # a table's decimal mark
    header: bool | None = None  # whether a table has a header row
    resize: str | None = None  # "antialias", or a loader of Keras and its method, such as "load_img:nearest"
    headings: tuple[str, ...] = ()  # of the first table, whose order the others must keep
    sampling_rate: int | None = None  # of the first sound, which the others must have


def input_specs(model: "keras.Layer", example: object) -> tuple[tuple[Spec, ...], Nest]:
    """Return the model's inputs and their structure. A subclassed model knows neither, so the example tells."""
    specs, structure = _declared_specs(model, example)
    rates = _sampling_rates(model)
    return tuple(replace(spec, sampling_rates=rates) for spec in specs), structure


def _sampling_rates(model: "keras.Layer") -> tuple[tuple[str, int], ...]:
    """Return the layers that state a sampling rate, as `MelSpectrogram` and keras-hub's audio converters do."""
    from lrp._base.private_api import all_layers

    rates = []
    for layer in all_layers(model):
        rate = getattr(layer, "sampling_rate", None) or getattr(layer, "sample_rate", None)
        if isinstance(rate, Real) and float(rate) >= _LOWEST_SOUND_RATE:
            rates.append((layer.name, round(float(rate))))
    return tuple(rates)


def _declared_specs(model: "keras.Layer", example: object) -> tuple[tuple[Spec, ...], Nest]:
    from lrp._base.models import declared_inputs

    tensors = declared_inputs(model)
    if tensors is None:
        is_nest = isinstance(example, Mapping | list | tuple) and all(hasattr(x, "shape") for x in nest.leaves(example))
        structure = names_in(example if is_nest else None)
        return tuple(Spec(name) for name in nest.leaves(structure)), structure
    by_layer = isinstance(tensors, list | tuple) and len(nest.leaves(tensors)) > 1
    structure = nest.apply(lambda tensor: tensor.name, tensors) if by_layer else names_in(tensors)
    pairs = zip(nest.leaves(structure), nest.leaves(tensors), strict=True)
    return tuple(Spec(name, tuple(tensor.shape[1:]), _dtype(tensor.dtype)) for name, tensor in pairs), structure


def raw_spec(model: "keras.Layer") -> Spec | None:
    """Return what a keras-hub model's own preprocessor takes, if that is texts or images."""
    from lrp._base.models import preprocessor_of

    preprocessor = preprocessor_of(model)
    texts, images = (getattr(preprocessor, part, None) is not None for part in ("tokenizer", "image_converter"))
    if texts == images:
        return None
    if texts:
        return Spec("", (), "object")
    shape = input_specs(model, None)[0][0].shape or ()
    return Spec("", (None, None, shape[-1] if shape[-1:] in ((1,), (4,)) else 3), "uint8")


def same_names(first: Sequence[str], second: Sequence[str]) -> bool:
    return list(map(str.casefold, first)) == list(map(str.casefold, second))


def names_in(data: Nest) -> Nest:
    """Return the same structure with each leaf's key or place for a name. A lone leaf's name is empty."""
    names = list(nest.named(data))
    return nest.filled(data, names if len(names) > 1 else [""])


def _dtype(name: str) -> str:
    return {"string": "object", "float16": "float32", "bfloat16": "float32"}.get(name, name)
