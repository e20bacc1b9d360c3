"""Call a model once inside a `tf.function`, and write down what each of its layers does."""

from __future__ import annotations

import inspect
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from itertools import zip_longest
from typing import Any

import keras
import tensorflow as tf

from lrp import _nest, _tensorflow
from lrp._tensors import Tensor, work_dtype
from lrp._trace import known, ops, primitives, recognise, registry, replay
from lrp._trace.graph import Call, Level, Node, Value
from lrp._trace.primitives import Primitive

# Tracing changes layer instances for a moment, and models may share layers.
LOCK = threading.RLock()


@dataclass
class Substitution:
    """A call of a known layer that was traced as primitives, with what is needed to check it."""

    call: Call
    arguments: Any  # (args, kwargs), with values in place of tensors


@dataclass
class Trace:
    inputs: Any  # values, in the structure of the model's input
    outputs: Any
    calls: list[Call]
    substitutions: list[Substitution]


def trace(model: keras.Layer, specs: Any) -> Trace:
    """Trace `model` in inference mode on inputs of these `tf.TensorSpec`s."""
    recorder = _Recorder(model)
    function = tf.function(lambda *flat: recorder.record(specs, flat), autograph=False)
    with LOCK, _wrapped(model, recorder), _inlined_functions():
        concrete = function.get_concrete_function(*_nest.leaves(specs))
    return recorder.finish(concrete)


@contextmanager
def _wrapped(model: keras.Layer, recorder: _Recorder) -> Iterator[None]:
    """Route every layer's call through the recorder, and afterwards undo that and whatever the calls stored."""
    before = [(layer, dict(vars(layer))) for layer in _tensorflow.all_layers(model)]
    try:
        for layer, _ in before:
            method = "quantized_call" if getattr(layer, "quantization_mode", None) else "call"
            vars(layer)[method] = recorder.wrap(layer, getattr(layer, method), known.find(layer))
        yield
    finally:
        for layer, attributes in before:
            for name, value in list(vars(layer).items()):
                if name in ("call", "quantized_call") or tf.is_symbolic_tensor(value):
                    del vars(layer)[name]
                    vars(layer).update({name: attributes[name]} if name in attributes else {})


@contextmanager
def _inlined_functions() -> Iterator[None]:
    """A nested `tf.function` would hide its layers, and would keep our version of them in its cache."""
    was = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(was)


class _Recorder:
    def __init__(self, model: keras.Layer) -> None:
        self.model, self.thread = model, threading.get_ident()
        self.graph: Any = None

    def record(self, specs: Any, flat: Sequence[Tensor]) -> None:
        self.graph = tf.compat.v1.get_default_graph()
        self.current: Call | None = None
        self.calls: list[Call] = []
        self.substitutions: list[Substitution] = []
        self.switches: list[tuple[int, Call]] = []  # from which operation on which call is running
        self.emitted: dict[tf.Operation, tuple[Primitive, list[Tensor]]] = {}
        self.hidden = False
        tensors = iter(flat)
        self.inputs = _nest.apply(lambda _: next(tensors), specs)
        self._enter(Call(self.model, None, ""))
        # The copy keeps the inputs' structure from a model that changes it in place.
        self.outputs = self.model(_nest.apply(lambda x: x, self.inputs), training=False)

    def wrap(self, layer: keras.Layer, original: Callable[..., Any], rewrite: Any) -> Callable[..., Any]:
        parameters = list(inspect.signature(original).parameters)

        @wraps(original)
        def call(*args: Any, **kwargs: Any) -> Any:
            ours = threading.get_ident() == self.thread and tf.compat.v1.get_default_graph() is self.graph
            if not ours or self.hidden:
                return original(*args, **kwargs)
            # This beats a `training=True` that is written into the model.
            if "training" in parameters[: len(args)]:
                args = tuple(
                    False if name == "training" else arg for arg, name in zip_longest(args, parameters[: len(args)])
                )
            elif "training" in parameters:
                kwargs["training"] = False
            outer = self.current
            assert outer is not None
            inner = outer if layer is self.model else Call(layer, outer, f"{outer.path}/{layer.name}".lstrip("/"))
            self._enter(inner)
            try:
                outputs = self._run(layer, original, rewrite, args, kwargs)
                inner.outputs = keras.tree.map_structure(lambda y: self._own(y, (args, kwargs)), outputs)
                self.calls.append(inner)
                return inner.outputs
            finally:
                self._enter(outer)

        return call

    def emit(self, primitive: Primitive, *inputs: Tensor, outputs: Sequence[Tensor] | None = None) -> Any:
        """Apply a primitive, and note that its results came from it rather than from the operations inside."""
        operands = [tf.convert_to_tensor(x) for x in inputs]
        if outputs is None:
            with self._hiding():
                outputs = primitive.compute(*(tf.cast(x, work_dtype(x.dtype)) for x in operands))
        marked = tf.identity_n(list(outputs))
        self.emitted[marked[0].op] = (primitive, operands)
        return marked

    def _run(self, layer: keras.Layer, original: Callable[..., Any], rewrite: Any, args: Any, kwargs: Any) -> Any:
        if propagate := registry.lookup(layer):
            return self._opaque(known.registered(layer, propagate, args, kwargs), original, args, kwargs)
        if refusal := known.refusal(layer):
            return self._opaque(lambda _: refusal, original, args, kwargs)
        if rewrite is None:
            return original(*args, **kwargs)
        assert self.current is not None
        self.substitutions.append(Substitution(self.current, (args, kwargs)))
        return rewrite(self.emit, layer, *args, **kwargs)

    def _opaque(
        self, primitive: Callable[[Any], Primitive], original: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        """Trace a layer as one node."""
        with self._hiding():
            outputs = original(*args, **kwargs)
        flat = keras.tree.flatten(outputs)
        inputs = [x for x in keras.tree.flatten((args, kwargs)) if tf.is_tensor(x)]
        marked = self.emit(primitive(outputs), *inputs, outputs=flat)
        for source, target in zip(flat, marked, strict=True):
            _tensorflow.copy_mask(source, target)
        return keras.tree.pack_sequence_as(outputs, marked)

    def _own(self, output: Any, arguments: Any) -> Any:
        """A layer that returns its input, such as dropout, still needs an output of its own to hold relevance."""
        if not tf.is_symbolic_tensor(output) or not any(output is x for x in keras.tree.flatten(arguments)):
            return output
        copy = tf.identity(output)
        _tensorflow.copy_mask(output, copy)
        return copy

    def _enter(self, call: Call) -> None:
        self.current = call
        self.switches.append((self.graph.version, call))

    @contextmanager
    def _hiding(self) -> Iterator[None]:
        was, self.hidden = self.hidden, True
        try:
            yield
        finally:
            self.hidden = was

    def finish(self, concrete: Any) -> Trace:
        """Convert the operations to nodes. Only those that something reads are converted."""
        values = {x.ref(): _input_value(x) for x in _nest.leaves(self.inputs)}
        placeholders = concrete.inputs[len(concrete.inputs) - len(concrete.captured_inputs) :]
        for inside, outside in zip(placeholders, concrete.captured_inputs, strict=True):
            self.emitted[inside.op] = (replay.captured(outside), [])
        operations = self.graph.get_operations()
        order = {op: index for index, op in enumerate(operations)}
        written = {op.inputs[0].op for op in operations if op.type.startswith(("Assign", "ResourceScatter"))}
        for handle in written:
            refusal = primitives.refused("reads a variable that the model changes at inference", "keep it constant")
            self.emitted.update({op: (refusal, []) for op in handle.outputs[0].consumers() if op.outputs})
        starts = [start for start, _ in self.switches]

        def operands(op: tf.Operation) -> Sequence[Tensor]:
            return self.emitted[op][1] if op in self.emitted else op.inputs

        def convert(tensor: Any) -> Any:
            if not tf.is_symbolic_tensor(tensor):
                return tensor
            stack = [tensor]
            while stack:
                if stack[-1].ref() in values:
                    stack.pop()
                    continue
                op = stack[-1].op
                if missing := [x for x in operands(op) if x.ref() not in values]:
                    stack += missing
                    continue
                primitive = self.emitted[op][0] if op in self.emitted else replay.replayed(op)
                call = self.switches[max(bisect_right(starts, order[op]) - 1, 0)][1]
                made = _nodes(primitive, [values[x.ref()] for x in operands(op)], op.outputs, call, order[op])
                values.update({y.ref(): value for y, value in zip(op.outputs, made, strict=True)})
            return values[tensor.ref()]

        def convert_all(structure: Any) -> Any:
            return keras.tree.map_structure(convert, structure)

        for call in self.calls:
            call.outputs = convert_all(call.outputs)
        for substitution in self.substitutions:
            substitution.arguments = convert_all(substitution.arguments)
        return Trace(
            _nest.apply(convert, self.inputs), _nest.apply(convert, self.outputs), self.calls, self.substitutions
        )


def _input_value(x: Tensor) -> Value:
    # Narrow integers are pixels or samples of a signal; wide ones are ids or masks.
    measured = x.dtype.is_floating or (x.dtype.is_integer and x.dtype.size <= 2)
    return Value(work_dtype(x.dtype), x.shape, Level.SIGNAL if measured else Level.DISCRETE)


def _nodes(primitive: Primitive, inputs: list[Value], outputs: Sequence[Tensor], call: Call, index: int) -> list[Value]:
    if primitive.op == "IdentityN":  # what is left of a custom gradient
        identity = Primitive("Identity", lambda x: [x], {})
        return [_nodes(identity, [x], [y], call, index)[0] for x, y in zip(inputs, outputs, strict=True)]
    node = Node(primitive.op, inputs, primitive.compute, primitive.attrs, call, index)
    node.outputs = [Value(work_dtype(y.dtype), y.shape, Level.FIXED, node) for y in outputs]
    recognise.as_primitive(node)
    for value in node.outputs:
        value.level = _level(node, value)
    return node.outputs


def _level(node: Node, value: Value) -> Level:
    level = max((operand.level for operand in node.inputs), default=Level.FIXED)
    if node.op in ops.SHAPE_ONLY:
        return min(level, Level.SHAPED)
    if level < Level.DISCRETE:
        return level
    if not (value.dtype.is_floating or value.dtype.is_complex):
        return level if node.op in ops.MOVES or node.op == "Identity" else Level.DISCRETE
    weighs = node.op in ops.LOOKUPS and not node.inputs[0].live or node.op in ("OneHot", "Linear", "Recurrent")
    return Level.SIGNAL if weighs or node.op in ("Registered", "Refused", "BatchNorm", "Norm") else level
