"""Lead each score that survives non-max suppression back to the box that it came from.

`combined_non_max_suppression` copies the scores that it keeps, but does not say from where. This pass finds that out.
A soft suppression also lowers the scores, which is taken for a constant factor. The other forms return only indices.
"""

from dataclasses import replace
from functools import partial

import tensorflow as tf

from lrp._base.tensors import Tensor, divide
from lrp._engine.graph.graph import Graph, Level, Node, Primitive, Value
from lrp._engine.graph.operations import CombinedSuppression, Move, Operation, Padding, Scaling
from lrp._engine.graph.run import Run


def follow_detections(graph: Graph, example: Run | None) -> Graph:
    """Make the kept scores in two steps: find their places among all scores, and copy them from there."""
    return graph.rewritten(_follow_combined).rewritten(_follow_soft)


def _follow_soft(graph: Graph, node: Node) -> list[Node]:
    if node.op.name != "NonMaxSuppressionV5" or not node.inputs[1].live:
        return []
    scores = node.inputs[1]
    indices, kept_scores, _ = node.outputs
    copy = node.beside(Move("Detections", lambda x, at: [tf.gather(x, at)]), (scores, indices), like=kept_scores)
    find_factors = Operation("NonMaxSuppressionFactors", partial(_factors, node.op))
    factors = node.beside(find_factors, node.inputs, like=replace(kept_scores, level=Level.DISCRETE))
    lower = Scaling("Mul", lambda x, factor: [x * factor])
    return [copy, factors, Node(lower, (copy.output, factors.output), (kept_scores,), node.call, node.index)]


def _factors(suppression: Primitive, boxes: Tensor, scores: Tensor, *settings: Tensor) -> list[Tensor]:
    """Return the share of each kept score that a soft suppression leaves."""
    indices, kept_scores, _ = suppression.compute(boxes, scores, *settings)
    return [divide(kept_scores, tf.gather(scores, indices))]


def _follow_combined(graph: Graph, node: Node) -> list[Node]:
    if not isinstance(node.op, CombinedSuppression):
        return []
    _, scores, *_ = node.inputs
    if not scores.live:
        return []
    _, kept_scores, _, _ = node.outputs
    find_places = Operation("NonMaxSuppressionPlaces", partial(_places, node.op))
    places = node.beside(find_places, node.inputs, like=Value(tf.int32, kept_scores.shape, Level.DISCRETE))
    copy = Node(
        op=Padding("Detections", _scores_at),
        inputs=(scores, places.output),
        outputs=(kept_scores,),
        call=node.call,
        index=node.index,
    )
    return [places, copy]


def _places(suppression: Primitive, boxes: Tensor, scores: Tensor, *settings: Tensor) -> list[Tensor]:
    """Return each detection's place among all scores of its sample, counted from 1. An empty slot has 0."""
    kept_boxes, kept_scores, classes, count = suppression.compute(boxes, scores, *settings)
    classes = tf.cast(classes, tf.int32)

    # Each detection may be any of the boxes of its class. The axes are samples, detections and boxes.
    candidate_scores = tf.gather(tf.transpose(scores, [0, 2, 1]), classes, batch_dims=1)
    boxes_by_class = tf.transpose(boxes, [0, 2, 1, 3])
    last_class = tf.shape(boxes_by_class)[1] - 1  # it is 0 where all classes share their boxes
    candidate_corners = tf.gather(boxes_by_class, tf.minimum(classes, last_class), batch_dims=1)

    def distance(corners: Tensor) -> Tensor:
        return tf.reduce_sum(abs(corners - kept_boxes[:, :, None]), -1)

    # Of the boxes with the same score, it is the one with the same corners, which may have been clipped.
    distances = tf.minimum(distance(candidate_corners), distance(tf.clip_by_value(candidate_corners, 0, 1)))
    has_same_score = candidate_scores == kept_scores[..., None]
    box = tf.argmin(tf.where(has_same_score, distances, tf.float32.max), axis=-1, output_type=tf.int32)

    place = box * tf.shape(scores)[2] + classes + 1
    is_filled = tf.range(tf.shape(classes)[1]) < count[:, None]
    return [tf.where(is_filled, place, 0)]


def _scores_at(scores: Tensor, places: Tensor) -> list[Tensor]:
    """Return the scores at these places, and 0 for an empty slot."""
    flat = tf.reshape(scores, [tf.shape(scores)[0], -1])
    with_leading_zero = tf.pad(flat, [[0, 0], [1, 0]])
    return [tf.gather(with_leading_zero, places, batch_dims=1)]
