"""The mean map of shifted copies of the input, in which the grids that strides print cancel."""

from collections.abc import Callable

import numpy as np

from lrp._base.errors import Error
from lrp._base.kinds import Kind
from lrp._engine.plan.build import Program
from lrp._engine.rewrite.head import channel_axis

Arrays = list[np.ndarray]


def averaged(program: Program, arrays: Arrays, maps: Arrays, count: int, explain: Callable[[Arrays], Arrays]) -> Arrays:
    """`maps` are those of the unshifted `arrays`. A cell's mean is over the copies that still hold it."""
    strides, totals, seen = _strides(program, arrays), list(maps), [np.ones(x.shape[1:], "uint16") for x in maps]
    for copy in range(1, count):
        offsets = [{axis: _offset(copy, count, stride) for axis, stride in each.items()} for each in strides]
        moved = [_shifted(x, by, "reflect") for x, by in zip(arrays, offsets, strict=True)]
        for place, (relevance, by) in enumerate(zip(explain(moved), offsets, strict=True)):
            back = {axis: -offset for axis, offset in by.items()}
            totals[place] = totals[place] + _shifted(relevance, back)
            seen[place] += _shifted(np.ones_like(seen[place])[None], back)[0]
    return [total / times for total, times in zip(totals, seen, strict=True)]


def _strides(program: Program, arrays: Arrays) -> list[dict[int, int]]:
    """For each input, the axes along which a first convolution slides over it, and the strides there."""
    graph, found = program.graph, [dict[int, int]() for _ in arrays]
    for step, row in program.rows.items():
        if row.first and row.kind is Kind.CONV and row.window:
            read, channels = step.inputs[0], channel_axis(graph, step.node.output)
            axes = [axis for axis in range(1, read.shape.rank) if axis != channels]
            before = {y for node in graph.ancestors([read]) for y in node.outputs}
            for value, x, strides in zip(graph.inputs, arrays, found, strict=True):
                if value in before and x.ndim == read.shape.rank and x.shape[channels] == read.shape[channels]:
                    windows = zip(axes, row.window.size, row.window.strides, strict=True)
                    strides |= {axis: stride for axis, size, stride in windows if 1 < size < x.shape[axis]}
    if not any(found):
        raise Error("shifts= needs a convolution that slides over the input as it is given. Leave it out.")
    return found


def _offset(copy: int, count: int, stride: int) -> int:
    """Spread over one stride, around 0. An odd step also meets each phase of the later strides of 2."""
    period = max(stride, count)
    return (copy * (period // count | 1) + period // 2) % period - period // 2


def _shifted(x: np.ndarray, offsets: dict[int, int], mode: str = "constant") -> np.ndarray:
    if not offsets:
        return x
    widths = [(max(by := offsets.get(axis, 0), 0), max(-by, 0)) for axis in range(x.ndim)]
    cells = (slice(after, after + length) for (_, after), length in zip(widths, x.shape, strict=True))
    return np.pad(x, widths, mode)[tuple(cells)]  # type: ignore[call-overload]
