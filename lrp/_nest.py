"""Arrays, or lists and dicts of arrays, as models take them. Needs no TensorFlow."""

from collections.abc import Callable, Mapping
from typing import Any


def apply(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Call `function` on the matching leaves of equal structures, and keep the structure."""
    if isinstance(first, Mapping):
        return {key: apply(function, first[key], *(other[key] for other in others)) for key in first}
    if isinstance(first, list | tuple):
        return like(first, [apply(function, *group) for group in zip(first, *others, strict=True)])
    return function(first, *others)


def like(sequence: Any, items: list[Any]) -> Any:
    """The items as a list, a tuple or a named tuple, whichever `sequence` is."""
    return items if isinstance(sequence, list) else getattr(sequence, "_make", tuple)(items)


def named(structure: Any) -> dict[str, Any]:
    """The leaves by name: "" for a lone array, else the key or index, joined by "/" where nested."""
    if not isinstance(structure, Mapping | list | tuple):
        return {"": structure}
    items = structure.items() if isinstance(structure, Mapping) else enumerate(structure)
    return {f"{key}/{name}" if name else str(key): leaf for key, item in items for name, leaf in named(item).items()}


def leaves(structure: Any) -> list[Any]:
    return list(named(structure).values())
