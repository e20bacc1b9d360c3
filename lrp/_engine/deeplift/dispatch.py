"""Choose the formula for a node's multipliers by the type of its primitive."""

from functools import singledispatch

from lrp._engine.deeplift.change import Change, Multipliers
from lrp._engine.deeplift.gradients import by_mean_gradient
from lrp._engine.graph.graph import Primitive


@singledispatch
def multipliers(op: Primitive, change: Change) -> Multipliers:
    """Return the multipliers of a node's operands, from those of its outputs.

    The other files of this package register a formula for each family of primitives. This one is for all the rest.
    """
    return by_mean_gradient(change)
