"""Find a named layer's relevance in the graph, and the paths that lead around that layer."""

from dataclasses import dataclass

import keras
import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Call, Graph, Value
from lrp._engine.graph.operations import Identity
from lrp._engine.plan.program import Program
from lrp._engine.plan.selectors import is_named, unknown_layer
from lrp._engine.rewrite.head import channel_axis


def outputs_of(program: Program, name: str, argument: str) -> list[Nest]:
    """Return the values that hold the relevance of a layer's outputs: for each call, in the structure it returns.

    `argument` is the keyword that named the layer, for the messages.
    """
    calls = _calls_named(program, name, argument)
    # Inside an activation, relevance is everywhere the same.
    holders: dict[Value, Value] = {}
    for step in program.rows:
        if step.default() is None:
            holders |= {node.output: step.node.output for node in step.absorbed}
    for step in program.rows:
        holders |= {value: value for value in (*step.inputs, *step.node.outputs)}
    logits = program.graph.head.logits if program.graph.head else {}

    def holder_of(value: Value) -> Value:
        value = logits.get(value, value)
        return holders.get(value, value)

    found = [keras.tree.map_structure(holder_of, _without_constants(program.calls[call])) for call in calls]
    if not any(value in holders or value is program.graph.output for value in keras.tree.flatten(found)):
        raise Error(
            f"{argument} names {name!r}, which no relevance passes on its way to the input. Name a layer in the plan."
        )
    return found


def _calls_named(program: Program, name: str, argument: str) -> list[Call]:
    """Return the calls of the one layer with this path or, failing that, with this name."""
    named = [call for call in program.calls if is_named(call, name)]
    if not named:
        raise unknown_layer(name, program.calls, argument)
    calls = [call for call in named if call.path == name] or named
    if len({id(call.layer) for call in calls}) > 1:
        paths = list(dict.fromkeys(call.path for call in named))
        raise Error(f"{argument} names {name!r}, but several layers have that name. Use one of the paths {paths}.")
    return calls


def _without_constants(outputs: Nest) -> Nest:
    """Return a layer's outputs without those that cannot hold relevance, such as None or a constant."""
    leaves = keras.tree.flatten(outputs)
    varying = [value for value in leaves if isinstance(value, Value) and value.live and value.shape.rank]
    if len(varying) == len(leaves):
        return outputs
    return varying[0] if len(varying) == 1 else varying


def by_channel(graph: Graph, value: Value, relevance: Tensor) -> Tensor:
    """Sum a value's relevance over its positions, which leaves samples x channels."""
    if value.shape.rank == 1:
        return relevance[:, None]
    channels = channel_axis(graph, value)
    return tf.reduce_sum(relevance, [axis for axis in range(1, value.shape.rank) if axis != channels])


@dataclass(frozen=True, eq=False)
class Condition:
    """A Condition says that relevance must go through some channels of a layer.

    Attributes:
        name: the layer's name.
        values: the layer's outputs, each with its axis of channels.
        after: all values that are computed from those.
    """

    name: str
    values: dict[Value, int]
    after: frozenset[Value]

    def bypasses(self, output: Value, operand: Value) -> bool:
        """Tell whether relevance that went from this output to this operand would have gone around the layer."""
        return output in self.after and operand not in self.after and operand not in self.values

    def leads_to(self, other: "Condition") -> bool:
        return not other.values.keys().isdisjoint(self.after | self.values.keys())


def conditions(program: Program, names: tuple[str, ...]) -> list[Condition]:
    """Return the condition on each of these layers, after checking that one path can meet them all."""
    found = [_condition(program, name) for name in names]
    for one in found:
        for other in found:
            if not one.leads_to(other) and not other.leads_to(one):
                raise Error(
                    f"No path goes through both {one.name!r} and {other.name!r}. Explain each condition by itself."
                )
    return found


def _condition(program: Program, name: str) -> Condition:
    graph = program.graph
    calls = outputs_of(program, name, "condition=")
    values = set(keras.tree.flatten(calls))
    after: set[Value] = set()
    for step, row in program.rows.items():
        if step in program.reached and any(x in after or x in values for x in step.receivers(row.rule)):
            after.update(step.node.outputs)
    if len(calls) > 1 and any(graph.behind(value, Identity) in after for value in values):
        raise Error(f"condition= names {name!r}, which is applied to its own result. Name a layer called once.")
    if graph.output not in after | values:
        raise Error(f"condition= names {name!r}, which gets no relevance under these rules. Name another layer.")
    return Condition(name, {value: channel_axis(graph, value) for value in values}, frozenset(after - values))
