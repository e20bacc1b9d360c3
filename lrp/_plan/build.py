"""The whole way from a model to a plan: trace, check, simplify, find the steps, assign the rules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lrp import _nest
from lrp._errors import Error
from lrp._plan import facts, selectors
from lrp._plan.plan import Plan, PlannedStep, outline
from lrp._plan.preprocessing import mark_preprocessing
from lrp._plan.refusals import Refusal, unsupported
from lrp._steps import fold
from lrp._steps.chains import Chains
from lrp._steps.find import find_steps
from lrp._steps.head import Head, find_head
from lrp._steps.step import Unsupported
from lrp._trace import check
from lrp._trace.graph import Call, Node, Run, Value, ancestors
from lrp._trace.record import Trace


@dataclass(frozen=True)
class Program:
    """All that the walk needs. `bytes_per_input` is the size of the activations for each number in the input."""

    inputs: list[Value]
    head: Head
    steps: list[PlannedStep]
    calls: list[Call]
    bytes_per_input: float
    reorders_samples: bool

    @property
    def plan(self) -> Plan:
        return Plan(self.steps)


def build(trace: Trace, output: Any, tables: list[selectors.Table], sample: list[np.ndarray], copies: int) -> Program:
    """`sample` has one sample of each input, and the trace takes batches of `copies` samples, or of any size if 0."""
    inputs, explained = _nest.leaves(trace.inputs), _choose_output(trace, output)
    nodes = ancestors([explained])
    refusals = [Refusal(n.call, n.attrs["reason"], n.attrs["fix"]) for n in nodes if n.op == "Refused"]
    example = None if refusals else _run(inputs, [x.repeat(copies or 1, 0) for x in sample], explained)
    if example:
        refusals += _checks(trace, nodes, explained, example, sample, copies)

    readers = fold.readers_of(value for value in _nest.leaves(trace.outputs) if isinstance(value, Value))
    fold.simplify(explained, readers, example)
    chains = Chains(example)
    head = find_head(explained, chains, example)
    if not head.logits.live and not refusals:
        raise Error("The output does not depend on the input, so there is nothing to explain. Choose another output.")
    steps = outline(mark_preprocessing(find_steps(head.logits, chains, readers)))
    selectors.assign(steps, tables, trace.calls)
    _mark_reached(steps, head.logits)
    for planned in steps:
        if isinstance(step := planned._step, Unsupported) and planned._reached:
            refusals.append(Refusal(step.node.call, step.reason, step.fix))
    if refusals:
        raise unsupported(refusals)

    assert example is not None
    steps[:] = [step for step in steps if not isinstance(step._step, Unsupported)]
    facts.prove(steps, head.logits)
    sizes = [example[v].shape.num_elements() for s in steps if not s._step.trivial for v in s._step.node.outputs]
    per_input = 4 * sum(sizes) / sum(x.size * (copies or 1) for x in sample)
    return Program(inputs, head, steps, trace.calls, per_input, check.reorders_samples(nodes))


def _choose_output(trace: Trace, output: Any) -> Value:
    named = _nest.named(trace.outputs)
    values = list(named.values())
    if isinstance(trace.outputs, list | tuple):  # these go by the names of their layers
        layers = {id(call.outputs): call.layer.name for call in trace.calls if call.parent and not call.parent.parent}
        named = {layers.get(id(value), key): value for key, value in named.items()}
    elif "" in named:
        named = {call.layer.name: values[0] for call in trace.calls if call.outputs is values[0]}
    if output is None and len(values) == 1:
        chosen = values[0]
    elif isinstance(output, str) and output in named:
        chosen = named[output]
    elif isinstance(output, int | np.integer) and not isinstance(output, bool) and -len(values) <= output < len(values):
        chosen = values[output]
    else:
        problem = "The model has several outputs" if output is None else f"The model has no output {output!r}"
        raise Error(f"{problem}. Pass output= as one of the names {list(named)}, or as an index below {len(values)}.")
    if not isinstance(chosen, Value) or not chosen.dtype.is_floating or not chosen.shape.rank:
        raise Error("The output is not a batch of floating-point scores. Explain a model that ends at the scores.")
    return chosen


def _run(inputs: list[Value], arrays: list[np.ndarray], output: Value) -> Run:
    run = Run({value: tf.constant(x, value.dtype) for value, x in zip(inputs, arrays, strict=True)})
    run[output]
    return run


def _checks(
    trace: Trace, nodes: list[Node], output: Value, example: Run, sample: list[np.ndarray], copies: int
) -> list[Refusal]:
    refusals = [
        Refusal(call, f"does not compute what a plain {_stock_name(call.layer)} does")
        for call in check.unreproduced(trace.substitutions, set(nodes), example)
    ]
    if copies != 1 and check.may_mix_samples(nodes):
        company = [np.concatenate([x, _unlike(x).repeat(max(copies - 1, 1), 0)]) for x in sample]
        if call := check.mixing_call(nodes, output, example, _run(_nest.leaves(trace.inputs), company, output)):
            refusals.append(Refusal(call, "mixes the samples of a batch", "make it treat each sample by itself"))
    return refusals


def _unlike(x: np.ndarray) -> np.ndarray:
    """Another valid sample."""
    return np.flip(x) * 0.5 + 0.25 if x.dtype.kind == "f" else np.flip(x)


def _stock_name(layer: keras.Layer) -> str:
    return next(base.__name__ for base in type(layer).__mro__ if base.__module__.startswith("keras."))


def _mark_reached(steps: list[PlannedStep], logits: Value) -> None:
    reached = {logits}
    for step in reversed(steps):
        step._reached = not reached.isdisjoint(step._step.node.outputs)
        if step._reached:
            reached.update(step._step.receivers(step.rule))
