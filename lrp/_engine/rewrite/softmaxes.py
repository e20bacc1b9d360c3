"""Recognise a softmax or a log-sum-exp that is spelled out in operations, and mark its result as one.

There are too many spellings to match as patterns. So the pass looks for a Σ exp(x) or a softmax of x, puts random
numbers in place of x, and sees which of the values soon after x come out as its softmax or as a relative of that.
"""

from collections import deque
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from lrp._engine.graph.constants import is_weight, literal, reduced_axes
from lrp._engine.graph.graph import Graph, Level, Node, Value, signals
from lrp._engine.graph.operations import Addition, Division, Elementwise, Identity, Scaling, Selection
from lrp._engine.graph.primitives import LogSoftmax, LogSumExp, OfScores, Softmax, derive
from lrp._engine.graph.run import Run
from lrp._engine.rewrite.late_division import divide_first, quotients_by
from lrp._engine.rewrite.statistics import is_arithmetic, statistics_of

_MOST_OPERATIONS = 24  # in one spelling
_CONVERSIONS = ("Log", "Exp", "ClipByValue", "Maximum", "Minimum")
_WHERE = Selection("SelectV2", lambda mask, kept, other: [tf.where(tf.cast(mask, tf.bool), kept, other)])


def recognise_softmaxes(graph: Graph, example: Run | None) -> Graph:
    """Mark every value that proves to be a softmax, a log-softmax or a log-sum-exp. It needs the example for that."""
    if example is None:
        return graph
    return graph.rewritten(partial(_recognise, example))


class _Exponent(NamedTuple):
    """An _Exponent is the x of a Σ exp(x) along `axes`. The model may apply a `mask` to exp(x) before the sum."""

    x: Value
    axes: tuple[int, ...]
    mask: Value | None = None


class _SoftmaxExperiment:
    """A _SoftmaxExperiment puts random numbers in place of x, and tells which function of the scores a value is.

    The scores are x itself, or x with its masked cells lowered.
    """

    def __init__(self, example: Run, exponent: _Exponent, scores: Value) -> None:
        self._example = example
        x = exponent.x
        random_x = np.random.default_rng(0).uniform(-1, 1, example[x].shape)
        self.changes = {x: tf.constant(random_x, x.dtype)}
        self._scores = example.supposing(self.changes, scores)
        self._is_unmasked = np.asarray(self._scores) >= -1
        self._log_sum_exp = tf.reduce_logsumexp(self._scores, exponent.axes, keepdims=True)

    def function_of(self, value: Value, may_pool: bool) -> type[OfScores] | None:
        """Return the function of the scores that `value` is, if any. It is a log-sum-exp only with `may_pool`."""
        shape = self._example[value].shape
        if shape == self._scores.shape:
            result = np.asarray(self._example.supposing(self.changes, value))
            log_softmax = self._scores - self._log_sum_exp
            if self._agree_where_unmasked(result, np.asarray(tf.exp(log_softmax))):
                return Softmax
            if self._agree_where_unmasked(result, np.asarray(log_softmax)):
                return LogSoftmax
        if may_pool and shape.num_elements() == np.size(self._log_sum_exp):
            result = np.ravel(self._example.supposing(self.changes, value))
            if np.allclose(result, np.ravel(self._log_sum_exp), rtol=1e-3, atol=1e-5):
                return LogSumExp
        return None

    def _agree_where_unmasked(self, result: np.ndarray, expected: np.ndarray) -> bool:
        return np.allclose(result[self._is_unmasked], expected[self._is_unmasked], rtol=1e-3, atol=0)


def _recognise(example: Run, graph: Graph, node: Node) -> list[Node]:
    """Return marked nodes for the values that come out as a function of x, where `node` is Σ exp(x) or x's softmax."""
    exponent = _exponent_of(graph, node)
    if exponent is None or exponent.x.level != Level.SIGNAL:
        return []

    new_nodes: list[Node] = []
    scores = exponent.x
    if exponent.mask is not None:
        # The masked cells become so low that a softmax ignores them.
        x = exponent.x
        low = derive(node, lambda: tf.constant(-1e9, x.dtype))
        masked = node.beside(_WHERE, (exponent.mask, x, low.output), like=Value(x.dtype, node.inputs[0].shape, x.level))
        new_nodes = [low, masked]
        scores = masked.output
    example = example.following(graph.with_nodes(new_nodes))
    experiment = _SoftmaxExperiment(example, exponent, scores)

    is_sum = node.op.name == "Sum"
    for candidate in _candidates_after(graph, exponent.x):
        function = experiment.function_of(candidate.output, may_pool=is_sum and exponent.mask is None)
        if function is not None:
            new_nodes.append(candidate.doing(function(exponent.axes, candidate.op), scores, *candidate.inputs))
    if is_sum:
        for quotient in quotients_by(graph, node.output):
            new_nodes += divide_first(
                example,
                quotient,
                exponentials=graph.behind(node.inputs[0], Identity),
                scores=scores,
                axes=exponent.axes,
                trial=experiment.changes,
            )
    return new_nodes


def _exponent_of(graph: Graph, node: Node) -> _Exponent | None:
    """Return the x of a node that is Σ exp(x), or that is a softmax of x with more operations around it."""
    if isinstance(node.op, Softmax | LogSoftmax):
        x = _before_shift(graph, node.inputs[0])
        is_shifted = x is not node.inputs[0]
        if is_shifted or _is_soon_converted(graph, node.output):
            return _Exponent(x, node.op.axes)
    elif node.op.name == "Sum":
        exponentials, mask = _before_mask(graph, graph.behind(node.inputs[0], Identity))
        exp = graph[exponentials]
        if exp.op.name == "Exp":
            axes = reduced_axes(graph, node)
            if axes is not None:
                return _Exponent(_before_shift(graph, exp.inputs[0]), axes, mask)
    return None


def _before_shift(graph: Graph, value: Value) -> Value:
    """Return x if `value` is x − max(x), which only keeps the exponential from overflowing, or else `value`."""
    difference = graph[graph.behind(value, Identity)]
    if difference.op.name != "Sub":
        return value
    x, subtracted = difference.inputs
    statistics = {node.op.name for node in statistics_of(graph, subtracted)}
    return x if statistics == {"Max"} else value


def _before_mask(graph: Graph, value: Value) -> tuple[Value, Value | None]:
    """Return the signal and the mask if `value` is a masked signal, or else `value` and None."""
    node = graph[value]
    if node.op.name == "Mul" or isinstance(node.op, Selection):
        mask, signal = sorted(node.inputs[:2], key=lambda operand: operand.level)
        if mask.level < Level.SIGNAL:
            return graph.behind(signal, Identity), mask
    return value, None


def _is_soon_converted(graph: Graph, value: Value, depth: int = 4) -> bool:
    """Return whether one of the next few element-wise nodes after `value` converts it."""
    for reader in graph.readers(value):
        if not isinstance(reader.op, Elementwise):
            continue
        if _converts(graph, reader):
            return True
        if depth > 0 and _is_soon_converted(graph, reader.output, depth - 1):
            return True
    return False


def _converts(graph: Graph, node: Node) -> bool:
    """Return whether this clips probabilities, guards them against 0, or turns them into logarithms or back."""
    normalises_again = isinstance(node.op, Division) and bool(statistics_of(graph, node.inputs[1]))
    if normalises_again or node.op.name in _CONVERSIONS:
        return True
    may_guard = isinstance(node.op, Addition | Scaling | Division)
    return may_guard and any(literal(graph, operand) is not None for operand in node.inputs)


def _candidates_after(graph: Graph, x: Value) -> list[Node]:
    """Return the nodes soon after x that may be the last operation of a function of x."""
    candidates = []
    for value in _computed_from(graph, x):
        node = graph[value]
        computes = isinstance(node.op, Elementwise | OfScores) and not isinstance(node.op, Identity | Selection)
        if computes and value.dtype == x.dtype:
            candidates.append(node)
    return candidates


def _computed_from(graph: Graph, x: Value) -> list[Value]:
    """Return the results of the arithmetic soon after x that reads no other signal and no weight.

    A weight may change, so what an experiment finds with its present value proves nothing.
    """
    found = [x]
    queue = deque([x])
    while queue and len(found) < _MOST_OPERATIONS:
        for node in graph.readers(queue.popleft()):
            if node.output in found or not (is_arithmetic(node) or isinstance(node.op, Softmax | LogSoftmax)):
                continue
            reads_other_signal = any(signal not in found for signal in signals(node.inputs))
            if reads_other_signal or any(is_weight(graph, operand) for operand in node.inputs):
                continue
            found.append(node.output)
            queue.append(node.output)
    return found[1:]
