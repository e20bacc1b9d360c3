"""Turn the tensors of a traced function into values and nodes."""

from collections.abc import Callable, Mapping, Sequence

import keras
import tensorflow as tf

from lrp._base import private_api
from lrp._base.errors import Error
from lrp._base.tensors import Tensor, work_dtype
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Call, Graph, Level, Node, Primitive, Value
from lrp._engine.graph.operations import IDENTITY, Lookup, Move, Operation, ShapeOf
from lrp._engine.graph.primitives import Captured, Derived, Handle, Input
from lrp._engine.trace import functions
from lrp._engine.trace.assignments import CHANGED, Assignments
from lrp._engine.trace.control_flow import ControlFlow
from lrp._engine.trace.levels import level_of
from lrp._engine.trace.recognise import recognised
from lrp._engine.trace.replay import replayed
from lrp._engine.trace.stored import Operand, Stored

# For each traced operation that only stands for a primitive, that primitive and its operands.
Emitted = Mapping[tf.Operation, tuple[Primitive, list[Operand]]]

_GATHER_ROWS = Lookup("ResourceGather", lambda table, ids: [tf.gather(table, ids)])


class Converter:
    """A Converter is called with a traced tensor, and returns its value. It leaves anything else as it is.

    Only the operations that such a tensor needs are converted.
    """

    def __init__(self, graph: tf.Graph, first_index: int, call_of: Callable[[tf.Operation], Call]) -> None:
        self._order = functions.numbered(graph, first_index)
        self._call_of = call_of
        self._emitted: dict[tf.Operation, tuple[Primitive, list[Operand]]] = {}
        self._assignments = Assignments()
        self._handles: dict[int, tf.Operation] = {}  # by the id of a variable's handle, the traced one
        self._values: dict[object, Value] = {}
        self._producers: dict[Value, Node] = {}

    @classmethod
    def of(
        cls, function: tf.types.experimental.ConcreteFunction, emitted: Emitted, call_at: Callable[[int], Call]
    ) -> "Converter":
        """Make the converter for a traced model.

        `call_at` gives the call that was running when the function had a given number of operations.
        """
        places = {op: place for place, op in enumerate(function.graph.get_operations())}

        def with_assignments(assignments: Assignments) -> Converter:
            converter = cls(function.graph, 0, lambda op: call_at(places[op]))
            converter._emitted.update(emitted)
            converter._capture(function)
            converter._follow(assignments)
            return converter

        assignments = Assignments.among(places)
        steady = assignments.steady()
        if steady:  # these only look steady so far, and a trial conversion shows which of them are
            trial = with_assignments(assignments)
            for handle, assigned in steady.items():
                for tensor in (*handle.outputs, *assigned):
                    trial(tensor)
            assignments = assignments.after_two_calls(trial._graph_so_far, trial)
        return with_assignments(assignments)

    def assigned(self) -> dict[int, Value]:
        """Return what each steady variable holds after a call, by the id of its handle."""
        steady = self._assignments.steady()
        return {key: self(steady[handle][-1]) for key, handle in self._handles.items() if handle in steady}

    def _capture(self, function: tf.types.experimental.ConcreteFunction) -> None:
        """Note the variables and eager tensors that the function closes over. They are its last inputs."""
        placeholders = function.inputs[len(function.inputs) - len(function.captured_inputs) :]
        variables = {id(x.handle): x for x in function.variables if private_api.is_plain_variable(x)}
        for inside, outside in zip(placeholders, function.captured_inputs, strict=True):
            if tf.is_symbolic_tensor(outside):
                raise Error(
                    f"The model or the target function reads {outside.name!r}, a tensor of the caller's own graph. "
                    "Pass it as an input, as weights=, or in the per_sample fields of an Objective."
                )
            is_handle = outside.dtype == tf.resource
            primitive = Handle(outside, variables.get(id(outside))) if is_handle else Captured(outside)
            self._emitted[inside.op] = (primitive, [])
            self._handles[id(outside)] = inside.op

    def _follow(self, assignments: Assignments) -> None:
        """Give the assigned tensor to whatever reads a variable after an assignment, since we never assign one."""
        self._assignments = assignments
        for handle in assignments.changes:
            readers = [op for op in handle.outputs[0].consumers() if op.outputs]
            for reader in readers:
                if handle in assignments.unsteady:
                    self._emitted[reader] = (CHANGED, [])
                    continue
                contents = self._last_assigned(handle, reader)
                if contents is not None:
                    self._emitted[reader] = _reading(reader, contents)

    def _last_assigned(self, handle: tf.Operation, reader: tf.Operation) -> Tensor | None:
        """Return what was last assigned to a variable before `reader` ran, if anything was."""
        earlier = [op for op in self._assignments.changes.get(handle, []) if self._order[op] < self._order[reader]]
        return earlier[-1].inputs[1] if earlier else None

    @property
    def _graph_so_far(self) -> Graph:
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
            missing = [x for x in operands if not isinstance(x, Stored) and x.ref() not in self._values]
            if missing:
                stack += missing
            else:
                self._convert(op, primitive, [self._operand(x, op) for x in operands])
        return self._values[tensor.ref()]

    def graph(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
        """Return the graph of all that has been converted."""
        read_by: dict[Value, list[Value]] = {}
        for node in self._graph_so_far.ancestors(outputs):
            if not isinstance(node.op, ShapeOf):
                for value in node.inputs:
                    read_by.setdefault(value, []).append(node.output)
        for value in outputs:  # an output counts as read twice, so that nothing is folded into it
            read_by.setdefault(value, []).extend([value, value])
        return Graph(dict(self._producers), tuple(inputs), tuple(outputs), read_by)

    def _operand(self, x: Operand, reader: tf.Operation) -> Value:
        """Return the value for one of the operands of `reader`. Stored weights get their nodes here."""
        if not isinstance(x, Stored):
            return self._values[x.ref()]
        handles = [variable.handle for variable in x.variables]
        if any(self._handles.get(id(handle)) in self._assignments.unsteady for handle in handles):
            return self._add_fixed(CHANGED, [], like=x, reader=reader)
        sources = [self._source_of_variable(variable, reader) for variable in x.variables]
        return self._add_fixed(Derived(x.read), sources, like=x, reader=reader)

    def _source_of_variable(self, variable: tf.Variable, reader: tf.Operation) -> Value:
        """Return the value for a variable's handle, or for what the model assigned to it before `reader` ran."""
        handle = variable.handle
        traced = self._handles.get(id(handle))
        if traced is None or traced not in self._assignments.changes:
            return self._add_fixed(Handle(handle, variable), [], like=handle, reader=reader)
        assigned = self._last_assigned(traced, reader)
        return self(traced.outputs[0] if assigned is None else assigned)

    def _add_fixed(self, op: Primitive, inputs: Sequence[Value], *, like: Operand, reader: tf.Operation) -> Value:
        """Add a node that has no traced operation of its own, in the layer and at the place of its reader."""
        value = Value(like.dtype, like.shape, Level.FIXED)
        self._producers[value] = Node(op, tuple(inputs), (value,), self._call_of(reader), self._order[reader])
        return value

    def _convert(self, op: tf.Operation, primitive: Primitive | None, inputs: Sequence[Value]) -> None:
        """Add the nodes for one traced operation. `primitive` is what it stands for, if that is known."""
        if primitive is not None:
            self._add(primitive, inputs, op.outputs)
            return
        if functions.is_call(op) and not isinstance(self._call_of(op).layer, keras.layers.TFSMLayer):
            self._convert_call(op, private_api.body_of(op), inputs)
            return
        replay = replayed(self._graph_so_far, op, inputs)
        only_round = self._only_round(op, inputs) if isinstance(replay, ControlFlow) else None
        if only_round is not None:
            self._convert_call(op, only_round, inputs)
        elif op.type == "IdentityN":  # what is left of a custom gradient
            for x, y in zip(inputs, op.outputs, strict=True):
                self._add(IDENTITY, [x], [y])
        elif op.type == "TopKV2":  # the values are copied cells, and their indices are not
            self._add(Move("TopKV2", lambda *xs: replay.compute(*xs)[:1]), inputs, op.outputs[:1])
            self._add(Operation("ArgTopK", lambda *xs: replay.compute(*xs)[1:]), inputs, op.outputs[1:])
        else:
            primitive, operands = recognised(self._graph_so_far, replay, op, inputs) or (replay, inputs)
            self._add(primitive, operands, op.outputs)

    def _convert_call(self, op: tf.Operation, body: tf.Graph, inputs: Sequence[Value]) -> None:
        """Convert the operations of a `tf.function` or a loop's body as if the layer that calls it had run them."""
        inner = self._inside(op, body, inputs)
        for inside, outside in zip(body.outputs, op.outputs, strict=True):
            self._add(IDENTITY, [inner(inside)], [outside])

    def _inside(self, op: tf.Operation, body: tf.Graph, inputs: Sequence[Value]) -> "Converter":
        """Return the converter for a graph that this operation calls."""
        call = self._call_of(op)
        inner = Converter(body, self._order[op] - functions.size(body), lambda _: call)
        inner._producers = self._producers
        inner._values = {x.ref(): value for x, value in zip(body.inputs, inputs, strict=True)}
        return inner

    def _only_round(self, op: tf.Operation, inputs: Sequence[Value]) -> tf.Graph | None:
        """Return the body of a loop that is sure to run exactly once, and None for any other operation."""
        graphs = private_api.condition_and_body_of(op)
        if graphs is None:
            return None
        condition, body = graphs
        most_rounds = literal(self._graph_so_far, inputs[1])
        if most_rounds != 1:
            return None
        begins = self._inside(op, condition, inputs)(condition.outputs[0])
        return body if literal(self._graph_so_far, begins) else None

    def _add(self, op: Primitive, inputs: Sequence[Value], tensors: Sequence[Tensor]) -> None:
        """Add the node that makes these traced tensors."""
        graph = self._graph_so_far
        outputs = tuple(Value(work_dtype(y.dtype), y.shape, level_of(graph, op, inputs, y)) for y in tensors)
        traced = tensors[0].op
        index = -1 if isinstance(op, Input) else self._order[traced]
        node = Node(op, tuple(inputs), outputs, self._call_of(traced), index)
        for tensor, value in zip(tensors, outputs, strict=True):
            self._producers[value] = node
            self._values[tensor.ref()] = value


def _reading(reader: tf.Operation, contents: Tensor) -> tuple[Primitive, list[Operand]]:
    """Return the primitive and operands that replace an operation which reads a variable with these contents."""
    if reader.type == "ReadVariableOp":
        return IDENTITY, [contents]
    if reader.type == "ResourceGather" and not reader.get_attr("batch_dims"):
        return _GATHER_ROWS, [contents, reader.inputs[1]]
    return CHANGED, []
