"""Join a layer norm that is written as x · scale + (shift − mean · scale), as `tf.nn.batch_normalization` does.

The pass in `norms` takes each of the two products for a norm of its own. This pass makes one norm of their sum.
"""

from typing import NamedTuple

import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Graph, Node, Value, live
from lrp._engine.graph.operations import Identity
from lrp._engine.graph.primitives import Norm, derive
from lrp._engine.rewrite.statistics import axes_of_mean


class _SignedConstant(NamedTuple):
    """A _SignedConstant is added if its sign is 1, and subtracted if that is −1."""

    sign: int
    value: Value


class _HalfOfNorm(NamedTuple):
    """A _HalfOfNorm is one operand of the sum, in the form sign · x · scale + constants."""

    sign: int
    x: Value
    scale: Value
    constants: list[_SignedConstant]
    of_tokens: bool


def join_split_norms(graph: Graph) -> Graph:
    """Replace each sum of a scaled tensor and its negative scaled mean with one norm that centres the tensor."""
    return graph.rewritten(_join)


def _join(graph: Graph, node: Node) -> list[Node]:
    if node.op.name not in ("Add", "AddV2", "Sub") or len(live(node.inputs)) != 2:
        return []
    left, right = node.inputs
    left_sign, right_sign = _operand_signs(node)
    first = _as_half_of_norm(graph, left, left_sign)
    second = _as_half_of_norm(graph, right, right_sign)
    if first is None or second is None:
        return []

    for whole, mean in ((first, second), (second, first)):
        if whole.sign != 1 or mean.scale is not whole.scale:
            continue
        axes = _axes_of_negative_mean(graph, mean, whole.x)
        if axes:
            last_axis = whole.x.shape.rank - 1
            op = Norm(axes, of_tokens=whole.of_tokens and axes == (last_axis,))
            shift = _sum_of_constants(node, [*whole.constants, *mean.constants])
            return [shift, node.doing(op, whole.x, whole.scale, shift.output)]
    return []


def _operand_signs(node: Node) -> list[int]:
    """Return the sign with which each operand goes into this sum, difference, negation or identity."""
    if node.op.name == "Sub":
        return [1, -1]
    if node.op.name == "Neg":
        return [-1]
    return [1] * len(node.inputs)


def _as_half_of_norm(graph: Graph, value: Value, sign: int) -> _HalfOfNorm | None:
    """Follow sign · `value` back through added constants to a norm without centring, which nothing else reads."""
    constants: list[_SignedConstant] = []
    while len(graph.readers(value)) == 1:
        node = graph[value]
        if isinstance(node.op, Norm) and not node.op.centred_axes:
            x, scale, shift = node.inputs
            constants.append(_SignedConstant(sign, shift))
            return _HalfOfNorm(sign=sign, x=x, scale=scale, constants=constants, of_tokens=node.op.of_tokens)
        if node.op.name not in ("Add", "AddV2", "Sub", "Neg", "Identity") or len(live(node.inputs)) != 1:
            return None
        output_sign = sign
        for operand_sign, operand in zip(_operand_signs(node), node.inputs, strict=True):
            if operand.live:
                value = operand
                sign = output_sign * operand_sign
            else:
                constants.append(_SignedConstant(output_sign * operand_sign, operand))
    return None


def _axes_of_negative_mean(graph: Graph, half: _HalfOfNorm, x: Value) -> tuple[int, ...]:
    """Return the axes of the mean if this half scales −mean(x), or else none."""
    scaled = graph.behind(half.x, Identity)
    sign = half.sign
    if graph[scaled].op.name == "Neg":
        (scaled,) = graph[scaled].inputs
        sign = -sign
    return axes_of_mean(graph, scaled, x) if sign < 0 else ()


def _sum_of_constants(node: Node, constants: list[_SignedConstant]) -> Node:
    """Return a node that adds up these constants, each with its sign."""

    def add_up(*tensors: Tensor) -> Tensor:
        pairs = zip(constants, tensors, strict=True)
        return sum(constant.sign * tf.cast(tensor, node.output.dtype) for constant, tensor in pairs)

    return derive(node, add_up, *(constant.value for constant in constants))
