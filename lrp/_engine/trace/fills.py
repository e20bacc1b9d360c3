"""Recognise a `where` that fills in NaN or infinity, however its test is written."""

from collections.abc import Sequence

from lrp._engine.graph.graph import Graph, Node, Value, live
from lrp._engine.graph.operations import (
    Addition,
    Division,
    Elementwise,
    Fill,
    FillWhereTrue,
    Identity,
    Move,
    Reshape,
    Scaling,
    Selection,
)
from lrp._engine.graph.primitives import Input

_TESTS = {"IsNan": False, "IsInf": False, "IsFinite": True}
_WITH_ITSELF = {"NotEqual": False, "Equal": True}


def as_fill(graph: Graph, op: Selection, inputs: Sequence[Value]) -> Fill | None:
    """Finite cells pass such a `where` as they are, so it is preprocessing. Deeper in a model it is an activation."""
    result = _for_finite_numbers(graph, inputs[0])
    if result is None:
        return None
    fill = Fill("Fill", op.function) if result else FillWhereTrue("Fill", op.function)
    kept = inputs[fill.kept]
    is_raw = all(map(_is_affine, _live_ancestors(graph, kept)))
    return fill if live(inputs[1:]) == [kept] and is_raw else None


def before_tests(graph: Graph) -> set[Node]:
    """The element-wise nodes between an input and a test for its gaps."""
    found: set[Node] = set()
    for test in graph.nodes():
        if test.output.dtype.is_bool and _for_finite_numbers(graph, test.output) is not None:
            nodes = _live_ancestors(graph, test.output)
            if all(isinstance(node.op, Input | Elementwise | Move | Fill) for node in nodes):
                found.update(node for node in nodes if isinstance(node.op, Elementwise))
    return found


def _live_ancestors(graph: Graph, value: Value) -> list[Node]:
    return graph.ancestors([value], lambda each: not each.live)


def _is_affine(node: Node) -> bool:
    """Or a test, or a fill before this one."""
    if isinstance(node.op, Scaling | Division):
        return len(live(node.inputs)) == 1 and not (isinstance(node.op, Division) and node.inputs[1].live)
    return isinstance(node.op, Input | Identity | Addition | Move | Fill) or node.output.dtype.is_bool


def _for_finite_numbers(graph: Graph, condition: Value) -> bool | None:
    """What a condition comes to where all numbers are finite, if that decides it."""
    node = graph[graph.behind(condition, Identity | Reshape)]
    name = node.op.name
    if name in _WITH_ITSELF:
        left, right = (graph.behind(x, Identity) for x in node.inputs)
        return _WITH_ITSELF[name] if left is right else None
    if name == "LogicalNot":
        result = _for_finite_numbers(graph, node.inputs[0])
        return None if result is None else not result
    if name in ("LogicalAnd", "LogicalOr"):
        results = {_for_finite_numbers(graph, x) for x in node.inputs}
        decisive = name == "LogicalOr"
        if decisive in results:
            return decisive
        return None if None in results else not decisive
    return _TESTS.get(name)
