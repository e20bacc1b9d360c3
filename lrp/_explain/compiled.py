"""The forward pass and the walk as one function. Targets, positions and channels are its arguments."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import keras
import numpy as np
import tensorflow as tf

from lrp._base.tensors import Tensor, relevance_dtype
from lrp._engine.graph.primitives import Recurrent
from lrp._engine.graph.run import Run
from lrp._engine.plan.build import Program
from lrp._engine.trace.check import check_sizes
from lrp._explain import checks, hidden, ids, input_warnings
from lrp._explain.differences import DifferenceWalk
from lrp._explain.level import level
from lrp._explain.start import Start
from lrp._explain.walk import Arrived, Walk, forward, steps_below

# Compiling takes as long as ten or more runs without it, so the first few runs go operation by operation.
EAGER_RUNS = 2
_WAYS_PER_RUN = 20  # classes or concepts that count as one run
_MOST_EAGER_STEPS = 100  # of a recurrent layer, whose compiled loop takes no longer to build for more of them


@dataclass(frozen=True)
class Mode:
    """The part of a request that changes the graph."""

    start: Literal["position", "region", "predicted", "weights"] = "position"
    compared: bool = False  # with references
    classes: bool = False
    concepts: bool = False
    audit: bool = False
    layers: tuple[str, ...] = ()
    conditions: tuple[str, ...] = ()
    summary: bool = False  # the layers are summed over their positions, and the model's verdict follows them

    @property
    def several(self) -> bool:
        return self.classes or self.concepts


class Compiled:
    """Takes the inputs and any references, then the weights or the target, place and contrast, then the channels.

    Returns the logits' shape and the sizes of the `stabilised` steps or, with references, of the scores' terms. Then
    come the score, the target, the references' score, the accounts, and the relevance of the inputs and of the layers.
    For several classes or concepts, the latter gain a leading axis.
    """

    adds_up = True  # against references, to score - base

    def __init__(self, program: Program, mode: Mode, head: str, jit_compile: bool) -> None:
        self.program, self.mode, self.head, self.jit_compile = program, mode, head, jit_compile
        self.layers = {name: hidden.outputs_of(program, name, "layers=") for name in mode.layers}
        self.conditions = hidden.conditions(program, mode.conditions)
        self.stabilised = [] if mode.compared else input_warnings.stabilised(program)
        self.starts_apart = program.start.apart and not mode.compared and mode.start != "weights"
        self.lookups = ids.lookups(program.graph)
        self.fitting: dict[object, int] = {}  # by the shapes of a sample, the batch size since memory ran out
        self.wanted = [*program.graph.inputs, *keras.tree.flatten(list(self.layers.values()))]

        logits = program.graph.output
        self.specs = [tf.TensorSpec(value.shape, value.dtype) for value in program.graph.inputs] * (1 + mode.compared)
        self._first_choice = len(self.specs)
        if mode.start == "weights":
            self.specs.append(tf.TensorSpec([None] * logits.shape.rank, logits.dtype))
        else:
            axes = max(logits.shape.rank - 2, 0)
            place = ([None, axes], tf.int32) if mode.start == "position" else ([None] * (1 + axes), tf.bool)
            self.specs += [tf.TensorSpec([None], tf.int32), tf.TensorSpec(*place), tf.TensorSpec([], tf.bool)]
        self.specs += [tf.TensorSpec([None], tf.int32)] * len(self.conditions)

        # A user's function that cannot be compiled must fail at once, and not in the third batch.
        at_once = jit_compile or program.runs_users_code or _has_long_loop(program)
        self._eager_runs = 0 if at_once else EAGER_RUNS
        self._compiling = threading.Lock()
        self._function: Callable[..., list[Tensor]] | None = None

    def __call__(self, *arrays: Tensor) -> list[np.ndarray]:
        ways = np.size(arrays[-1 if self.mode.concepts else self._first_choice]) if self.mode.several else 1
        self._eager_runs -= math.ceil(ways / _WAYS_PER_RUN)
        if self._eager_runs < 0 and self._function is None:
            with self._compiling:
                function = tf.function(self._run, autograph=False, jit_compile=self.jit_compile or None)
                self._function = self._function or function.get_concrete_function(*self.specs)
        tensors = (tf.constant(array, spec.dtype) for array, spec in zip(arrays, self.specs, strict=True))
        results = [result.numpy() for result in (self._function or self._run)(*tensors)]
        for node in self.lookups:
            ids.check(node, results.pop(0))
        return results

    def _run(self, *arguments: Tensor) -> list[Tensor]:
        program, mode, graph, at = self.program, self.mode, self.program.graph, self._first_choice
        run = Run(graph, dict(zip(graph.inputs, arguments, strict=False)))
        samples = run.samples
        if program.needs_samples_alone:  # then even a batch of a fixed size holds only copies of one
            run.samples = 1
        chosen = arguments[at : at + (1 if mode.start == "weights" else 3)]
        channels = dict(zip(self.conditions, arguments[at + len(chosen) :], strict=True))
        check_sizes(run)
        logits = run[graph.output] if mode.compared else forward(program, run)
        written = run[graph.head.written] if graph.head and mode.start != "weights" else logits
        start = Start(logits, written, program.class_axis, self.head)
        outputs = (run[program.reached[step].rectified or step.node.output] for step in self.stabilised)
        sizes = tf.convert_to_tensor(list(map(input_warnings.rough_size, outputs)), tf.float32)

        lower, upper, runs = list(program.reached), [], [run]
        walk: Walk | DifferenceWalk
        if mode.compared:
            reference = Run(graph, dict(zip(graph.inputs, arguments[at // 2 : at], strict=True)))
            walk, before = DifferenceWalk(program, run, reference, self.wanted, mode.audit), reference[graph.output]
            runs.append(reference)
            sizes = tf.stack([checks.size_of_terms(each) for each in runs])
        else:
            run.level = level(program, run, start)
            if self.starts_apart:
                contrast = chosen[2]
                run.starts_apart = ~contrast
            if mode.concepts:
                lower = steps_below(program, self.conditions[0].values)
                upper = [step for step in program.reached if step not in lower]
            walk, before = Walk(program, run, self.wanted, lower if mode.several else (), mode.audit), None

        def begin(target: Tensor) -> tuple[list[Tensor], Arrived]:
            weights, target = self._weights(start, samples, target, chosen)
            axes = range(1, logits.shape.rank)
            score = tf.reduce_sum(tf.math.multiply_no_nan(logits, weights), axes)  # a masked logit may be −∞
            base = 0 * score if before is None else tf.reduce_sum(tf.math.multiply_no_nan(before, weights), axes)
            weights = start.apart(weights) if self.starts_apart else weights
            arrived = {
                graph.output: [weights if mode.compared else tf.math.multiply_no_nan(run[graph.output], weights)]
            }
            return [score, target, base], walk.down(upper, arrived, channels) if upper else arrived

        def finish(scores: list[Tensor], arrived: Arrived, kept: dict[hidden.Condition, Tensor]) -> list[Tensor]:
            maps = walk.wanted(walk.down(lower, arrived, kept), kept)
            return [*scores, tf.convert_to_tensor(walk.accounts or [], tf.float64), *maps]

        def for_each(function: Callable[[Tensor], list[Tensor]], items: Tensor) -> list[Tensor]:
            if tf.executing_eagerly():  # where `map_fn` would first rewrite our source
                return [tf.stack(parts) for parts in zip(*map(function, items), strict=True)]
            dtypes = [
                logits.dtype,
                tf.int32,
                logits.dtype,
                tf.float64,
                *(relevance_dtype(value.dtype) for value in self.wanted),
            ]
            return tf.map_fn(function, items, fn_output_signature=dtypes, parallel_iterations=1)

        if mode.classes:
            results = for_each(lambda target: finish(*begin(target), channels), chosen[0])
        elif mode.concepts:
            above = begin(chosen[0])
            results = for_each(lambda channel: finish(*above, {self.conditions[0]: channel[None]}), arguments[-1])
        else:
            results = finish(*begin(chosen[0]), channels)
        if mode.summary:
            for place, value in enumerate(self.wanted[len(graph.inputs) :], 4 + len(graph.inputs)):
                results[place] = hidden.by_channel(graph, value, results[place])
            results += [start.verdict(chosen[1])] if mode.start == "position" else []
        looked_up = (tf.concat([ids.extremes(each, node) for each in runs], 0) for node in self.lookups)
        return [*looked_up, tf.shape(logits), sizes, *results]

    def _weights(
        self, start: Start, samples: Tensor, target: Tensor, chosen: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Of the logits, and the class of each sample."""
        if self.mode.start == "weights":
            return chosen[0], tf.fill([samples], -1)
        target, (place, contrast) = tf.broadcast_to(target, [samples]), chosen[1:]
        if self.mode.start == "position":
            return start.at_position(target, place, contrast)
        return start.in_region(target, place if self.mode.start == "region" else None, contrast)


def _has_long_loop(program: Program) -> bool:
    lengths = (node.inputs[0].shape[1] for node in program.graph.nodes() if isinstance(node.op, Recurrent))
    return any(length is None or length > _MOST_EAGER_STEPS for length in lengths)
