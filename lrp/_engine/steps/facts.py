"""Prove what lets a step take a cheaper form of its rule."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lrp._base.kinds import Kind
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Graph, Value
from lrp._engine.graph.operations import Identity, Move, moved
from lrp._engine.graph.run import Run
from lrp._engine.steps.factors import count_factors
from lrp._engine.steps.linear import LinearStep, Pooled
from lrp._engine.steps.step import PassThrough, Step
from lrp._engine.steps.sums import Extreme
from lrp.rules import Rule, WinnerTakesAll
from lrp.rules._base import is_proportional
from lrp.rules._views import Facts

_NON_NEGATIVE = (
    "Relu",
    "Relu6",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Exp",
    "Abs",
    "Square",
    "Sqrt",
    "Rsqrt",
    "SquaredDifference",
)


class Proved(NamedTuple):
    """`Facts`, before there is a run."""

    non_negative: bool = False
    zero_gets_nothing: bool = False
    rectified: Value | None = None
    factors: tuple[int, int] = (1, 1)

    def on(self, run: Run) -> Facts:
        return Facts(self.non_negative, self.zero_gets_nothing, self.rectified and run[self.rectified], self.factors)


def prove(
    graph: Graph, steps: Sequence[Step], rules: Mapping[Step, Rule | None], joins_products: bool
) -> dict[Step, Proved]:
    """For the steps that relevance reaches, from the output back."""
    non_negative: set[Value] = set()
    for step in steps:
        if _is_non_negative(graph, step, non_negative):
            non_negative.update(step.node.outputs)

    # Relevance starts in proportion to the logits, so nothing is on these lists yet.
    gets_at_zero: set[Value] = set()  # may have relevance where it is 0
    reached, gets_below_zero = {graph.output}, {graph.output}
    rectified: dict[Value, Value] = {}
    factors = count_factors(steps, rules) if joins_products else {}
    proved = {}
    for step in (step for step in reversed(steps) if not reached.isdisjoint(step.node.outputs)):
        rule, name, output = rules[step], step.node.op.name, step.node.output
        reached.update(step.receivers(rule))
        clean = gets_at_zero.isdisjoint(step.node.outputs)
        active = clean and gets_below_zero.isdisjoint(step.node.outputs)
        # What is known of the output says nothing of the z that a rule sees, where the two differ.
        is_z = name != "SquaredDifference" and (step.kind is not Kind.MAX_POOL or isinstance(rule, WinnerTakesAll))
        relu = rectified.get(output) if active and is_z and isinstance(step, LinearStep) else None
        proved[step] = Proved(non_negative.issuperset(step.inputs), clean and is_z, relu, factors.get(step, (1, 1)))

        alone = isinstance(step, PassThrough) and not step.absorbed
        keeps_zero = alone and (
            step.kind is Kind.SCALE or name in ("Relu", "Relu6", "LeakyRelu", "Tanh", "Elu", "Selu")
        )
        copies = _moves(step) or name == "Identity" or isinstance(rule, WinnerTakesAll)
        if not ((isinstance(step, LinearStep) and is_proportional(rule)) or (clean and (keeps_zero or copies))):
            gets_at_zero.update(step.inputs)
        if clean and alone and name == "Relu":
            rectified[step.inputs[0]] = output
        elif active and name == "Identity" and output in rectified:
            rectified[step.inputs[0]] = rectified[output]
        else:
            gets_below_zero.update(step.inputs)
    return proved


def _moves(step: Step) -> bool:
    return isinstance(step.node.op, Move) and step.kind is Kind.MOVE


def _is_non_negative(graph: Graph, step: Step, known: set[Value]) -> bool:
    node = step.node

    def holds(value: Value) -> bool:
        if value.live:
            return value in known or graph[value].op.name in _NON_NEGATIVE
        contents = literal(graph, value)
        return contents is not None and contents.dtype.kind in "biuf" and bool((contents >= 0).all())

    pools = isinstance(step, Pooled) and not isinstance(step, Extreme)
    if pools or _moves(step) or isinstance(node.op, Identity):
        return all(map(holds, moved(node)))
    if node.op.name in ("Add", "AddV2", "AddN", "Mul", "RealDiv", "Minimum"):
        return all(map(holds, node.inputs))
    return node.op.name in _NON_NEGATIVE or (node.op.name == "Maximum" and any(map(holds, node.inputs)))
