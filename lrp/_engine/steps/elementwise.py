"""Tell what an element-wise operation is part of: an activation, a constant factor, a sum, a maximum or a product."""

from lrp._base.kinds import Kind
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Call, Graph, Level, Node, Value, live, signals
from lrp._engine.graph.operations import Addition, Division, Elementwise, Identity, Scaling, Selection, moved
from lrp._engine.graph.primitives import Input
from lrp._engine.linear.pooling import Reduction
from lrp._engine.rewrite.chains import is_nonlinear
from lrp._engine.steps.activations import NonlinearActivation
from lrp._engine.steps.products import product_step
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import PassThrough, Step, Unsupported
from lrp._engine.steps.sums import ElementwiseExtreme, Sum, Summand


@step_for(Elementwise)
def _elementwise(op: Elementwise, node: Node, search: Search) -> Step | None:
    if _is_in_activation(node, search):
        return _activation(node, search)
    if isinstance(op, Selection):
        return None  # it is a move, too, and gets the step of one

    operands = live(node.inputs)
    makes_floats = node.output.dtype.is_floating
    if isinstance(op, Addition) or op.name == "SquaredDifference":
        if makes_floats:
            return _sum(node, search)
        return PassThrough(node, Kind.SCALE, operands) if len(operands) == 1 else None

    x, *others = signals(operands) or operands  # beside a signal, a mask or an id is a constant
    if not others:
        return _function_of_one_tensor(node, x, search)
    if makes_floats and op.name in ("Maximum", "Minimum"):
        return _extreme(node, search)
    if makes_floats and isinstance(op, Scaling | Division):
        return product_step(node, search)
    return None


def _function_of_one_tensor(node: Node, x: Value, search: Search) -> Step:
    """Return the step of a node whose other operands are constants: a constant factor, or else an activation."""
    divides_by_constant = isinstance(node.op, Division) and x is not node.inputs[1]
    if not (isinstance(node.op, Identity | Scaling) or divides_by_constant):
        return NonlinearActivation(node, Kind.ACTIVATION, [x], is_shifted=search.chains.is_shifted(node.output, x))
    if node.output in search.before_activation:
        search.before_activation[x] = search.before_activation[node.output]
    return PassThrough(node, Kind.SCALE, [x])


# Activations


def _is_in_activation(node: Node, search: Search) -> bool:
    """Return whether this node is part of a non-linear function of one tensor.

    It is if it is non-linear itself, or adds a plain number to something that is, as in 1 + tanh(x) or relu6(x + 3).
    """
    if search.chains.parent(node.output) is None:
        return False
    if search.chains.is_nonlinear(node.output):
        return True
    adds_constant = isinstance(node.op, Addition) and not all(operand.live for operand in node.inputs)
    if not adds_constant or _adds_tensor(search.graph, node):
        return False
    later_activation = search.before_activation.get(node.output)
    if later_activation is not None and _are_nested(later_activation, node.call):
        return True
    return _continues_activation(node, search)


def _continues_activation(node: Node, search: Search) -> bool:
    """Return whether this node comes after a non-linear one of the same layer, with no tensor added between them."""
    value = node.output
    for source in search.chains.lineage(node.output):
        for earlier in search.chains.between(value, source):
            if is_nonlinear(earlier):
                # A weighted layer's own activation is complete as it is.
                ends_weighted_layer = earlier.call is not node.call and bool(earlier.call.layer.weights)
                return _are_nested(earlier.call, node.call) and not ends_weighted_layer
            if _adds_tensor(search.graph, earlier):
                return False
        value = source
    return False


def _activation(node: Node, search: Search) -> Step:
    """Return one step for all that one layer does to one tensor, so long as it adds no tensor to it."""
    chains = search.chains
    source, *earlier_sources = chains.lineage(node.output)
    for earlier in earlier_sources:
        if not _activation_extends(node, source, earlier, search):
            break
        source = earlier
    search.before_activation[source] = node.call
    absorbed = [inner for inner in chains.between(node.output, source) if inner is not node]
    is_shifted = chains.is_shifted(node.output, source)
    return NonlinearActivation(node, Kind.ACTIVATION, [source], absorbed=absorbed, is_shifted=is_shifted)


def _activation_extends(node: Node, source: Value, earlier: Value, search: Search) -> bool:
    """Return whether the activation from `source` to `node` can start at `earlier`, the parent of `source`."""
    for inner in search.chains.between(source, earlier):
        if inner.call is not node.call or _adds_tensor(search.graph, inner):
            return False
    inside = set(search.chains.between(node.output, source))
    is_read_elsewhere = not inside.issuperset(search.graph.readers(source))
    turns_into_floats = source.dtype.is_floating and not earlier.dtype.is_floating
    return not is_read_elsewhere and not turns_into_floats


def _adds_tensor(graph: Graph, node: Node) -> bool:
    """Return whether this brings in constants that are more than a plain number: a bias, or a position embedding."""
    if isinstance(node.op, Selection):
        has_constant_branch = not all(branch.live for branch in moved(node))
        return has_constant_branch and not is_nonlinear(node)
    if not isinstance(node.op, Addition):
        return False
    return any(not operand.live and not _is_plain_number(graph, operand) for operand in node.inputs)


def _is_plain_number(graph: Graph, value: Value) -> bool:
    contents = literal(graph, value)
    return contents is not None and contents.size <= 1


def _are_nested(a: Call, b: Call) -> bool:
    """Return whether these calls are the same, or one lies inside the other."""
    return a in b.lineage() or b in a.lineage()


# Sums


def _sum(node: Node, search: Search) -> Step:
    """Return one step for all the additions that one layer chains."""
    summands: list[Summand] = []
    absorbed: list[Node] = []
    pending = _summands_of(node, sign=1)
    while pending:
        summand = pending.pop(0)
        maker = search.graph[summand.value]
        if isinstance(maker.op, Addition) and maker.op.name != "BiasAdd" and _is_partial_result(maker, node, search):
            absorbed.append(maker)
            pending = _summands_of(maker, summand.sign) + pending
        else:
            summands.append(summand)

    has_signal = any(summand.value.level == Level.SIGNAL for summand in summands)

    def is_constant(value: Value) -> bool:
        if has_signal and value.level == Level.DISCRETE:
            # Beside a signal, a mask that is added to scores is a constant, as is whatever has no way to an input.
            return node.output in search.scores or not _reaches_input(value, search)
        return not value.live

    varying = [summand for summand in summands if not is_constant(summand.value)]
    inputs = tuple(summand.value for summand in varying)
    return Sum(
        node,
        Kind.SUM,
        inputs,
        signs=tuple(summand.sign for summand in varying),
        constants=[summand for summand in summands if summand.value not in inputs],
        absorbed=absorbed,
    )


def _summands_of(node: Node, sign: int) -> list[Summand]:
    """Return the operands of an addition or a subtraction whose result has this sign in the whole sum."""
    if node.op.name in ("Sub", "SquaredDifference"):
        left, right = node.inputs
        return [Summand(sign, left), Summand(-sign, right)]
    return [Summand(sign, operand) for operand in node.inputs]


def _reaches_input(value: Value, search: Search) -> bool:
    """Return whether relevance could go from this value to the model's inputs, with a rule for every step."""
    if search.graph.makes(value, Input):
        return True
    step = search.step(search.graph[value])
    return not isinstance(step, Unsupported) and all(_reaches_input(earlier, search) for earlier in step.inputs)


def _is_partial_result(node: Node, outer: Node, search: Search) -> bool:
    """Return whether `node` only makes a part of what `outer` computes, in the same layer and for no other reader."""
    if not node.output.live or node.call is not outer.call or len(search.graph.readers(node.output)) > 1:
        return False
    return not _is_in_activation(node, search)


# Maxima and minima


def _extreme(node: Node, search: Search) -> Step:
    """Return one step for all the maxima, or all the minima, that one layer chains."""
    stacking_axis = node.output.shape.rank
    return ElementwiseExtreme(
        node,
        Kind.MAX_POOL,
        _rivals(node, search),
        map=Reduction((stacking_axis,), keepdims=False),
        smallest=node.op.name == "Minimum",
    )


def _rivals(node: Node, search: Search) -> list[Value]:
    """Return the operands of a chain of maxima or minima if all are signals, or else only this node's operands."""
    rivals: list[Value] = []
    for operand in node.inputs:
        maker = search.graph[operand]
        is_chained = maker.op.name == node.op.name and _is_partial_result(maker, node, search)
        if is_chained and search.chains.parent(operand) is None:
            rivals += _rivals(maker, search)
        else:
            rivals.append(operand)
    if all(rival.level == Level.SIGNAL for rival in rivals):
        return rivals
    return list(node.inputs)
