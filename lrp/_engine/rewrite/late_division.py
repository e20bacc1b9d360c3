"""Rewrite attention that divides after its sum, Σ e·h / Σ e, as attention with a softmax, Σ (e / Σ e)·h.

Here e stands for the exponentials of the scores, and h for the values. This is a part of the pass in `softmaxes`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor, shape_of
from lrp._engine.graph.graph import Graph, Node, Value, signals
from lrp._engine.graph.operations import IDENTITY, Division, Elementwise, Operation
from lrp._engine.graph.primitives import Softmax
from lrp._engine.graph.run import Run
from lrp._engine.rewrite.statistics import is_arithmetic
from lrp._engine.trace.comparison import close


def quotients_by(graph: Graph, total: Value, depth: int = 5) -> Iterator[Node]:
    """Yield the divisions by this value, which may be guarded against 0 or reshaped on the way."""
    for node in graph.readers(total):
        if isinstance(node.op, Division) and node.inputs[1] is total and node.inputs[0].live:
            yield node
        elif depth > 0 and is_arithmetic(node) and signals(node.inputs) == [total]:
            yield from quotients_by(graph, node.output, depth - 1)


def divide_first(
    example: Run,
    quotient: Node,
    *,
    exponentials: Value,
    scores: Value,
    axes: tuple[int, ...],
    trial: Mapping[Value, Tensor],
) -> list[Node]:
    """Return the nodes that make this quotient with the division first, or none if that gives other numbers.

    The quotient's divisor is the sum of the `exponentials` of the `scores` along `axes`. `trial` has the random
    contents on which the two forms are compared.
    """
    graph = example.graph
    numerator, total = quotient.inputs

    def normalise(e: Tensor, sums: Tensor) -> list[Tensor]:
        summed_axes = {axis % e.shape.rank for axis in axes}
        shape = [1 if axis in summed_axes else length for axis, length in enumerate(shape_of(e))]
        return list(quotient.op.compute(e, tf.reshape(sums, shape)))

    op = Softmax(axes, Operation(quotient.op.name, normalise))
    softmax = quotient.beside(op, (scores, exponentials, total), like=exponentials)
    softmax = replace(softmax, index=max(graph[scores].index, graph[exponentials].index))
    repeated_nodes, replacements = _repeat_on(softmax, graph, old=exponentials, until=numerator)

    adds_up = not all(isinstance(node.op, Elementwise) for node in repeated_nodes)
    cells_in_a_sum = np.prod([example[exponentials].shape[axis] for axis in axes])
    number_of_sums = np.size(example[exponentials]) // cells_in_a_sum
    if not adds_up or np.size(example[total]) != number_of_sums:
        return []

    new_nodes = [softmax, *repeated_nodes]
    result = replacements[numerator]
    expected = example.supposing(trial, quotient.output)
    actual = example.following(graph.with_nodes(new_nodes)).supposing(trial, result)
    if not close(actual, expected, tolerance=1e-4):
        return []
    return [*new_nodes, quotient.doing(IDENTITY, result)]


def _repeat_on(softmax: Node, graph: Graph, old: Value, until: Value) -> tuple[list[Node], dict[Value, Value]]:
    """Copy the nodes between `old` and `until`, with the softmax's output in place of `old`.

    Return the copies, and the new value that stands for each old one.
    """
    copies = []
    replacements = {old: softmax.output}
    for node in graph.ancestors([until], lambda value: not value.live or graph[value].index <= graph[old].index):
        if any(operand in replacements for operand in node.inputs):
            inputs = tuple(replacements.get(operand, operand) for operand in node.inputs)
            outputs = tuple(replace(output) for output in node.outputs)
            copies.append(replace(node, inputs=inputs, outputs=outputs, index=max(node.index, softmax.index)))
            replacements.update(zip(node.outputs, outputs, strict=True))
    return copies, replacements
