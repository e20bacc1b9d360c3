"""Tell what an element-wise operation is part of: an activation, a constant factor, a sum, a maximum or a product."""

from lrp._base.kinds import Kind
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Call, Graph, Level, Node, Value, live, signals
from lrp._engine.graph.operations import Addition, Division, Elementwise, Identity, Scaling, Selection, moved
from lrp._engine.graph.primitives import Input
from lrp._engine.linear.pooling import Reduction
from lrp._engine.rewrite.chains import is_curve
from lrp._engine.steps.activations import NonlinearActivation
from lrp._engine.steps.products import product
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import PassThrough, Step, Unsupported
from lrp._engine.steps.sums import Extreme, Sum


@step_for(Elementwise)
def _elementwise(op: Elementwise, node: Node, search: Search) -> Step | None:
    output, operands = node.output, live(node.inputs)
    if (source := search.chains.parent(output)) and _is_in_activation(node, search):
        return _activation(node, source, search)
    if isinstance(op, Selection):
        return None
    if isinstance(op, Addition) or op.name == "SquaredDifference":
        if output.dtype.is_floating:
            return _sum(node, search)
        return PassThrough(node, Kind.SCALE, operands) if len(operands) == 1 else None
    x, *others = signals(operands) or operands  # beside a signal, a mask or an id is a constant
    if not others:
        if not (isinstance(op, Identity | Scaling) or (isinstance(op, Division) and x is not node.inputs[1])):
            return NonlinearActivation(node, Kind.ACTIVATION, [x], is_shifted=search.chains.is_shifted(output, x))
        if output in search.curved_by:
            search.curved_by[x] = search.curved_by[output]
        return PassThrough(node, Kind.SCALE, [x])
    if not output.dtype.is_floating:
        return None
    if op.name in ("Maximum", "Minimum"):
        last = Reduction((output.shape.rank,), keepdims=False)
        return Extreme(node, Kind.MAX_POOL, _rivals(node, search), last, smallest=op.name == "Minimum")
    return product(node, search) if isinstance(op, Scaling | Division) else None


def _activation(node: Node, source: Value, search: Search) -> Step:
    """One step for all that one layer does to one tensor, so long as it adds no tensor to it."""
    graph, chains = search.graph, search.chains
    while (earlier := chains.parent(source)) is not None:
        if (
            any(each.call is not node.call or _adds_tensor(graph, each) for each in chains.between(source, earlier))
            or set(graph.readers(source)) - set(chains.between(node.output, source))
            or (source.dtype.is_floating and not earlier.dtype.is_floating)
        ):
            break
        source = earlier
    search.curved_by[source] = node.call
    absorbed = [each for each in chains.between(node.output, source) if each is not node]
    return NonlinearActivation(
        node, Kind.ACTIVATION, [source], absorbed=absorbed, is_shifted=chains.is_shifted(node.output, source)
    )


def _is_in_activation(node: Node, search: Search) -> bool:
    """Whether this is non-linear, or adds a plain number to something that is, as in 1 + tanh(x) or relu6(x + 3)."""
    graph, chains, value = search.graph, search.chains, node.output
    if chains.is_curved(value):
        return True
    if not isinstance(node.op, Addition) or _adds_tensor(graph, node) or all(x.live for x in node.inputs):
        return False
    if value in search.curved_by and _nested(search.curved_by[value], node.call):
        return True
    while (source := chains.parent(value)) is not None:
        for earlier in chains.between(value, source):
            if is_curve(earlier):
                # A weighted layer's own activation is complete as it is.
                own = earlier.call is not node.call and earlier.call.layer.weights
                return _nested(earlier.call, node.call) and not own
            if _adds_tensor(graph, earlier):
                return False
        value = source
    return False


def _sum(node: Node, search: Search) -> Step:
    """All the additions that one layer chains are one step."""
    terms: list[tuple[int, Value]] = []
    absorbed: list[Node] = []
    pending = _terms(node, 1)
    while pending:
        sign, value = pending.pop(0)
        maker = search.graph[value]
        if isinstance(maker.op, Addition) and maker.op.name != "BiasAdd" and _is_inner(maker, node, search):
            absorbed.append(maker)
            pending[:0] = _terms(maker, sign)
        else:
            terms.append((sign, value))

    def is_constant(term: Value) -> bool:
        """Beside a signal, so is a mask that is added to scores, or whatever has no way back to an input."""
        if term.level != Level.DISCRETE or not signals(value for _, value in terms):
            return not term.live
        return node.output in search.scores or not _reaches_input(term, search)

    signs, inputs = zip(*(term for term in terms if not is_constant(term[1])), strict=True)
    return Sum(node, Kind.SUM, inputs, signs, [term for term in terms if term[1] not in inputs], absorbed=absorbed)


def _terms(node: Node, sign: int) -> list[tuple[int, Value]]:
    subtracts = node.op.name in ("Sub", "SquaredDifference")
    return [(-sign if subtracts and place else sign, value) for place, value in enumerate(node.inputs)]


def _reaches_input(value: Value, search: Search) -> bool:
    if search.graph.makes(value, Input):
        return True
    step = search.step(search.graph[value])
    return not isinstance(step, Unsupported) and all(_reaches_input(x, search) for x in step.inputs)


def _is_inner(node: Node, outer: Node, search: Search) -> bool:
    """Whether `node` only makes a partial result of `outer`."""
    if not node.output.live or node.call is not outer.call or len(search.graph.readers(node.output)) > 1:
        return False
    return not (search.chains.parent(node.output) and _is_in_activation(node, search))


def _rivals(node: Node, search: Search) -> list[Value]:
    """The operands of all the maxima that one layer chains."""
    found: list[Value] = []
    for x in node.inputs:
        maker = search.graph[x]
        chained = maker.op.name == node.op.name and _is_inner(maker, node, search) and not search.chains.parent(x)
        found += _rivals(maker, search) if chained else [x]
    return found if signals(found) == found else list(node.inputs)


def _adds_tensor(graph: Graph, node: Node) -> bool:
    """Whether this brings in constants that are more than a plain number, such as a bias or a position embedding."""
    if isinstance(node.op, Selection):
        return not is_curve(node) and not all(value.live for value in moved(node))
    constants = (literal(graph, value) for value in node.inputs if not value.live)
    return isinstance(node.op, Addition) and any(constant is None or constant.size > 1 for constant in constants)


def _nested(a: Call, b: Call) -> bool:
    return a in b.lineage() or b in a.lineage()
