"""Products of tensors that depend on the input, and the softmax."""

from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor, divide, pull_back, unbroadcast
from lrp._engine.graph.graph import Node, Value, live
from lrp._engine.graph.operations import Bilinear, Division, Elementwise, Factors, Identity
from lrp._engine.graph.primitives import Softmax
from lrp._engine.graph.run import Run
from lrp._engine.steps import roles
from lrp._engine.steps.activations import Reciprocal
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import Backward, Shares, Step
from lrp.rules import AttnLRP, Rule, SignalTakesAll, Uniform, ValueOnly, _views
from lrp.rules._views import Facts

_MASKED = -1e4  # scores are masked by making them at least this low, or −∞


@dataclass(frozen=True, eq=False)
class Product(Step):
    """`steers` is the index of the input that steers the other, if one does."""

    steers: int | None = None

    def default(self) -> Rule:
        if self.kind is Kind.ATTENTION:
            return AttnLRP()
        return SignalTakesAll() if self.role is roles.GATE else Uniform()

    def accepts(self, rule: Rule) -> bool:
        return super().accepts(rule) and (self.steers is not None or not isinstance(rule, SignalTakesAll))

    def receivers(self, rule: Rule | None) -> Sequence[Value]:
        one_sided = isinstance(rule, SignalTakesAll | ValueOnly)
        return [value for index, value in enumerate(self.inputs) if not (one_sided and index == self.steers)]

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        factors, z, gate = [run[value] for value in self.inputs], run[self.node.output], self.steers or 0
        if self.steers is None and isinstance(rule, ValueOnly):
            rule = AttnLRP()  # the scores have no values, and are reached only where their softmax is not attention

        def to(index: int, relevance: Tensor, stand_in: Tensor | None = None) -> Tensor:
            x = factors[index]
            if facts.factors != (1, 1):  # the rule has halved it
                relevance *= 2 * facts.factors[index] / sum(facts.factors)
            if isinstance(self.node.op, Elementwise):
                return unbroadcast(relevance, x)

            def product(x: Tensor) -> Sequence[Tensor]:
                return self.node.op.compute(*(x if place == index else other for place, other in enumerate(factors)))

            return (x if stand_in is None else stand_in) * pull_back(product, [x], [divide(relevance, z)])[0]

        def to_common(relevance: Tensor) -> Tensor:
            values, unmasked = factors[1 - gate], tf.sign(factors[gate])
            if isinstance(self.node.op, Elementwise):  # the sum over the values is another step
                return tf.zeros_like(values)
            pairs = ((x, unmasked) if gate else (unmasked, x) for x in (values, abs(values)))
            mean_sign = divide(*(self.node.op.compute(*pair)[0] for pair in pairs))
            return to(1 - gate, mean_sign * relevance, abs(values))

        step = _views.Product(lambda r: to(1 - gate, r), lambda r: to(gate, r), to_common)

        def backward(relevance: Tensor) -> Shares:
            to_signal, to_gate = rule.propagate(step, relevance)
            return Shares([to_signal, to_gate] if gate else [to_gate, to_signal])

        return backward


@step_for(Bilinear)
def _matrix_product(op: Bilinear, node: Node, search: Search) -> Step | None:
    both = len(live(node.inputs)) == len(node.inputs) == 2
    return product(node, search) if both and node.output.dtype.is_floating else None


def product(node: Node, search: Search) -> Step:
    (a, b), scores = node.inputs, node.output in search.scores
    if isinstance(node.op, Division):  # a product with a reciprocal, which steers
        factors = a, *search.half_way(node.beside(Reciprocal(), [b], b))
        return Product(node, Kind.ATTENTION, factors) if scores else Product(node, Kind.PRODUCT, factors, 1)
    attending = {
        at: found for at, pair in enumerate(((a, b), (b, a))) if (found := roles.attending(node, *pair, search))
    }
    if len(attending) == 2:  # such as a mixture of classifiers, where the order of the factors must not decide
        attending = {at: s for at, s in attending.items() if roles.adds_up_along(node, node.inputs[at], s, search)}
    if len(attending) == 1:
        place, softmaxes = attending.popitem()
        search.attention_weights.update(softmaxes)
        return Product(node, Kind.ATTENTION, node.inputs, place, role=roles.ATTENTION)
    gates = [roles.is_gate(value, search) for value in node.inputs]
    if gates[0] != gates[1]:
        return Product(node, Kind.PRODUCT, node.inputs, gates.index(True), role=roles.GATE)
    if scores:
        return Product(node, Kind.ATTENTION, node.inputs)
    # In a gated linear unit such as SwiGLU, the activated factor steers.
    curved = [search.chains.is_curved(search.graph.behind(value, Identity)) for value in node.inputs]
    return Product(node, Kind.PRODUCT, node.inputs, curved.index(True) if curved[0] != curved[1] else None)


@dataclass(frozen=True, eq=False)
class ProductAlong(Step):
    """A product along an axis, or a running one. Each result's factors share its relevance equally."""

    op: Factors

    def default(self) -> Rule:
        return Uniform()

    def accepts(self, rule: Rule) -> bool:
        return type(rule) is Uniform

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        x, axis = (run[value] for value in self.node.inputs)
        counts = self.op.add_instead(tf.ones_like(x), axis)

        def backward(relevance: Tensor) -> Shares:
            shares = pull_back(lambda x: [self.op.add_instead(x, axis)], [x], [divide(relevance, counts)])
            return Shares(shares, lambda: tf.where(counts == 0, relevance, 0))

        return backward


@step_for(Factors)
def _product_along(op: Factors, node: Node, search: Search) -> Step | None:
    x, axis = node.inputs
    return ProductAlong(node, Kind.PRODUCT, [x], op) if x.dtype.is_floating and not axis.live else None


@dataclass(frozen=True, eq=False)
class Weighing(Step):
    """A softmax."""

    axes: tuple[int, ...]
    weighs_values: bool

    def default(self) -> Rule:
        return AttnLRP()

    def accepts(self, rule: Rule) -> bool:
        # Holding constant a softmax that is the signal itself, as in an ensemble, would end all relevance there.
        return super().accepts(rule) and (self.weighs_values or not isinstance(rule, ValueOnly))

    def receivers(self, rule: Rule | None) -> Sequence[Value]:
        return [] if isinstance(rule, ValueOnly) else self.inputs

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        if isinstance(rule, ValueOnly):
            return lambda relevance: Shares([None])
        x = run[self.inputs[0]]
        step = _views.Softmax(tf.where(x > _MASKED, x, 0), run[self.node.output], self.axes)
        return lambda relevance: Shares([rule.propagate(step, relevance)])


@step_for(Softmax)
def _weighing(op: Softmax, node: Node, search: Search) -> Step:
    return Weighing(node, Kind.ATTENTION, node.inputs[:1], op.axes, node in search.attention_weights)
