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
class AffinePreprocessing(PassThrough):
    """An AffinePreprocessing step scales or shifts the input, and hands relevance on unchanged.

    It replaces the `original` step: a constant factor, an added constant or a batch norm.
    """

    original: Step

    def carry(self, run: Run, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.original.carry(run, tensors)


def mark_preprocessing(steps: list[Step], fills_are_preprocessing: bool) -> list[Step]:
    """Return the steps, with those that preprocess replaced, and with `first` and `reads_input` set where they hold.

    With `fills_are_preprocessing`, a constant that fills in missing values is preprocessing too.
    """
    affine = {step for step in steps if _is_fixed_affine(step)}
    if not fills_are_preprocessing:
        affine = {step for step in affine if not isinstance(step.node.op, Fill)}
    cutting_patches = {step for step in steps if isinstance(step, Weighted) and step.op.copies}

    after_input = _reached_from_input(steps, through=affine)
    after_input_or_patches = _reached_from_input(steps, through=affine | cutting_patches)
    preprocessing = after_input & _leading_to_weights(steps, affine)

    def marked(step: Step) -> Step:
        if isinstance(step, Weighted):
            (source,) = step.sources
            return replace(step, first=source in after_input, reads_input=source in after_input_or_patches)
        if step.kind is Kind.RECURRENT:
            sequence_is_live = step.inputs[0] is step.node.inputs[0]  # or else the first input is a state
            return replace(step, reads_input=sequence_is_live and step.sources[0] in after_input)
        if step in preprocessing and not isinstance(step, Copy) and not step.trivial:
            return _as_preprocessing(step)
        return step

    return [marked(step) for step in steps]


def shifts_input(graph: Graph, step: Step) -> bool:
    """Return whether this step is preprocessing that may turn an input of 0 into something else."""
    if not isinstance(step, AffinePreprocessing):
        return False
    if isinstance(step.node.op, BatchNorm):
        return True
    if not isinstance(step.original, Sum):
        return False
    shifts = (literal(graph, constant.value) for constant in step.original.constants)
    return any(shift is None or shift.any() for shift in shifts)


def _is_fixed_affine(step: Step) -> bool:
    """Return whether this step could be preprocessing: it scales, shifts, copies or resizes one tensor."""
    if isinstance(step, FixedWeights):
        return isinstance(step.node.op, Interpolation) and not step.signed
    shifts = isinstance(step, Sum) and len(step.inputs) == 1
    scales = isinstance(step, PassThrough) and step.kind is Kind.SCALE
    return shifts or scales or isinstance(step, Copy) or isinstance(step.node.op, BatchNorm)


def _reached_from_input(steps: list[Step], through: set[Step]) -> set[Step | None]:
    """Return those of the steps in `through` that have no other kind of step between them and the model's inputs.

    The result also holds None, which stands for the inputs themselves, as it does in `Step.sources`.
    """
    reached: set[Step | None] = {None}
    for step in steps:
        if step in through and reached.issuperset(step.sources):
            reached.add(step)
    return reached


def _leading_to_weights(steps: list[Step], affine: set[Step]) -> set[Step | None]:
    """Return the steps whose results go to weights through nothing but `affine` steps.

    Keras's `Normalization` and `Rescaling` say themselves that they preprocess, so any way to weights does for them.
    """
    straight_before: set[Step | None] = set()
    anywhere_before: set[Step | None] = set()
    for step in reversed(steps):
        has_kernels = step.kind in HAS_KERNELS
        if has_kernels or step in anywhere_before:
            anywhere_before.update(step.sources)
        layer = step.node.call.layer
        if step in anywhere_before and isinstance(layer, keras.layers.Normalization | keras.layers.Rescaling):
            straight_before.add(step)
        if has_kernels or (step in straight_before and step in affine):
            straight_before.update(step.sources)
    return straight_before


def _as_preprocessing(step: Step) -> Step:
    """Return a step that does the same to the input, but takes no rule and keeps no relevance."""
    if isinstance(step, FixedWeights):
        # Its weights add up to 1, so its transpose hands on all relevance, to the pixels that each cell came from.
        return Copy(step.node, Kind.PREPROCESSING, step.inputs, role=_ROLE)
    return AffinePreprocessing(
        step.node, Kind.PREPROCESSING, step.inputs, original=step, absorbed=step.absorbed, role=_ROLE
    )
