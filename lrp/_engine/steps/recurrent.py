"""The way back through time.

Under a linear rule, gates get nothing, the signal takes all, and the rule applies to the candidate's kernels: Arras et
al. (2017), "Explaining recurrent neural network predictions in sentiment analysis". Under `Secant`, gates count too.
"""

from dataclasses import dataclass

import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.nest import Nest
from lrp._base.tensors import Tensor, divide
from lrp._engine.graph.graph import Node, live
from lrp._engine.graph.primitives import Recurrent
from lrp._engine.graph.run import Run
from lrp._engine.linear.background import Background, background
from lrp._engine.linear.cell_secants import through_time
from lrp._engine.linear.cells import LSTM, Cell, Weights, time_major, where_valid
from lrp._engine.linear.secants import Pair
from lrp._engine.steps import upstream
from lrp._engine.steps.activations import activation
from lrp._engine.steps.search import Search, step_for
from lrp._engine.steps.step import Backward, Shares, Step
from lrp.rules import Epsilon, FromLevel, FromZero, Rule, Secant, Z
from lrp.rules._base import apply
from lrp.rules._views import Facts, Linear


@step_for(Recurrent)
def _recurrence(op: Recurrent, node: Node, search: Search) -> Step:
    shifted = bool(op.cell.activation(tf.zeros([1, 1], node.output.dtype)).numpy().any())
    return Recurrence(node, Kind.RECURRENT, live((node.inputs[0], *node.inputs[5:])), op.cell, is_shifted=shifted)


@dataclass(frozen=True, eq=False)
class Recurrence(Step):
    cell: Cell

    def default(self) -> Rule:
        return Epsilon()

    def prepare(self, run: Run, rule: Rule, facts: Facts) -> Backward:
        if isinstance(rule, FromLevel):
            return self._by_secants(run, self.background(run, keep_zero=True).without(self.level(run)))
        if isinstance(rule, Secant):
            return self._by_secants(run, tf.zeros_like(run[self.node.inputs[0]]))
        return self._signal_takes_all(run, rule)

    def background(self, run: Run, keep_zero: bool) -> Background:
        x, mask = (run[value] for value in self.node.inputs[:2])
        real = upstream.real_cells(run, self.inputs[0], self.sources[0])
        return background(x, where_valid(mask, real, False), False, keep_zero)

    def _by_secants(self, run: Run, reference: Tensor) -> Backward:
        """What does not depend on the model's input is the same in both runs."""
        now = [run[value] for value in self.node.inputs]
        then = [reference if self.node.inputs[0].live else now[0], *now[1:5]]
        then += [tf.zeros_like(run[state]) if state.live else run[state] for state in self.node.inputs[5:]]
        x, valid, _, _, _, *initial = map(Pair, now, then)
        after = list(map(Pair, (run[y] for y in self.node.outputs), self.node.op.compute(*then)))

        def backward(*relevance: Tensor | None) -> Shares:
            arrived = [None if r is None else divide(r, y.now) for r, y in zip(relevance, after, strict=True)]
            to_x, _, to_states = through_time(self.cell, Weights(*now[2:5]), x, valid, initial, after, arrived)
            operands = zip((self.node.inputs[0], *self.node.inputs[5:]), (x, *initial), (to_x, *to_states), strict=True)
            return Shares(
                [tf.ensure_shape(m * ends.delta, value.shape) for value, ends, m in operands if value.live],
                lambda: sum(tf.reduce_sum(m * y.then) for m, y in zip(arrived, after, strict=True) if m is not None),
            )

        return backward

    def _signal_takes_all(self, run: Run, rule: Rule) -> Backward:
        cell = self.cell
        x, mask, *rest = (run[value] for value in self.node.inputs)
        weights, initial = Weights(*rest[:3]), rest[3:]
        after = [run[value] for value in self.node.outputs]
        before = [
            time_major(tf.concat([first[:, None], states[:, :-1]], 1))
            for first, states in zip(initial, after, strict=True)
        ]

        def step_back(carried: Nest, now: Nest) -> Nest:
            x, valid, states, arriving = now
            relevance = [a + b for a, b in zip(carried[1], arriving, strict=True)]
            to_input, to_states, to_bias = _through_cell(cell, rule, x, states, weights, relevance, valid, run.samples)
            to_states = [where_valid(valid, new, old) for new, old in zip(to_states, relevance, strict=True)]
            results = to_input, to_states, to_bias
            return tf.nest.map_structure(lambda new, old: tf.ensure_shape(new, old.shape), results, carried)

        def backward(*relevance: Tensor | None) -> Shares:
            arriving = [time_major(tf.zeros_like(y) if r is None else r) for r, y in zip(relevance, after, strict=True)]
            start = tf.zeros_like(x[:, 0]), [tf.zeros_like(state) for state in initial], tf.zeros([], x.dtype)
            steps = time_major(x), time_major(mask), before, arriving
            to_input, to_states, to_bias = tf.scan(step_back, steps, start, reverse=True)
            operands = [self.node.inputs[0], *self.node.inputs[5:]]
            shares = [tf.ensure_shape(time_major(to_input), x.shape), *(states[0] for states in to_states)]
            constant = [r for r, value in zip(shares, operands, strict=True) if not value.live]
            return Shares(
                [r for r, value in zip(shares, operands, strict=True) if value.live],
                lambda: tf.add_n([tf.reduce_sum(r) for r in (to_bias, *constant)]),
            )

        return backward


def _through_cell(
    cell: Cell,
    rule: Rule,
    x: Tensor,
    states: list[Tensor],
    weights: Weights,
    relevance: list[Tensor],
    valid: Tensor,
    samples: Tensor,
) -> tuple[Tensor, list[Tensor], Tensor]:
    """The relevance of one time step's input, of the states before it, and in total of its bias."""
    update = cell.update(x, states, weights)
    total = where_valid(valid, tf.add_n(relevance), 0)  # an LSTM's output is its cell state, gated
    arrived = total
    if isinstance(rule, FromZero) and isinstance(cell, LSTM):
        output = rule.propagate(activation(cell.activation, update.states[1]), relevance[0])
        total = where_valid(valid, output + relevance[1], 0)
    s = divide(total, update.kept + update.added)
    to_z = total if type(cell) is Cell else update.added * s
    shift = 0
    if isinstance(rule, FromZero):
        share = rule.propagate(activation(cell.activation, update.z), to_z)
        rule, to_z, shift = Z(), share, tf.reduce_sum(arrived - total + to_z - share)
    joint = update.candidate
    step = Linear(joint.join_inputs(joint.inputs), joint.join_kernels(), update.bias, lambda: update.z, joint, samples)
    inputs, bias = apply(rule, step, to_z)
    to_input, to_output = joint.split_inputs(inputs)
    to_states = [to_output, update.kept * s] if len(states) == 2 else [to_output + update.kept * s]
    return to_input, to_states, shift + (tf.zeros([], x.dtype) if bias is None else tf.reduce_sum(bias))
