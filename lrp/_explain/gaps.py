"""NaN and infinity in an input. They are explained where the model fills them in before any rule would read them."""

import numpy as np

from lrp._base.errors import Error
from lrp._engine.graph import operations as ops
from lrp._engine.graph.graph import Node, Value, live
from lrp._engine.graph.run import Run
from lrp._engine.plan.build import Program
from lrp._explain.inputs import Batch

_CELL_BY_CELL = ops.Elementwise | ops.Move | ops.Fill
_DROP_NAN = ("MulNoNan", "DivNoNan")


def check(program: Program, batch: Batch, arrays: list[np.ndarray]) -> None:
    """`arrays` are some rows of the batch."""
    for place, x in enumerate(arrays):
        if x.dtype.kind != "f" or np.isfinite(x).all():
            continue
        if reader := _first_reader(program, Run.on(program.graph, arrays), program.graph.inputs[place]):
            part = batch.about(place, ~np.isfinite(x))
            raise Error(
                f"{part} has NaN or infinite values, and {reader} gets them before anything fills them "
                "in. Replace them with finite ones, or let the model do that first, as with keras.ops.nan_to_num."
            )


def _first_reader(program: Program, run: Run, given: Value) -> str | None:
    """What needs a number where this input has a gap, if anything does."""
    graph, with_gaps = program.graph, {given}
    ruled = {node for step in program.reached if program.rows[step].rule for node in (step.node, *step.absorbed)}
    for node in graph.nodes():
        if with_gaps.isdisjoint(node.inputs) or isinstance(node.op, ops.ShapeOf):
            continue
        if not isinstance(node.op, _CELL_BY_CELL) or _hides_gaps(run, node, with_gaps):
            return _name(node)
        with_gaps.update(y for y in node.outputs if y.dtype.is_floating and not np.isfinite(run[y]).all())
        if node in ruled and node.output in with_gaps:
            return _name(node)
    return "the output" if graph.output in with_gaps else None


def _hides_gaps(run: Run, node: Node, with_gaps: set[Value]) -> bool:
    """Whether this makes a number of NaN by the whim of a device, as a ReLU or a cast may, and not by a test."""
    y = node.output
    if isinstance(node.op, ops.Move | ops.Fill) or y.dtype.is_bool or node.op.name in _DROP_NAN:
        return False
    if not y.dtype.is_floating:
        return True
    return any((np.isnan(run[x]) & ~np.isnan(run[y])).any() for x in live(node.inputs) if x in with_gaps)


def _name(node: Node) -> str:
    return f"layer '{node.call.path}'" if node.call.path else f"the model's {node.op.name}"
