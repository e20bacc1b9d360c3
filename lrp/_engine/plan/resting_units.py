"""This module detects convolutions whose units do not rest at 0.

After a ReLU, a unit that has nothing to report is 0, and so gets no relevance. After a sigmoid, or a batch norm that
follows the activation, it is some other number. A model with such units is called restless.
"""

from collections.abc import Collection

from lrp._base.kinds import HAS_KERNELS, Kind
from lrp._engine.graph.primitives import BatchNorm
from lrp._engine.steps.step import Step

_HAND_ON = (Kind.MOVE, Kind.SCALE, Kind.MAX_POOL, Kind.AVG_POOL)


def is_restless(steps: list[Step], grid: Collection[Step]) -> bool:
    """Tell whether kernels read a sigmoid or its like, or a batch norm that comes after the activation.

    Only the steps in `grid` count: the convolutions, and all that keeps their positions.
    """
    read_by_kernels = _read_by_kernels(steps)
    activated = _activated(steps)

    def shifts_units(step: Step) -> bool:
        if isinstance(step.node.op, BatchNorm):
            return step.sources[0] in activated
        return step.is_shifted and step.kind is Kind.ACTIVATION

    return any(step in read_by_kernels and shifts_units(step) for step in grid)


def _read_by_kernels(steps: list[Step]) -> set[Step | None]:
    """Return the steps whose output reaches kernels with nothing between but sums and steps that hand it on."""
    read: set[Step | None] = set()
    for step in reversed(steps):
        leads_to_kernels = step in read and (_hands_on(step) or step.kind is Kind.SUM)
        if step.kind in HAS_KERNELS or leads_to_kernels:
            read.update(step.sources)
    return read


def _activated(steps: list[Step]) -> set[Step | None]:
    """Return the activations, and the steps that only hand an activation's output on."""
    activated: set[Step | None] = set()
    for step in steps:
        is_activation = step.kind is Kind.ACTIVATION and not step.trivial
        if is_activation or (_hands_on(step) and not activated.isdisjoint(step.sources)):
            activated.add(step)
    return activated


def _hands_on(step: Step) -> bool:
    """Tell whether the step only moves, scales or pools its input."""
    return step.trivial or step.kind in _HAND_ON
