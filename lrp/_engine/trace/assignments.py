"""Follow the variables that a model assigns at inference.

A variable is steady if a second call leaves it as the first did, as with a pruned kernel. It then counts as a weight.
"""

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
    """Assignments lists the operations that change each variable, in the order in which they run.

    A variable is known by the operation that makes its handle in the traced function.
    """

    changes: dict[tf.Operation, list[tf.Operation]] = field(default_factory=dict)
    unsteady: frozenset[tf.Operation] = frozenset()  # the handles that nothing may read

    @classmethod
    def among(cls, operations: Iterable[tf.Operation]) -> "Assignments":
        """Find the assignments among these operations. Any change but a plain `assign` makes a variable unsteady."""
        changes: dict[tf.Operation, list[tf.Operation]] = {}
        unsteady = set()
        for op in operations:
            for handle in functions.assigned_by(op):
                changes.setdefault(handle.op, []).append(op)
                if op.type != "AssignVariableOp":
                    unsteady.add(handle.op)
        return cls(changes, frozenset(unsteady))

    def steady(self) -> dict[tf.Operation, list[Tensor]]:
        """Return the tensors that are assigned to each steady variable."""
        handles = [handle for handle in self.changes if handle not in self.unsteady]
        return {handle: [op.inputs[1] for op in self.changes[handle]] for handle in handles}

    def after_two_calls(self, graph: Graph, value_of: Callable[[Tensor], Value]) -> "Assignments":
        """Also mark as unsteady each variable that depends on the input, or that a second call changes again."""
        last_assigned = {}
        for handle, assigned in self.steady().items():
            if all(_is_fixed(graph, value_of(tensor)) for tensor in assigned):
                last_assigned[handle] = assigned[-1]

        # The second call reads copies of the variables, which hold what the first call assigned.
        first_call = Run(graph)
        second_call = Run(graph)
        copies = {
            handle: tf.Variable(tf.cast(first_call[value_of(tensor)], tensor.dtype))
            for handle, tensor in last_assigned.items()
        }
        for handle, copy in copies.items():
            second_call[value_of(handle.outputs[0])] = copy.handle

        unsteady = set(self.changes)
        for handle, tensor in last_assigned.items():
            value = value_of(tensor)
            if np.allclose(second_call[value], first_call[value], rtol=1e-6, atol=0):
                unsteady.remove(handle)
        return Assignments(self.changes, frozenset(unsteady))


def _is_fixed(graph: Graph, value: Value) -> bool:
    """Tell whether a value can be computed without the input."""
    return value.level == Level.FIXED and not any(isinstance(node.op, Refused) for node in graph.ancestors([value]))
