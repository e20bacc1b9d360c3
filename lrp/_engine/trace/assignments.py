"""Variables that a model assigns at inference. One that a second call leaves alone, as a pruned kernel, is a weight."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Graph, Level, Value
from lrp._engine.graph.primitives import Refused
from lrp._engine.graph.run import Run
from lrp._engine.trace import functions

CHANGED = Refused(
    "reads a variable that the model changes at inference",
    "keep it constant, or `assign` it a value that a second call leaves as it is",
)


@dataclass(frozen=True)
class Assignments:
    """For the traced handle of each variable, the operations that change it, in the order in which they run."""

    changes: dict[tf.Operation, list[tf.Operation]] = field(default_factory=dict)
    unsteady: frozenset[tf.Operation] = frozenset()  # the handles that nothing may read

    @classmethod
    def among(cls, operations: Iterable[tf.Operation]) -> "Assignments":
        changes: dict[tf.Operation, list[tf.Operation]] = {}
        for op in operations:
            for handle in functions.assigned_by(op):
                changes.setdefault(handle.op, []).append(op)
        unsteady = (handle for handle, ops in changes.items() if any(op.type != "AssignVariableOp" for op in ops))
        return cls(changes, frozenset(unsteady))

    def steady(self) -> dict[tf.Operation, list[Tensor]]:
        """For each of the other handles, all that is assigned to it."""
        plain = (handle for handle in self.changes if handle not in self.unsteady)
        return {handle: [op.inputs[1] for op in self.changes[handle]] for handle in plain}

    def tried(self, graph: Graph, value_of: Callable[[Tensor], Value]) -> "Assignments":
        """Also unsteady is a variable that depends on the input, or that a second call changes again."""
        steady = self.steady()
        fixed = {handle: x[-1] for handle, x in steady.items() if all(_is_fixed(graph, value_of(y)) for y in x)}
        first, second = Run(graph), Run(graph)
        copies = {handle: tf.Variable(tf.cast(first[value_of(x)], x.dtype)) for handle, x in fixed.items()}
        for handle, copy in copies.items():
            second[value_of(handle.outputs[0])] = copy.handle
        settled = {
            handle for handle, x in fixed.items() if np.allclose(second[value_of(x)], first[value_of(x)], 1e-6, 0)
        }
        return Assignments(self.changes, frozenset(self.changes.keys() - settled))


def _is_fixed(graph: Graph, value: Value) -> bool:
    return value.level == Level.FIXED and not any(isinstance(node.op, Refused) for node in graph.ancestors([value]))
