"""Scale or change a sample between its file and the model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.urls import without_secrets
from lrp._io.modules import import_module


def _on_colours(x: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    if x.ndim != 4 or 3 not in (x.shape[-1], x.shape[1]):
        raise Error(f"This scaling is for colour images, and the sample has shape {x.shape[1:]}. Choose another.")
    axis = -1 if x.shape[-1] == 3 else 1
    return np.moveaxis(function(np.moveaxis(x, axis, -1)), -1, axis)


def _imagenet(x: np.ndarray) -> np.ndarray:
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], "float32")
    return _on_colours(x, lambda rgb: (rgb / 255 - mean) / deviation)


def _caffe(x: np.ndarray) -> np.ndarray:
    return _on_colours(x, lambda rgb: rgb[..., ::-1] - np.array([103.939, 116.779, 123.68], "float32"))


SCALINGS: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    "none": ("values as they are stored, images as 0 to 255", lambda x: x),
    "unit": ("x / 255", lambda x: x / 255),
    "signed": ("x / 127.5 - 1", lambda x: x / 127.5 - 1),
    "imagenet": ("(x / 255 - mean) / deviation, with ImageNet's for each colour", _imagenet),
    "caffe": ("BGR, minus ImageNet's mean", _caffe),
    "model": ("the model's own preprocessor, as in predict()", lambda x: x),  # which the analyzer applies
}
_CHOICES = f"Choose {', '.join(SCALINGS)} or MODULE:FUNCTION."


@dataclass(frozen=True)
class Preprocessing:
    """A Preprocessing is a standard scaling, or the user's function of one sample."""

    name: str
    function: Callable[[Nest], Nest] | None = None

    @property
    def meaning(self) -> str:
        return "a function of each sample" if self.function else SCALINGS[self.name][0]

    def scale(self, batch: np.ndarray) -> np.ndarray:
        return SCALINGS[self.name][1](batch)


def check_name(choice: str) -> None:
    if choice not in SCALINGS and ":" not in choice:
        raise Error(f"There is no preprocessing '{without_secrets(choice)}'. {_CHOICES}")


def resolve(choice: str | Callable[[Nest], Nest] | None) -> Preprocessing:
    function: object = "none" if choice is None else choice
    if isinstance(function, str):
        check_name(function)
        if function in SCALINGS:
            return Preprocessing(function)
        module, _, name = function.rpartition(":")
        function = getattr(import_module(module), name, None)
    if not callable(function):
        raise Error(f"The preprocessing {without_secrets(choice)!r} is not a function. {_CHOICES}")
    named = function if hasattr(function, "__qualname__") else type(function)
    return Preprocessing(f"{named.__module__}:{named.__qualname__}", function)
