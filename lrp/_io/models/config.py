"""Walk through and decode a model's config: the JSON in which Keras describes its layers and how they are connected."""

from collections.abc import Iterator
from typing import Any

# A part of a config that names a class, such as {"class_name": "Dense", "config": {"units": 3}}. What it has under
# "config" is called its settings here. Its other keys differ between releases, and a damaged file may hold anything.
ConfigEntry = dict[str, Any]


def entries(config: object) -> Iterator[ConfigEntry]:
    """Yield every part of a config that names a class, at any depth."""
    if isinstance(config, dict):
        if "class_name" in config:
            yield config
        for part in config.values():
            yield from entries(part)
    elif isinstance(config, list):
        for part in config:
            yield from entries(part)


def decode(config: object) -> Any:
    """Undo what Keras did to tuples, ellipses, shapes, arrays and functions to fit them into JSON."""
    if isinstance(config, list):
        return [decode(item) for item in config]
    if not isinstance(config, dict):
        return config
    match config:
        case {"class_name": "__tuple__" | "TensorShape"}:
            items = config.get("items", config.get("config"))
            return None if items is None else tuple(decode(items))
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": "__numpy__" | "__tensor__" | "__lambda__", "config": {"value": value}}:
            return decode(value)
        case {"class_name": "function", "config": name}:
            return name
    return {key: decode(value) for key, value in config.items()}
