"""A recurrent layer, whose mask may change too."""

from lrp._engine.deeplift.change import Change, Multipliers
from lrp._engine.deeplift.linear import multipliers
from lrp._engine.graph.primitives import Recurrent
from lrp._engine.linear.cell_secants import through_time
from lrp._engine.linear.cells import Weights


@multipliers.register
def _recurrence(op: Recurrent, change: Change) -> Multipliers:
    node = change.node
    x, valid, *rest = (change[value] for value in node.inputs)
    weights, initial = Weights(*(each.now for each in rest[:3])), rest[3:]
    after = [change[y] for y in node.outputs]
    to_x, to_mask, to_states = through_time(op.cell, weights, x, valid, initial, after, change.arrived)
    found: Multipliers = {}
    for value, share in zip((*node.inputs[:2], *node.inputs[5:]), (to_x, to_mask, *to_states), strict=True):
        if value.live:
            found[value] = found.get(value, 0) + share
    return found
