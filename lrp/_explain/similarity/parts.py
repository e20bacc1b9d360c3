"""Divide samples into the parts that are paired: the features of a table, the tokens of a text, or patches."""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np
import tensorflow as tf

from lrp._base import nest
from lrp._base.errors import Error
from lrp._base.kinds import Kind
from lrp._base.nest import Nest
from lrp._engine.plan.program import Program
from lrp._explain.adapters.text import IDS, TOKEN_INPUTS
from lrp._explain.similarity.side import Side
from lrp._results import Parts, layouts_of
from lrp._results.shapes import MAX_FEATURES, is_flat

_MOST_PATCHES = 64  # of one sample, by default
_KINDS_OF_GRID: dict[int, Literal["signal", "image", "volume"]] = {1: "signal", 2: "image", 3: "volume"}

Shape = tuple[int, ...]  # of one sample


def divide(first: Side, second: Side, patch: int | None) -> tuple[Parts, Parts]:
    """Return the parts of both sides. Their patches lie along the same axes, and have the same size."""
    shapes_a = _data_shapes(first)
    shapes_b = _data_shapes(second)
    axes = _axes_of_patches(first, shapes_a, has_patch=patch is not None)
    if not axes:
        if patch is not None:
            raise Error("Tokens and named columns are paired one by one, and not in patches. Leave patch= out.")
        return _one_by_one(first, shapes_a), _one_by_one(second, shapes_b)

    if patch is None:
        patch = 1
        while max(_patches(shapes_a, axes, patch).count, _patches(shapes_b, axes, patch).count) > _MOST_PATCHES:
            patch *= 2
    return _patches(shapes_a, axes, patch), _patches(shapes_b, axes, patch)


def labels_of(parts: Parts, relevance: Nest) -> list[np.ndarray]:
    """Return for each input the number of the part that each cell of a sample belongs to, or -1 for none."""
    labels = []
    first_free = 0
    for name, maps in nest.named(relevance).items():
        shape = maps.shape[1:]
        if name not in parts.inputs:
            numbers = np.array(-1)
        elif parts.patch is not None:
            cells = np.indices(shape, sparse=True)
            numbers = np.ravel_multi_index([cells[axis] // parts.patch for axis in parts.axes], parts.shape)
        else:
            numbers = first_free + np.arange(math.prod(shape)).reshape(shape)
            if parts.kind == "table":  # columns lie side by side, while all inputs of a text are about the same tokens
                first_free += numbers.size
        labels.append(np.broadcast_to(numbers.astype(np.int32), shape))
    return labels


def totals(relevance: Nest, labels: list[np.ndarray], count: int) -> np.ndarray:
    """Add up the relevance in each of `count` parts, and return it as samples x parts."""
    sums = [
        tf.math.unsorted_segment_sum(np.moveaxis(maps, 0, -1), numbers, count)
        for maps, numbers in zip(nest.leaves(relevance), labels, strict=True)
    ]
    return np.sum(sums, axis=0).T


def _data_shapes(side: Side) -> dict[str, Shape]:
    """Return the shape of a sample of each input that can get relevance, by the input's name."""
    shapes = {name: maps.shape[1:] for name, maps in nest.named(side.explanation.relevance).items()}
    if len(shapes) == 1:
        return shapes
    program = side.job.program
    reached = {program.graph.output, *(value for step in program.reached for value in step.inputs)}
    return {name: shapes[name] for name, value in zip(shapes, program.graph.inputs, strict=True) if value in reached}


def _is_text(side: Side, shapes: Mapping[str, Shape]) -> bool:
    """Tell whether the samples are strings, or the ids of their tokens."""
    if side.explanation.features is not None:
        return False
    if side.explanation.tokens is not None or {IDS} <= shapes.keys() <= TOKEN_INPUTS:
        return True
    is_one_row = len(shapes) == 1 and all(map(is_flat, shapes.values()))
    return is_one_row and _has_step(side.job.program, Kind.EMBEDDING)


def _one_by_one(side: Side, shapes: Mapping[str, Shape]) -> Parts:
    sizes = [math.prod(shape) for shape in shapes.values()]
    if _is_text(side, shapes):
        return Parts("text", tuple(shapes), (sizes[0],))
    return Parts("table", tuple(shapes), (sum(sizes),))


def _patches(shapes: Mapping[str, Shape], axes: tuple[int, ...], patch: int) -> Parts:
    (shape,) = shapes.values()
    counts = tuple(math.ceil(shape[axis] / patch) for axis in axes)
    return Parts(_KINDS_OF_GRID[len(axes)], tuple(shapes), counts, axes, patch)


def _axes_of_patches(side: Side, shapes: Mapping[str, Shape], has_patch: bool) -> tuple[int, ...]:
    """Return the axes of a sample that are cut into patches. A table and a text have none."""
    if side.explanation.features is not None or _is_text(side, shapes):
        return ()
    if len(shapes) > 1:
        if all(map(is_flat, shapes.values())):
            return ()
        raise Error(
            f"The inputs have the shapes {dict(shapes)}, which make no one table, text or picture whose parts could "
            "be paired. lrp.explain(model, a, weights=model(b)) gives a map of each input."
        )

    (shape,) = shapes.values()
    program = side.job.program
    if len(shape) == 1:
        is_signal = shape[0] > MAX_FEATURES and _has_step(program, Kind.CONV, Kind.RECURRENT)
        return (0,) if is_signal or has_patch else ()
    (name,) = shapes
    layout = layouts_of(side.explanation)[name]
    if layout.kind == "unknown":
        raise Error(f"Samples of shape {shape} are no signals, images or volumes. Give them at most four axes.")
    return tuple(sorted(layout.position_axes))


def _has_step(program: Program, *kinds: Kind) -> bool:
    return any(step.kind in kinds for step in program.reached)
