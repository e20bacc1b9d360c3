"""Check NaN and infinity in an input. They are allowed where the model fills them in before a rule would read them."""

import numpy as np

from lrp._base.errors import Error
from lrp._engine.graph import operations as ops
from lrp._engine.graph.graph import Node, Value, live
from lrp._engine.graph.run import Run
from lrp._engine.plan.program import Program
from lrp._explain.inputs import Inputs

_CELL_BY_CELL = ops.Elementwise | ops.Move | ops.Fill
_KEEP_GAPS = ops.Move | ops.Fill | ops.Identity | ops.Addition | ops.Scaling | ops.Division
_DROP_NAN = ("MulNoNan", "DivNoNan")


def check(program: Program, inputs: Inputs, arrays: list[np.ndarray]) -> None:
    """Refuse gaps that the model does not fill in. `arrays` are some rows of the inputs."""
    for place, x in enumerate(arrays):
        if x.dtype.kind != "f" or np.isfinite(x).all():
            continue
        reader = _first_reader(program, Run.on(program.graph, arrays), program.graph.inputs[place])
        if reader:
            part = inputs.name_of_part(place, ~np.isfinite(x))
            raise Error(
                f"{part} has NaN or infinite values, and {reader} gets them before anything fills them "
                "in. Replace them with finite ones, or let the model do that first, as with keras.ops.nan_to_num."
            )


def needed_as_numbers(program: Program, given: Value) -> dict[Value, str]:
    """Return the values in which this input's gaps must be filled in, each with the name of what reads it.

    This needs no run. In return, it lets gaps pass only through moves and plain arithmetic.
    """
    with_gaps = {given}
    with_rules = _nodes_with_rules(program)
    needed: dict[Value, str] = {}
    for node in program.graph.nodes():
        if with_gaps.isdisjoint(node.inputs) or isinstance(node.op, ops.ShapeOf) or node.output.dtype.is_bool:
            continue
        if isinstance(node.op, _KEEP_GAPS) and node.output.dtype.is_floating and node not in with_rules:
            with_gaps.update(node.outputs)
        else:
            needed = {x: _name(node) for x in node.inputs if x in with_gaps} | needed
    return needed


def _nodes_with_rules(program: Program) -> set[Node]:
    return {node for step in program.reached if program.rows[step].rule for node in (step.node, *step.absorbed)}


def _first_reader(program: Program, run: Run, given: Value) -> str | None:
    """Name the first thing that needs a number where this input has a gap, if anything does."""
    graph = program.graph
    with_gaps = {given}
    with_rules = _nodes_with_rules(program)
    for node in graph.nodes():
        if with_gaps.isdisjoint(node.inputs) or isinstance(node.op, ops.ShapeOf):
            continue
        if not isinstance(node.op, _CELL_BY_CELL) or _hides_gaps(run, node, with_gaps):
            return _name(node)
        with_gaps.update(y for y in node.outputs if y.dtype.is_floating and not np.isfinite(run[y]).all())
        if node in with_rules and node.output in with_gaps:
            return _name(node)
    return "the output" if graph.output in with_gaps else None


def _hides_gaps(run: Run, node: Node, with_gaps: set[Value]) -> bool:
    """Tell whether a node turns NaN into a number on some devices only, as a ReLU or a cast may, and not by a test."""
    y = node.output
    if isinstance(node.op, ops.Move | ops.Fill) or y.dtype.is_bool or node.op.name in _DROP_NAN:
        return False
    if not y.dtype.is_floating:
        return True
    return any((np.isnan(run[x]) & ~np.isnan(run[y])).any() for x in live(node.inputs) if x in with_gaps)


def _name(node: Node) -> str:
    return f"layer '{node.call.path}'" if node.call.path else f"the model's {node.op.name}"
