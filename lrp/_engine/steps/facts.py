"""Prove the facts that let a step take a cheaper form of its rule.

Going forwards shows which values cannot be negative. Going backwards shows where relevance cannot arrive.
"""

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
from lrp._engine.steps.sums import ElementwiseExtreme
from lrp.rules import Rule, WinnerTakesAll
from lrp.rules._base import is_proportional
from lrp.rules._views import Facts

_NEVER_NEGATIVE = (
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
_KEEP_NON_NEGATIVE = ("Add", "AddV2", "AddN", "Mul", "RealDiv", "Minimum")  # if none of their operands is negative
_ZERO_AT_ZERO = ("Relu", "Relu6", "LeakyRelu", "Tanh", "Elu", "Selu")


class ProvedFacts(NamedTuple):
    """These are a step's `Facts` before there is a run, so `rectified` is a value of the graph and not a tensor."""

    non_negative: bool = False
    zero_gets_nothing: bool = False
    rectified: Value | None = None
    factors: tuple[int, int] = (1, 1)

    def on(self, run: Run) -> Facts:
        """Return the facts with the tensors of this run."""
        return Facts(
            non_negative=self.non_negative,
            zero_gets_nothing=self.zero_gets_nothing,
            rectified=None if self.rectified is None else run[self.rectified],
            factors=self.factors,
        )


def prove(
    graph: Graph, steps: Sequence[Step], rules: Mapping[Step, Rule | None], joins_products: bool
) -> dict[Step, ProvedFacts]:
    """Return the facts about each step that relevance reaches, in order from the output back.

    With `joins_products`, a chain of products counts as one long product.
    """
    non_negative = _non_negative_values(graph, steps)
    factors = count_factors(steps, rules) if joins_products else {}
    arrivals = _RelevanceArrivals(graph.output)
    reached = {graph.output}
    proved = {}
    for step in reversed(steps):
        if reached.isdisjoint(step.node.outputs):
            continue
        rule = rules[step]
        reached.update(step.receivers(rule))

        # What is known of the output says nothing of the z that a rule sees, where the two differ.
        output_is_z = _rule_sees_output(step, rule)
        rectified = None
        if output_is_z and isinstance(step, LinearStep):
            rectified = arrivals.only_relu_after(step)
        proved[step] = ProvedFacts(
            non_negative=non_negative.issuperset(step.inputs),
            zero_gets_nothing=output_is_z and arrivals.none_at_zero(step),
            rectified=rectified,
            factors=factors.get(step, (1, 1)),
        )
        arrivals.go_through(step, rule)
    return proved


class _RelevanceArrivals:
    """_RelevanceArrivals tracks, from the output back, which values may get relevance where they are 0 or negative."""

    def __init__(self, logits: Value) -> None:
        # Relevance starts in proportion to the logits: a logit of 0 has none, but a negative one has some.
        self._at_zero: set[Value] = set()
        self._below_zero = {logits}
        self._relu_of: dict[Value, Value] = {}

    def none_at_zero(self, step: Step) -> bool:
        """Return whether this step's outputs get no relevance where they are 0."""
        return self._at_zero.isdisjoint(step.node.outputs)

    def only_relu_after(self, step: Step) -> Value | None:
        """Return the ReLU of this step's output, if the output gets relevance only where that ReLU is above 0."""
        if self.none_at_zero(step) and self._below_zero.isdisjoint(step.node.outputs):
            return self._relu_of.get(step.node.output)
        return None

    def go_through(self, step: Step, rule: Rule | None) -> None:
        """Note where this step's inputs may get relevance."""
        name = step.node.op.name
        none_at_zero = self.none_at_zero(step)

        gives_zero_nothing = isinstance(step, LinearStep) and is_proportional(rule)
        if not (gives_zero_nothing or (none_at_zero and _turns_zero_into_zero(step, rule))):
            self._at_zero.update(step.inputs)

        relu = None
        if name == "Relu" and none_at_zero and _is_one_node_passing_through(step):
            relu = step.node.output
        elif name == "Identity":
            relu = self.only_relu_after(step)
        if relu is None:
            self._below_zero.update(step.inputs)
        else:
            self._relu_of[step.inputs[0]] = relu


def _rule_sees_output(step: Step, rule: Rule | None) -> bool:
    """Return whether the z that a rule sees is the step's output, and not a difference or a maximum's average."""
    if step.node.op.name == "SquaredDifference":
        return False
    return step.kind is not Kind.MAX_POOL or isinstance(rule, WinnerTakesAll)


def _turns_zero_into_zero(step: Step, rule: Rule | None) -> bool:
    """Return whether an input of 0 gets its relevance only from outputs that are 0 too."""
    name = step.node.op.name
    if _is_one_node_passing_through(step) and (step.kind is Kind.SCALE or name in _ZERO_AT_ZERO):
        return True
    return _moves(step) or name == "Identity" or isinstance(rule, WinnerTakesAll)


def _is_one_node_passing_through(step: Step) -> bool:
    return isinstance(step, PassThrough) and not step.absorbed


def _moves(step: Step) -> bool:
    return isinstance(step.node.op, Move) and step.kind is Kind.MOVE


def _non_negative_values(graph: Graph, steps: Sequence[Step]) -> set[Value]:
    """Return the outputs of these steps that have no cell below 0, whatever the input."""
    found: set[Value] = set()
    for step in steps:
        if _makes_non_negative(graph, step, found):
            found.update(step.node.outputs)
    return found


def _makes_non_negative(graph: Graph, step: Step, known: set[Value]) -> bool:
    """Return whether this step's outputs cannot be negative, given the values that are `known` not to be."""

    def is_non_negative(value: Value) -> bool:
        if value.live:
            return value in known or graph[value].op.name in _NEVER_NEGATIVE
        contents = literal(graph, value)
        if contents is None:
            return False
        is_real_number = contents.dtype.kind in "biuf"
        return is_real_number and bool((contents >= 0).all())

    node = step.node
    pools = isinstance(step, Pooled) and not isinstance(step, ElementwiseExtreme)
    if pools or _moves(step) or isinstance(node.op, Identity):
        return all(is_non_negative(operand) for operand in moved(node))
    if node.op.name in _KEEP_NON_NEGATIVE:
        return all(is_non_negative(operand) for operand in node.inputs)
    if node.op.name == "Maximum":
        return any(is_non_negative(operand) for operand in node.inputs)
    return node.op.name in _NEVER_NEGATIVE
