"""`combined_non_max_suppression` copies the scores that it keeps, but does not say from where. We find that out."""

from functools import partial

import tensorflow as tf

from lrp._base.tensors import Tensor
from lrp._engine.graph.graph import Graph, Level, Node, Primitive, Value
from lrp._engine.graph.operations import Operation, Padding
from lrp._engine.graph.run import Run


def follow_detections(graph: Graph, example: Run | None) -> Graph:
    return graph.rewritten(_follow)


def _follow(graph: Graph, node: Node) -> list[Node]:
    if node.op.name != "CombinedNonMaxSuppression" or not node.inputs[1].live:
        return []
    kept = node.outputs[1]
    find = Operation("NonMaxSuppressionPlaces", partial(_places, node.op))
    places = node.beside(find, node.inputs, Value(tf.int32, kept.shape, Level.DISCRETE))
    scores = Node(Padding("Detections", _picked), (node.inputs[1], places.output), (kept,), node.call, node.index)
    return [places, scores]


def _places(suppress: Primitive, boxes: Tensor, scores: Tensor, *settings: Tensor) -> list[Tensor]:
    """For each detection, its place among all scores of its sample, counted from 1. An empty slot has 0."""
    kept_boxes, kept_scores, classes, count = suppress.compute(boxes, scores, *settings)
    classes = tf.cast(classes, tf.int32)
    # The axes are samples, detections and boxes.
    candidates = tf.gather(tf.transpose(scores, [0, 2, 1]), classes, batch_dims=1)
    by_class = tf.transpose(boxes, [0, 2, 1, 3])
    corners = tf.gather(by_class, tf.minimum(classes, tf.shape(by_class)[1] - 1), batch_dims=1)

    def distance(corners: Tensor) -> Tensor:
        return tf.reduce_sum(abs(corners - kept_boxes[:, :, None]), -1)

    # Of boxes with the same score, it is the one with the same corners, which may have been clipped.
    distances = tf.minimum(distance(corners), distance(tf.clip_by_value(corners, 0, 1)))
    box = tf.argmin(tf.where(candidates == kept_scores[..., None], distances, tf.float32.max), -1, tf.int32)
    is_filled = tf.range(tf.shape(classes)[1]) < count[:, None]
    return [tf.where(is_filled, box * tf.shape(scores)[2] + classes + 1, 0)]


def _picked(scores: Tensor, places: Tensor) -> list[Tensor]:
    flat = tf.reshape(scores, [tf.shape(scores)[0], -1])
    return [tf.gather(tf.pad(flat, [[0, 0], [1, 0]]), places, batch_dims=1)]
