"""Find the fixed affine maps between the inputs and the first weights, and the steps that hold those weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import keras

from lrp._base.kinds import HAS_KERNELS, Kind
from lrp._base.roles import Role
from lrp._base.tensors import Tensor
from lrp._engine.graph.constants import literal
from lrp._engine.graph.graph import Graph
from lrp._engine.graph.operations import Fill, Interpolation
from lrp._engine.graph.primitives import BatchNorm
from lrp._engine.graph.run import Run
from lrp._engine.steps.linear import FixedWeights, Weighted
from lrp._engine.steps.moves import Copy
from lrp._engine.steps.step import PassThrough, Step
from lrp._engine.steps.sums import Sum

_ROLE = Role("preprocessing", "as if it were outside the model")


@dataclass(frozen=True, eq=False)
class Affine(PassThrough):
    """An added constant or a batch norm that hands relevance on unchanged."""

    original: Step

    def carry(self, run: Run, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.original.carry(run, tensors)


def mark_preprocessing(steps: list[Step], fills_preprocess: bool) -> list[Step]:
    """With `fills_preprocess`, a constant that fills in missing values is preprocessing too."""
    affine = {
        step for step in steps if _preprocesses(step) and (fills_preprocess or not isinstance(step.node.op, Fill))
    }
    raw: set[Step | None] = {None}
    for step in steps:
        if step in affine and raw.issuperset(step.sources):
            raw.add(step)
    cut = set(raw)  # the same, or cut into patches by a kernel that only copies
    for step in steps:
        if (step in affine or (isinstance(step, Weighted) and step.op.copies)) and cut.issuperset(step.sources):
            cut.add(step)

    leading: set[Step | None] = set()  # straight to weights
    before: set[Step | None] = set()  # anywhere before them
    for step in reversed(steps):
        if step.kind in HAS_KERNELS or step in before:
            before.update(step.sources)
        if step in before and isinstance(step.node.call.layer, keras.layers.Normalization | keras.layers.Rescaling):
            leading.add(step)  # these say themselves that they preprocess
        if step.kind in HAS_KERNELS or (step in leading and step in affine):
            leading.update(step.sources)

    def marked(step: Step) -> Step:
        if isinstance(step, Weighted):
            return replace(step, first=step.sources[0] in raw, reads_input=step.sources[0] in cut)
        if step.kind is Kind.RECURRENT:
            return replace(step, reads_input=step.inputs[0] is step.node.inputs[0] and step.sources[0] in raw)
        if step not in raw or step not in leading or isinstance(step, Copy) or step.trivial:
            return step
        if isinstance(step, FixedWeights):
            # Its weights add up to 1, so its transpose hands on all relevance, to the pixels that each cell came from.
            return Copy(step.node, Kind.PREPROCESSING, step.inputs, role=_ROLE)
        return Affine(step.node, Kind.PREPROCESSING, step.inputs, step, absorbed=step.absorbed, role=_ROLE)

    return list(map(marked, steps))


def shifts_input(graph: Graph, step: Step) -> bool:
    if not isinstance(step, Affine):
        return False
    constants = (literal(graph, x) for _, x in (step.original.constants if isinstance(step.original, Sum) else ()))
    return isinstance(step.node.op, BatchNorm) or any(each is None or each.any() for each in constants)


def _preprocesses(step: Step) -> bool:
    if isinstance(step, FixedWeights):
        return isinstance(step.node.op, Interpolation) and not step.signed
    shifts = isinstance(step, Sum) and len(step.inputs) == 1
    scales = isinstance(step, PassThrough) and step.kind is Kind.SCALE
    return shifts or scales or isinstance(step, Copy) or isinstance(step.node.op, BatchNorm)
