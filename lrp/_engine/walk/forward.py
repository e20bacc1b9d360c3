"""The forward pass of a walk by rules."""

from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Value
from lrp._engine.graph.run import Run
from lrp._engine.plan.program import Program
from lrp._engine.steps.activations import NonlinearActivation, off_zero
from lrp._engine.steps.linear import LinearStep, Weighted
from lrp._engine.steps.moves import Copy
from lrp._engine.steps.step import Step
from lrp.rules import Margin, Z

_MAY_CANCEL = (Kind.CONV, Kind.DENSE, Kind.SUM, Kind.AVG_POOL)
_KEEP_A_NUDGE = ("Identity", "Tanh", "Elu", "LeakyRelu")


def forward(program: Program, run: Run) -> Tensor:
    """Run the graph and return its logits. Afterwards `run` holds the tensors as the rules are to see them."""
    steps = list(reversed(list(program.reached)))
    for step in steps:
        rectified = program.reached[step].rectified
        if isinstance(step, Weighted) and rectified:  # the rule needs only the ReLU's output
            run[rectified] = step.rectified(run)
    logits = run[program.graph.output]
    _nudge_zeros(program, steps, run)
    return logits


def _nudge_zeros(program: Program, steps: list[Step], run: Run) -> None:
    """Move outputs that are exactly 0 just above it. The change reaches as far as the next linear step."""
    nudged: set[Value] = set()
    for step in steps:
        if program.reached[step].zero_gets_nothing and _needs_nudge(program, step):
            run[step.node.output] = off_zero(run[step.node.output])
            nudged.add(step.node.output)
        elif _hands_nudge_on(step, program.start.nudge) and not nudged.isdisjoint(step.inputs):
            outputs = step.carry(run, [run[x] for x in step.inputs])
            for value, tensor in zip(step.node.outputs, outputs, strict=True):
                run[value] = tensor
                nudged.add(value)


def _needs_nudge(program: Program, step: Step) -> bool:
    """Tell whether an output of exactly 0 would cost its inputs their shares, as in a saturated unit."""
    rule = program.rows[step].rule
    if type(step) is NonlinearActivation:
        return rule is not None
    if not program.start.nudge or rule not in (Z(), Margin()):
        return False
    may_cancel = isinstance(step, LinearStep) and step.kind in _MAY_CANCEL
    is_plain = step.node.output.dtype.is_floating and step.node.op.name != "SquaredDifference"
    return may_cancel and is_plain and not program.reached[step].rectified


def _hands_nudge_on(step: Step, through_activations: bool) -> bool:
    if isinstance(step, Copy) or step.kind is Kind.SCALE:
        return True
    return through_activations and not step.absorbed and step.node.op.name in _KEEP_A_NUDGE
