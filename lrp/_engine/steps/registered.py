"""Define the step for a layer whose relevance the user's own function hands on. See `lrp.register`."""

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
class RegisteredStep(Step):
    """A RegisteredStep calls the function that the user has registered for a layer, and checks what it returns."""

    op: Registered

    def prepare_without_rule(self, run: Run) -> Backward:
        node = self.node
        x = filled(self.op.x, lambda slot: run[node.inputs[slot.place]])
        y = filled(self.op.y, lambda slot: run[node.outputs[slot.place]])

        def backward(*relevance: Tensor | None) -> Shares:
            of_outputs = [
                zeros_for(run[output]) if part is None else part
                for part, output in zip(relevance, node.outputs, strict=True)
            ]
            relevance_of_y = filled(self.op.y, lambda slot: of_outputs[slot.place])
            relevance_of_x = self.op.propagate(node.call.layer, x, y, relevance_of_y)
            return Shares(self._shares_of_inputs(relevance_of_x, x))

        return backward

    def _shares_of_inputs(self, relevance_of_x: Nest, x: Nest) -> list[Tensor]:
        """Return the relevance of each of the step's inputs. Raise an error unless it has x's structure and shapes."""
        slots = keras.tree.flatten(self.op.x)
        parts = keras.tree.flatten(relevance_of_x)
        if len(parts) != len(slots):
            raise self._wrong_shape(relevance_of_x, x)
        shares = []
        for slot, part in zip(slots, parts, strict=True):
            if not isinstance(slot, Slot):
                continue
            value = self.node.inputs[slot.place]
            if not tf.is_tensor(part) or not part.shape.is_compatible_with(value.shape):
                raise self._wrong_shape(relevance_of_x, x)
            if value.live:
                shares.append(part)
        return shares

    def _wrong_shape(self, relevance_of_x: Nest, x: Nest) -> Error:
        return Error(
            f"The function registered for layer '{self.node.call.path}' returned {_shapes(relevance_of_x)} for an x of "
            f"shape {_shapes(x)}. Return the relevance of x, with the structure and shapes of x."
        )


@step_for(Registered)
def _registered(op: Registered, node: Node, search: Search) -> Step:
    slots = [slot for slot in keras.tree.flatten(op.x) if isinstance(slot, Slot)]
    return RegisteredStep(node, Kind.REGISTERED, live(node.inputs[slot.place] for slot in slots), op=op)


def _shapes(structure: Nest) -> Nest:
    """Return the structure with each tensor's shape in its place, and the name of the type of anything else."""
    return keras.tree.map_structure(lambda x: x.shape if tf.is_tensor(x) else type(x).__name__, structure)
