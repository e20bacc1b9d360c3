"""Look into the `tf.function`s that a traced model calls."""

import hashlib
from collections.abc import Iterator

import tensorflow as tf

from lrp._base import private_api
from lrp._base.tensors import Tensor


def is_call(op: tf.Operation) -> bool:
    """Tell whether an operation calls a `tf.function`."""
    return op.type in ("PartitionedCall", "StatefulPartitionedCall")


def all_operations(graph: tf.Graph) -> Iterator[tf.Operation]:
    """Yield the operations in the order in which they run, with those of a function or a loop before its call."""
    for op in graph.get_operations():
        if is_call(op):
            yield from all_operations(private_api.body_of(op))
        for part_of_loop in private_api.condition_and_body_of(op) or ():
            yield from all_operations(part_of_loop)
        yield op


def size(graph: tf.Graph) -> int:
    """Count the operations of a graph, with those of the functions that it calls."""
    return sum(1 for _ in all_operations(graph))


def numbered(graph: tf.Graph, first: int) -> dict[tf.Operation, int]:
    """Number the graph's own operations from `first`, leaving room for those of the functions that they call."""
    return {op: number for number, op in enumerate(all_operations(graph), first) if op.graph is graph}


def assigned_by(op: tf.Operation) -> list[Tensor]:
    """Return the handles of the variables that this operation changes."""
    if op.type.startswith(("Assign", "ResourceScatter")):
        return [op.inputs[0]]
    if not is_call(op):
        return []
    body = private_api.body_of(op)
    assigned = {handle.ref() for inner in body.get_operations() for handle in assigned_by(inner)}
    return [outside for inside, outside in zip(body.inputs, op.inputs, strict=True) if inside.ref() in assigned]


def digest(function: tf.types.experimental.ConcreteFunction) -> bytes:
    """Return a hash that two traces share if they have the same operations, constants and variables."""
    result = hashlib.sha256()
    for op in all_operations(function.graph):
        result.update(repr((op.type, [x.name for x in op.inputs])).encode())
        for name, attribute in sorted(op.node_def.attr.items()):
            # Each trace gives new names to its functions and gradients.
            if not name.startswith("_") and not attribute.HasField("func"):
                result.update(attribute.SerializeToString(deterministic=True))
    for tensor in function.captured_inputs:
        if tensor.dtype == tf.resource:  # a variable, whose contents may change
            result.update(str(id(tensor)).encode())
        else:
            result.update(tf.io.serialize_tensor(tensor).numpy())
    return result.digest()
