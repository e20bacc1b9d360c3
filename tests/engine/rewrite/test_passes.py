"""Each pass alone: what it makes of a graph, that the numbers stay, and that the old graph is untouched."""

import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

from lrp._engine import rewrite as passes
from lrp._engine.graph.run import Run
from tests.support.checks import Custom
from tests.support.graphs import names, traced
from tests.support.tiny import assert_same, chain, randomize


def listed(x):
    return tf.transpose(tf.TensorArray("float32", 2).write(1, x[:, 0]).write(0, x[:, 1]).stack())


def crossed(x):
    ids = tf.cast(3 * x, "int64")
    return tf.cast(tf.sparse.to_dense(tf.sparse.cross_hashed([ids[:, :1], ids[:, 1:2]], 99)), "float32")


def batch_norm(x, mean, variance):
    return (x - mean) / tf.sqrt(variance + 1e-3)


def rewritten(each, model):
    graph, example = traced(model)
    before, x = dict(graph.producers), example[graph.inputs[0]]
    new = each(graph, example)
    assert graph.producers == before
    return new, Run.on(new, [x])[new.output], example[graph.output]


# For each pass, a model and the primitive that must then make its output, or the last ones.
CASES = {
    passes.stack_lists: (lambda: listed, ["Pack", "Transpose"]),
    passes.fuse_crossings: (lambda: crossed, ["Crossing", "Cast"]),
    passes.fuse_fourier_transforms: (lambda: lambda x: tf.math.imag(tf.signal.rfft(x)), ["Fourier"]),
    passes.recognise_softmaxes: (lambda: lambda x: tf.exp(x) / tf.reduce_sum(tf.exp(x), 1, True), ["Softmax"]),
    passes.recognise_batch_norms: (lambda: chain((3,), Custom(batch_norm, [1.0, 2, 3], [2.0, 3, 4])), ["BatchNorm"]),
    passes.recognise_norms: (lambda: lambda x: x / tf.norm(x, axis=1, keepdims=True), ["Norm"]),
    passes.fold_constants: (
        lambda: randomize(chain((3,), layers.Dense(2), layers.BatchNormalization())),
        ["LinearLayer"],
    ),
}


def test_every_pass_has_a_case():
    with_tests_of_their_own = {
        passes.strip_head,
        passes.follow_detections,
        passes.spell_out_sparse_sums,
    }
    assert {*CASES, *with_tests_of_their_own} == set(passes.PASSES)


@pytest.mark.parametrize("each", CASES, ids=lambda each: each.__name__)
def test_a_pass_changes_the_form_and_keeps_the_numbers(each):
    make, last = CASES[each]
    graph, got, expected = rewritten(each, make())
    assert names(graph)[-len(last) :] == last != names(traced(make())[0])[-len(last) :]
    assert_same(got, expected)


@pytest.mark.parametrize("each", passes.PASSES, ids=lambda each: each.__name__)
def test_a_pass_leaves_other_graphs_alone(each):
    graph, example = traced(lambda x: tf.tanh(x) * x[:, ::-1] + 1)
    assert each(graph, example) is graph


@pytest.mark.parametrize(("head", "function"), [(ops.softmax, "softmax"), (lambda z: 1 / (1 + tf.exp(-z)), "sigmoid")])
def test_stripping_the_head_moves_the_logits_as_it_moved_the_probabilities(head, function):
    graph, logits, probabilities = rewritten(passes.strip_head, lambda x: tf.reverse(head(tf.sin(x)), [1]))
    assert (names(graph), graph.head.function, graph.head.class_axis) == (["Sin", "ReverseV2"], function, 1)
    assert f"before the {function}" in graph.head.role.reason
    np.testing.assert_allclose(head(logits), probabilities, rtol=1e-5)
