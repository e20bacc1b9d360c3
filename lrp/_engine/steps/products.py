"""Define the steps for products in which several factors depend on the input, as in gates and attention."""

from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor, divide, pull_back, unbroadcast
from lrp._engine.graph.graph import Node, Primitive, Value, live
from lrp._engine.graph.operations import Bilinear, Division, Elementwise, Factors, Identity
from lrp._engine.graph.run import Run
from lrp._engine.steps import roles
from lrp._engine.steps.activations import Reciprocal
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import Backward, Shares, Step
from lrp.rules import AttnLRP, Rule, SignalTakesAll, Uniform, ValueOnly, _views
from lrp.rules._views import Facts


@dataclass(frozen=True, eq=False)
class ProductOfTwo(Step):
    """A ProductOfTwo multiplies two tensors, cell by cell or as matrices.

    One factor may steer the other, as a gate steers a signal and attention weights steer values. `gate_place` is then
    the place of the steering one among the inputs.
    """

    gate_place: int | None = None

    def default(self) -> Rule:
        if self.kind is Kind.ATTENTION:
            return AttnLRP()
        return SignalTakesAll() if self.role in (roles.GATE, roles.INTERPOLATION) else Uniform()

    def accepts(self, rule: Rule) -> bool:
        if isinstance(rule, SignalTakesAll) and self.gate_place is None:
            return False
        return super().accepts(rule)

    def receivers(self, rule: Rule | None) -> Sequence[Value]:
        if self.gate_place is not None and isinstance(rule, SignalTakesAll | ValueOnly):
            return [self.inputs[1 - self.gate_place]]
        return self.inputs

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        if self.gate_place is None and isinstance(rule, ValueOnly):
            rule = AttnLRP()  # the scores have no values, and are reached only where their softmax is not attention
        # Where neither factor steers, the rules treat them alike, and the first may as well be called the gate.
        gate_place = 0 if self.gate_place is None else self.gate_place
        routes = _ProductRoutes(
            op=self.node.op,
            factors=[run[value] for value in self.inputs],
            z=run[self.node.output],
            gate_place=gate_place,
            factor_counts=facts.factors,
        )
        view = _views.ProductView(to_signal=routes.to_signal, to_gate=routes.to_gate, to_common=routes.to_common)

        def backward(relevance: Tensor) -> Shares:
            to_signal, to_gate = rule.propagate(view, relevance)
            return Shares([to_gate, to_signal] if gate_place == 0 else [to_signal, to_gate])

        return backward


@dataclass(frozen=True, eq=False)
class _ProductRoutes:
    """_ProductRoutes sends a product's relevance to one factor, by the z-rule with the other factor held constant.

    `factor_counts` says how many factors of a long product each of the two stands for.
    """

    op: Primitive
    factors: Sequence[Tensor]
    z: Tensor
    gate_place: int
    factor_counts: tuple[int, int]

    @property
    def signal_place(self) -> int:
        return 1 - self.gate_place

    def to_signal(self, relevance: Tensor) -> Tensor:
        return self._to_factor(self.signal_place, relevance)

    def to_gate(self, relevance: Tensor) -> Tensor:
        return self._to_factor(self.gate_place, relevance)

    def to_common(self, relevance: Tensor) -> Tensor:
        """Return what the values would get if each kept its size, and had the mean sign of the unmasked ones."""
        values = self.factors[self.signal_place]
        if isinstance(self.op, Elementwise):  # the sum over the values is another step
            return tf.zeros_like(values)
        unmasked = tf.sign(self.factors[self.gate_place])

        def sum_of_unmasked(x: Tensor) -> Tensor:
            operands = (unmasked, x) if self.gate_place == 0 else (x, unmasked)
            return self.op.compute(*operands)[0]

        sizes = abs(values)
        mean_sign = divide(sum_of_unmasked(values), sum_of_unmasked(sizes))
        return self._to_factor(self.signal_place, mean_sign * relevance, stand_in=sizes)

    def _to_factor(self, place: int, relevance: Tensor, stand_in: Tensor | None = None) -> Tensor:
        """Apply the z-rule to the factor at this place. A `stand_in` replaces it in the rule's last product."""
        x = self.factors[place]
        if self.factor_counts != (1, 1):
            # The rule has given this side a half, but in a long product it is owed the shares of all its factors.
            relevance = relevance * (2 * self.factor_counts[place] / sum(self.factor_counts))
        if isinstance(self.op, Elementwise):
            return unbroadcast(relevance, x)

        def product(factor: Tensor) -> Sequence[Tensor]:
            operands = list(self.factors)
            operands[place] = factor
            return self.op.compute(*operands)

        (per_unit,) = pull_back(product, [x], [divide(relevance, self.z)])
        return per_unit * (x if stand_in is None else stand_in)


@step_for(Bilinear)
def _matrix_product(op: Bilinear, node: Node, search: Search) -> Step | None:
    has_two_live_factors = len(node.inputs) == 2 and len(live(node.inputs)) == 2
    if not has_two_live_factors or not node.output.dtype.is_floating:
        return None
    return product_step(node, search)


def product_step(node: Node, search: Search) -> Step:
    """Return the step for a product or a quotient of two tensors, having found out whether one steers the other."""
    if isinstance(node.op, Division):
        return _quotient(node, search)

    softmaxes_by_place = _attending_factors(node, search)
    if len(softmaxes_by_place) == 1:
        place, softmaxes = softmaxes_by_place.popitem()
        search.attention_weights.update(softmaxes)
        return ProductOfTwo(node, Kind.ATTENTION, node.inputs, gate_place=place, role=roles.ATTENTION)

    gate_place = _place_of_only([roles.is_gate(factor, search) for factor in node.inputs])
    if gate_place is not None:
        return ProductOfTwo(node, Kind.PRODUCT, node.inputs, gate_place=gate_place, role=roles.GATE)

    weights_place = _place_of_only([roles.weighs_neighbours(factor, search) for factor in node.inputs])
    if weights_place is not None:
        return ProductOfTwo(node, Kind.PRODUCT, node.inputs, gate_place=weights_place, role=roles.INTERPOLATION)

    if node.output in search.scores:  # as the product of queries and keys is
        return ProductOfTwo(node, Kind.ATTENTION, node.inputs)

    # In a gated linear unit such as SwiGLU, the activated factor steers.
    are_activated = [search.chains.is_nonlinear(search.graph.behind(factor, Identity)) for factor in node.inputs]
    return ProductOfTwo(node, Kind.PRODUCT, node.inputs, gate_place=_place_of_only(are_activated))


def _quotient(node: Node, search: Search) -> Step:
    """Return the step for a / b as the product of a with 1 / b. The reciprocal steers, except in scores."""
    numerator, divisor = node.inputs
    reciprocal = search.add_first_half(node.beside(Reciprocal(), [divisor], like=divisor))
    if node.output in search.scores:
        return ProductOfTwo(node, Kind.ATTENTION, (numerator, reciprocal))
    return ProductOfTwo(node, Kind.PRODUCT, (numerator, reciprocal), gate_place=1)


def _attending_factors(node: Node, search: Search) -> dict[int, list[Node]]:
    """Return the place of each factor that attends to the other, with the softmaxes that it comes from."""
    attending = {}
    for place, weights in enumerate(node.inputs):
        softmaxes = roles.attending_softmaxes(node, weights, values=node.inputs[1 - place], search=search)
        if softmaxes:
            attending[place] = softmaxes
    if len(attending) < 2:
        return attending
    # Both come from softmaxes, as in a mixture of classifiers. The order of the factors must not decide.
    return {
        place: softmaxes
        for place, softmaxes in attending.items()
        if roles.is_summed_along_softmax(node, node.inputs[place], softmaxes, search)
    }


def _place_of_only(flags: list[bool]) -> int | None:
    """Return the place of the one flag that is true, or None if there are none or several."""
    return flags.index(True) if flags.count(True) == 1 else None


@dataclass(frozen=True, eq=False)
class ProductAlong(Step):
    """A ProductAlong multiplies along an axis, in all or as a running product. A result's factors share equally."""

    op: Factors

    def default(self) -> Rule:
        return Uniform()

    def accepts(self, rule: Rule) -> bool:
        return type(rule) is Uniform

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        x, axis = (run[value] for value in self.node.inputs)
        # The sum over the same cells counts each result's factors, and its transpose hands each factor its share.
        counts = self.op.add_instead(tf.ones_like(x), axis)

        def backward(relevance: Tensor) -> Shares:
            per_factor = divide(relevance, counts)
            shares = pull_back(lambda cells: [self.op.add_instead(cells, axis)], [x], [per_factor])
            return Shares(shares, bias=lambda: tf.where(counts == 0, relevance, 0))

        return backward


@step_for(Factors)
def _product_along(op: Factors, node: Node, search: Search) -> Step | None:
    x, axis = node.inputs
    if not x.dtype.is_floating or axis.live:
        return None
    return ProductAlong(node, Kind.PRODUCT, [x], op=op)
