"""Notice when a model has changed in a way that its trace does not follow."""

from operator import is_

import keras

from lrp._base import private_api
from lrp._engine.trace import known, registry

_PLAIN = (int, str, tuple, type(None))


class Settings:
    """Weights are read at run time, but all else that a layer holds, other layers too, is written into the trace."""

    def __init__(self, model: keras.Layer) -> None:
        self._registered = registry.changes
        self.attributes = [
            (vars(layer), name, value)
            for layer in private_api.all_layers(model)
            for name, value in ({"call": None} | vars(layer)).items()  # a `call` may be patched in later
            if _is_setting(layer, name, value)
        ]
        containers = (value for _, _, value in self.attributes if isinstance(value, list | dict))
        self._containers = [(container, _contents(container)) for container in containers]

    def are_current(self) -> bool:
        return (
            self._registered == registry.changes
            and all(attributes.get(name) is value for attributes, name, value in self.attributes)
            and all(len(now) == len(then) and all(map(is_, _contents(now), then)) for now, then in self._containers)
        )


def _contents(container: list[object] | dict[object, object]) -> list[object]:
    return list(container.values() if isinstance(container, dict) else container)


def _is_setting(layer: keras.Layer, name: str, value: object) -> bool:
    if name.startswith("_"):
        own = not known.is_built_in(layer) and name not in private_api.kept_by_keras()
        return isinstance(value, float | keras.Layer | keras.DTypePolicy) or (own and isinstance(value, _PLAIN))
    # `predict` and `fit` keep their own state on the model.
    return not isinstance(layer, keras.Model) or not (name.endswith("_function") or name == "history")
