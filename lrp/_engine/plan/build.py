"""The whole way from a trace to a program: check it, rewrite it, find its steps, and assign their rules."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import keras
import numpy as np
import tensorflow as tf

from lrp._base import nest
from lrp._base.devices import without_tf32
from lrp._base.errors import Error
from lrp._base.nest import Nest
from lrp._engine.graph.graph import Call, Graph, Value
from lrp._engine.graph.operations import Fill
from lrp._engine.graph.primitives import Input, Recurrent, Registered
from lrp._engine.graph.run import Run
from lrp._engine.plan.assumptions import (
    Assumption,
    about_checks,
    about_inputs,
    about_signs,
    about_training,
    one_sided_top,
    paths_of,
)
from lrp._engine.plan.footprint import Footprint
from lrp._engine.plan.outline import PlannedSteps, outline
from lrp._engine.plan.plan import Output, Plan, PlannedStep
from lrp._engine.plan.selectors import RuleTable, assign, has_start, start_of
from lrp._engine.rewrite import rewrite
from lrp._engine.rewrite.head import channel_axis
from lrp._engine.rewrite.patches import recognise_patches
from lrp._engine.rewrite.split_norms import join_split_norms
from lrp._engine.steps.facts import Proved, prove
from lrp._engine.steps.find import find_steps
from lrp._engine.steps.preprocessing import shifts_input
from lrp._engine.steps.roles import is_probability
from lrp._engine.steps.search import Search
from lrp._engine.steps.step import Step, Unsupported
from lrp._engine.trace.check import ShapeError, check, fewest_samples
from lrp._engine.trace.padding import Padding, of_output
from lrp._engine.trace.record import Trace
from lrp._engine.trace.refusals import Refusal, refused, unsupported, without_rule
from lrp._engine.trace.samples import is_hand_written, reorders_samples, values_in_order
from lrp._engine.trace.vectorising import Cut, cut_off
from lrp.rules import Rule, Start
from lrp.rules._base import is_local, runs_no_users_code


@dataclass(frozen=True)
class Choices:
    """What the user has said about a model."""

    rules: Sequence[RuleTable]
    head: str | None
    masks: tuple[str, ...] | None


@dataclass(frozen=True)
class Program:
    """All that the walk needs. The graph ends at the logits. The fields from `rows` on depend on the rules."""

    graph: Graph
    class_axis: int
    outline: PlannedSteps
    about_trace: Sequence[Assumption]
    calls: Mapping[Call, Nest]
    output: tuple[int, set[str]]  # its place among the model's outputs, and the names that it goes by
    padding: Padding | None
    batch_norms: Sequence[str]  # those that use the statistics of their batch
    footprint: Footprint
    reorders_samples: bool
    in_order: Collection[Value]  # whose samples lie one after another all the same
    is_probability: bool  # with no head to take off, as in an average of sigmoids
    shifts_input: bool  # in its preprocessing
    cuts: Mapping[int, Cut]  # by their places, the inputs whose strings become tokens first
    joins_parts: bool | None  # whether its steps were found as for rules with a `Start`; None if that changes none
    rows: PlannedSteps = field(default_factory=dict)  # in the order in which the model ran
    reached: Mapping[Step, Proved] = field(default_factory=dict)  # in the order in which relevance reaches them
    assumptions: Sequence[Assumption] = ()
    one_sided_top: Sequence[str] = ()
    start_row: PlannedStep | None = None

    def can_take(self, rules: Sequence[RuleTable]) -> bool:
        return self.joins_parts in (None, _joins_parts(rules))

    def with_output(self, output: Output) -> Program:
        rows = {step: replace(row, model=row.model._replace(output=output)) for step, row in self.outline.items()}
        return replace(self, outline=rows)

    def with_rules(self, rules: Sequence[RuleTable]) -> Program:
        rows, reached = _assigned(self.graph, self.outline, rules, self.calls)
        used = {step: row for step, row in rows.items() if step in reached}
        top = one_sided_top(self.graph, used)
        assumed = [*self.about_trace, *about_inputs(self.graph, used), *about_signs(top)]
        start = start_of(rows, rules)
        return replace(self, rows=rows, reached=reached, assumptions=assumed, one_sided_top=top, start_row=start)

    @property
    def start(self) -> Start:
        rule = self.start_row.rule if self.start_row else None
        return rule if isinstance(rule, Start) else Start(apart=False, nudge=False)

    @cached_property
    def rules(self) -> dict[str, Rule]:
        return self.plan().rules

    @cached_property
    def needs_samples_alone(self) -> bool:
        """Whether a rule takes a statistic of each sample from a tensor in which they cannot be told apart."""
        steps = (step for step in self.reached if not is_local(self.rows[step].rule, step.first))
        values = (value for step in steps for value in (*step.inputs, *step.node.outputs))
        return self.reorders_samples and not all(value in self.in_order for value in values)

    @cached_property
    def runs_users_code(self) -> bool:
        """After the trace, that is: a rule, a registered layer, or the activation of a recurrent cell."""
        ops = [node.op for node in self.graph.nodes()]
        activations = [f for op in ops if isinstance(op, Recurrent) for f in (op.cell.activation, op.cell.gate)]
        return (
            any(isinstance(op, Registered) for op in ops)
            or not all(getattr(f, "__module__", "").startswith(("keras.", "tensorflow.")) for f in activations)
            or not all(runs_no_users_code(row.rule) for row in self.rows.values() if row.rule)
        )

    def input_name(self, value: Value) -> str:
        given = self.graph[value].op
        assert isinstance(given, Input)
        return given.key

    def plan(self, *said: str) -> Plan:
        shown = {step: row for step, row in self.rows.items() if not step.trivial}
        unreached = {row.name for step, row in shown.items() if step not in self.reached}
        return Plan(list(shown.values()), unreached, [*said, *(each.text for each in self.assumptions)], self.start_row)


def build(trace: Trace, output: str | int | None, choices: Choices, sample: list[np.ndarray], copies: int) -> Program:
    """`sample` has one sample of each input, and the trace takes batches of `copies` samples, or of any size if 0.

    The program has no rules yet, since they depend on what its output is taken for.
    """
    written = replace(trace.graph, outputs=(_choose_output(trace, output),))
    refusals = refused(nodes := written.nodes())
    if unranked := [node for node in nodes if node.output.live and node.output.shape.rank is None]:
        vague = Refusal(unranked[0].call, "makes a tensor of unknown rank", "give it one with tf.ensure_shape", False)
        raise unsupported(refusals) if refusals else ShapeError(unsupported([vague]))
    example, failure = None, None
    try:
        if not refusals:
            run = Run.on(written, [x.repeat(copies or fewest_samples(trace.model), 0) for x in sample])
            if is_hand_written(written):  # otherwise it runs only as far as a check or an experiment asks
                run[written.output]
            example = run
    except tf.errors.OpError as error:  # it may well come from an operation that has no rule, which says more
        failure = error
    findings = check(trace, example, sample, copies) if example else []
    refusals += [each for each in findings if isinstance(each, Refusal)]

    graph, cuts = cut_off(written)
    for cut in cuts.values():
        if example:
            example[cut.node.output]  # while the graph still says how
    with without_tf32():  # experiments on the sample choose the steps, which must not depend on the device
        graph = rewrite(graph, example, keep_head=choices.head == "regression")
        joined = recognise_patches(join_split_norms(graph), example)
        has_parts = joined is not graph or any(isinstance(node.op, Fill) for node in graph.nodes())
        joins_parts = _joins_parts(choices.rules)
        graph = joined if joins_parts else graph
        if not graph.output.live and not refusals:
            problem = "The output does not depend on the input, so there is nothing to explain."
            raise Error(f"{problem} Choose another output.")
        graph, steps = find_steps(graph, example, fills_preprocess=joins_parts)
    rows = outline(steps)
    if refusals or failure or example is None:
        _assigned(graph, rows, choices.rules, trace.calls, refusals)
        assert failure is not None
        raise failure

    keys = {key: value is written.output for key, value in nest.named(trace.outputs).items()}
    names = {call.layer.name for call, made in trace.calls.items() if made is written.output}
    activations = [y for s in steps if not (s.trivial or isinstance(s, Unsupported)) for y in s.node.outputs]
    return Program(
        graph,
        graph.head.class_axis if graph.head else channel_axis(graph, graph.output),
        rows,
        [*about_training(trace.training), *about_checks(findings)],
        trace.calls,
        output=(list(keys.values()).index(True), names | {key for key in keys if keys[key]}),
        padding=_padding(trace, written),
        batch_norms=paths_of(trace.training.batch_norms),
        footprint=Footprint(graph, activations, copies or 1),
        reorders_samples=reorders_samples(written),
        in_order=values_in_order(written),
        is_probability=not graph.head and is_probability(graph.output, Search(graph, example)),
        shifts_input=any(shifts_input(graph, step) for step in steps),
        cuts=cuts,
        joins_parts=joins_parts if has_parts else None,
    )


def _joins_parts(rules: Sequence[RuleTable]) -> bool:
    """Whether a norm, a long product, patches or preprocessing that is written in parts counts as one. See `Start`."""
    return has_start(rules)


def _padding(trace: Trace, graph: Graph) -> Padding | None:
    if graph.output.shape.rank != 3:
        return None
    layer_outputs = {y for y in keras.tree.flatten(list(trace.calls.values())) if isinstance(y, Value)}
    padding = of_output(graph, trace.paddings, layer_outputs)
    return None if padding is None or refused(graph.ancestors([padding.mask])) else padding


def _assigned(
    graph: Graph,
    rows: PlannedSteps,
    rules: Sequence[RuleTable],
    calls: Iterable[Call],
    refusals: Sequence[Refusal] = (),
) -> tuple[PlannedSteps, dict[Step, Proved]]:
    """One error lists the refusals, and the steps without a rule that relevance reaches."""
    rows = assign(rows, rules, calls)
    reached = prove(graph, list(rows), {step: row.rule for step, row in rows.items()}, _joins_parts(rules))
    stuck = [step.node for step in rows if isinstance(step, Unsupported) and step in reached]
    if refusals or stuck:
        stuck = [node for node in stuck if all(node.call is not each.call for each in refusals)]
        raise unsupported([*refusals, *without_rule(stuck)])
    return {step: row for step, row in rows.items() if not isinstance(step, Unsupported)}, reached


def _choose_output(trace: Trace, output: str | int | None) -> Value:
    named = nest.named(trace.outputs)
    values = list(named.values())
    if isinstance(trace.outputs, list | tuple):  # these go by the names of their outermost layers
        layers = {id(made): call.layer.name for call, made in trace.calls.items() if call.parent}
        names = [layers.get(id(value), key) for key, value in named.items()]
        named = {name if names.count(name) == 1 else key: named[key] for key, name in zip(named, names, strict=True)}
    elif "" in named:
        named = {call.layer.name: values[0] for call, made in trace.calls.items() if made is values[0]}
    present = [value for value in values if value is not None]
    if output is None and len(present) <= 1:
        chosen = next(iter(present), None)
    elif isinstance(output, str) and output in named:
        chosen = named[output]
    elif isinstance(output, int | np.integer) and not isinstance(output, bool) and -len(values) <= output < len(values):
        chosen = values[output]
    else:
        problem = "The model has several outputs" if output is None else f"The model has no output {output!r}"
        raise Error(f"{problem}. Pass output= as one of the names {list(named)}, or as an index below {len(values)}.")
    if not isinstance(chosen, Value) or not chosen.dtype.is_floating:
        raise Error("The output is not a batch of floating-point scores. Explain a model that ends at the scores.")
    return chosen
