"""Notice when a model has changed in a way that its trace does not follow."""

from operator import is_

import keras

from lrp._base import private_api
from lrp._engine.trace import known, registry

_PLAIN_TYPES = (int, str, tuple, type(None))


class Settings:
    """Settings remembers what a model's layers held when it was traced.

    Weights are read at run time, but all else that a layer holds, other layers too, is written into the trace.
    """

    def __init__(self, model: keras.Layer) -> None:
        self._registry_changes = registry.changes
        # Each entry has a layer's own `__dict__`, a name in it, and the value that this had.
        self._attributes: list[tuple[dict[str, object], str, object]] = []
        # Each entry has a list or dict that a layer holds, and the items that this had.
        self._containers: list[tuple[list[object] | dict[object, object], list[object]]] = []
        for layer in private_api.all_layers(model):
            attributes = vars(layer)
            for name, value in ({"call": None} | attributes).items():  # a `call` may be patched in later
                if not _is_setting(layer, name, value):
                    continue
                self._attributes.append((attributes, name, value))
                if isinstance(value, list | dict):
                    self._containers.append((value, _items(value)))

    def are_current(self) -> bool:
        """Tell whether the layers still hold the very same objects, and nothing has been registered since."""
        if self._registry_changes != registry.changes:
            return False
        if any(attributes.get(name) is not value for attributes, name, value in self._attributes):
            return False
        for container, items in self._containers:
            if len(container) != len(items) or not all(map(is_, _items(container), items)):
                return False
        return True


def _items(container: list[object] | dict[object, object]) -> list[object]:
    return list(container.values() if isinstance(container, dict) else container)


def _is_setting(layer: keras.Layer, name: str, value: object) -> bool:
    """Tell whether an attribute may affect the layer's output, and is not only a note of Keras's."""
    if name.startswith("_"):
        if isinstance(value, float | keras.Layer | keras.DTypePolicy):
            return True
        is_users_own = not known.is_built_in(layer) and name not in private_api.kept_by_keras()
        return is_users_own and isinstance(value, _PLAIN_TYPES)
    if isinstance(layer, keras.Model):  # on which `predict` and `fit` keep their own state
        return not name.endswith("_function") and name != "history"
    return True
