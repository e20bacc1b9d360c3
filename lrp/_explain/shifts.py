"""Average the maps of shifted copies of the input, so that the grids which strides print cancel."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from lrp._base.errors import Error
from lrp._base.kinds import Kind
from lrp._engine.plan.program import Program
from lrp._engine.rewrite.head import channel_axis


def averaged(
    program: Program,
    arrays: list[np.ndarray],
    maps: list[np.ndarray],
    copies: int,
    explain: Callable[[list[np.ndarray]], list[np.ndarray]],
) -> list[np.ndarray]:
    """Return the mean map of each input. A cell's mean is over the copies that still hold it.

    `maps` are those of the unshifted `arrays`, which count as the first of the copies.
    """
    strides = _strides(program, arrays)
    totals = list(maps)
    counts = [np.ones((1, *relevance.shape[1:]), "uint16") for relevance in maps]
    for copy in range(1, copies):
        offsets = [{axis: _offset(copy, copies, stride) for axis, stride in by_axis.items()} for by_axis in strides]
        shifted_maps = explain([_shifted(x, offset, "reflect") for x, offset in zip(arrays, offsets, strict=True)])
        for place, relevance in enumerate(shifted_maps):
            back = {axis: -offset for axis, offset in offsets[place].items()}
            totals[place] = totals[place] + _shifted(relevance, back, "constant")
            counts[place] += _shifted(np.ones_like(counts[place]), back, "constant")
    return [total / count for total, count in zip(totals, counts, strict=True)]


def _strides(program: Program, arrays: list[np.ndarray]) -> list[dict[int, int]]:
    """Return for each input the axes along which a first convolution slides over it, and the strides there."""
    graph = program.graph
    found: list[dict[int, int]] = [{} for _ in arrays]
    for step, row in program.rows.items():
        if not (row.first and row.kind is Kind.CONV and row.window):
            continue
        convolved = step.inputs[0]
        channels = channel_axis(graph, step.node.output)
        axes = [axis for axis in range(1, convolved.shape.rank) if axis != channels]
        sources = {y for node in graph.ancestors([convolved]) for y in node.outputs}
        for value, x, strides in zip(graph.inputs, arrays, found, strict=True):
            if value in sources and x.ndim == convolved.shape.rank and x.shape[channels] == convolved.shape[channels]:
                windows = zip(axes, row.window.size, row.window.strides, strict=True)
                strides |= {axis: stride for axis, size, stride in windows if 1 < size < x.shape[axis]}
    if not any(found):
        raise Error("shifts= needs a convolution that slides over the input as it is given. Leave it out.")
    return found


def _offset(copy: int, copies: int, stride: int) -> int:
    """Return how far a copy is shifted. The copies are spread over one stride, around 0."""
    period = max(stride, copies)
    step = period // copies | 1  # an odd step also meets each phase of the later strides of 2
    return (copy * step + period // 2) % period - period // 2


def _shifted(x: np.ndarray, offsets: dict[int, int], mode: Literal["constant", "reflect"]) -> np.ndarray:
    if not offsets:
        return x
    widths = []
    window = []
    for axis, length in enumerate(x.shape):
        offset = offsets.get(axis, 0)
        after = max(-offset, 0)
        widths.append((max(offset, 0), after))
        window.append(slice(after, after + length))
    return np.pad(x, widths, mode)[tuple(window)]
