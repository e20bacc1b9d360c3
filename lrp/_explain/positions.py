"""Positions in padded sequences, which are counted back from each sample's last real step."""

import numpy as np

from lrp._base.errors import Error
from lrp._explain.inputs import Batch
from lrp._explain.traces import Traced


def among_real_steps(traced: Traced, batch: Batch, positions: np.ndarray, size: int) -> np.ndarray:
    """The positions, one for each sample, with no padding counted or pointed at. `size` samples fit in a batch."""
    program = traced.program
    if program.padding is None:
        return positions
    real = np.concatenate(list(traced.evaluate(program.padding.mask, batch, size))) != 0
    if real.all() or len(real) != len(batch):
        return positions

    if not program.padding.certain or real.shape[1] != _output_length(traced, batch):
        if (unclear := (positions < 0) & ~real[:, -1]).any():
            raise Error(
                f"position= counts from the end, but sample {unclear.argmax()} ends in padding, and it is not clear "
                "which of the output's positions belong to that. Count from the start, with a position for each sample."
            )
        return positions
    return np.array([_real_step(*each) for each in zip(range(len(batch)), positions, real, strict=True)], np.int32)


def _real_step(sample: int, position: int, real: np.ndarray) -> int:
    steps = np.flatnonzero(real)
    if -len(steps) <= position < 0:
        return steps[position]
    if position in steps:
        return position
    raise Error(
        f"position {position} is not among the {len(steps)} steps of sample {sample} that are no padding, so the model "
        "predicts nothing there. Pass -1 for each sample's last real step, or a position for each sample."
    )


def _output_length(traced: Traced, batch: Batch) -> int:
    output = traced.program.graph.output
    axis = 2 if traced.program.class_axis == 1 else 1
    if output.shape[axis] is not None:
        return output.shape[axis]
    return next(traced.evaluate(output, batch, 1)).shape[axis]
