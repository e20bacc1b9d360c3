"""Recognise a first dense layer that reads the patches of a picture, and so is a strided convolution."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from lrp._engine.graph.constants import is_weight
from lrp._engine.graph.graph import Graph, Node, Value, live
from lrp._engine.graph.operations import Elementwise, Move, moved
from lrp._engine.graph.primitives import BatchNorm, LinearLayer, Recurrent
from lrp._engine.graph.run import Run
from lrp._engine.linear.convolution import Convolution
from lrp._engine.linear.dense import Matrix
from lrp._engine.linear.patches import Patches, as_patches_of

_MOST_CELLS = 2**24  # float32 can number no more


def recognise_patches(graph: Graph, example: Run | None) -> Graph:
    """However the patches were cut, numbering the picture's cells shows where each of them goes."""
    if example is None:
        return graph
    example = example.following(graph)
    made: list[Node] = []
    for node in _first_projections(graph):
        way = _way_to(graph, node.inputs[0])
        for start in range(len(way)):
            if patches := _patches(way[start:], example):
                made.append(replace(node, op=replace(node.op, patches=patches)))  # type: ignore[call-arg]
                made += [
                    replace(n, op=replace(n.op, copies=True)) for n in way[start:] if isinstance(n.op, LinearLayer)
                ]
                break
    return graph.with_nodes(made)


def _first_projections(graph: Graph) -> list[Node]:
    """The nodes with the first weights that work on the last axis alone."""
    found = []
    weighted: set[Value] = set()
    for node in graph.nodes():
        if not weighted.isdisjoint(node.inputs):
            weighted.update(node.outputs)
        elif isinstance(node.op, LinearLayer | Recurrent) and not _may_copy(graph, node):
            weighted.update(node.outputs)
            if isinstance(node.op, LinearLayer) and _is_pointwise(node.op):
                found.append(node)
    return found


def _is_pointwise(op: LinearLayer) -> bool:
    if isinstance(op.map, Convolution):
        return max(op.map.size + op.map.strides) == 1 and not (op.map.channels_first or op.map.depthwise)
    return isinstance(op.map, Matrix)


def _may_copy(graph: Graph, node: Node) -> bool:
    """Keras cuts patches with a convolution whose kernel is written into the code."""
    if not isinstance(node.op, LinearLayer) or not isinstance(node.op.map, Convolution):
        return False
    return len(node.inputs) == 2 and not is_weight(graph, node.inputs[1])


def _way_to(graph: Graph, value: Value) -> list[Node]:
    """The nodes that make `value` from one other tensor without mixing its cells, in the order in which they run."""
    way: list[Node] = []
    while len(live((node := graph[value]).inputs)) == 1 and len(node.outputs) == 1:
        (value,) = live(node.inputs)
        moves = isinstance(node.op, Move) and value in moved(node)
        if not (moves or _may_copy(graph, node) or _keeps_places(node, value)):
            break
        way.insert(0, node)
    return way


def _keeps_places(node: Node, operand: Value) -> bool:
    return isinstance(node.op, Elementwise | BatchNorm) and node.output.shape.as_list() == operand.shape.as_list()


def _patches(way: list[Node], example: Run) -> Patches | None:
    (picture,) = live(way[0].inputs)
    shape = picture.shape[1:]
    if shape.rank < 2 or not shape.is_fully_defined() or shape.num_elements() > _MOST_CELLS:
        return None
    if not any(isinstance(node.op, Move | LinearLayer) for node in way):
        return None
    samples = example[picture].shape[0]
    numbers = tf.broadcast_to(tf.reshape(tf.range(1.0, shape.num_elements() + 1), shape), [samples, *shape])
    for node in way:
        (operand,) = live(node.inputs)
        if not isinstance(node.op, Elementwise | BatchNorm):
            dtype = operand.dtype if operand.dtype.is_floating else tf.float32
            (numbers,) = node.op.compute(
                *(tf.cast(numbers, dtype) if x is operand else example[x] for x in node.inputs)
            )
    if numbers.shape.rank < 2 or not numbers.shape.num_elements() or numbers.shape.num_elements() % samples:
        return None
    first = np.reshape(numbers, (samples, -1))[0]
    if first.size % numbers.shape[-1] or (first != np.round(first)).any() or first.max() > shape.num_elements():
        return None
    return as_patches_of(tuple(shape), first.astype(int).reshape(-1, numbers.shape[-1]) - 1)
