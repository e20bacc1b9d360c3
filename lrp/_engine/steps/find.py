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
from lrp._engine.steps.search import Search
from lrp._engine.steps.softmax import SoftmaxStep
from lrp._engine.steps.step import PassThrough, Step
from lrp._engine.steps.sums import Sum

# Importing a file registers its makers of steps. All are imported, so that a new file needs no other change.
for _module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    import_module(f"{__package__}.{_module.name}")


def find_steps(graph: Graph, example: Run | None, fills_are_preprocessing: bool) -> tuple[Graph, list[Step]]:
    """Return the graph with the nodes that were split in two, and the steps in the order in which the model ran.

    With `fills_are_preprocessing`, a constant that fills in missing values counts as preprocessing.
    """
    search = Search(graph, example)
    steps = _with_sources(_search_backwards(search)[::-1])
    # Marking replaces some steps, so the links to them must be made again.
    steps = _with_sources(mark_preprocessing(steps, fills_are_preprocessing))
    return search.graph, steps


def _search_backwards(search: Search) -> list[Step]:
    """Make and return the steps from the latest to the earliest, since what a node is may depend on its readers."""
    steps: dict[Node, Step] = {}
    queue: list[tuple[int, int, Node]] = []
    tie_breakers = count()

    def enqueue(value: Value) -> None:
        node = search.graph[value]
        heapq.heappush(queue, (-node.index, next(tie_breakers), node))

    enqueue(search.graph.output)
    while queue:
        _, _, node = heapq.heappop(queue)
        if node in steps or isinstance(node.op, Input):
            continue
        step = search.step(node)
        steps[node] = step
        _note_where_inputs_go(step, search)
        for value in step.inputs:
            enqueue(value)
    return list(steps.values())


def _note_where_inputs_go(step: Step, search: Search) -> None:
    """Tell the search if this step's inputs are on their way to the output, or into a softmax."""
    output = step.node.output
    if isinstance(step, Copy | PassThrough) and output in search.in_output:
        search.in_output.update(step.inputs)
    makes_scores = isinstance(step, Copy | PassThrough | Sum | Pooled) and output in search.scores
    if makes_scores or isinstance(step, SoftmaxStep):
        search.scores.update(step.inputs)


def _with_sources(steps: list[Step]) -> list[Step]:
    """Return the steps, each linked to the steps that make its inputs."""
    made_by: dict[Value, Step] = {}
    linked_steps = []
    for step in steps:
        linked = replace(step, sources=tuple(made_by.get(value) for value in step.inputs))
        linked_steps.append(linked)
        for output in step.node.outputs:
            made_by[output] = linked
    return linked_steps
