"""Tell which cells of a step's input are padding, by looking at the steps before it.

Each function takes the `source` of that input: the step that made it, or None for one of the model's own inputs.
"""

import tensorflow as tf

from lrp._base.kinds import Kind
from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Value
from lrp._engine.graph.run import Run
from lrp._engine.steps.moves import Copy
from lrp._engine.steps.step import PassThrough, Step


def is_padded(source: Step | None) -> bool:
    """Return whether some cells that this step makes are filler rather than data."""
    if not isinstance(source, Copy | PassThrough):
        return False
    if isinstance(source, Copy) and source.has_filler:
        return True
    return any(is_padded(earlier) for earlier in source.sources)


def is_zero_padded(source: Step | None) -> bool:
    """Return whether every filler cell that this step makes is sure to be 0."""
    if source is None or not is_padded(source):
        return True
    return _keeps_filler_zero(source) and all(is_zero_padded(earlier) for earlier in source.sources)


def real_cells(run: Run, value: Value, source: Step | None) -> Tensor:
    """Return a mask of the cells of `value` that are data."""
    shape = tf.shape(run[value])
    if source is None or not is_padded(source):
        return tf.ones(shape, tf.bool)
    masks = [real_cells(run, x, earlier) for x, earlier in zip(source.inputs, source.sources, strict=True)]
    if isinstance(source, Copy):
        copied_masks = source.copy(run, [tf.cast(mask, tf.float32) for mask in masks])
        return copied_masks[source.node.outputs.index(value)] != 0
    return tf.broadcast_to(masks[0], shape)


def _keeps_filler_zero(step: Step) -> bool:
    """Return whether this step leaves zeros as they are, and adds no other filler than zeros."""
    if isinstance(step, Copy):
        return step.fills_with_zeros
    return step.trivial or step.kind is Kind.SCALE
