"""Decide how each value depends on the input: which inputs are masks or ids, and what follows from them."""

from collections.abc import Sequence

import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.roles import Role
from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Graph, Level, Primitive, Value
from lrp._engine.graph.operations import FAMILIES, Identity, Index, Lookup, Mask, Move, Reshape, ShapeOf
from lrp._engine.graph.primitives import Fused, Input, Refused, Registered
from lrp._engine.trace import functions


def names_a_mask(name: str) -> bool:
    return name.rpartition("/")[2] == "mask" or name.endswith("_mask")


def inputs(names: list[str], dtypes: list[tf.DType], masks: Sequence[str] | None, looks_up: bool) -> list[Input]:
    """Return the primitive for each of the model's inputs, which says whether it is a mask.

    `masks` has the names that the user gave. Without them, an input's name and dtype decide. Narrow integers are pixels
    or samples of a signal. Wide ones are ids or masks, unless they are the only input and the model `looks_up` no ids.
    """
    for name in masks or ():
        if name not in names:
            raise Error(f"masks= names {name!r}, but the model's inputs are {names}. Use those names.")

    def as_input(name: str, dtype: tf.DType) -> Input:
        if masks is not None:
            return Input(name, Role("mask", "masks= says so") if name in masks else None)
        if names_a_mask(name) and not all(map(names_a_mask, names)):
            return Input(name, Role("mask", "of its name"))
        if dtype.is_integer and dtype.size > 2 and (looks_up or len(names) > 1):
            return Input(name, Role("mask", f"it is {dtype.name}"), guessed=True)
        return Input(name)

    return list(map(as_input, names, dtypes))


def level_of(graph: Graph, op: Primitive, operands: Sequence[Value], y: Tensor) -> Level:
    """Return the level of the tensor y, which `op` makes from these operands."""
    if isinstance(op, Input):
        return Level.SIGNAL if (y.dtype.is_floating or y.dtype.is_integer) and not op.role else Level.DISCRETE
    level = max((operand.level for operand in operands), default=Level.FIXED)
    if isinstance(op, ShapeOf):
        return min(level, Level.SHAPED)
    if level < Level.DISCRETE:
        return level
    if y.dtype.is_integer and _counts_positions(graph, op, operands[0], level, y):
        return Level.SHAPED
    if isinstance(op, Mask) and graph.makes(source_of(graph, operands[0]), Input):
        return Level.DISCRETE  # a mask that the model computes from a signal may be a gate, or a signal itself
    if y.dtype.is_integer or y.dtype in (tf.bool, tf.string):
        return level if isinstance(op, Move) or op.name in ("Identity", "Cumsum", "Sum") else Level.DISCRETE
    looks_up = (isinstance(op, Lookup) or op.name == "GatherNd") and not operands[0].live
    return Level.SIGNAL if looks_up or isinstance(op, Fused | Registered | Refused) else level


def source_of(graph: Graph, value: Value) -> Value:
    """Return the value that a mask is a copy of."""
    while graph.makes(value, Identity | Reshape | Index) or graph[value].op.name == "Tile":
        value = graph[value].inputs[0]
    return value


def _counts_positions(graph: Graph, op: Primitive, x: Value, level: Level, y: Tensor) -> bool:
    """Tell whether the integers y, which `op` makes from x, only number the positions of a sequence.

    They do if they count up to a length or along a padding mask, or are a running sum that only serves as an index.
    """
    if op.name != "Cumsum":
        return op.name == "Range" and level == Level.DISCRETE
    source = source_of(graph, x)
    producer = graph[source].op
    is_mask = isinstance(producer, Input) and producer.role is not None and not producer.guessed
    return is_mask or source.dtype.is_bool or not _becomes_float(y)


def _becomes_float(integers: Tensor) -> bool:
    """Tell whether these traced integers, or others that are computed from them, may be cast to floats."""
    pending = [integers]
    seen: set[tf.Operation] = set()
    while pending:
        for op in set(pending.pop().consumers()) - seen:
            seen.add(op)
            if op.type == "Cast" and op.outputs[0].dtype.is_floating:
                return True
            if functions.is_call(op) or any(y is result for y in op.outputs for result in op.graph.outputs):
                return True  # it passes into or out of a `tf.function`, where it may
            pending += [y for y in op.outputs if y.dtype.is_integer and FAMILIES.get(op.type) is not ShapeOf]
    return False
