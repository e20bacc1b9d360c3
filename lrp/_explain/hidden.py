"""Where in the graph a named layer's relevance is, and which ways lead around it."""

from dataclasses import dataclass

import keras
import tensorflow as tf

from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Graph, Value
from lrp._engine.graph.operations import Identity
from lrp._engine.plan.build import Program
from lrp._engine.plan.selectors import is_named, unknown_layer
from lrp._engine.rewrite.head import channel_axis


def outputs_of(program: Program, name: str, use: str) -> list[Nest]:
    """For each call of the layer, the values that hold the relevance of its outputs, in the structure it returns."""
    calls = [call for call in program.calls if is_named(call, name)]
    if not calls:
        raise unknown_layer(name, program.calls, use)
    exact = [call for call in calls if call.path == name]
    if len({id(call.layer) for call in exact or calls}) > 1:
        paths = list(dict.fromkeys(call.path for call in calls))
        raise Error(f"{use} names {name!r}, but several layers have that name. Use one of the paths {paths}.")

    # Inside an activation, relevance is everywhere the same.
    holders = {node.output: s.node.output for s in program.rows if s.default() is None for node in s.absorbed}
    holders |= {v: v for s in program.rows for v in (*s.inputs, *s.node.outputs)}

    def holder(value: Value) -> Value:
        value = head.logits.get(value, value) if (head := program.graph.head) else value
        return holders.get(value, value)

    found = [keras.tree.map_structure(holder, _varying(program.calls[call])) for call in exact or calls]
    if not any(value in holders or value is program.graph.output for value in keras.tree.flatten(found)):
        raise Error(
            f"{use} names {name!r}, which no relevance passes on its way to the input. Name a layer in the plan."
        )
    return found


def _varying(outputs: Nest) -> Nest:
    """What a layer returns, without anything that cannot hold relevance, such as None or a constant."""
    flat = keras.tree.flatten(outputs)
    kept = [value for value in flat if isinstance(value, Value) and value.live and value.shape.rank]
    return outputs if len(kept) == len(flat) else kept[0] if len(kept) == 1 else kept


def by_channel(graph: Graph, value: Value, relevance: Tensor) -> Tensor:
    if value.shape.rank == 1:
        return relevance[:, None]
    return tf.reduce_sum(relevance, [axis for axis in range(1, value.shape.rank) if axis != channel_axis(graph, value)])


@dataclass(frozen=True, eq=False)
class Condition:
    """Relevance must go through some channels of `values`. `after` is all that is computed from them."""

    name: str
    values: dict[Value, int]  # with their channel axes
    after: frozenset[Value]

    def bypasses(self, output: Value, operand: Value) -> bool:
        return output in self.after and operand not in self.after and operand not in self.values


def conditions(program: Program, names: tuple[str, ...]) -> list[Condition]:
    found = []
    for name in names:
        per_call = [keras.tree.flatten(outputs) for outputs in outputs_of(program, name, "condition=")]
        values = {value for outputs in per_call for value in outputs}
        after: set[Value] = set()
        for step, row in program.rows.items():
            if step in program.reached and any(x in after or x in values for x in step.receivers(row.rule)):
                after.update(step.node.outputs)
        if any(program.graph.behind(value, Identity) in after for value in values) and len(per_call) > 1:
            raise Error(f"condition= names {name!r}, which is applied to its own result. Name a layer called once.")
        if program.graph.output not in after | values:
            raise Error(f"condition= names {name!r}, which gets no relevance under these rules. Name another layer.")
        found.append(
            Condition(name, {value: channel_axis(program.graph, value) for value in values}, frozenset(after - values))
        )
    for a in found:
        for b in found:
            if a.values.keys().isdisjoint(b.after | b.values.keys()) and b.values.keys().isdisjoint(a.after):
                raise Error(f"No path goes through both {a.name!r} and {b.name!r}. Explain each condition by itself.")
    return found
