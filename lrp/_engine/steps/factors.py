"""Count the factors of long products, so that they share equally whatever their order.

A long product is written as a chain of products of two. If each of those gave half to each side, the last factor of
a · b · c would get twice as much as the others.
"""

from collections.abc import Mapping, Sequence

from lrp._base.kinds import Kind
from lrp._engine.graph.graph import Value
from lrp._engine.graph.operations import Elementwise, Reshape
from lrp._engine.steps.activations import Divisor
from lrp._engine.steps.products import ProductOfTwo
from lrp._engine.steps.step import Step
from lrp.rules import Rule, Uniform


def count_factors(steps: Sequence[Step], rules: Mapping[Step, Rule | None]) -> dict[Step, tuple[int, int]]:
    """Return, for each product that shares equally, how many factors each of its two operands stands for."""
    factors: dict[Value, set[Value]] = {}
    counts: dict[Step, tuple[int, int]] = {}

    def factors_of(value: Value) -> set[Value]:
        return factors.get(value, {value})

    for step in steps:
        output = step.node.output
        if isinstance(step, ProductOfTwo) and step.kind is Kind.PRODUCT:
            rule = rules[step]
            if type(rule) is Uniform:
                left, right = step.inputs
                counts[step] = _counts(factors_of(left), factors_of(right))
            if isinstance(step.node.op, Elementwise):  # a matrix product is a sum, and so ends the chain
                factors[output] = set()
                for receiver in step.receivers(rule):
                    factors[output] |= factors_of(receiver)
        elif _keeps_factors(step):
            factors[output] = factors_of(step.inputs[0])
    return counts


def _counts(left: set[Value], right: set[Value]) -> tuple[int, int]:
    """Return how many factors count on each side of a product.

    A tensor counts once however often it is a factor, as it does in x · x, which is an activation.
    """
    if right < left:
        return 1, 0
    if left < right:
        return 0, 1
    return len(left), len(right)


def _keeps_factors(step: Step) -> bool:
    """Return whether this is a constant factor, a reshaping, a quotient's reciprocal or the `where` of a mask."""
    copies = isinstance(step.node.op, Reshape | Elementwise) and step.kind is Kind.MOVE and len(step.inputs) == 1
    return copies or step.kind is Kind.SCALE or isinstance(step, Divisor)
