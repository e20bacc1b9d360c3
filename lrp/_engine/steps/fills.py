"""Make the step for a model's filling in of missing values."""

from lrp._base.kinds import Kind
from lrp._base.roles import Role
from lrp._engine.graph.graph import Node
from lrp._engine.graph.operations import Fill
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import PassThrough, Step

_ROLE = Role("preprocessing", "a missing value gets the relevance of the constant that fills it in")


@step_for(Fill)
def _fill(op: Fill, node: Node, search: Search) -> Step:
    with_gaps = node.inputs[op.kept]
    return PassThrough(node, Kind.SCALE, [with_gaps], role=_ROLE)
