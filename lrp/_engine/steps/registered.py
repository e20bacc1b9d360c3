"""A layer whose relevance the user's own function hands on."""

from dataclasses import dataclass

import keras
import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.kinds import Kind
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, zeros_for
from lrp._engine.graph.graph import Node, live
from lrp._engine.graph.primitives import Registered, Slot
from lrp._engine.graph.run import Run
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import Backward, Shares, Step
from lrp._engine.trace.registry import filled


@dataclass(frozen=True, eq=False)
class Taught(Step):
    op: Registered

    def prepare_without_rule(self, run: Run) -> Backward:
        node, op = self.node, self.op
        x = filled(op.x, lambda slot: run[node.inputs[slot.place]])
        y = filled(op.y, lambda slot: run[node.outputs[slot.place]])

        def backward(*relevance: Tensor | None) -> Shares:
            each = [zeros_for(run[value]) if r is None else r for r, value in zip(relevance, node.outputs, strict=True)]
            result = op.propagate(node.call.layer, x, y, filled(op.y, lambda slot: each[slot.place]))
            slots, shares = keras.tree.flatten(op.x), keras.tree.flatten(result)
            pairs = [(node.inputs[s.place], r) for s, r in zip(slots, shares, strict=False) if isinstance(s, Slot)]
            fit = all(tf.is_tensor(r) and r.shape.is_compatible_with(value.shape) for value, r in pairs)
            if len(shares) != len(slots) or not fit:
                raise Error(
                    f"The function registered for layer '{node.call.path}' returned {_shapes(result)} for an x of "
                    f"shape {_shapes(x)}. Return the relevance of x, with the structure and shapes of x."
                )
            return Shares([r for value, r in pairs if value.live])

        return backward


@step_for(Registered)
def _taught(op: Registered, node: Node, search: Search) -> Step:
    slots = [slot for slot in keras.tree.flatten(op.x) if isinstance(slot, Slot)]
    return Taught(node, Kind.REGISTERED, live(node.inputs[slot.place] for slot in slots), op)


def _shapes(structure: Nest) -> Nest:
    return keras.tree.map_structure(lambda x: x.shape if tf.is_tensor(x) else type(x).__name__, structure)
