"""Whether a model's convolutions have units that are not 0 when they have nothing to report."""

from collections.abc import Collection

from lrp._base.kinds import HAS_KERNELS, Kind
from lrp._engine.graph.primitives import BatchNorm
from lrp._engine.steps.step import Step

_HAND_ON = (Kind.MOVE, Kind.SCALE, Kind.MAX_POOL, Kind.AVG_POOL)


def is_restless(steps: list[Step], grid: Collection[Step]) -> bool:
    """Whether kernels read a sigmoid or its like, or a batch norm that comes after the activation."""
    read: set[Step | None] = set()  # by kernels, with nothing but sums and pools between
    activated: set[Step | None] = set()
    for step in reversed(steps):
        if step.kind in HAS_KERNELS or (step in read and (_hands_on(step) or step.kind is Kind.SUM)):
            read.update(step.sources)
    for step in steps:
        if _activates(step) or (_hands_on(step) and not activated.isdisjoint(step.sources)):
            activated.add(step)

    def shifts(step: Step) -> bool:
        if isinstance(step.node.op, BatchNorm):
            return step.sources[0] in activated
        return step.is_shifted and step.kind is Kind.ACTIVATION

    return any(step in read and shifts(step) for step in grid)


def _activates(step: Step) -> bool:
    return step.kind is Kind.ACTIVATION and not step.trivial


def _hands_on(step: Step) -> bool:
    return step.trivial or step.kind in _HAND_ON
