"""Notice when a model has changed in a way that its trace does not follow."""

from operator import is_
from typing import Any

import keras

from lrp import _tensorflow
from lrp._trace import registry


class Settings:
    """Weights are read at run time, but all else that a layer holds, other layers too, is written into the trace."""

    def __init__(self, model: keras.Layer) -> None:
        self._registered = registry.changes
        self._attributes = [
            (vars(layer), name, value)
            for layer in _tensorflow.all_layers(model)
            for name, value in list(vars(layer).items())
            if _is_setting(layer, name, value)
        ]
        self._lists = [(value, list(value)) for _, _, value in self._attributes if isinstance(value, list)]

    def are_current(self) -> bool:
        return (
            self._registered == registry.changes
            and all(attributes.get(name) is value for attributes, name, value in self._attributes)
            and all(len(now) == len(then) and all(map(is_, now, then)) for now, then in self._lists)
        )


def _is_setting(layer: keras.Layer, name: str, value: Any) -> bool:
    if name.startswith("_"):
        return isinstance(value, float | keras.Layer | keras.DTypePolicy)
    # `predict` and `fit` keep their own state on the model.
    return not isinstance(layer, keras.Model) or not (name.endswith("_function") or name == "history")
