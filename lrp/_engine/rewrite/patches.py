"""Recognise a first dense layer that reads the patches of a picture, and so is a strided convolution."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor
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
    """Tell each first projection of patches where in the picture their cells lie.

    However the patches were cut, numbering the picture's cells and cutting the numbers shows where each cell goes.
    """
    if example is None:
        return graph
    example = example.following(graph)
    new_nodes: list[Node] = []
    for projection in _first_projections(graph):
        path = _path_to(graph, projection.inputs[0])
        # Any tensor on the path may be the picture. The earliest that fits is taken.
        for start in range(len(path)):
            cutting_nodes = path[start:]
            patches = _patches_cut_by(cutting_nodes, example)
            if patches is not None:
                new_nodes += _marked(projection, patches, cutting_nodes)
                break
    return graph.with_nodes(new_nodes)


def _marked(projection: Node, patches: Patches, cutting_nodes: list[Node]) -> list[Node]:
    """Return the projection with its patches, and each convolution that cuts them out, marked as a copy."""
    assert isinstance(projection.op, LinearLayer)
    nodes = [replace(projection, op=replace(projection.op, patches=patches))]
    for node in cutting_nodes:
        if isinstance(node.op, LinearLayer):
            nodes.append(replace(node, op=replace(node.op, copies=True)))
    return nodes


def _first_projections(graph: Graph) -> list[Node]:
    """Return the nodes that have the first weights after the input, and that work on the last axis alone."""
    projections = []
    after_weights: set[Value] = set()
    for node in graph.nodes():
        if not after_weights.isdisjoint(node.inputs):
            after_weights.update(node.outputs)
        elif isinstance(node.op, LinearLayer | Recurrent) and not _may_cut_patches(graph, node):
            after_weights.update(node.outputs)
            if isinstance(node.op, LinearLayer) and _works_on_last_axis(node.op):
                projections.append(node)
    return projections


def _works_on_last_axis(op: LinearLayer) -> bool:
    """Return whether this is a dense layer, or a convolution that is equal to one."""
    if isinstance(op.map, Convolution):
        is_pointwise = max(op.map.size + op.map.strides) == 1
        return is_pointwise and not op.map.channels_first and not op.map.depthwise
    return isinstance(op.map, Matrix)


def _may_cut_patches(graph: Graph, node: Node) -> bool:
    """Return whether this is a convolution without a bias whose kernel is written into the code.

    Keras cuts patches with such a convolution.
    """
    if not isinstance(node.op, LinearLayer) or not isinstance(node.op.map, Convolution):
        return False
    _, kernel, *bias = node.inputs
    return not bias and not is_weight(graph, kernel)


def _path_to(graph: Graph, value: Value) -> list[Node]:
    """Return the nodes that make `value` from one other tensor without mixing its cells, in the order that they run."""
    path: list[Node] = []
    while True:
        node = graph[value]
        operands = live(node.inputs)
        if len(operands) != 1 or len(node.outputs) != 1:
            return path
        (value,) = operands
        moves = isinstance(node.op, Move) and value in moved(node)
        if not (moves or _may_cut_patches(graph, node) or _keeps_places(node, value)):
            return path
        path.insert(0, node)


def _keeps_places(node: Node, operand: Value) -> bool:
    """Return whether each cell of the output comes from the cell of `operand` at the same place."""
    return isinstance(node.op, Elementwise | BatchNorm) and node.output.shape.as_list() == operand.shape.as_list()


def _patches_cut_by(path: list[Node], example: Run) -> Patches | None:
    """Return the patches that this path cuts from the tensor at its start, or None if it does something else."""
    (picture,) = live(path[0].inputs)
    shape = picture.shape[1:]
    if shape.rank < 2 or not shape.is_fully_defined() or shape.num_elements() > _MOST_CELLS:
        return None
    if not any(isinstance(node.op, Move | LinearLayer) for node in path):
        return None

    # The numbers start at 1, so that padding shows as 0.
    samples = example[picture].shape[0]
    numbered_picture = tf.reshape(tf.range(1.0, shape.num_elements() + 1), shape)
    numbers = _move_along(path, tf.broadcast_to(numbered_picture, [samples, *shape]), example)

    count = numbers.shape.num_elements()
    if numbers.shape.rank < 2 or not count or count % samples:
        return None
    patch_size = numbers.shape[-1]
    first_sample = np.reshape(numbers, (samples, -1))[0]
    are_whole = (first_sample == np.round(first_sample)).all()
    if first_sample.size % patch_size or not are_whole or first_sample.max() > shape.num_elements():
        return None
    cells = first_sample.astype(int).reshape(-1, patch_size) - 1
    return as_patches_of(tuple(shape), cells)


def _move_along(path: list[Node], numbers: Tensor, example: Run) -> Tensor:
    """Put the numbers through those nodes of the path that move cells, and skip those that change them."""
    for node in path:
        if isinstance(node.op, Elementwise | BatchNorm):
            continue
        (cells,) = live(node.inputs)
        numbers = tf.cast(numbers, cells.dtype if cells.dtype.is_floating else tf.float32)
        operands = [numbers if operand is cells else example[operand] for operand in node.inputs]
        (numbers,) = node.op.compute(*operands)
    return numbers
