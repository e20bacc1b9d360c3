"""Tell whether a factor of a product is a gate, or the weights of an attention."""

from collections.abc import Callable

import numpy as np

from lrp._base.roles import Role
from lrp._engine.graph import operations as ops
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Graph, Level, Node, Value, live, signals
from lrp._engine.graph.primitives import Norm, Pool, Softmax
from lrp._engine.rewrite.chains import Chains
from lrp._engine.rewrite.segment_softmaxes import segment_softmax
from lrp._engine.steps.search import Search

GATE = Role("gate", "its sigmoid is taken for a gate (else select Uniform())")
INTERPOLATION = Role("gate", "the weights of an interpolation only say where to read (else select Uniform())")
ATTENTION = Role("attention", "its softmax is taken for attention weights (AttnLRP() gives them a share)")

# A function is tried at these points. The outer two on each side show if it has flattened out, and the middle one is 0.
_POINTS = (-80, -40, -3, -1, -0.3, 0, 0.3, 1, 3, 40, 80)

# Attention weights stay attention weights through these, which mask, scale or mix them.
_MIXING = ops.Identity | ops.Addition | ops.Scaling | ops.Division | ops.Interpolation | ops.Reduce


def is_probability(value: Value, search: Search) -> bool:
    """Return whether `value` is made of nothing but sigmoids, or of nothing but softmaxes."""
    return is_gate(value, search) or bool(_softmaxes_behind(search.graph, value))


# Gates


def is_gate(value: Value, search: Search) -> bool:
    """Return whether `value` is a function that goes from 0 to 1 or from 1 to 0, or is made only of such gates."""
    return _is_made_of(_is_shaped_like_sigmoid, value, search)


def weighs_neighbours(value: Value, search: Search) -> bool:
    """Return whether `value` holds the weights with which a picture is read between its pixels, at computed places."""
    return _is_made_of(_is_distance_to_pixel, value, search)


def _is_made_of(is_wanted: Callable[[Value, Chains], bool], value: Value, search: Search) -> bool:
    pending = [value]
    seen: set[Value] = set()
    while pending:
        part = pending.pop()
        if part in seen:
            continue
        seen.add(part)
        if is_wanted(part, search.chains):
            continue
        ingredients = _gate_ingredients(search.graph, search.graph[part])
        if not ingredients:
            return False
        pending += ingredients
    return True


def _is_shaped_like_sigmoid(value: Value, chains: Chains) -> bool:
    """Return whether `value` is an element-wise function of some tensor that opens or closes as that tensor grows."""
    for source in chains.lineage(value):
        results = chains.evaluate(value, source, _POINTS)
        if results is not None and (_opens(results) or _opens(results[::-1])):
            return True
    return False


def _is_distance_to_pixel(value: Value, chains: Chains) -> bool:
    """Return whether `value` is the fractional part of some tensor, or 1 less that."""
    places = np.array([-1.3, 0.2, 0.9, 7.6])
    fractions = places[:, None] % 1
    for source in chains.lineage(value):
        if any(node.op.name == "Floor" for node in chains.between(value, source)):
            results = chains.evaluate(value, source, places.tolist())
            return results is not None and any(np.allclose(results, w, atol=1e-4) for w in (fractions, 1 - fractions))
    return False


def _opens(results: np.ndarray) -> bool:
    """Return whether these results rise from 0 to 1, or to twice their value at 0, and are partly open at 0.

    A clip between 0 and 1 is shut at 0, and so is no gate.
    """
    top = results[-1]
    at_zero = results[len(results) // 2]
    with np.errstate(all="ignore"):
        opening = results / top
        has_flat_ends = np.allclose(opening[:2], 0, atol=1e-3) and np.allclose(opening[-2], 1, atol=1e-3)
        # A sixth in bfloat16 is off by 0.2%.
        has_right_height = np.allclose(top, 1, atol=5e-3) or np.allclose(top, 2 * at_zero, rtol=5e-3)
        rises = (np.diff(opening, axis=0) >= -1e-6).all()
        is_partly_open_at_zero = (abs(at_zero / top - 0.5) < 0.499).all()
    return bool(has_flat_ends and has_right_height and rises and is_partly_open_at_zero)


def _gate_ingredients(graph: Graph, node: Node) -> list[Value]:
    """Return the tensors that `node` copies, resizes, scales, adds or multiplies. It makes a gate if they all are.

    Return none if it does something else.
    """
    op = node.op
    operands = live(node.inputs)
    if isinstance(op, ops.Move | ops.Identity | ops.Interpolation | Pool) or op.name in ("Mean", "Max"):
        return live(ops.moved(node))
    divides_by_constant = isinstance(op, ops.Division) and node.inputs[1].level < Level.SIGNAL
    if isinstance(op, ops.Scaling) or divides_by_constant:
        return signals(operands) or operands  # beside a signal, a mask is a constant
    if op.name == "Sub" and not node.inputs[0].live:  # as in 1 − gate
        return operands
    if op.name in ("Add", "AddV2", "AddN", "Maximum"):
        # a · (1 + gate) is a + a · gate, whereas 2 · gate − 1 is a tanh.
        constants = [literal(graph, operand) for operand in node.inputs if not operand.live]
        has_negative_constant = any(constant is not None and (constant < 0).any() for constant in constants)
        return [] if has_negative_constant else operands
    return []


# Attention


def attending_softmaxes(product: Node, weights: Value, values: Value, search: Search) -> list[Node]:
    """Return the softmaxes with which the factor `weights` attends to the factor `values`, or none if it does not.

    Attention chooses between values, and adds them up. Class probabilities times one confidence do neither.
    """
    softmaxes = _softmaxes_behind(search.graph, weights)
    if not softmaxes or not isinstance(product.op, ops.Elementwise) or _are_over_segments(softmaxes):
        return softmaxes

    # The axes count from the end, since that is how the two factors broadcast.
    axes = [axis - weights.shape.rank for axis in search.chains.normalised_axes(weights, softmaxes)]
    if axes and not any(_varies_along(values, axis) for axis in axes):
        return []
    if product.output in search.in_output and is_gate(values, search):
        return []
    return softmaxes


def is_summed_along_softmax(product: Node, weights: Value, softmaxes: list[Node], search: Search) -> bool:
    """Return whether the product is summed over the axis on which these weights add up to 1, as attention's is."""
    total = _after_elementwise(search.graph, product)
    if _are_over_segments(softmaxes):
        return isinstance(total.op, ops.FixedLinear)
    if not isinstance(total.op, ops.Bilinear | ops.Reduce):
        return False
    # If so, then values that are all 1 give the same sum everywhere, whatever the weights are.
    values = [factor for factor in product.inputs if factor is not weights]
    sums = search.chains.with_random_probabilities(total.output, softmaxes, ones=values)
    return sums is not None and np.allclose(sums, sums.flat[0], rtol=1e-4)


def _varies_along(value: Value, axis: int) -> bool:
    """Return whether `value` has more than one cell along this axis, which counts from the end."""
    return -axis <= value.shape.rank and value.shape[axis] != 1


def _after_elementwise(graph: Graph, node: Node) -> Node:
    """Return the first node from this one on that is not element-wise, or the last before the way forks or ends."""
    while isinstance(node.op, ops.Elementwise):
        readers = graph.readers(node.output)
        if len(readers) != 1:
            break
        (node,) = readers
    return node


def _are_over_segments(softmaxes: list[Node]) -> bool:
    """Return whether any of these is a softmax over segments, whose node is a plain division."""
    return not all(isinstance(node.op, Softmax) for node in softmaxes)


def _softmaxes_behind(graph: Graph, value: Value) -> list[Node]:
    """Return the softmaxes whose weights `value` holds, perhaps moved or mixed, or none if it holds anything else."""
    softmaxes = []
    pending = [value]
    seen: set[Node] = set()
    while pending:
        node = graph[pending.pop()]
        if node in seen:
            continue
        seen.add(node)
        if isinstance(node.op, Softmax) or segment_softmax(graph, node) is not None:
            softmaxes.append(node)
        elif isinstance(node.op, ops.Move | Norm) and signals(ops.moved(node)):
            pending += signals(ops.moved(node))
        elif isinstance(node.op, _MIXING) and signals(node.inputs):
            pending += signals(node.inputs)
        else:
            return []
    return softmaxes
