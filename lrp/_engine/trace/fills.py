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

# What each test gives for a finite number, and what each comparison of a finite number with itself gives.
_TESTS = {"IsNan": False, "IsInf": False, "IsFinite": True}
_WITH_ITSELF = {"NotEqual": False, "Equal": True}


def as_fill(graph: Graph, op: Selection, inputs: Sequence[Value]) -> Fill | None:
    """Return a `where` as a Fill if it only fills the gaps of an input, which may have been scaled before.

    Finite cells pass such a `where` as they are, so it is preprocessing. Deeper in a model it is an activation.
    """
    condition, *branches = inputs
    is_true_if_finite = _for_finite_numbers(graph, condition)
    if is_true_if_finite is None:
        return None
    fill = Fill("Fill", op.function) if is_true_if_finite else FillWhereTrue("Fill", op.function)
    kept = inputs[fill.kept]
    is_raw = all(_is_preprocessing(node) for node in _live_ancestors(graph, kept))
    return fill if live(branches) == [kept] and is_raw else None


def before_tests(graph: Graph) -> set[Node]:
    """Return the element-wise nodes between an input and a test for its gaps."""
    found: set[Node] = set()
    for test in graph.nodes():
        if test.output.dtype.is_bool and _for_finite_numbers(graph, test.output) is not None:
            nodes = _live_ancestors(graph, test.output)
            if all(isinstance(node.op, Input | Elementwise | Move | Fill) for node in nodes):
                found.update(node for node in nodes if isinstance(node.op, Elementwise))
    return found


def _live_ancestors(graph: Graph, value: Value) -> list[Node]:
    return graph.ancestors([value], stop=lambda ancestor: not ancestor.live)


def _is_preprocessing(node: Node) -> bool:
    """Tell whether a node is affine, or a test, or an earlier fill."""
    if isinstance(node.op, Division) and node.inputs[1].live:
        return False
    if isinstance(node.op, Scaling | Division):
        return len(live(node.inputs)) == 1
    return isinstance(node.op, Input | Identity | Addition | Move | Fill) or node.output.dtype.is_bool


def _for_finite_numbers(graph: Graph, condition: Value) -> bool | None:
    """Return what a condition comes to where all numbers are finite, or None if that leaves it open."""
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
        decisive = name == "LogicalOr"  # one True decides an `or`, and one False an `and`
        if decisive in results:
            return decisive
        return None if None in results else not decisive
    return _TESTS.get(name)
