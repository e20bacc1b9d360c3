"""Join a layer norm that is written as x · scale + (shift − mean · scale), as `tf.nn.batch_normalization` does."""

from typing import NamedTuple

import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.graph.constants import reduced_axes
from lrp._engine.graph.graph import Graph, Node, Value, live
from lrp._engine.graph.operations import Identity, Index, Reshape
from lrp._engine.graph.primitives import Norm, derive


class _Term(NamedTuple):
    """sign · norm, plus constants that each have a sign."""

    norm: Node
    sign: int
    constants: list[tuple[int, Value]]


def join_split_norms(graph: Graph) -> Graph:
    return graph.rewritten(_join)


def _join(graph: Graph, node: Node) -> list[Node]:
    if node.op.name not in ("Add", "AddV2", "Sub") or len(live(node.inputs)) != 2:
        return []
    first = _term(graph, node.inputs[0], 1)
    second = _term(graph, node.inputs[1], -1 if node.op.name == "Sub" else 1)
    if first is None or second is None:
        return []
    for whole, mean in (first, second), (second, first):
        x, scale = whole.norm.inputs[:2]
        if whole.sign == 1 and mean.norm.inputs[1] is scale and (axes := _axes_of_negative_mean(graph, mean, x)):
            assert isinstance(whole.norm.op, Norm)
            op = Norm(axes, of_tokens=whole.norm.op.of_tokens and axes == (x.shape.rank - 1,))
            shift = _total(node, [*whole.constants, *mean.constants])
            return [shift, node.doing(op, x, scale, shift.output)]
    return []


def _term(graph: Graph, value: Value, sign: int) -> _Term | None:
    constants: list[tuple[int, Value]] = []
    while len(graph.readers(value)) == 1:
        node = graph[value]
        if isinstance(node.op, Norm) and not node.op.centred_axes:
            return _Term(node, sign, [*constants, (sign, node.inputs[2])])
        if node.op.name not in ("Add", "AddV2", "Sub", "Neg", "Identity") or len(live(node.inputs)) != 1:
            return None
        signs = {"Sub": (sign, -sign), "Neg": (-sign,)}.get(node.op.name, (sign, sign))
        for operand_sign, operand in zip(signs, node.inputs, strict=False):
            if operand.live:
                sign, value = operand_sign, operand
            else:
                constants.append((operand_sign, operand))
    return None


def _axes_of_negative_mean(graph: Graph, term: _Term, x: Value) -> tuple[int, ...] | None:
    """The axes, if the term scales −mean(x)."""
    spread, sign = graph.behind(term.norm.inputs[0], Identity), term.sign
    if graph[spread].op.name == "Neg":
        spread, sign = graph[spread].inputs[0], -sign
    mean = graph[graph.behind(spread, Identity | Reshape | Index)]
    if sign > 0 or mean.op.name != "Mean" or graph.behind(mean.inputs[0], Identity) is not graph.behind(x, Identity):
        return None
    axes = reduced_axes(graph, mean) or ()
    kept = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
    return axes if spread.shape.as_list() == kept else None


def _total(node: Node, constants: list[tuple[int, Value]]) -> Node:
    def add(*tensors: Tensor) -> Tensor:
        return sum(sign * tf.cast(each, node.output.dtype) for (sign, _), each in zip(constants, tensors, strict=True))

    return derive(node, add, *(value for _, value in constants))
