"""Recognise a softmax or a log-sum-exp that is spelled out in operations, and mark its result as one."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor, shape_of
from lrp._engine.graph.constants import is_weight, literal, reduced_axes
from lrp._engine.graph.graph import Graph, Level, Node, Value, signals
from lrp._engine.graph.operations import (
    IDENTITY,
    Addition,
    Division,
    Elementwise,
    Identity,
    Operation,
    Scaling,
    Selection,
)
from lrp._engine.graph.primitives import LogSoftmax, LogSumExp, OfScores, Softmax, derive
from lrp._engine.graph.run import Run
from lrp._engine.rewrite.norms import is_arithmetic, statistics_of
from lrp._engine.trace.samples import close

_LONGEST = 24  # operations
_CONVERSIONS = ("Log", "Exp", "ClipByValue", "Maximum", "Minimum")
_WHERE = Selection("SelectV2", lambda mask, *xs: [tf.where(tf.cast(mask, tf.bool), *xs)])


def recognise_softmaxes(graph: Graph, example: Run | None) -> Graph:
    return graph.rewritten(partial(_recognise, example)) if example else graph


def _recognise(example: Run, graph: Graph, node: Node) -> list[Node]:
    """Where `node` is Σ exp(x) or a softmax, find by experiment what comes out as x's softmax or its logarithm."""
    mask, axes = None, None
    if isinstance(node.op, Softmax | LogSoftmax):
        x = _unshifted(graph, node.inputs[0])
        axes = node.op.axes if x is not node.inputs[0] or _is_converted(graph, node.output) else None
    elif node.op.name == "Sum":
        exponential, mask = _unmasked(graph, graph.behind(node.inputs[0], Identity))
        if graph[exponential].op.name == "Exp":
            x, axes = _unshifted(graph, graph[exponential].inputs[0]), reduced_axes(graph, node)
    if axes is None or x.level != Level.SIGNAL:
        return []

    made, scores = [], x
    if mask is not None:  # masked cells are so low that a softmax ignores them
        low = derive(node, lambda: tf.constant(-1e9, x.dtype))
        made = [low, node.beside(_WHERE, (mask, x, low.output), Value(x.dtype, node.inputs[0].shape, x.level))]
        scores = made[-1].output
    example = example.following(graph.with_nodes(made))
    probe = {x: tf.constant(np.random.default_rng(0).uniform(-1, 1, example[x].shape), x.dtype)}
    probed = example.supposing(probe, scores)
    shown, total = np.asarray(probed) >= -1, tf.reduce_logsumexp(probed, axes, keepdims=True)

    def function_at(value: Value) -> type[OfScores] | None:
        if example[value].shape == probed.shape:
            y = np.asarray(example.supposing(probe, value))[shown]
            for function, expected in ((Softmax, tf.exp(probed - total)), (LogSoftmax, probed - total)):
                if np.allclose(y, np.asarray(expected)[shown], rtol=1e-3, atol=0):
                    return function
        pools = node.op.name == "Sum" and mask is None and example[value].shape.num_elements() == np.size(total)
        if pools and np.allclose(np.ravel(example.supposing(probe, value)), np.ravel(total), rtol=1e-3, atol=1e-5):
            return LogSumExp
        return None

    for result in _results_of(graph, x):
        if function := function_at(result.output):
            made.append(result.doing(function(axes, result.op), scores, *result.inputs))
    for quotient in _quotients_by(graph, node.output) if node.op.name == "Sum" else ():
        made += _divided_first(example, quotient, graph.behind(node.inputs[0], Identity), scores, axes, probe)
    return made


def _quotients_by(graph: Graph, total: Value, depth: int = 5) -> Iterator[Node]:
    """The divisions by this value, which may be guarded against 0 or reshaped on the way."""
    for node in graph.readers(total):
        if isinstance(node.op, Division) and node.inputs[1] is total and node.inputs[0].live:
            yield node
        elif depth and is_arithmetic(node) and signals(node.inputs) == [total]:
            yield from _quotients_by(graph, node.output, depth - 1)


def _divided_first(
    example: Run, quotient: Node, e: Value, scores: Value, axes: tuple[int, ...], probe: dict[Value, Tensor]
) -> list[Node]:
    """Σ e·h / Σ e as Σ (e / Σ e)·h, which is attention."""
    graph, (numerator, total) = example.graph, quotient.inputs

    def divided(e: Tensor, total: Tensor) -> list[Tensor]:
        shape = [1 if axis in {a % e.shape.rank for a in axes} else n for axis, n in enumerate(shape_of(e))]
        return list(quotient.op.compute(e, tf.reshape(total, shape)))

    p = quotient.beside(Softmax(axes, Operation(quotient.op.name, divided)), (scores, e, total), e)
    made, new = [replace(p, index=max(graph[scores].index, graph[e].index))], {e: p.output}
    for node in graph.ancestors([numerator], lambda v: not v.live or graph[v].index <= graph[e].index):
        if any(x in new for x in node.inputs):
            inputs, outputs = tuple(new.get(x, x) for x in node.inputs), tuple(map(replace, node.outputs))
            made.append(replace(node, inputs=inputs, outputs=outputs, index=max(node.index, made[0].index)))
            new.update(zip(node.outputs, outputs, strict=True))
    groups = np.size(example[e]) // np.prod([example[e].shape[axis] for axis in axes])
    if all(isinstance(node.op, Elementwise) for node in made[1:]) or np.size(example[total]) != groups:
        return []
    expected = example.supposing(probe, quotient.output)
    got = example.following(graph.with_nodes(made)).supposing(probe, new[numerator])
    return [*made, quotient.doing(IDENTITY, new[numerator])] if close(got, expected, 1e-4) else []


def _unshifted(graph: Graph, x: Value) -> Value:
    """For x − max(x), which only keeps the exponential from overflowing, x."""
    difference = graph[graph.behind(x, Identity)]
    statistics = statistics_of(graph, difference.inputs[1]) if difference.op.name == "Sub" else []
    return difference.inputs[0] if {node.op.name for node in statistics} == {"Max"} else x


def _unmasked(graph: Graph, value: Value) -> tuple[Value, Value | None]:
    """For a signal times a mask, the two."""
    if graph[value].op.name == "Mul" or graph.makes(value, Selection):
        mask, signal = sorted(graph[value].inputs[:2], key=lambda x: x.level)
        if mask.level < Level.SIGNAL:
            return graph.behind(signal, Identity), mask
    return value, None


def _is_converted(graph: Graph, value: Value, depth: int = 4) -> bool:
    """Whether `value` is soon clipped, guarded against 0, or turned from probabilities to their logarithms or back."""
    nodes = [node for node in graph.readers(value) if isinstance(node.op, Elementwise)]
    return any(_converts(graph, node) or (depth and _is_converted(graph, node.output, depth - 1)) for node in nodes)


def _converts(graph: Graph, node: Node) -> bool:
    if isinstance(node.op, Division) and statistics_of(graph, node.inputs[1]):  # normalised once more
        return True
    guards = isinstance(node.op, Addition | Scaling | Division)
    return node.op.name in _CONVERSIONS or (guards and any(literal(graph, x) is not None for x in node.inputs))


def _results_of(graph: Graph, x: Value) -> list[Node]:
    """The arithmetic soon after x that reads no other signal, and no weight, whose value today proves nothing."""
    found, queue = [x], deque([x])
    while queue and len(found) < _LONGEST:
        for node in graph.readers(queue.popleft()):
            fits = (is_arithmetic(node) or isinstance(node.op, Softmax | LogSoftmax)) and node.output not in found
            if fits and set(signals(node.inputs)) <= set(found) and not any(is_weight(graph, v) for v in node.inputs):
                found.append(node.output)
                queue.append(node.output)
    computed = (graph[v] for v in found[1:] if v.dtype == x.dtype and not graph.makes(v, Identity | Selection))
    return [node for node in computed if isinstance(node.op, Elementwise | OfScores)]
