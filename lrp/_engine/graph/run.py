"""Run a graph, eagerly or inside a compiled function."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence

import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Graph, Node, Value


class Run:
    """The tensors of one pass through the graph, each computed when it is first asked for."""

    def __init__(self, graph: Graph, known: Mapping[Value, Tensor] | None = None) -> None:
        self.graph, self._tensors = graph, dict(known or {})
        self.samples: Tensor = tf.shape(next(iter(known.values())))[0] if known else None
        self.starts_apart: Tensor = False  # whether relevance starts at a logit less the mean logit
        self.level: Tensor | None = None  # for each sample, the share of the score that its background gives

    @classmethod
    def on(cls, graph: Graph, arrays: Sequence[object], known: Mapping[Value, Tensor] | None = None) -> Run:
        inputs = {value: tf.constant(x, value.dtype) for value, x in zip(graph.inputs, arrays, strict=True)}
        return cls(graph, {**inputs, **(known or {})})

    def following(self, graph: Graph) -> Run:
        """The same tensors, for a rewritten graph."""
        run = copy.copy(self)
        run.graph = graph
        return run

    def __getitem__(self, value: Value) -> Tensor:
        if value not in self._tensors:
            for node in self.graph.ancestors([value], self._tensors.__contains__):
                self._tensors.update(_evaluate(node, [self._tensors[operand] for operand in node.inputs]))
        return self._tensors[value]

    def __setitem__(self, value: Value, tensor: Tensor) -> None:
        """Supply a value that was computed in a faster way."""
        tensor.set_shape(value.shape)
        self._tensors[value] = tensor

    def supposing(self, changes: Mapping[Value, Tensor], value: Value) -> Tensor:
        """What `value` would be if some values before it had other contents of the same shapes."""
        graph, changed = self.graph, dict(changes)
        oldest = min(graph[source].index for source in changes if source.live)
        for node in graph.ancestors([value], lambda v: v in changes or not v.live or graph[v].index < oldest):
            if any(operand in changed for operand in node.inputs):
                changed.update(_evaluate(node, [changed[v] if v in changed else self[v] for v in node.inputs]))
        return changed[value] if value in changed else self[value]


def _evaluate(node: Node, tensors: Sequence[Tensor]) -> dict[Value, Tensor]:
    results = dict(zip(node.outputs, node.op.compute(*tensors), strict=True))
    for value, tensor in results.items():
        # Keras knows some shapes that TensorFlow cannot infer again.
        if tf.is_symbolic_tensor(tensor) and tensor.shape != value.shape:
            tensor.set_shape(value.shape)
    return results
