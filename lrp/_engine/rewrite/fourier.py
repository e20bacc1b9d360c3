"""Rewrite what a model computes with complex numbers in real and imaginary parts, which can hold relevance.

All that is linear between a real tensor and such a part becomes one map. A transform, a filter and the transform back
are an example.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.graph import operations as ops
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Graph, Level, Node, Primitive, Value, live
from lrp._engine.graph.run import Run

_TRANSFORM = re.compile("I?R?FFT(2D)?|[IR]?FFT3D")  # TensorFlow has no gradient for IRFFT3D
_LINEAR_IN_FIRST_OPERAND = ("Real", "Imag", "Sum", "Mean", "Cumsum", "ConjugateTranspose")
_COMPLEX_TRANSFORMS = {"RFFT2D": tf.signal.fft2d, "RFFT3D": tf.signal.fft3d}

_REAL = ops.Operation("Real", lambda z: [tf.math.real(z)])
_IMAGINARY = ops.Operation("Imag", lambda z: [tf.math.imag(z)])
_COMPLEX = ops.Operation("Complex", lambda real, imaginary: [tf.complex(real, imaginary)])
_ZEROS = ops.ShapeOf("ZerosLike", lambda x: [tf.zeros_like(x)])
_ADD = ops.Addition("AddN", lambda *xs: [tf.add_n(xs)])
_SUBTRACT = ops.Addition("Sub", lambda a, b: [a - b])
_MULTIPLY = ops.Scaling("Mul", lambda a, b: [a * b])
_SQUARE = ops.Curve("Square", lambda x: [tf.square(x)])
_ROOT = ops.Curve("Sqrt", lambda x: [tf.sqrt(x)])


def fuse_fourier_transforms(graph: Graph, example: Run | None) -> Graph:
    """Replace each node that reads complex tensors with real nodes, where those tensors are linear in real ones."""
    for node in graph.nodes():
        if not any(_is_complex(operand) for operand in node.inputs):
            continue
        if all(_linear_operands(earlier) for earlier in _complex_ancestors(graph, node)):
            graph = graph.with_nodes(_RealFormBuilder(graph, node).build())
    return graph


class _RealFormBuilder:
    """A _RealFormBuilder makes the real nodes that stand for one node which reads complex tensors."""

    def __init__(self, graph: Graph, node: Node) -> None:
        self._graph = graph
        self._node = node
        self._new_nodes: list[Node] = []

    def build(self) -> list[Node]:
        """Return the new nodes, of which the last makes the old node's output. Return none if it has no real form."""
        node = self._node
        op = node.op
        z = node.inputs[0]
        if op.name == "Mul" and len(live(node.inputs)) == 2:
            real, imaginary = self._product()
            last = node.doing(_COMPLEX, real, imaginary)
        elif isinstance(op, ops.ShapeOf) and len(node.inputs) == 1:
            shape_of_real_part = ops.ShapeOf(op.name, lambda x: op.compute(tf.cast(x, z.dtype)))
            last = node.doing(shape_of_real_part, self._part(z, _REAL))
        elif op.name == "ComplexAbs":
            # The z-rule on these is the z-rule on the amplitude itself, with its phase held constant.
            real_squared = self._add_node(_SQUARE, self._part(z, _REAL))
            imaginary_squared = self._add_node(_SQUARE, self._part(z, _IMAGINARY))
            last = node.doing(_ROOT, self._add_node(_ADD, real_squared, imaginary_squared))
        elif op.name == "Real":
            last = node.doing(ops.IDENTITY, self._part(z, _REAL))
        elif op.name == "Imag":
            last = node.doing(ops.IDENTITY, self._part(z, _IMAGINARY))
        elif node.output.dtype.is_floating and _linear_operands(node):
            last = node.doing(ops.IDENTITY, self._as_linear_maps(node))
        else:
            return []
        return [*self._new_nodes, last]

    def _add_node(self, op: Primitive, *inputs: Value, like: Value | None = None) -> Value:
        """Add a node and return its output, which is `like` a part of the old node's output unless that is given."""
        if like is None:
            like = _real_like(self._node.output)
        level = max(operand.level for operand in inputs)
        if op is _ZEROS:
            level = min(level, Level.SHAPED)
        node = self._node.beside(op, inputs, like=Value(like.dtype, like.shape, level))
        self._new_nodes.append(node)
        return node.output

    def _product(self) -> tuple[Value, Value]:
        """Return the two parts of (a + bi)(c + di), which are ac − bd and ad + bc."""
        left, right = self._node.inputs
        a = self._part(left, _REAL)
        b = self._part(left, _IMAGINARY)
        c = self._part(right, _REAL)
        d = self._part(right, _IMAGINARY)
        times = partial(self._add_node, _MULTIPLY)
        real = self._add_node(_SUBTRACT, times(a, c), times(b, d))
        imaginary = self._add_node(_ADD, times(a, d), times(b, c))
        return real, imaginary

    def _part(self, z: Value, part: ops.Operation) -> Value:
        """Return the `_REAL` or the `_IMAGINARY` part of z.

        A real tensor that was only made complex is returned itself, with no map around it, since it may be a gate.
        """
        maker = self._graph[z]
        like = _real_like(z)
        if maker.op.name == "Cast" and maker.inputs[0].dtype == like.dtype:
            (x,) = maker.inputs
            return x if part is _REAL else self._add_node(_ZEROS, x, like=x)
        if maker.op.name == "Complex":
            real, imaginary = maker.inputs
            given = real if part is _REAL else imaginary
            if given.shape == z.shape:
                return given
        return self._as_linear_maps(self._node.beside(part, [z], like))

    def _as_linear_maps(self, last: Node) -> Value:
        """Return the output of `last` as a sum of maps, one for each real tensor or added constant that it comes from.

        Each map runs the complex nodes on its own source, with zeros in place of the other sources.
        """
        nodes = [*_complex_ancestors(self._graph, last), last]
        operands = [operand for node in nodes for operand in _linear_operands(node)]
        sources = list(dict.fromkeys(operand for operand in operands if not _is_complex(operand)))
        nonzero_sources = [source for source in sources if not _is_zero(self._graph, source)]
        zeros = {source: self._add_node(_ZEROS, source, like=source) for source in nonzero_sources}

        maps = [self._map_of(source, nodes, zeros) for source in nonzero_sources]
        if len(maps) == 1:
            return maps[0]
        return self._add_node(_ADD, *maps, like=last.output)

    def _map_of(self, source: Value, nodes: Sequence[Node], zeros: Mapping[Value, Value]) -> Value:
        """Add one node that runs all these nodes, with the zeros in place of every source but this one."""
        replacements = {**zeros, source: source}
        inner_nodes = [_with_linear_operands(node, replacements) for node in nodes]
        read = [operand for node in inner_nodes for operand in node.inputs]
        real_operands = [operand for operand in read if not _is_complex(operand)]
        operands = list(dict.fromkeys([source, *real_operands]))
        op = ops.Fourier("Fourier", partial(_run_nodes, inner_nodes, operands))
        return self._add_node(op, *operands, like=nodes[-1].output)


def _is_complex(value: Value) -> bool:
    """Return whether this is complex and depends on the input. A complex constant needs no relevance."""
    return value.live and value.dtype.is_complex


def _real_like(z: Value) -> Value:
    """Return a new value with the shape and the type of one part of z."""
    return Value(z.dtype.real_dtype, z.shape, z.level)


def _complex_ancestors(graph: Graph, node: Node) -> list[Node]:
    """Return the nodes that make this node's complex operands, back to the last real tensors."""
    return graph.ancestors(node.inputs, lambda value: not _is_complex(value))


def _linear_operands(node: Node) -> Sequence[Value]:
    """Return the operands in which this node is linear, all together, or none if anything else carries a signal."""
    op = node.op
    if isinstance(op, ops.Addition) or op.name == "Complex":
        return node.inputs
    if isinstance(op, ops.Scaling | ops.Bilinear):
        factors = live(node.inputs)
        return factors if len(factors) == 1 else ()
    if isinstance(op, ops.Move):
        copied = ops.moved(node)
        return copied if live(copied) else ()
    is_transform = _TRANSFORM.fullmatch(op.name) is not None
    if is_transform or op.name in _LINEAR_IN_FIRST_OPERAND or isinstance(op, ops.Identity | ops.Division):
        first, *others = node.inputs
        return () if live(others) else (first,)
    return ()


def _with_linear_operands(node: Node, replacements: Mapping[Value, Value]) -> Node:
    """Return the node with some of its linear operands replaced."""
    linear = _linear_operands(node)
    inputs = [replacements.get(operand, operand) if operand in linear else operand for operand in node.inputs]
    return node.doing(node.op, *inputs)


def _is_zero(graph: Graph, value: Value) -> bool:
    """Return whether the model's code makes all cells of this value 0."""
    if value.live:
        return False
    maker = graph[value]
    if maker.op.name == "ZerosLike":
        return True
    if maker.op.name == "Fill":
        _, value = maker.inputs  # the shape may be unknown, but the number that fills it tells
    contents = literal(graph, value)
    return contents is not None and not contents.any()


def _run_nodes(nodes: Sequence[Node], operands: Sequence[Value], *tensors: Tensor) -> list[Tensor]:
    """Return the last node's output, given a tensor for each of the operands."""
    known = dict(zip(operands, tensors, strict=True))
    for node in nodes:
        compute = _differentiable(node)
        outputs = compute(*(known[operand] for operand in node.inputs))
        known.update(zip(node.outputs, outputs, strict=True))
    return [known[nodes[-1].output]]


def _differentiable(node: Node) -> Callable[..., Sequence[Tensor]]:
    """Return a function that computes this node and has the right gradient.

    The map's transpose is its gradient, which TensorFlow cuts off, lacks or gets wrong for some operations.
    """
    if isinstance(node.op, ops.Identity) and node.op.name != "Conj":
        return lambda x: [_cast(x, node.output.dtype)]
    if "RFFT" in node.op.name:
        return partial(_real_transform, node)
    return node.op.compute


def _real_transform(node: Node, x: Tensor, lengths: Tensor) -> Sequence[Tensor]:
    """Compute a transform of real numbers, or its inverse, from only those cells of x that it reads."""
    *outer_lengths, last_length = tf.unstack(lengths)
    bins = last_length // 2 + 1
    is_inverse = x.dtype.is_complex
    read_lengths = [*outer_lengths, bins if is_inverse else last_length]
    x = x[(..., *(slice(length) for length in read_lengths))]
    if node.op.name in _COMPLEX_TRANSFORMS:
        spectrum = _COMPLEX_TRANSFORMS[node.op.name](_cast(x, node.output.dtype))
        return [spectrum[..., :bins]]
    return node.op.compute(x, lengths)


def _cast(x: Tensor, dtype: tf.DType) -> Tensor:
    """Cast x without the warning that `tf.cast`, or its gradient, logs between real and complex types."""
    if not dtype.is_complex:
        return tf.cast(tf.math.real(x), dtype)
    if x.dtype.is_complex:
        return tf.cast(x, dtype)
    real = tf.cast(x, dtype.real_dtype)
    return tf.complex(real, tf.zeros_like(real))
