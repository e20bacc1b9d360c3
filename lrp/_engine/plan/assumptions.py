"""This module words what a plan assumes, because the graph does not prove it.

Each assumption is a line of the printed plan, and ends with the way to overrule it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lrp._base.kinds import HAS_KERNELS
from lrp._engine.graph.graph import Call, Graph, Level, Node, Value
from lrp._engine.graph.operations import OneHot, is_rectifier, routing_ids
from lrp._engine.graph.primitives import Input
from lrp._engine.plan.outline import PlannedSteps
from lrp._engine.trace.check import Unchecked
from lrp._engine.trace.record import Training
from lrp._engine.trace.refusals import describe_call
from lrp.rules import ZB, AlphaBeta, Rule, SignedZB, ZPlus
from lrp.rules._base import layers_of

_MOST_NAMES = 3  # in one message


class Assumption(NamedTuple):
    """An Assumption is something that the map rests on, and that the user may know to be wrong.

    Attributes:
        text: the line in the plan.
        warns: whether it is also a warning, since the map may be that of another function than the user's.
        mask: the input that it takes for a mask, if that is only a guess from its dtype.
    """

    text: str
    warns: bool = False
    mask: Value | None = None


def about_inputs(graph: Graph, reached: PlannedSteps) -> Iterator[Assumption]:
    """Name the inputs that are taken for masks, and those that get no relevance. `reached` are the steps that do."""
    receivers: set[Value] = set()
    for step, row in reached.items():
        receivers.update(step.receivers(row.rule))
    masks = _masks_held_constant(reached)

    for value in graph.inputs:
        model_input = graph[value].op
        assert isinstance(model_input, Input)
        if masks and not masks.isdisjoint(_computed_as_numbers_from(value, graph.nodes())):
            why = model_input.role.reason if model_input.role else "a layer gets it as one"
            yield Assumption(
                f"The input '{model_input.key}' is taken for a mask, because {why}: it gets no relevance where it "
                "scales or shifts other values. Analyzer(masks=[...]) names the masks, and makes all other inputs "
                "data.",
                mask=value if model_input.guessed else None,
            )
        elif value not in receivers and value is not graph.output:
            yield Assumption(
                f"The input '{model_input.key}' gets no relevance: the output does not read it, or it only steers."
            )


def _masks_held_constant(reached: PlannedSteps) -> set[Value]:
    """Return the floating-point values that these steps hold constant, although they come from a discrete input."""
    constants: set[Value] = set()
    for step in reached:
        carry_relevance = {*step.inputs, *(node.output for node in step.absorbed)}
        for node in (step.node, *step.absorbed):
            constants.update(value for value in node.inputs if value not in carry_relevance)
    return {value for value in constants if value.dtype.is_floating and value.level == Level.DISCRETE}


def _computed_as_numbers_from(model_input: Value, nodes: list[Node]) -> set[Value]:
    """Return the values that use an input as a number, rather than through a comparison, a lookup or another signal."""
    numbers = set() if model_input.dtype.is_bool else {model_input}
    for node in nodes:
        sources = [value for value in node.inputs if value in numbers and value not in routing_ids(node)]
        if not sources or isinstance(node.op, OneHot):
            continue
        for output in node.outputs:
            if output.live and not output.dtype.is_bool and output.level <= sources[0].level:
                numbers.add(output)
    return numbers


def about_training(training: Training) -> Iterator[Assumption]:
    """Warn of the layers that the model calls with training=True."""
    if training.switched_off:
        names = some_of(paths_of(training.switched_off))
        yield Assumption(
            f"The model calls {names} with training=True, so each prediction is another random draw. The map "
            "is that of the model with this randomness off. To silence this, leave training=True out.",
            warns=True,
        )
    if training.batch_norms:
        names = some_of(paths_of(training.batch_norms))
        yield Assumption(
            f"The model calls {names} with training=True, so its output depends on the whole batch. The map "
            "is that of this sample in a batch of its own. GroupNormalization(groups=-1) does the same in any batch.",
            warns=True,
        )
    if training.ignored:
        names = some_of(paths_of(training.ignored))
        yield Assumption(
            f"The model was built to call {names} with training=True, but this release of Keras drops that in "
            "predict(), and so does the map. To silence this, leave training=True out.",
            warns=True,
        )


def about_checks(unchecked: Sequence[Unchecked]) -> Iterator[Assumption]:
    """Name the layers that could not be checked against Keras, and warn where that was not expected."""
    for expected in (False, True):
        group = [check for check in unchecked if check.expected == expected]
        if not group:
            continue
        first, *others = group
        layers = describe_call(first.call)
        if others:
            layers += f" and {len(others)} more"
        yield Assumption(
            f"{layers} could not be checked against Keras, because {first.cause}. Compare "
            "explanation.score with the model's own output.",
            warns=not expected,
        )


def one_sided_top(graph: Graph, reached: PlannedSteps) -> list[str]:
    """Name the steps that give the output its sign, but whose rules share by positive contributions whatever it is."""
    give_the_sign = {graph.output}
    names = []
    for step, row in reversed(reached.items()):
        if step.node.output not in give_the_sign or is_rectifier(step.node):
            continue
        if _shares_by_what_raises(row.rule):
            names.append(row.name)
        elif step.kind not in HAS_KERNELS:
            give_the_sign.update(step.inputs)
    return names


def _shares_by_what_raises(rule: Rule | None) -> bool:
    """Tell whether the rule, or one inside it, marks what raises an output even where that output is negative."""
    return any(isinstance(part, ZPlus | AlphaBeta | ZB) and not isinstance(part, SignedZB) for part in layers_of(rule))


def about_signs(names: list[str]) -> Iterator[Assumption]:
    """Say what to do about the steps that `one_sided_top` has named, if there are any."""
    if names:
        yield Assumption(
            f"The rule of {some_of(names)} shares by what raises its output. Where a lower output raises the score, as "
            "for class 0 of one logit or before a negative factor, select Gamma() or Epsilon() there."
        )


def paths_of(calls: Iterable[Call]) -> list[str]:
    """Return the paths of the layers that were called, each once."""
    return list(dict.fromkeys(call.path for call in calls))


def some_of(names: list[str]) -> str:
    """List the first few names for a message, and count the rest."""
    text = ", ".join(map(repr, names[:_MOST_NAMES]))
    if len(names) > _MOST_NAMES:
        text += f" and {len(names) - _MOST_NAMES} more"
    return text
