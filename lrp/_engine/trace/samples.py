"""Whether a graph keeps the samples of a batch apart and in order, and when two runs count as equal."""

from collections.abc import Callable, Iterator
from itertools import product

import keras
import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.graph import operations as ops
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Call, Graph, Level, Node, Value, live
from lrp._engine.graph.primitives import Fused, Input, LinearLayer, Pool
from lrp._engine.graph.run import Run
from lrp._engine.trace import known

_PIECE = 2**16


def is_hand_written(graph: Graph) -> bool:
    """Whether anything but Keras's own layers, which treat each sample by itself, touches the samples."""
    return any(map(_may_mix, graph.nodes()))


def mixing_call(run: Callable[..., Run], example: Run, sample: list[np.ndarray], size: int) -> Call | None:
    """Where a sample's activations come to depend on the others in its batch, if its output does.

    `example` is a run on copies of `sample`, and `run` makes one from a batch of `size` for each input.
    """
    suspects, output = list(filter(_may_mix, example.graph.nodes())), example.graph.output
    if not suspects:
        return None
    if any(x.dtype.kind == "f" and x.size and x.min() == x.max() for x in sample):  # that would hide a common factor
        sample = [x + _ripple(x) if x.dtype.kind == "f" else x for x in sample]
        example = run([x.repeat(example[output].shape[0], 0) for x in sample])
    company = [_with_extremes(x, size) for x in sample]
    try:
        (in_company := run(company))[output]
    except tf.errors.InvalidArgumentError:  # those were ids, and out of range
        company = [np.concatenate([np.flip(x), x, np.zeros_like(x).repeat(size - 2, 0)]) for x in sample]
        in_company = run(company)

    def changed(value: Value) -> bool:
        one, two = example[value], in_company[value]
        if not value.live or not value.dtype.is_floating or one.shape[1:] != two.shape[1:]:
            return False
        if not one.shape.rank:
            return not close(two, one, 1e-3)
        rows = two.shape[0] // size  # of one sample
        return not close(two[rows : 2 * rows], one[:rows], 1e-3, 1e-3) if rows else not close(two, one, 1e-3, 1e-3)

    if in_company[output].shape[0] != size or changed(output):
        return next((node.call for node in suspects if changed(node.output)), example.graph[output].call)
    # A stored adjacency may leave the second row alone, and join others.
    joins = not _takes_any_batch(example.graph) and _joins_other_rows(run, example, company)
    return suspects[0].call if joins else None


def _joins_other_rows(run: Callable[..., Run], example: Run, company: list[np.ndarray]) -> bool:
    """Any two rows differ in a bit of their numbers, so in some run one has the sample and the other has not."""
    output, rows = example.graph.output, np.arange(len(company[0]))
    alone = np.asarray(example[output])[np.zeros_like(rows)]
    for bit, side in product(range(int(rows[-1]).bit_length()), (0, 1)):
        has_sample = (rows >> bit) % 2 == side
        found = np.asarray(run([x[np.where(has_sample, 1, 0)] for x in company])[output])
        if not close(found[has_sample], alone[has_sample], 1e-3, 1e-3):
            return True
    return False


def pools_rows(graph: Graph, sample: list[np.ndarray]) -> bool:
    """Whether the output changes with the second row of a batch."""
    others = [x + _ripple(x) if x.dtype.kind == "f" else np.flip(x) for x in sample]
    try:
        copied, changed = (
            Run.on(graph, list(map(np.concatenate, zip(sample, second, strict=True))))[graph.output]
            for second in (sample, others)
        )
    except tf.errors.OpError:  # it takes no batch of two
        return False
    return not close(changed, copied, 1e-5)


def misplaced_mask(graph: Graph) -> Call | None:
    """In Keras 3.10 `Attention` lines up its mask's samples with the queries, which is right only for one sample."""
    nodes = (node for node in graph.nodes() if isinstance(node.call.layer, keras.layers.Attention))
    lowered = (node for node in nodes if node.op.name == "Sub" and [x.shape.rank for x in node.inputs] == [3, 2])
    return next((node.call for node in lowered), None)


def _may_mix(node: Node) -> bool:
    layer = node.call.layer
    by_hand = isinstance(layer, keras.Model) or not known.is_built_in(layer)
    if isinstance(node.op, Input) or not node.output.live or not (by_hand or 0 in np.ravel(getattr(layer, "axis", ()))):
        return False
    if isinstance(node.op, LinearLayer) and _weighs_first_axis(node.op, node.output):
        return True
    # What is made from a shape may count the samples, or number them.
    return not isinstance(node.op, ops.Elementwise | Fused | Pool) or any(
        value.level == Level.SHAPED for value in node.inputs
    )


def _weighs_first_axis(op: LinearLayer, y: Value) -> bool:
    """As in `adjacency @ nodes`."""
    return y.shape.rank is not None and -y.shape.rank in op.units


def _ripple(x: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).uniform(0.1, 0.9, x.shape).astype(x.dtype)


def _with_extremes(x: np.ndarray, size: int) -> np.ndarray:
    """The sample second, between others that move every statistic of the batch, running ones too."""
    if x.dtype.kind not in "fiu":
        return np.concatenate([np.flip(x), x, np.flip(x).repeat(size - 2, 0)])
    high = np.flip(x) + 3 * np.abs(x.astype(float)).max(initial=0) + 1
    others = np.concatenate([high, (-high / 2).repeat(size - 2, 0)])
    limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    return np.insert(others.clip(limits.min, limits.max).astype(x.dtype), [1], x, 0)


def reorders_samples(graph: Graph) -> bool:
    """Whether some tensor may not hold its samples one after another along its first axis."""
    return any(_reorders(graph, node) for node in graph.nodes())


def values_in_order(graph: Graph) -> set[Value]:
    """The tensors that do. A branch that is added to one of them is back in order, or the samples would mix."""
    found: set[Value] = set()
    if not _takes_any_batch(graph):  # then no shape shows where the samples are
        return found
    for node in graph.nodes():
        operands, shape = live(node.inputs), node.output.shape
        whole = (x for x in operands if x.shape.is_compatible_with(shape) and x.shape[:1] == shape[:1])
        rejoins = isinstance(node.op, ops.Addition) and not found.isdisjoint(whole)
        if rejoins or (found.issuperset(operands) and not _reorders(graph, node)):
            found.update(node.outputs)
    return found


def _takes_any_batch(graph: Graph) -> bool:
    return graph.inputs[0].shape[0] is None


def _reorders(graph: Graph, node: Node) -> bool:
    def is_first(axis: Value, of: Value) -> bool:
        return (contents := literal(graph, axis)) is None or bool(contents % of.shape.rank == 0)

    if not node.output.live:
        return False
    if _takes_any_batch(graph) and node.output.shape.rank and node.output.shape[0] is not None:
        return True
    match node.op:
        case ops.Move("Transpose" | "Tile" as name):
            return (given := literal(graph, node.inputs[1])) is None or given[0] != (name == "Tile")
        case ops.Concatenation():
            return is_first(node.inputs[-1], node.output)
        case ops.Stack(axis=axis):
            return axis % node.output.shape.rank == 0
        case ops.Einsum(equation=equation):
            return equation[0] != equation.split("->")[1][:1]
        case ops.Gather(batch_dims=0):
            return node.inputs[0].live and is_first(node.inputs[2], node.inputs[0])
    return node.op.name == "SpaceToBatchND" or (node.op.name == "GatherNd" and node.inputs[0].live)


def close(a: Tensor, b: Tensor, tolerance: float, floor: float = 0) -> bool:
    """Equal to within a share of the largest value. Cells that overflowed say nothing."""
    if tuple(np.shape(a)) != tuple(np.shape(b)):
        return False
    with np.errstate(invalid="ignore"):
        error = max((largest(x - y) for x, y in zip(_pieces(a), _pieces(b), strict=True)), default=0)
    return error <= tolerance * max(largest(b), floor) + (1e-6 if tolerance > 1e-2 else 0)


def largest(a: Tensor) -> float:
    return float(max((np.abs(x).max(initial=0, where=np.isfinite(x)) for x in _pieces(a)), default=0))


def _pieces(a: Tensor) -> Iterator[np.ndarray]:
    """In float64, a few cells at a time: whole copies of a volume's activations would take gigabytes."""
    cells = np.asarray(a).ravel()
    return (cells[start : start + _PIECE].astype(np.float64) for start in range(0, cells.size, _PIECE))
