"""Turn the tensors of a traced function into values and nodes."""

from collections.abc import Callable, Mapping, Sequence

import keras
import tensorflow as tf

from lrp._base import private_api
from lrp._base.tensors import Tensor, work_dtype
from lrp._graph.graph import Call, Graph, Level, Node, Primitive, Value
from lrp._graph.operations import IDENTITY, Move, Operation, ShapeOf
from lrp._graph.primitives import Captured, Derived, Handle, Input, Refused
from lrp._trace import functions
from lrp._trace.levels import level_of
from lrp._trace.recognise import recognised
from lrp._trace.replay import replayed
from lrp._trace.stored import Operand, Stored

# The operations that stand for a primitive, with its operands.
Emitted = Mapping[tf.Operation, tuple[Primitive, list[Operand]]]

_CHANGED = Refused("reads a variable that the model changes at inference", "keep it constant")


class Converter:
    """Gives the value for a tensor, and leaves anything else as it is. Only operations that are read are converted."""

    def __init__(self, graph: tf.Graph, first_index: int, call_of: Callable[[tf.Operation], Call]) -> None:
        self._order = functions.numbered(graph, first_index)
        self._call_of = call_of
        self._emitted: dict[tf.Operation, tuple[Primitive, list[Operand]]] = {}
        self._assigned: set[int] = set()
        self._values: dict[object, Value] = {}
        self._producers: dict[Value, Node] = {}

    @classmethod
    def of(
        cls, function: tf.types.experimental.ConcreteFunction, emitted: Emitted, call_at: Callable[[int], Call]
    ) -> "Converter":
        """`call_at` gives the call that was running when the function had a given number of operations."""
        places = {op: place for place, op in enumerate(function.graph.get_operations())}
        converter = cls(function.graph, 0, lambda op: call_at(places[op]))
        converter._emitted.update(emitted)
        assigned = {handle.op for op in places for handle in functions.assigned_by(op)}
        placeholders = function.inputs[len(function.inputs) - len(function.captured_inputs) :]
        for inside, outside in zip(placeholders, function.captured_inputs, strict=True):
            converter._emitted[inside.op] = (Handle if outside.dtype == tf.resource else Captured)(outside), []
            if inside.op in assigned:
                converter._assigned.add(id(outside))
        for handle in assigned:
            converter._emitted.update({op: (_CHANGED, []) for op in handle.outputs[0].consumers() if op.outputs})
        return converter

    @property
    def _so_far(self) -> Graph:
        return Graph(self._producers)

    def __call__(self, tensor: Tensor) -> Value:
        if not tf.is_symbolic_tensor(tensor):
            return tensor
        stack = [tensor]
        while stack:  # a loop, since a deep model would overflow the call stack
            if stack[-1].ref() in self._values:
                stack.pop()
                continue
            op = stack[-1].op
            primitive, operands = self._emitted.get(op) or (None, op.inputs)
            if missing := [x for x in operands if not isinstance(x, Stored) and x.ref() not in self._values]:
                stack += missing
            else:
                self._convert(op, primitive, [self._operand(x, op) for x in operands])
        return self._values[tensor.ref()]

    def graph(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
        """An output counts as read twice, so that nothing is folded into it."""
        read_by: dict[Value, list[Value]] = {}
        for node in self._so_far.ancestors(outputs):
            for value in () if isinstance(node.op, ShapeOf) else node.inputs:
                read_by.setdefault(value, []).append(node.output)
        for value in outputs:
            read_by.setdefault(value, []).extend([value, value])
        return Graph(dict(self._producers), tuple(inputs), tuple(outputs), read_by)

    def _operand(self, x: Operand, reader: tf.Operation) -> Value:
        if not isinstance(x, Stored):
            return self._values[x.ref()]

        def fixed(op: Primitive, inputs: Sequence[Value], like: Operand) -> Value:
            value, index = Value(like.dtype, like.shape, Level.FIXED), self._order[reader]
            self._producers[value] = Node(op, tuple(inputs), (value,), self._call_of(reader), index)
            return value

        handles = [variable.handle for variable in x.variables]
        op = Derived(x.read) if self._assigned.isdisjoint(map(id, handles)) else _CHANGED
        return fixed(op, [fixed(Handle(handle), (), handle) for handle in handles], x)

    def _convert(self, op: tf.Operation, primitive: Primitive | None, inputs: Sequence[Value]) -> None:
        if primitive is not None:
            self._add(primitive, inputs, op.outputs)
            return
        if functions.is_call(op) and not isinstance(self._call_of(op).layer, keras.layers.TFSMLayer):
            self._convert_call(op, inputs)
            return
        replay, attributes = replayed(self._so_far, op, inputs)
        if op.type == "IdentityN":  # what is left of a custom gradient
            for x, y in zip(inputs, op.outputs, strict=True):
                self._add(IDENTITY, [x], [y])
        elif op.type == "TopKV2":  # the values are copied cells, and their indices are not
            self._add(Move("TopKV2", lambda *xs: replay.compute(*xs)[:1]), inputs, op.outputs[:1])
            self._add(Operation("ArgTopK", lambda *xs: replay.compute(*xs)[1:]), inputs, op.outputs[1:])
        else:
            known = recognised(self._so_far, replay, attributes, inputs, op.outputs[0])
            self._add(*(known or (replay, inputs)), op.outputs)

    def _convert_call(self, op: tf.Operation, inputs: Sequence[Value]) -> None:
        """The operations of a `tf.function` count as if they were written in the layer that calls it."""
        body = private_api.body_of(op)
        call = self._call_of(op)
        inner = Converter(body, self._order[op] - functions.size(body), lambda _: call)
        inner._producers = self._producers
        inner._values = {x.ref(): value for x, value in zip(body.inputs, inputs, strict=True)}
        for inside, outside in zip(body.outputs, op.outputs, strict=True):
            self._add(IDENTITY, [inner(inside)], [outside])

    def _add(self, op: Primitive, inputs: Sequence[Value], tensors: Sequence[Tensor]) -> None:
        outputs = tuple(Value(work_dtype(y.dtype), y.shape, level_of(self._so_far, op, inputs, y)) for y in tensors)
        index = -1 if isinstance(op, Input) else self._order[tensors[0].op]
        node = Node(op, tuple(inputs), outputs, self._call_of(tensors[0].op), index)
        self._producers.update(dict.fromkeys(outputs, node))
        self._values.update({y.ref(): value for y, value in zip(tensors, outputs, strict=True)})
