"""Turn a traced TensorFlow operation into a primitive that runs it again on other tensors."""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor, work_dtype
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Graph, Primitive, Value, live
from lrp._engine.graph.operations import FAMILIES, Operation
from lrp._engine.graph.primitives import Constant, Refused
from lrp._engine.trace.refusals import BEFORE_SUPPRESSION

Attributes = dict[str, Any]

_INPUT_ATTRS = ("type_attr", "number_attr", "type_list_attr")
_RANDOM = re.compile("Random|TruncatedNormal|Multinomial")
_IMPURE = re.compile(f"{_RANDOM.pattern}|PyFunc|Assign|ResourceScatter")
_SUPPRESSION = re.compile("non_?max_?suppression|(?<![a-z])nms", re.IGNORECASE)
_READ_VARIABLES = ("ReadVariableOp", "ResourceGather")
_STATEFUL_BUT_HARMLESS = (*_READ_VARIABLES, "VariableShape", "LookupTable", "CheckNumerics")


def replayed(graph: Graph, op: tf.Operation, inputs: Sequence[Value]) -> tuple[Primitive, Attributes]:
    if op.type == "Const":
        contents, dtype = np.asarray(tf.get_static_value(op.outputs[0])), op.outputs[0].dtype
        return Constant(contents if dtype == work_dtype(dtype) else contents.astype("float32"), work_dtype(dtype)), {}
    if refusal := _refusal(graph, op, inputs):
        return refusal, {}
    if _calls_functions(op) or not hasattr(tf.raw_ops, op.type):
        return Operation(op.type, _imported(op)), {}

    function, count, reads_variable = getattr(tf.raw_ops, op.type), len(op.outputs), op.type in _READ_VARIABLES
    definition, names = op.op_def, _signature(op.type)
    arguments = [(name, _length(op, arg)) for name, arg in zip(names, definition.input_arg, strict=False)]
    # Some Python names differ from the definition's, but their order is fixed.
    inferred = {getattr(arg, name) for arg in definition.input_arg for name in _INPUT_ATTRS}
    given = sorted((a for a in definition.attr if a.name not in inferred), key=lambda a: a.HasField("default_value"))
    pairs = zip(names[len(arguments) : -1], given, strict=True)
    attributes = {name: _attribute(op.get_attr(a.name), a.type, not reads_variable) for name, a in pairs}

    def compute(*tensors: Tensor) -> list[Tensor]:
        remaining = iter(tensors)
        operands = {name: next(remaining) if n is None else list(islice(remaining, n)) for name, n in arguments}
        results = tf.nest.flatten(function(**operands, **attributes))[:count]
        return [tf.cast(results[0], work_dtype(results[0].dtype))] if reads_variable else results

    family = FAMILIES.get(op.type, Operation)
    own = {each.name: attributes[each.name] for each in fields(family)[2:] if each.name in attributes}
    return family(op.type, compute, **own), attributes


@cache
def _signature(op_type: str) -> list[str]:
    return list(inspect.signature(getattr(tf.raw_ops, op_type)).parameters)


def _length(op: tf.Operation, arg: Any) -> int | None:
    """How many tensors an argument takes, if it takes a list."""
    if arg.number_attr:
        return op.get_attr(arg.number_attr)
    return len(op.get_attr(arg.type_list_attr)) if arg.type_list_attr else None


def _attribute(value: Any, kind: str, widen: bool) -> object:
    if kind == "type" and widen:
        return work_dtype(value)
    if kind == "shape":
        return tf.TensorShape(value)
    return value.decode() if kind == "string" else value


def _imported(op: tf.Operation) -> Callable[..., list[Tensor]]:
    """An operation that has no Python function, or that calls functions of its own, is run from its definition."""
    definition = tf.compat.v1.GraphDef(library=op.graph.as_graph_def().library if _calls_functions(op) else None)
    names = [f"input_{place}" for place in range(len(op.inputs))]
    for name, x in zip(names, op.inputs, strict=True):
        definition.node.add(name=name, op="Placeholder").attr["dtype"].type = x.dtype.as_datatype_enum
    definition.node.add(name="op", op=op.type, input=names, attr=dict(op.node_def.attr))
    dtypes, results = [x.dtype for x in op.inputs], [f"op:{place}" for place in range(len(op.outputs))]

    @tf.function(autograph=False)
    def run(*tensors: Tensor) -> list[Tensor]:
        outputs = tf.import_graph_def(definition, dict(zip(names, map(tf.cast, tensors, dtypes), strict=True)), results)
        return [tf.cast(y, work_dtype(y.dtype)) for y in outputs]

    return lambda *tensors: run.get_concrete_function(*tensors)(*tensors)


def _calls_functions(op: tf.Operation) -> bool:
    return any("func" in attr.type for attr in op.op_def.attr)


def _refusal(graph: Graph, op: tf.Operation, inputs: Sequence[Value]) -> Refused | None:
    name = op.type
    if _RANDOM.search(name) and not (
        name.startswith("Stateless") and all(literal(graph, x) is not None for x in inputs)
    ):
        return Refused("draws random numbers even at inference", "make the draw depend on `training`")
    if "PyFunc" in name:
        return Refused("runs Python code that cannot be traced", "write it with keras.ops", True)
    if _calls_functions(op):
        if not live(inputs) and not any(map(_IMPURE.search, _operations_inside(op))):
            return None
        if any(map(_SUPPRESSION.search, (op.name, op.graph.name, *_operations_inside(op)))):
            return Refused(f"suppresses boxes inside control flow ({name})", BEFORE_SUPPRESSION, True)
        if "PartitionedCall" in name or name == "XlaCallModule":
            return Refused(
                "calls a compiled function whose layers are hidden", "build that part from Keras layers", True
            )
        fix = "use a Python loop or keras.ops.where (for an RNN, unroll=True)"
        return Refused(f"uses control flow ({name})", fix, True)
    if op.op_def.is_stateful and not name.startswith(_STATEFUL_BUT_HARMLESS):
        return Refused(f"uses {name}, which has state", "do that outside the model")
    return None


def _operations_inside(op: tf.Operation) -> Iterator[str]:
    library = {function.signature.name: function for function in op.graph.as_graph_def().library.function}
    pending = [op.node_def]
    while pending:
        yield (node := pending.pop()).op
        called = (function.name for attr in node.attr.values() for function in (attr.func, *attr.list.func))
        pending += [inner for name in called if name in library for inner in library.pop(name).node_def]
