"""What a gradient misses goes only to the cells that can have caused it."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import lrp
from tests.support.checks import Custom, called
from tests.support.tiny import assert_same, chain, noise, totals

TOKENS = 5
ROUTER = noise(3, 4, seed=3)
EXPERTS = noise(4, 3, 3, seed=4)
X = noise(3, TOKENS, 3)
BASELINE = noise(3, TOKENS, 3, seed=1)


def experts(x):
    """The output of each of four experts for each token."""
    return tf.einsum("btd,edh->bteh", x, EXPERTS)


def route_by_one_hot(x):
    """As keras-hub's mixtures do, with the tokens of all samples in one list."""
    scores, chosen = tf.math.top_k(tf.reshape(x, [-1, 3]) @ ROUTER, 2)
    weights = tf.reduce_sum(tf.one_hot(chosen, 4) * tf.nn.softmax(scores)[..., None], 1)
    return tf.reduce_sum(tf.reshape(weights, [-1, TOKENS, 4, 1]) * experts(x), 2)


def route_by_gather(x):
    return tf.gather(experts(x), tf.argmax(x @ ROUTER, -1), batch_dims=2)


def route_by_gather_nd(x):
    return tf.gather_nd(experts(x), tf.argmin(x @ ROUTER, -1)[..., None], batch_dims=2)


def slots_of_best(x):
    """Each token's best expert, as a place in a list of all experts of all tokens."""
    best = tf.argmax(tf.reshape(x, [-1, 3]) @ ROUTER, -1, output_type=tf.int32)
    return best + 4 * tf.range(tf.size(best))


def from_slots(slots):
    return tf.einsum("bted,edh->bth", tf.reshape(slots, [-1, TOKENS, 4, 3]), EXPERTS)


def route_by_scatter(x):
    slots = slots_of_best(x)
    return from_slots(tf.scatter_nd(slots[:, None], tf.reshape(x, [-1, 3]), [4 * tf.size(slots), 3]))


def route_by_update(x):
    slots = slots_of_best(x)
    return from_slots(
        tf.tensor_scatter_nd_update(tf.ones([4 * tf.size(slots), 3]), slots[:, None], tf.reshape(x, [-1, 3]))
    )


def route_by_segments(reduce):
    def route(x):
        slots = slots_of_best(x)
        filled = reduce(tf.reshape(x, [-1, 3]), slots, 4 * tf.size(slots))
        return from_slots(tf.maximum(filled, -9.0))  # the maximum of an empty segment is the lowest float

    return route


def route_by_sparse_product(x):
    slots = tf.cast(slots_of_best(x), tf.int64)
    tokens = tf.size(slots, tf.int64)
    edges = tf.SparseTensor(tf.stack([slots // 4, slots], 1), tf.reshape(x[..., 0], [-1]), [tokens, 4 * tokens])
    return tf.reshape(tf.sparse.sparse_dense_matmul(edges, tf.reshape(experts(x), [-1, 3])), tf.shape(x))


def route_by_sparse_segments(x):
    slots = slots_of_best(x)
    return tf.reshape(tf.sparse.segment_sum(tf.reshape(experts(x), [-1, 3]), slots, slots // 4), tf.shape(x))


def gate_by_weighted_counts(x):
    rows = tf.reshape(x, [-1, 3])
    counts = tf.raw_ops.DenseBincount(input=tf.cast(rows > 0, tf.int32), size=3, weights=rows)
    return x * tf.sigmoid(tf.reshape(counts, tf.shape(x)))


# Each treats every token by itself.
TOKEN_BY_TOKEN = {
    "gather": route_by_gather,
    "gather_nd": route_by_gather_nd,
    "scatter": route_by_scatter,
    "update": route_by_update,
    "segment sum": route_by_segments(tf.math.unsorted_segment_sum),
    "segment maximum": route_by_segments(tf.math.unsorted_segment_max),
    "segment product": route_by_segments(tf.math.unsorted_segment_prod),
    "sparse product": route_by_sparse_product,
    "sparse segments": route_by_sparse_segments,
    "weighted counts": gate_by_weighted_counts,
    "sort": tf.sort,
    "length": lambda x: x / tf.math.reduce_euclidean_norm(x, -1, keepdims=True),
    "running product": lambda x: tf.math.cumprod(x, -1),
    "any": lambda x: x * tf.cast(tf.reduce_any(x > 1, -1, keepdims=True), "float32"),
}


def against_baseline(model, weights, **options):
    analyzer = lrp.Analyzer(model, head="regression", **options)
    return analyzer.explain(X, weights=weights, baseline=BASELINE).relevance


def assert_each_token_gets_its_own_change(function):
    model = chain((TOKENS, 3), keras.layers.Lambda(function, output_shape=(TOKENS, 3)))
    weights = noise(*X.shape, seed=2)
    weights[:, 3:] = 0
    relevance = against_baseline(model, weights)
    assert_same(relevance.sum(2), (weights * (called(model, X) - called(model, BASELINE))).sum(2))
    assert not relevance[:, 3:].any()


def test_a_change_of_experts_stays_with_its_token():
    assert_each_token_gets_its_own_change(route_by_one_hot)


@pytest.mark.thorough
@pytest.mark.parametrize("name", TOKEN_BY_TOKEN)
def test_no_step_moves_relevance_to_another_token(name):
    assert_each_token_gets_its_own_change(TOKEN_BY_TOKEN[name])


# Each comes with the tokens that can affect the third.
REGISTERED = {
    "smooth and causal": (lambda x: tf.sin(3 * tf.cumsum(x, 1)), [0, 1, 2]),
    "causal steps": (lambda x: tf.floor(3 * tf.cumsum(x, 1)), [0, 1, 2]),
    "steps token by token": (lambda x: tf.floor(9 * x), [2]),
    "a step beside a slope": (lambda x: x + tf.floor(9 * tf.roll(x, 1, 1)), [1, 2]),
}


def assert_only_causes_count(name, **options):
    function, causes = REGISTERED[name]
    layer = Custom(function)
    lrp.register(layer, lambda layer, x, y, relevance: relevance)
    model = chain((TOKENS, 3), layer)
    weights = np.zeros_like(X)
    weights[:, 2] = [1, 2, 3]
    relevance = against_baseline(model, weights, **options)
    assert_same(totals(relevance), totals(weights * (called(model, X) - called(model, BASELINE))))
    assert relevance[:, causes].any(2).all()
    assert not np.delete(relevance, causes, 1).any()


@pytest.mark.thorough
@pytest.mark.parametrize("name", REGISTERED)
def test_a_registered_layer_gives_nothing_to_tokens_that_cannot_matter(name):
    assert_only_causes_count(name)


@pytest.mark.slow
def test_xla_finds_the_same_causes():
    assert_only_causes_count("causal steps", jit_compile=True)
    model = chain((TOKENS, 3), Custom(route_by_one_hot), Custom(route_by_gather))
    weights = noise(*X.shape, seed=2)
    assert_same(against_baseline(model, weights, jit_compile=True), against_baseline(model, weights))


def test_integers_that_are_resized_get_what_floats_would():
    layer = Custom(lambda x: tf.image.resize(x, (3, 3)))
    x, baseline = np.random.default_rng(0).integers(0, 256, (2, 2, 4, 4, 1))
    maps = []
    for dtype in ("uint8", "float32"):
        model = chain((4, 4, 1), layer, dtype=dtype)
        weights = noise(2, *model.output_shape[1:])
        options = {"weights": weights, "baseline": baseline.astype(dtype), "head": "regression"}
        maps.append(lrp.explain(model, x.astype(dtype), **options).relevance)
    assert_same(*maps)
