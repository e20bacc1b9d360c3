"""Turn a traced TensorFlow operation into a primitive that runs it again on other tensors."""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from functools import cache
from itertools import islice

import numpy as np
import tensorflow as tf

from lrp._base import private_api
from lrp._base.tensors import Tensor, apply_linear, work_dtype
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Graph, Primitive, Value, live
from lrp._engine.graph.operations import FAMILIES, Curve, Identity, Operation
from lrp._engine.graph.primitives import Constant, Refused
from lrp._engine.trace.control_flow import BRANCHES, LOOPS, ControlFlow
from lrp._engine.trace.refusals import BEFORE_SUPPRESSION

_RANDOM = re.compile("Random|TruncatedNormal|Multinomial")
_IMPURE = re.compile(f"{_RANDOM.pattern}|PyFunc|Assign|ResourceScatter")
_SUPPRESSION = re.compile("non_?max_?suppression|(?<![a-z])nms", re.IGNORECASE)
_CUT_GRADIENTS = ("StopGradient", "PreventGradient", "Snapshot")
# These are linear in their first operand. TensorFlow has no gradient for their transposes (a slice's under XLA), or
# takes it to be 0.
_WITHOUT_SECOND_DERIVATIVE = re.compile(
    "Resize(NearestNeighbor|Bilinear|Bicubic)|ScaleAndTranslate|SparseSegment.*|Slice"
)
_READ_VARIABLES = ("ReadVariableOp", "ResourceGather")
_STATEFUL_BUT_HARMLESS = (*_READ_VARIABLES, "VariableShape", "LookupTable", "CheckNumerics")


def replayed(graph: Graph, op: tf.Operation, inputs: Sequence[Value]) -> Primitive:
    """Return the primitive that runs this operation again, or that says why it cannot be."""
    if op.type == "Const":
        return _constant(op.outputs[0])
    refusal = _refusal(graph, op, inputs)
    if refusal and _is_pure_control_flow(op):
        return ControlFlow(op.type, _imported(op), refusal, _suppresses_boxes(op))
    if refusal:
        return refusal
    if op.type in _CUT_GRADIENTS:  # a map reads the weights behind it too, so its gradient would be cut only in part
        return Identity(op.type, lambda x: [tf.identity(x)])
    if op.type == "Softsign" and not private_api.has_gradient("SoftsignGrad"):  # as in older releases of TensorFlow
        return Curve(op.type, lambda x: [x / (1 + abs(x))])
    if _calls_functions(op) or not hasattr(tf.raw_ops, op.type):
        return Operation(op.type, _imported(op))

    attributes = _attributes(op)
    family = FAMILIES.get(op.type, Operation)
    own_fields = [field.name for field in fields(family) if field.name not in ("type", "function")]
    own_attributes = {name: attributes[name] for name in own_fields if name in attributes}
    function = _from_raw_ops(op, attributes)
    if _WITHOUT_SECOND_DERIVATIVE.fullmatch(op.type):
        function = _with_second_derivative(function)
    return family(op.type, function, **own_attributes)


def _with_second_derivative(function: Callable[..., list[Tensor]]) -> Callable[..., list[Tensor]]:
    def compute(x: Tensor, *settings: Tensor) -> list[Tensor]:
        if not x.dtype.is_floating:
            return function(x, *settings)
        return [apply_linear(lambda cells: function(cells, *settings)[0], x)]

    return compute


def _constant(tensor: Tensor) -> Constant:
    contents = np.asarray(tf.get_static_value(tensor))
    dtype = work_dtype(tensor.dtype)
    if dtype != tensor.dtype:
        contents = contents.astype("float32")
    return Constant(contents, dtype)


def _from_raw_ops(op: tf.Operation, attributes: dict[str, object]) -> Callable[..., list[Tensor]]:
    """Return a function that runs the operation through `tf.raw_ops`, on a flat list of tensors."""
    function = getattr(tf.raw_ops, op.type)
    output_count = len(op.outputs)
    reads_variable = op.type in _READ_VARIABLES
    list_lengths = _list_lengths(op)

    def compute(*tensors: Tensor) -> list[Tensor]:
        remaining = iter(tensors)
        operands = {}
        for name, length in list_lengths.items():
            operands[name] = next(remaining) if length is None else list(islice(remaining, length))
        results = tf.nest.flatten(function(**operands, **attributes))[:output_count]
        if reads_variable:  # which keeps its own dtype
            return [tf.cast(y, work_dtype(y.dtype)) for y in results]
        return results

    return compute


@cache
def _parameters(op_type: str) -> list[str]:
    """Return the parameters of an operation's Python function: its inputs, its attributes, and lastly `name`."""
    return list(inspect.signature(getattr(tf.raw_ops, op_type)).parameters)


def _list_lengths(op: tf.Operation) -> dict[str, int | None]:
    """Return how many tensors each input of the operation takes, or None where it takes one tensor and no list."""
    lengths: dict[str, int | None] = {}
    for name, definition in zip(_parameters(op.type), op.op_def.input_arg, strict=False):
        if definition.number_attr:
            lengths[name] = op.get_attr(definition.number_attr)
        elif definition.type_list_attr:
            lengths[name] = len(op.get_attr(definition.type_list_attr))
        else:
            lengths[name] = None
    return lengths


def _attributes(op: tf.Operation) -> dict[str, object]:
    """Return the operation's attributes, as keyword arguments for its Python function."""
    definition = op.op_def
    inferred: set[str] = set()  # from the inputs, so that the function does not take them
    for argument in definition.input_arg:
        inferred.update((argument.type_attr, argument.number_attr, argument.type_list_attr))
    passed = [attribute for attribute in definition.attr if attribute.name not in inferred]
    # Some Python names differ from the definition's, but their order is fixed: those without a default come first.
    passed.sort(key=lambda attribute: attribute.HasField("default_value"))
    keywords = _parameters(op.type)[len(definition.input_arg) : -1]
    return {
        keyword: _attribute(op, attribute.name, attribute.type)
        for keyword, attribute in zip(keywords, passed, strict=True)
    }


def _attribute(op: tf.Operation, name: str, kind: str) -> object:
    """Return one attribute as Python takes it. Half precision becomes float32, except for a variable's own dtype."""
    value = op.get_attr(name)
    if kind == "type" and op.type not in _READ_VARIABLES:
        return work_dtype(value)
    if kind == "shape":
        return tf.TensorShape(value)
    if kind == "string":
        return value.decode()
    return value


def _imported(op: tf.Operation) -> Callable[..., list[Tensor]]:
    """Return a function that runs the operation from its definition.

    That is for an operation that has no Python function, or that calls functions of its own.
    """
    definition = tf.compat.v1.GraphDef(library=op.graph.as_graph_def().library if _calls_functions(op) else None)
    names = [f"input_{place}" for place in range(len(op.inputs))]
    for name, x in zip(names, op.inputs, strict=True):
        definition.node.add(name=name, op="Placeholder").attr["dtype"].type = x.dtype.as_datatype_enum
    definition.node.add(name="op", op=op.type, input=names, attr=dict(op.node_def.attr))
    dtypes = [x.dtype for x in op.inputs]
    output_names = [f"op:{place}" for place in range(len(op.outputs))]

    @tf.function(autograph=False)
    def run(*tensors: Tensor) -> list[Tensor]:
        inputs = {name: tf.cast(x, dtype) for name, x, dtype in zip(names, tensors, dtypes, strict=True)}
        outputs = tf.import_graph_def(definition, input_map=inputs, return_elements=output_names)
        return [tf.cast(y, work_dtype(y.dtype)) for y in outputs]

    # The runtime knows the called functions only while the traced graph lives, and crashes on one that has gone.
    kept_alive = op.graph if _calls_functions(op) else None

    def compute(*tensors: Tensor, _owner: tf.Graph | None = kept_alive) -> list[Tensor]:
        return run.get_concrete_function(*tensors)(*tensors)

    return compute


def _calls_functions(op: tf.Operation) -> bool:
    return any("func" in attr.type for attr in op.op_def.attr)


def _refusal(graph: Graph, op: tf.Operation, inputs: Sequence[Value]) -> Refused | None:
    """Return why an operation cannot be run again, or None if it can."""
    name = op.type
    if _RANDOM.search(name):
        is_repeatable = name.startswith("Stateless") and all(literal(graph, x) is not None for x in inputs)
        if not is_repeatable:
            return Refused("draws random numbers even at inference", "make the draw depend on `training`")
    if "PyFunc" in name:
        return Refused("runs Python code that cannot be traced", "write it with keras.ops", registrable=True)
    if _calls_functions(op):
        return _refusal_of_functions(op, inputs)
    if op.op_def.is_stateful and not name.startswith(_STATEFUL_BUT_HARMLESS):
        return Refused(f"uses {name}, which has state", "do that outside the model")
    return None


def _refusal_of_functions(op: tf.Operation, inputs: Sequence[Value]) -> Refused | None:
    """Refuse a loop, a branch or a compiled function, unless it only computes a constant."""
    name = op.type
    if not live(inputs) and _is_pure(op):
        return None
    if _suppresses_boxes(op):
        return Refused(f"suppresses boxes inside control flow ({name})", BEFORE_SUPPRESSION, registrable=True)
    if "PartitionedCall" in name or name == "XlaCallModule":
        reason = "calls a compiled function whose layers are hidden"
        return Refused(reason, "build that part from Keras layers", registrable=True)
    fix = "use a Python loop or keras.ops.where (for an RNN, unroll=True)"
    return Refused(f"uses control flow ({name})", fix, registrable=True)


def _is_pure(op: tf.Operation) -> bool:
    return not any(map(_IMPURE.search, _operations_inside(op)))


def _is_pure_control_flow(op: tf.Operation) -> bool:
    reads_variables = any(x.dtype == tf.resource for x in op.inputs)
    return op.type in (*LOOPS, *BRANCHES) and not reads_variables and _is_pure(op)


def _suppresses_boxes(op: tf.Operation) -> bool:
    return any(map(_SUPPRESSION.search, (op.name, op.graph.name, *_operations_inside(op))))


def _operations_inside(op: tf.Operation) -> Iterator[str]:
    """Yield the type of this operation, and of all in the functions that it calls, however deep."""
    unvisited = {function.signature.name: function for function in op.graph.as_graph_def().library.function}
    pending = [op.node_def]
    while pending:
        node = pending.pop()
        yield node.op
        for attribute in node.attr.values():
            for function in (attribute.func, *attribute.list.func):
                if function.name in unvisited:
                    pending.extend(unvisited.pop(function.name).node_def)
