"""The graph never changes, and runs on other values than it was traced with."""

from dataclasses import FrozenInstanceError

import numpy as np
import pytest
import tensorflow as tf

from lrp._engine.graph import operations
from lrp._engine.graph.constants import is_weight, literal
from lrp._engine.graph.graph import Level
from lrp._engine.graph.run import Run
from tests.support.checks import Custom
from tests.support.graphs import names, traced
from tests.support.tiny import assert_same, chain


def test_nothing_can_be_changed_in_place():
    graph, _ = traced(lambda x: tf.reduce_sum(x, 1, keepdims=True))
    node = graph[graph.output]
    for part, name in ((graph, "outputs"), (node, "op"), (node.op, "keep_dims"), (node.output, "level")):
        with pytest.raises(FrozenInstanceError):
            setattr(part, name, None)


def test_a_new_node_makes_a_new_graph():
    graph, example = traced(lambda x: tf.exp(tf.sin(x)))
    (x,), sine = graph.inputs, graph[graph[graph.output].inputs[0]]
    other = graph.with_nodes([sine.doing(operations.IDENTITY, x)])
    assert (names(graph), names(other)) == (["Sin", "Exp"], ["Exp"])
    assert_same(Run.on(other, [example[x]])[other.output], np.exp(example[x]))
    assert_same(example.supposing({sine.output: 2 * example[x]}, graph.output), np.exp(2 * example[x]))
    assert_same(example[graph.output], np.exp(np.sin(example[x])))


def test_an_operation_gets_its_family_and_its_attributes():
    graph, _ = traced(lambda x: tf.math.cumprod(x, 1, reverse=True))
    op = graph[graph.output].op
    assert (type(op), op.reverse, op.exclusive) == (operations.Factors, True, False)


def test_every_covered_name_is_an_operation_of_tensorflow():
    assert [name for name in operations.FAMILIES if not hasattr(tf.raw_ops, name)] == []


def test_literals_and_weights_are_told_apart():
    graph, _ = traced(chain((3,), Custom(lambda x, w: x * tf.sqrt(4.0) + 2 * w, 1.0)))
    product, weight = graph[graph.output].inputs
    root = graph[product].inputs[1]
    assert (literal(graph, root), is_weight(graph, root)) == (2, False)
    assert (literal(graph, weight), is_weight(graph, weight), weight.level) == (None, True, Level.FIXED)
