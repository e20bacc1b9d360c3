"""Whether a factor of a product is a gate, or the weights of an attention."""

import numpy as np

from lrp._base.roles import Role
from lrp._engine.graph import operations as ops
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Graph, Level, Node, Value, live, signals
from lrp._engine.graph.primitives import Norm, Pool, Softmax
from lrp._engine.rewrite.segment_softmaxes import segment_softmax
from lrp._engine.steps.search import Search

GATE = Role("gate", "its sigmoid is taken for a gate (else select Uniform())")
ATTENTION = Role("attention", "its softmax is taken for attention weights (AttnLRP() gives them a share)")

_POINTS = (-80, -40, -3, -1, -0.3, 0, 0.3, 1, 3, 40, 80)


def is_gate(value: Value, search: Search) -> bool:
    """Whether `value` is a function that goes from 0 to 1 or from 1 to 0, or is made of nothing but such gates."""
    pending, seen = [value], set()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        tried = (search.chains.tried(value, source, _POINTS) for source in search.chains.lineage(value))
        if not any(y is not None and (_opens(y) or _opens(y[::-1])) for y in tried):
            if not (parts := _parts(search.graph, search.graph[value])):
                return False
            pending += parts
    return True


def is_probability(value: Value, search: Search) -> bool:
    return is_gate(value, search) or bool(_softmaxes_behind(search.graph, value))


def _parts(graph: Graph, node: Node) -> list[Value]:
    """The tensors that `node` copies, resizes, scales, adds or multiplies. It makes a gate if they all are."""
    op, operands = node.op, live(node.inputs)
    if isinstance(op, ops.Move | ops.Identity | ops.Interpolation | Pool) or op.name in ("Mean", "Max"):
        return live(ops.moved(node))
    if isinstance(op, ops.Scaling) or (isinstance(op, ops.Division) and node.inputs[1].level < Level.SIGNAL):
        return signals(operands) or operands
    if op.name not in ("Add", "AddV2", "AddN", "Maximum"):
        return operands if op.name == "Sub" and not node.inputs[0].live else []
    # a · (1 + gate) is a + a · gate, whereas 2 · gate − 1 is a tanh.
    constants = [literal(graph, x) for x in node.inputs if not x.live]
    return [] if any(constant is not None and (constant < 0).any() for constant in constants) else operands


def _opens(results: np.ndarray) -> bool:
    """Whether these rise from 0 to 1, or to twice their value at 0, and are partly open at 0, which a clip is not."""
    top, middle = results[-1], results[len(results) // 2]
    with np.errstate(all="ignore"):
        shares = results / top
        flat_ends = np.allclose(shares[:2], 0, atol=1e-3) and np.allclose(shares[-2], 1, atol=1e-3)
        # A sixth in bfloat16 is off by 0.2%.
        sized = np.allclose(top, 1, atol=5e-3) or np.allclose(top, 2 * middle, rtol=5e-3)
        rises = (np.diff(shares, axis=0) >= -1e-6).all()
        return bool(flat_ends and sized and rises and (abs(middle / top - 0.5) < 0.499).all())


def attending(product: Node, weights: Value, values: Value, search: Search) -> list[Node]:
    """The softmaxes with which `weights` attends to `values`.

    Attention chooses between values, and adds them up. Class probabilities times one confidence do neither.
    """
    softmaxes = _softmaxes_behind(search.graph, weights)
    if not softmaxes or not isinstance(product.op, ops.Elementwise) or _are_over_segments(softmaxes):
        return softmaxes
    axes = [axis - weights.shape.rank for axis in search.chains.normalised_axes(weights, softmaxes)]
    chooses = not axes or any(-axis <= values.shape.rank and values.shape[axis] != 1 for axis in axes)
    return softmaxes if chooses and not (product.output in search.shown and is_gate(values, search)) else []


def adds_up_along(product: Node, weights: Value, softmaxes: list[Node], search: Search) -> bool:
    """Whether the product is summed over the axis on which these weights add up to 1, as attention's is."""
    graph, total = search.graph, product
    while isinstance(total.op, ops.Elementwise) and len(readers := graph.readers(total.output)) == 1:
        total = readers[0]
    if _are_over_segments(softmaxes):
        return isinstance(total.op, ops.FixedLinear)
    if not isinstance(total.op, ops.Bilinear | ops.Reduce):
        return False
    values = [x for x in product.inputs if x is not weights]
    sums = search.chains.with_random_probabilities(total.output, softmaxes, ones=values)
    return sums is not None and np.allclose(sums, sums.flat[0], rtol=1e-4)


def _are_over_segments(softmaxes: list[Node]) -> bool:
    return not all(isinstance(node.op, Softmax) for node in softmaxes)


def _softmaxes_behind(graph: Graph, value: Value) -> list[Node]:
    """The softmaxes whose weights `value` holds, perhaps moved, masked, scaled or mixed, if it holds nothing else."""
    mixes = ops.Identity | ops.Addition | ops.Scaling | ops.Division | ops.Interpolation | ops.Reduce
    found, pending, seen = [], [value], set()
    while pending:
        if (node := graph[pending.pop()]) in seen:
            continue
        seen.add(node)
        if isinstance(node.op, Softmax) or segment_softmax(graph, node):
            found.append(node)
        elif isinstance(node.op, ops.Move | Norm) and signals(ops.moved(node)):
            pending += signals(ops.moved(node))
        elif isinstance(node.op, mixes) and signals(node.inputs):
            pending += signals(node.inputs)
        else:
            return []
    return found
