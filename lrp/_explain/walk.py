"""The walk from the output back to the inputs."""

from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from lrp._base.errors import explained
from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor, along, as_dtype, relevance_dtype, zeros_for
from lrp._engine.graph.graph import Value
from lrp._engine.graph.run import Run
from lrp._engine.plan.build import Program
from lrp._engine.steps.activations import NonlinearActivation, off_zero
from lrp._engine.steps.linear import LinearStep, Weighted
from lrp._engine.steps.moves import Copy
from lrp._engine.steps.step import Backward, Step
from lrp._explain.hidden import Condition
from lrp.rules import Margin, Z

# The parts that each value has got so far.
Arrived = dict[Value, list[Tensor]]


def forward(program: Program, run: Run) -> Tensor:
    """The forward pass, up to the logits."""
    steps = list(program.reached.items())[::-1]
    for step, proved in steps:
        if isinstance(step, Weighted) and proved.rectified:  # the rule needs only the ReLU's output
            run[proved.rectified] = step.rectified(run)
    logits = run[program.graph.output]
    # Only the rules see these changes, which reach as far as the next linear step.
    changed: set[Value] = set()
    for step, proved in steps:
        if proved.zero_gets_nothing and _needs_nudge(program, step):
            run[step.node.output] = off_zero(run[step.node.output])
            changed.add(step.node.output)
        elif _hands_nudge_on(step, program.start.nudge) and not changed.isdisjoint(step.inputs):
            for value, y in zip(step.node.outputs, step.carry(run, [run[x] for x in step.inputs]), strict=True):
                run[value] = y
                changed.add(value)
    return logits


def _needs_nudge(program: Program, step: Step) -> bool:
    """Whether an output of exactly 0 would cost its inputs their shares: a saturated unit, or a sum that cancels."""
    rule = program.rows[step].rule
    if type(step) is NonlinearActivation:
        return rule is not None
    if not program.start.nudge or rule not in (Z(), Margin()):
        return False
    may_cancel = isinstance(step, LinearStep) and step.kind in (Kind.CONV, Kind.DENSE, Kind.SUM, Kind.AVG_POOL)
    is_plain = step.node.output.dtype.is_floating and step.node.op.name != "SquaredDifference"
    return may_cancel and is_plain and not program.reached[step].rectified


def _hands_nudge_on(step: Step, through_activations: bool) -> bool:
    if isinstance(step, Copy) or step.kind is Kind.SCALE:
        return True
    return through_activations and not step.absorbed and step.node.op.name in ("Identity", "Tanh", "Elu", "LeakyRelu")


class Walk:
    """Hands relevance back through one run. The `repeated` steps are prepared once, for several ways down."""

    def __init__(self, program: Program, run: Run, wanted: list[Value], repeated: Iterable[Step], audit: bool) -> None:
        self._program, self._run, self._wanted = program, run, wanted
        self._prepared = {step: _prepared(program, step, run) for step in repeated}
        self._totals: dict[int, tuple[Tensor, Tensor]] = {}
        self.accounts: list[list[Tensor]] | None = [] if audit else None  # each step's incoming, outgoing and bias

    def down(self, steps: Iterable[Step], arrived: Arrived, conditions: dict[Condition, Tensor]) -> Arrived:
        """What has arrived after these steps. `conditions` gives the channels to keep."""
        arrived = dict(arrived)
        for step in steps:
            incoming = [part for value in step.node.outputs for part in arrived.get(value, [])]
            outgoing, bias = [], None
            if incoming:
                backward = self._prepared.get(step) or _prepared(self._program, step, self._run)
                shares = backward(*(self._collect(value, arrived, conditions) for value in step.node.outputs))
                bias = None if self.accounts is None else shares.bias()
                for value, share in zip(step.inputs, shares.inputs, strict=True):
                    if share is not None and not any(c.bypasses(step.node.output, value) for c in conditions):
                        outgoing.append(as_dtype(share, relevance_dtype(value.dtype)))
                        arrived[value] = [*arrived.get(value, []), outgoing[-1]]
            if self.accounts is not None:
                self._account(incoming, outgoing, [] if bias is None else [bias])
        return arrived

    def wanted(self, arrived: Arrived, conditions: dict[Condition, Tensor]) -> list[Tensor]:
        found = ((value, self._collect(value, arrived, conditions)) for value in self._wanted)
        return [zeros_for(self._run[value]) if relevance is None else relevance for value, relevance in found]

    def _collect(self, value: Value, arrived: Arrived, conditions: dict[Condition, Tensor]) -> Tensor | None:
        """Only what is wanted stays in `arrived`, so that the memory of the rest is free again."""
        if value not in arrived:
            return None
        relevance = keep_channels(add_parts(arrived.pop(value)), value, conditions)
        relevance.set_shape(value.shape)
        if value in self._wanted:
            arrived[value] = [relevance]
        return relevance

    def _account(self, incoming: list[Tensor], outgoing: list[Tensor], bias: list[Tensor]) -> None:
        """What one step hands on is what another gets, and is added up only once."""
        assert self.accounts is not None
        parts = {id(part): part for part in (*incoming, *outgoing, *bias)}
        totals = {
            key: self._totals.pop(key) if key in self._totals else (part, total_of(part)) for key, part in parts.items()
        }
        self._totals |= {id(part): totals[id(part)] for part in outgoing}
        groups = ([totals[id(part)][1] for part in group] for group in (incoming, outgoing, bias))
        self.accounts.append([add_parts(group) if group else tf.zeros([], tf.float64) for group in groups])


def steps_below(program: Program, values: Iterable[Value]) -> list[Step]:
    """Those that relevance passes after one of these values."""
    reached, below = set(values), []
    for step in program.reached:
        if not reached.isdisjoint(step.node.outputs):
            below.append(step)
            reached.update(step.inputs)
    return below


def _prepared(program: Program, step: Step, run: Run) -> Backward:
    """A rule or a registered function may be the user's, and raise anything."""
    rule = program.rows[step].rule
    what = f"The step '{program.rows[step].name}'" + (f" with {rule!r}" if rule else "")
    fix = "Correct the rule or the registered function if it is your own, or else choose another rule for this step."
    with explained(what, fix):
        backward = step.prepare(run, rule, program.reached[step].on(run)) if rule else step.prepare_without_rule(run)
    return explained(what, fix)(backward)


def add_parts(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else tf.add_n(parts)


def keep_channels(relevance: Tensor, value: Value, conditions: dict[Condition, Tensor]) -> Tensor:
    for condition, channels in conditions.items():
        if value in condition.values:
            axis = condition.values[value]
            kept = tf.reduce_any(tf.range(tf.shape(relevance)[axis])[:, None] == channels, 1)
            relevance = tf.where(along(kept, axis, value.shape.rank), relevance, 0)
    return relevance


def total_of(part: Tensor) -> Tensor:
    """A masked score of −∞ times no relevance is NaN, and stands for nothing."""
    if tf.executing_eagerly() and not np.isnan(total := np.asarray(part).sum(dtype=np.float64)):
        return tf.constant(total)  # with no copy in double precision
    return tf.reduce_sum(tf.cast(tf.where(tf.math.is_nan(part), tf.zeros([], part.dtype), part), tf.float64))
