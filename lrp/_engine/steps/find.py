"""Go back from the output, and make a step of each node that relevance can reach."""

import heapq
import pkgutil
from dataclasses import replace
from importlib import import_module
from itertools import count
from pathlib import Path

from lrp._engine.graph.graph import Graph, Node, Value
from lrp._engine.graph.primitives import Input
from lrp._engine.graph.run import Run
from lrp._engine.steps.linear import Pooled
from lrp._engine.steps.moves import Copy
from lrp._engine.steps.preprocessing import mark_preprocessing
from lrp._engine.steps.products import Weighing
from lrp._engine.steps.search import Search
from lrp._engine.steps.step import PassThrough, Step
from lrp._engine.steps.sums import Sum

for _module in pkgutil.iter_modules([str(Path(__file__).parent)]):  # for the steps that they make
    import_module(f"{__package__}.{_module.name}")


def find_steps(graph: Graph, example: Run | None, fills_preprocess: bool) -> tuple[Graph, list[Step]]:
    """The steps in the order in which the model ran, and the graph with the values half-way through its nodes."""
    search, ties = Search(graph, example), count()
    steps: dict[Node, Step] = {}
    pending = [(0, -1, graph[graph.output])]
    while pending:  # latest first, since what a node is may depend on what reads it
        node = heapq.heappop(pending)[2]
        if node in steps or isinstance(node.op, Input):
            continue
        step = steps[node] = search.step(node)
        if isinstance(step, Copy | PassThrough) and node.output in search.shown:
            search.shown.update(step.inputs)
        if isinstance(step, Weighing) or (
            isinstance(step, Copy | PassThrough | Sum | Pooled) and node.output in search.scores
        ):
            search.scores.update(step.inputs)
        for source in (search.graph[value] for value in step.inputs):
            heapq.heappush(pending, (-source.index, next(ties), source))
    in_order = _linked(list(reversed(steps.values())))
    return search.graph, _linked(mark_preprocessing(in_order, fills_preprocess))


def _linked(steps: list[Step]) -> list[Step]:
    made_by: dict[Value, Step] = {}
    for step in steps:
        made_by |= dict.fromkeys(step.node.outputs, replace(step, sources=tuple(map(made_by.get, step.inputs))))
    return [made_by[step.node.output] for step in steps]
