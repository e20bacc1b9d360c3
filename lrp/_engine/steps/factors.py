"""A long product is written as a chain of products of two. Its factors share equally, whatever their order."""

from collections.abc import Mapping, Sequence

from lrp._base.kinds import Kind
from lrp._engine.graph.graph import Value
from lrp._engine.graph.operations import Elementwise, Reshape
from lrp._engine.steps.activations import Divisor
from lrp._engine.steps.products import Product
from lrp._engine.steps.step import Step
from lrp.rules import Rule, Uniform


def count_factors(steps: Sequence[Step], rules: Mapping[Step, Rule | None]) -> dict[Step, tuple[int, int]]:
    """For each product that shares equally, how many factors each of its two operands stands for."""
    factors: dict[Value, set[Value]] = {}
    counts: dict[Step, tuple[int, int]] = {}

    def factors_of(value: Value) -> set[Value]:
        return factors.get(value, {value})

    for step in steps:
        if isinstance(step, Product) and step.kind is Kind.PRODUCT:
            if type(rules[step]) is Uniform:
                counts[step] = _counts(*map(factors_of, step.inputs))
            if isinstance(step.node.op, Elementwise):  # a matrix product is a sum
                factors[step.node.output] = set().union(*map(factors_of, step.receivers(rules[step])))
        elif _keeps_factors(step):
            factors[step.node.output] = factors_of(step.inputs[0])
    return counts


def _counts(left: set[Value], right: set[Value]) -> tuple[int, int]:
    """A tensor counts once however often it is a factor, as it does in x · x, which is an activation."""
    if right < left:
        return 1, 0
    if left < right:
        return 0, 1
    return len(left), len(right)


def _keeps_factors(step: Step) -> bool:
    """A constant factor, a reshaping, the reciprocal in a quotient, or the `where` that applies a mask."""
    copies = isinstance(step.node.op, Reshape | Elementwise) and step.kind is Kind.MOVE and len(step.inputs) == 1
    return copies or step.kind is Kind.SCALE or isinstance(step, Divisor)
