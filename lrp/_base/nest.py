"""Arrays, or lists and dicts of arrays, as models take them. Needs no TensorFlow."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

# A leaf, or lists, tuples and dicts of leaves, in whatever structure the user's model has.
Nest: TypeAlias = Any


def apply(function: Callable[..., object], first: Nest, *others: Nest) -> Nest:
    """Call `function` on the matching leaves of equal structures, and keep the structure."""
    if isinstance(first, Mapping):
        return {key: apply(function, first[key], *(other[key] for other in others)) for key in first}
    if isinstance(first, list | tuple):
        return like(first, [apply(function, *group) for group in zip(first, *others, strict=True)])
    return function(first, *others)


def filled(structure: Nest, items: Iterable[object]) -> Nest:
    """Return the structure with these items as its leaves."""
    remaining = iter(items)
    return apply(lambda _: next(remaining), structure)


def like(sequence: Sequence[Nest], items: list[Nest]) -> Nest:
    """Return the items as a list, a tuple or a named tuple, whichever `sequence` is."""
    return items if isinstance(sequence, list) else getattr(sequence, "_make", tuple)(items)


def is_pandas(data: object, kind: str = "DataFrame") -> bool:
    """Tell whether this is a pandas object of that kind, without importing pandas, which is optional."""
    return isinstance(data, getattr(sys.modules.get("pandas"), kind, ()))


def named(structure: Nest) -> dict[str, Nest]:
    """Return the leaves by name: "" for a lone array, else the key or index, joined by "/" where nested."""
    if not isinstance(structure, Mapping | list | tuple):
        return {"": structure}
    items = structure.items() if isinstance(structure, Mapping) else enumerate(structure)
    return {f"{key}/{name}" if name else str(key): leaf for key, item in items for name, leaf in named(item).items()}


def leaves(structure: Nest) -> list[Nest]:
    return list(named(structure).values())
