"""Complex cells cannot hold relevance, so what a model computes with them is rewritten in real and imaginary parts.

All that is linear between a real tensor and such a part, as a transform, a filter and the way back are, is one map.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial

import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.graph import operations as ops
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Graph, Level, Node, Primitive, Value, live
from lrp._engine.graph.run import Run

_TRANSFORM = re.compile("I?R?FFT(2D)?|[IR]?FFT3D")  # TensorFlow has no gradient for IRFFT3D
_FFT = {"RFFT2D": tf.signal.fft2d, "RFFT3D": tf.signal.fft3d}

_PARTS = ops.Operation("Real", lambda z: [tf.math.real(z)]), ops.Operation("Imag", lambda z: [tf.math.imag(z)])
_COMPLEX = ops.Operation("Complex", lambda real, imaginary: [tf.complex(real, imaginary)])
_ZEROS = ops.ShapeOf("ZerosLike", lambda x: [tf.zeros_like(x)])
_ADD = ops.Addition("AddN", lambda *xs: [tf.add_n(xs)])
_SUBTRACT = ops.Addition("Sub", lambda a, b: [a - b])
_MULTIPLY = ops.Scaling("Mul", lambda a, b: [a * b])
_SQUARE = ops.Curve("Square", lambda x: [tf.square(x)])
_ROOT = ops.Curve("Sqrt", lambda x: [tf.sqrt(x)])


def fuse_fourier_transforms(graph: Graph, example: Run | None) -> Graph:
    for node in graph.nodes():
        if any(map(_is_complex, node.inputs)) and all(map(_terms, _complex_nodes(graph, node))):
            graph = graph.with_nodes(_InParts(graph, node).nodes())
    return graph


class _InParts:
    """The real nodes that stand for one which reads complex tensors, all of them linear in real ones."""

    def __init__(self, graph: Graph, node: Node) -> None:
        self._graph, self._node = graph, node
        self._made: list[Node] = []

    def nodes(self) -> list[Node]:
        node, op, z = self._node, self._node.op, self._node.inputs[0]
        if op.name == "Mul" and len(live(node.inputs)) == 2:
            last = node.doing(_COMPLEX, *self._product())
        elif isinstance(op, ops.ShapeOf) and len(node.inputs) == 1:
            last = node.doing(ops.ShapeOf(op.name, lambda x: op.compute(tf.cast(x, z.dtype))), self._part(z, 0))
        elif op.name == "ComplexAbs":
            # The z-rule on these is the z-rule on the amplitude itself, with its phase held constant.
            squares = (self._new(_SQUARE, self._part(z, place)) for place in (0, 1))
            last = node.doing(_ROOT, self._new(_ADD, *squares))
        elif op.name in ("Real", "Imag"):
            last = node.doing(ops.IDENTITY, self._part(z, int(op.name == "Imag")))
        elif node.output.dtype.is_floating and _terms(node):
            last = node.doing(ops.IDENTITY, self._linear(node))
        else:
            return []
        return [*self._made, last]

    def _new(self, op: Primitive, *inputs: Value, like: Value | None = None) -> Value:
        like = like or _real(self._node.output)
        level = max(x.level for x in inputs)
        level = min(level, Level.SHAPED) if op is _ZEROS else level
        self._made.append(self._node.beside(op, inputs, Value(like.dtype, like.shape, level)))
        return self._made[-1].output

    def _product(self) -> tuple[Value, Value]:
        (a, b), (c, d) = ((self._part(z, 0), self._part(z, 1)) for z in self._node.inputs)
        times = partial(self._new, _MULTIPLY)
        return self._new(_SUBTRACT, times(a, c), times(b, d)), self._new(_ADD, times(a, d), times(b, c))

    def _part(self, z: Value, place: int) -> Value:
        """The real part for 0, and the imaginary one for 1. A tensor that was only made complex may be a gate."""
        maker, like = self._graph[z], _real(z)
        if maker.op.name == "Cast" and (x := maker.inputs[0]).dtype == like.dtype:
            return self._new(_ZEROS, x, like=x) if place else x
        if maker.op.name == "Complex" and maker.inputs[place].shape == z.shape:
            return maker.inputs[place]
        return self._linear(self._node.beside(_PARTS[place], [z], like))

    def _linear(self, last: Node) -> Value:
        """A map for each real tensor or added constant that `last` comes from, with zeros for the others."""
        inside = [*_complex_nodes(self._graph, last), last]
        terms = list(dict.fromkeys(x for node in inside for x in _terms(node) if not _is_complex(x)))
        zeros = {x: x if _is_zero(self._graph, x) else self._new(_ZEROS, x, like=x) for x in terms}

        def map_of(term: Value) -> Value:
            others = zeros | {term: term}
            nodes = [n.doing(n.op, *(others.get(x, x) if x in _terms(n) else x for x in n.inputs)) for n in inside]
            operands = list(dict.fromkeys([term, *(x for n in nodes for x in n.inputs if not _is_complex(x))]))
            return self._new(ops.Fourier("Fourier", partial(_run, nodes, operands)), *operands, like=last.output)

        maps = [map_of(x) for x in terms if zeros[x] is not x]
        return maps[0] if len(maps) == 1 else self._new(_ADD, *maps, like=last.output)


def _is_complex(value: Value) -> bool:
    return value.live and value.dtype.is_complex


def _real(z: Value) -> Value:
    return Value(z.dtype.real_dtype, z.shape, z.level)


def _complex_nodes(graph: Graph, reader: Node) -> list[Node]:
    return graph.ancestors(reader.inputs, lambda value: not _is_complex(value))


def _terms(node: Node) -> Sequence[Value]:
    """The operands in which this node is linear, all together. There are none if anything else carries a signal."""
    op = node.op
    if isinstance(op, ops.Addition) or op.name == "Complex":
        return node.inputs
    if isinstance(op, ops.Scaling | ops.Bilinear):
        return factors if len(factors := live(node.inputs)) == 1 else ()
    if isinstance(op, ops.Move):
        return ops.moved(node) if live(ops.moved(node)) else ()
    named = op.name in ("Real", "Imag", "Sum", "Mean", "Cumsum", "ConjugateTranspose") or _TRANSFORM.fullmatch(op.name)
    linear = named or isinstance(op, ops.Identity | ops.Division)
    return node.inputs[:1] if linear and not live(node.inputs[1:]) else ()


def _is_zero(graph: Graph, value: Value) -> bool:
    maker = graph[value]
    contents = literal(graph, maker.inputs[1] if maker.op.name == "Fill" else value)
    return not value.live and (maker.op.name == "ZerosLike" or (contents is not None and not contents.any()))


def _run(nodes: Sequence[Node], operands: Sequence[Value], *tensors: Tensor) -> list[Tensor]:
    known = dict(zip(operands, tensors, strict=True))
    for node in nodes:
        known.update(zip(node.outputs, _differentiable(node)(*(known[x] for x in node.inputs)), strict=True))
    return [known[nodes[-1].output]]


def _differentiable(node: Node) -> Callable[..., Sequence[Tensor]]:
    """The map's transpose is its gradient, which TensorFlow cuts off, lacks or gets wrong for some operations."""
    name, dtype = node.op.name, node.output.dtype
    if isinstance(node.op, ops.Identity) and name != "Conj":
        return lambda x: [_as(x, dtype)]
    if "RFFT" not in name:
        return node.op.compute

    def transform(x: Tensor, lengths: Tensor) -> Sequence[Tensor]:
        *outer, last = tf.unstack(lengths)
        bins = last // 2 + 1
        x = x[(..., *(slice(n) for n in (*outer, bins if x.dtype.is_complex else last)))]  # the rest is never read
        return [_FFT[name](_as(x, dtype))[..., :bins]] if name in _FFT else node.op.compute(x, lengths)

    return transform


def _as(x: Tensor, dtype: tf.DType) -> Tensor:
    """A cast between real and complex, or its gradient, would log a warning."""
    if not dtype.is_complex:
        return tf.cast(tf.math.real(x), dtype)
    if x.dtype.is_complex:
        return tf.cast(x, dtype)
    return tf.complex(real := tf.cast(x, dtype.real_dtype), tf.zeros_like(real))
