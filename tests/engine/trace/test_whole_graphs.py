"""Networks on one whole graph are refused as a batch of nodes, and explained as the one sample that they are."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import lrp
from lrp import rules
from tests.support.checks import Subclassed
from tests.support.tiny import assert_same, batch, chain, dense, noise, relevance

NODES = batch([1, 2], [2, 1], [0, 3], [1, 1])
ADJACENCY = batch([1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 1, 1], [0, 0, 1, 1])
EDGES = np.argwhere(ADJACENCY)  # from the second node of each to the first
# Node 1 adds up nodes 0 to 2, and the head weighs their features by 1 and 2.
OF_NODE_1 = [[[1, 4], [2, 2], [0, 6], [0, 0]]]


def messages(nodes, edges):
    return tf.gather(nodes, edges[:, 1])


def sparse(edges, weights=None):
    return tf.SparseTensor(edges, tf.ones(tf.shape(edges)[0]) if weights is None else weights, [4, 4])


SUMS = {
    "unsorted": lambda nodes, edges: ops.segment_sum(messages(nodes, edges), edges[:, 0], ops.shape(nodes)[0]),
    "sorted": lambda nodes, edges: tf.math.segment_sum(messages(nodes, edges), edges[:, 0]),
    "mean": lambda nodes, edges: 3 * tf.math.segment_mean(messages(nodes, edges), edges[:, 0]),
    "unsorted mean": lambda nodes, edges: 3 * tf.math.unsorted_segment_mean(messages(nodes, edges), edges[:, 0], 4),
    "sparse segments": lambda nodes, edges: tf.sparse.segment_sum(nodes, edges[:, 1], edges[:, 0]),
    "sparse matrix": lambda nodes, edges: tf.sparse.sparse_dense_matmul(sparse(edges), nodes),
    "scatter": lambda nodes, edges: tf.tensor_scatter_nd_add(
        tf.zeros_like(nodes), edges[:, :1], messages(nodes, edges)
    ),
}


def as_one_sample(model):
    """As the refusal and the manual say."""
    return Subclassed(lambda x, model: model(keras.tree.map_structure(lambda a: a[0], x))[None], model)


def network(add_up):
    return Subclassed(lambda x, head: head(add_up(*x)), dense([1, 2]))


@pytest.mark.parametrize(
    "form", [pytest.param(form, marks=[pytest.mark.thorough] * (form != "unsorted")) for form in SUMS]
)
def test_a_graph_is_explained_as_one_sample(form):
    model = network(SUMS[form])
    with pytest.raises(lrp.Error, match="different numbers of rows.* one graph"):
        lrp.explain(model, [NODES, EDGES])
    analyzer, x = lrp.Analyzer(as_one_sample(model)), [NODES[None], EDGES[None]]
    assert_same(analyzer.explain(x, position=1).relevance[0], OF_NODE_1)
    assert_same(analyzer.explain(x, position=1, baseline=0).relevance[0], OF_NODE_1)


@pytest.mark.thorough
def test_the_weights_of_a_sparse_matrix_share_with_the_nodes():
    def add_up(nodes, edges, weights):
        return tf.sparse.sparse_dense_matmul(sparse(edges, weights), tf.transpose(nodes), True, True)

    edges, weights = np.array([[0, 1], [2, 1], [1, 3]]), batch(2, 3, 4)
    got = relevance(as_one_sample(network(add_up)), [NODES[None], edges[None], weights[None]], position=1)
    assert_same(got[0], [[[1, 4], [0, 0], [0, 9], [0, 0]]])
    assert_same(got[2], [[5, 9, 0]])


LAST_TWO = batch([1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0.5, 0.5])
STORED = {
    "dense": lambda nodes: ops.matmul(ADJACENCY, nodes),
    "one edge": lambda nodes: ops.matmul(LAST_TWO, nodes),
    "einsum": lambda nodes: ops.einsum("ij,jf->if", ADJACENCY, nodes),
    "sparse": lambda nodes: tf.sparse.sparse_dense_matmul(tf.sparse.from_dense(ADJACENCY), nodes),
    "edges": lambda nodes: SUMS["unsorted"](nodes, EDGES),
    "pooled": lambda nodes: ops.sum(nodes, 0, keepdims=True),
}


@pytest.mark.thorough
@pytest.mark.parametrize("form", STORED)
def test_nodes_are_not_taken_for_samples(form):
    model = Subclassed(lambda nodes, head: head(STORED[form](nodes)), dense([1, 2]))
    with pytest.raises(lrp.UnsupportedError, match="(?s)mixes .* one graph"):
        lrp.explain(model, NODES)
    got = lrp.explain(as_one_sample(model), NODES[None], position=0)
    assert_same(got.score, model(NODES)[0])
    assert_same(got.relevance.sum(), got.score[0])


@pytest.mark.thorough
def test_an_adjacency_among_the_inputs_is_no_batch():
    model = network(lambda nodes, adjacency: ops.matmul(adjacency, nodes))
    with pytest.raises(lrp.UnsupportedError, match="(?s)mixes .* one graph"):
        lrp.explain(model, [NODES, ADJACENCY])
    x = [NODES[None], ADJACENCY[None]]
    assert_same(lrp.explain(as_one_sample(model), x, position=1, masks=["1"]).relevance[0], OF_NODE_1)


@pytest.mark.thorough
def test_nodes_that_are_pooled_by_the_number_of_their_graph_are_no_batch():
    with pytest.raises(lrp.UnsupportedError, match="(?s)mixes .* one graph"):
        lrp.explain(network(tf.math.segment_sum), [NODES, np.array([0, 0, 1, 1])])


def test_a_model_that_needs_a_sparse_input_is_told_so():
    model = network(lambda nodes, adjacency: tf.sparse.sparse_dense_matmul(adjacency, nodes))
    with pytest.raises(lrp.Error, match="needs a sparse tensor"):
        lrp.explain(model, [NODES, tf.sparse.from_dense(ADJACENCY)])


def test_a_batch_size_in_the_code_of_a_model_is_found():
    model, x = Subclassed(lambda x, head: head(ops.reshape(x, (5, 2))), dense([1, 2])), noise(5, 1, 2)
    assert_same(relevance(model, x), x * [1, 2])


PICKS = {
    "one node": (lambda table, ids: ops.take(table, ids, axis=0), [0, 2]),
    "one-hot": (lambda table, ids: ops.matmul(ops.one_hot(ids, 4), table), [0, 2]),
    "a link": (lambda table, ids: ops.prod(ops.take(table, ids, axis=0), 1), [[0, 2]]),
}


@pytest.mark.parametrize("form", PICKS)
def test_ids_into_a_stored_graph_are_refused(form):
    pick, ids = PICKS[form]

    def classify(ids, encode, head):
        return head(pick(SUMS["unsorted"](encode(tf.constant(NODES)), EDGES), ids))

    model = Subclassed(classify, dense(np.eye(2), name="encode"), dense([1, 2]))
    with pytest.raises(lrp.UnsupportedError, match="stored values in 'encode'"):
        lrp.explain(model, np.array(ids))


def test_a_factorised_embedding_is_no_graph():
    def classify(ids, widen):
        return ops.sum(ops.take(widen(tf.constant(NODES)), ids, axis=0), 1)

    assert_same(relevance(Subclassed(classify, dense([1, 2])), np.array([[0, 2]])), [[5, 6]])


def by_edges(scores, shift, spread):
    e = tf.exp(scores - shift(scores))
    return e / spread(tf.math.unsorted_segment_sum(e, EDGES[:, 0], 4))


def largest(scores):
    return tf.gather(tf.stop_gradient(tf.math.segment_max(scores, EDGES[:, 0])), EDGES[:, 0])


SOFTMAXES = {
    "repeated": (lambda scores: 0.0, lambda sums: tf.repeat(sums, tf.math.bincount(EDGES[:, 0].astype("int32")))),
    "guarded": (largest, lambda sums: tf.gather(sums, EDGES[:, 0]) + 1e-9),
}


@pytest.mark.thorough
@pytest.mark.parametrize("preset", ["attnlrp", "cp_lrp"])
@pytest.mark.parametrize("form", SOFTMAXES)
def test_attention_along_edges_has_the_map_of_a_masked_softmax(form, preset):
    parts = dense(noise(2, 2)), dense(noise(2, 1, seed=1)), dense(noise(2, 1, seed=2)), dense([1, 2])

    def listed(nodes, project, query, key, head):
        h = project(nodes)
        scores = ops.leaky_relu(tf.gather(query(h), EDGES[:, 0]) + tf.gather(key(h), EDGES[:, 1]))[:, 0]
        weights = by_edges(scores, *SOFTMAXES[form])
        return head(tf.math.unsorted_segment_sum(messages(h, EDGES) * weights[:, None], EDGES[:, 0], 4))

    def masked(nodes, project, query, key, head):
        h = project(nodes)
        scores = ops.leaky_relu(query(h) + ops.swapaxes(key(h), 1, 2))
        return head(ops.matmul(layers.Softmax()(ops.where(ADJACENCY > 0, scores, -1e9)), h))

    dense_model = chain((4, 2), lambda nodes: masked(nodes, *parts))
    got, expected = (
        lrp.explain(model, NODES[None], position=1, rules=[preset, rules.Z()])
        for model in (as_one_sample(Subclassed(listed, *parts)), dense_model)
    )
    assert_same(got.score, expected.score)
    assert_same(got.relevance, expected.relevance)
