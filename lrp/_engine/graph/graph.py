"""Values, the nodes that make them, and the graph that joins the two. Nothing here changes once it is made."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from types import UnionType

import keras
import tensorflow as tf

from lrp._base.roles import Role
from lrp._base.tensors import Tensor


class Level(IntEnum):
    """How a value depends on the model's input."""

    FIXED = 0  # not at all: weights and literals
    SHAPED = 1  # through its shape only
    DISCRETE = 2  # token ids, masks, indices
    SIGNAL = 3  # measurements and activations


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the model. It stays the same value when a pass changes how it is made."""

    dtype: tf.DType
    shape: tf.TensorShape
    level: Level

    @property
    def live(self) -> bool:
        return self.level >= Level.DISCRETE


def live(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if value.live]


def signals(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if value.level == Level.SIGNAL]


@dataclass(frozen=True, eq=False)
class Call:
    """One call of a layer. The model's own call has no parent and an empty path."""

    layer: keras.Layer
    parent: Call | None = None
    path: str = ""

    def lineage(self) -> Iterator[Call]:
        """This call, then the calls around it."""
        yield self
        if self.parent:
            yield from self.parent.lineage()


@dataclass(frozen=True, eq=False)
class Primitive:
    """What a node does."""

    @property
    def name(self) -> str:
        return type(self).__name__

    def compute(self, *tensors: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError(f"a graph with a {self.name} is never run")

    def output_shape(self, *shapes: tf.TensorShape) -> tf.TensorShape | None:
        """That of its one output, if it can tell without being computed. The dtype is then its first operand's."""
        return None


@dataclass(frozen=True, eq=False)
class Node:
    op: Primitive
    inputs: tuple[Value, ...] = field(repr=False)
    outputs: tuple[Value, ...] = field(repr=False)
    call: Call = field(repr=False)
    index: int  # in the order in which the model ran

    @property
    def output(self) -> Value:
        return self.outputs[0]

    def doing(self, op: Primitive, *inputs: Value) -> Node:
        """A node that makes the same values in another way."""
        return replace(self, op=op, inputs=inputs)

    def beside(self, op: Primitive, inputs: Iterable[Value], like: Value) -> Node:
        """A node for a new value, in the same layer."""
        return Node(op, tuple(inputs), (replace(like),), self.call, self.index)


@dataclass(frozen=True)
class Head:
    """The softmax or sigmoid that was taken off the output. `logits` has what stands for each value after it.

    `written` is the model's own output. It is `mixed` if it is put together from parts whose logits do not compare.
    """

    function: str
    role: Role
    class_axis: int
    logits: Mapping[Value, Value]
    written: Value
    mixed: bool


@dataclass(frozen=True, eq=False)
class Graph:
    """`read_by` has the first output of each node that read more than a value's shape, as the model was written."""

    producers: Mapping[Value, Node]
    inputs: tuple[Value, ...] = ()
    outputs: tuple[Value, ...] = ()
    read_by: Mapping[Value, Sequence[Value]] = field(default_factory=dict)
    head: Head | None = None

    @property
    def output(self) -> Value:
        return self.outputs[0]

    def __getitem__(self, value: Value) -> Node:
        return self.producers[value]

    def makes(self, value: Value, family: type[Primitive] | UnionType) -> bool:
        return isinstance(self[value].op, family)

    def behind(self, value: Value, family: type[Primitive] | UnionType) -> Value:
        """The value itself, or what these primitives made it from."""
        while self.makes(value, family):
            value = self[value].inputs[0]
        return value

    def readers(self, value: Value) -> list[Node]:
        return [self[output] for output in self.read_by.get(value, ())]

    def nodes(self) -> list[Node]:
        return self.ancestors(self.outputs)

    def ancestors(self, values: Iterable[Value], stop: Callable[[Value], bool] = lambda value: False) -> list[Node]:
        """The nodes that these values are computed from, each after its inputs, not looking behind `stop` values."""
        order: list[Node] = []
        seen: set[Node] = set()
        stack: list[Value | Node] = list(values)
        while stack:  # a loop, since a deep model would overflow the call stack
            item = stack.pop()
            if isinstance(item, Node):
                order.append(item)
            elif (node := self.producers[item]) not in seen and not stop(item):
                seen.add(node)
                stack += [node, *reversed(node.inputs)]
        return order

    def with_nodes(self, nodes: Sequence[Node]) -> Graph:
        """A graph in which these nodes make their values."""
        made = {value: node for node in nodes for value in node.outputs}
        return replace(self, producers={**self.producers, **made}) if made else self

    def rewritten(self, rewrite: Callable[[Graph, Node], Sequence[Node]], backwards: bool = False) -> Graph:
        """Offer each node that depends on the input to `rewrite`, which returns new nodes and sees the earlier ones."""
        graph = self
        for value in live(node.output for node in self.nodes())[:: -1 if backwards else 1]:
            graph = graph.with_nodes(rewrite(graph, graph[value]))
        return graph
