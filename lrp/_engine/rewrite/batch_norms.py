"""Recognise batch norms that are spelled out in operations, and rewrite each as one node."""

from collections.abc import Sequence

import tensorflow as tf

from lrp._base.tensors import Tensor, along
from lrp._engine.graph.constants import literal, long_axes
from lrp._engine.graph.graph import Graph, Level, Node, Value, signals
from lrp._engine.graph.operations import Addition, Division, Scaling
from lrp._engine.graph.primitives import BatchNorm, derive
from lrp._engine.graph.run import Run


def recognise_batch_norms(graph: Graph, example: Run | None) -> Graph:
    """Take a chain of scales and shifts per channel for a batch norm, if one of them holds the root of a weight."""
    # Going backwards meets each chain at its end, and so finds the whole of it.
    return graph.rewritten(_recognise, backwards=True)


def _recognise(graph: Graph, node: Node) -> list[Node]:
    chain = _affine_chain(graph, node)
    operands = [operand for link in chain for operand in link.inputs]
    constants = [operand for operand in operands if not operand.live]
    axes = {axis for constant in constants for axis in long_axes(constant)}
    if len(axes) > 1 or not _hold_root_of_weight(graph, constants):
        return []
    axis = min(axes, default=-1)
    rank = node.output.shape.rank
    if rank < 2 or node.output.shape[axis] is None:
        return []
    (x,) = signals(chain[0].inputs)

    def in_every_channel(number: int) -> Tensor:
        return along(tf.fill([node.output.shape[axis]], tf.constant(number, x.dtype)), axis, rank)

    def compute_scale(*tensors: Tensor) -> Tensor:
        return _run_chain(chain, in_every_channel(1), tensors, with_shifts=False)

    def compute_shift(*tensors: Tensor) -> Tensor:
        return _run_chain(chain, in_every_channel(0), tensors, with_shifts=True)

    scale = derive(node, compute_scale, *constants)
    shift = derive(node, compute_shift, *constants)
    return [scale, shift, node.doing(BatchNorm(axis % rank), x, scale.output, shift.output)]


def _affine_chain(graph: Graph, last: Node) -> list[Node]:
    """Return the scales and shifts of one layer that end at `last`, in order. No other node reads their steps."""
    chain: list[Node] = []
    value = last.output
    while True:
        node = graph[value]
        if not _is_affine(node, like=last.output) or node.call is not last.call:
            return chain
        if chain and len(graph.readers(value)) != 1:
            return chain
        chain.insert(0, node)
        (value,) = signals(node.inputs)


def _is_affine(node: Node, like: Value) -> bool:
    """Return whether `node` scales or shifts by a constant one signal that has the shape and the type of `like`."""
    shifts = isinstance(node.op, Addition) and node.op.name != "BiasAdd"
    divides_by_constant = isinstance(node.op, Division) and not node.inputs[1].live
    scales = isinstance(node.op, Scaling) or divides_by_constant
    if not (shifts or scales or node.op.name in ("Identity", "Cast")):
        return False
    x, *constants = sorted(node.inputs, key=lambda operand: operand.level, reverse=True)
    if x.level != Level.SIGNAL or x.dtype != like.dtype or x.shape.as_list() != like.shape.as_list():
        return False
    return all(constant.level == Level.FIXED and constant.shape.is_fully_defined() for constant in constants)


def _hold_root_of_weight(graph: Graph, constants: Sequence[Value]) -> bool:
    """Return whether one of these is computed from the square root of a weight, such as a moving variance."""
    roots = [node.output for node in graph.ancestors(constants) if node.op.name in ("Sqrt", "Rsqrt")]
    return any(literal(graph, root) is None for root in roots)


def _run_chain(chain: Sequence[Node], x: Tensor, constants: Sequence[Tensor], with_shifts: bool) -> Tensor:
    """Return the chain's result for x, as a vector. `constants` are in the order in which the chain reads them."""
    remaining = iter(constants)
    for link in chain:
        skips_constants = isinstance(link.op, Addition) and not with_shifts
        factor = 0 if skips_constants else 1
        operands = [x if operand.live else next(remaining) * factor for operand in link.inputs]
        (x,) = link.op.compute(*operands)
    return tf.reshape(x, [-1])
