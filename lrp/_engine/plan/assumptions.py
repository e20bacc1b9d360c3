"""What the graph does not prove. Each assumption is a line of the plan, and ends with the way to overrule it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lrp._base.kinds import HAS_KERNELS
from lrp._engine.graph.graph import Call, Graph, Level, Node, Value
from lrp._engine.graph.operations import OneHot, is_rectifier, routing_ids
from lrp._engine.graph.primitives import Input
from lrp._engine.plan.outline import PlannedSteps
from lrp._engine.trace.check import Unchecked
from lrp._engine.trace.record import Training
from lrp._engine.trace.refusals import place
from lrp.rules import ZB, AlphaBeta, Rule, SignedZB, ZPlus
from lrp.rules._base import layers_of


class Assumption(NamedTuple):
    """It `warns` if the map may be that of another function. `mask` is the input that it takes for one."""

    text: str
    warns: bool = False
    mask: Value | None = None


def about_inputs(graph: Graph, reached: PlannedSteps) -> Iterator[Assumption]:
    receivers = {value for step, row in reached.items() for value in step.receivers(row.rule)}
    constants: set[Value] = set()
    for step in reached:
        carried = {*step.inputs, *(node.output for node in step.absorbed)}
        constants.update(x for node in (step.node, *step.absorbed) for x in node.inputs if x not in carried)
    held = {x for x in constants if x.dtype.is_floating and x.level == Level.DISCRETE}
    for value in graph.inputs:
        given = graph[value].op
        assert isinstance(given, Input)
        if held and not held.isdisjoint(_numbers(value, graph.nodes())):
            why = given.role.reason if given.role else "a layer gets it as one"
            yield Assumption(
                f"The input '{given.key}' is taken for a mask, because {why}: it gets no relevance where it scales or "
                "shifts other values. Analyzer(masks=[...]) names the masks, and makes all other inputs data.",
                mask=value if given.guessed else None,
            )
        elif value not in receivers and value is not graph.output:
            yield Assumption(
                f"The input '{given.key}' gets no relevance: the output does not read it, or it only steers."
            )


def _numbers(value: Value, nodes: list[Node]) -> set[Value]:
    """What is computed from an input as from a number, rather than from a comparison, a lookup or another signal."""
    found = set() if value.dtype.is_bool else {value}
    for node in nodes:
        sources = [x for x in node.inputs if x in found and x not in routing_ids(node)]
        if sources and not isinstance(node.op, OneHot):
            found.update(y for y in node.outputs if y.live and not y.dtype.is_bool and y.level <= sources[0].level)
    return found


def about_training(training: Training) -> Iterator[Assumption]:
    if names := paths_of(training.switched_off):
        yield Assumption(
            f"The model calls {some_of(names)} with training=True, so each prediction is another random draw. The map "
            "is that of the model with this randomness off. To silence this, leave training=True out.",
            warns=True,
        )
    if names := paths_of(training.batch_norms):
        yield Assumption(
            f"The model calls {some_of(names)} with training=True, so its output depends on the whole batch. The map "
            "is that of this sample in a batch of its own. GroupNormalization(groups=-1) does the same in any batch.",
            warns=True,
        )
    if names := paths_of(training.ignored):
        yield Assumption(
            f"The model was built to call {some_of(names)} with training=True, but this release of Keras drops that in "
            "predict(), and so does the map. To silence this, leave training=True out.",
            warns=True,
        )


def paths_of(calls: Iterable[Call]) -> list[str]:
    return list(dict.fromkeys(call.path for call in calls))


def about_checks(findings: Iterable[object]) -> Iterator[Assumption]:
    for expected in (False, True):
        if group := [each for each in findings if isinstance(each, Unchecked) and each.expected == expected]:
            others = f" and {len(group) - 1} more" * (len(group) > 1)
            yield Assumption(
                f"{place(group[0].call)}{others} could not be checked against Keras, because {group[0].cause}. Compare "
                "explanation.score with the model's own output.",
                warns=not expected,
            )


def one_sided_top(graph: Graph, reached: PlannedSteps) -> list[str]:
    """The steps that give the output its sign, and whose rules share by positive contributions whatever that is."""
    signed, found = {graph.output}, []
    for step, row in reversed(reached.items()):
        if step.node.output in signed and not is_rectifier(step.node):
            if _shares_by_what_raises(row.rule):
                found.append(row.name)
            elif step.kind not in HAS_KERNELS:
                signed.update(step.inputs)
    return found


def _shares_by_what_raises(rule: Rule | None) -> bool:
    return any(isinstance(each, ZPlus | AlphaBeta | ZB) and not isinstance(each, SignedZB) for each in layers_of(rule))


def about_signs(names: list[str]) -> Iterator[Assumption]:
    if names:
        yield Assumption(
            f"The rule of {some_of(names)} shares by what raises its output. Where a lower output raises the score, as "
            "for class 0 of one logit or before a negative factor, select Gamma() or Epsilon() there."
        )


def some_of(names: list[str]) -> str:
    return ", ".join(map(repr, names[:3])) + f" and {len(names) - 3} more" * (len(names) > 3)
