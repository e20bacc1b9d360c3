"""Find what each part of the inputs adds to every output unit, with a pass for each part and not for each unit.

A walk is linear in the weights that it starts with. So the gradient of a part's relevance by those weights holds that
part's relevance for each unit alone. This pays where there are fewer parts than units, as with 16 tokens and an
embedding of 384 units.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from lrp._base.tensors import Length, Tensor, relevance_dtype, shape_of
from lrp._engine.graph.graph import Value
from lrp._engine.plan.program import Program
from lrp._engine.propagate import propagate
from lrp.targets._weights import Weights


def shares_of_parts(program: Program, inputs: Sequence[Tensor], labels: Sequence[Tensor], count: Tensor) -> Tensor:
    """Return the relevance of each part for each output unit, as parts x the output's shape.

    Args:
        labels: for each input, the number of the part that each cell of a sample belongs to, or -1 for none.
        count: the number of parts.
    """
    output = program.graph.output
    weights = _irregular_weights(output, samples=shape_of(inputs[0])[0])
    with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch(weights)
        maps = propagate(program, inputs, Weights(weights, program.class_axis)).relevance

    def shares_of(part: Tensor) -> Tensor:
        masks = [
            tf.broadcast_to(tf.cast(label == part, relevance.dtype), tf.shape(relevance))
            for label, relevance in zip(labels, maps, strict=True)
        ]
        return tape.gradient(maps, weights, masks, unconnected_gradients=tf.UnconnectedGradients.ZERO)

    # Padding, which may be most of a text, needs no pass.
    sizes = [
        tf.math.unsorted_segment_sum(tf.cast(tf.reduce_any(relevance != 0, axis=0), tf.int32), label, count)
        for label, relevance in zip(labels, maps, strict=True)
    ]
    relevant = tf.cast(tf.where(tf.add_n(sizes) > 0), tf.int32)
    shares = tf.map_fn(shares_of, relevant[:, 0], fn_output_signature=weights.dtype, parallel_iterations=2)
    return tf.cast(tf.scatter_nd(relevant, shares, [count, *shape_of(weights)]), relevance_dtype(output.dtype))


def _irregular_weights(output: Value, samples: Length) -> Tensor:
    """Return weights under which a cell's shares of the units do not cancel, so that only padding gets nothing."""
    weights = np.random.default_rng(0).uniform(0.5, 1.5, output.shape[1:])
    return tf.broadcast_to(tf.constant(weights, output.dtype), [samples, *output.shape[1:]])
