"""Constants, sparse data, products, pickles and other threads are no reason for a refusal."""

import gc
import pickle
import threading
from dataclasses import dataclass

import keras
import numpy as np
import pytest
import scipy.sparse
import tensorflow as tf
from keras import layers, ops

import lrp
from tests.support.checks import Custom
from tests.support.tiny import assert_same, batch, chain, dense, relevance

CONSTANTS = {
    "slice by slice": lambda w: ops.slice_update(ops.zeros((1, 4)), (0, 1), ops.ones((1, 2))),
    "in a loop": lambda w: tf.while_loop(lambda i, _: i < 2, lambda i, a: (i + 1, a + w / 2), (0, tf.zeros(4)))[1],
    "by a Fourier transform": lambda w: tf.signal.irfft(tf.signal.rfft(w)),
    "from a fixed seed": lambda w: w + 0 * tf.random.stateless_normal([4], [1, 2]),
}


@pytest.mark.parametrize("name", CONSTANTS)
def test_a_constant_needs_no_rule_however_it_is_made(name):
    model = chain((4,), Custom(lambda x, w: x * CONSTANTS[name](w), [0.0, 1, 1, 0]), dense([1, 2, 3, 4]))
    assert_same(relevance(model, batch([1, 2, -1, 5])), [[0, 4, -3, 0]])


@pytest.mark.thorough
def test_a_loop_still_runs_after_the_garbage_has_been_collected():
    model = chain((4,), Custom(lambda x, w: x * CONSTANTS["in a loop"](w), [0.0, 1, 1, 0]), dense([1, 2, 3, 4]))
    analyzer = lrp.Analyzer(model, lrp.rules.Z())
    for _ in range(4):  # the later calls are compiled
        assert_same(analyzer.explain(batch([1, 2, -1, 5])).relevance, [[0, 4, -3, 0]])
        gc.collect()


def test_a_loop_that_draws_numbers_is_no_constant():
    def noisy(x):
        return x * tf.while_loop(lambda i, _: i < 2, lambda i, a: (i + 1, a + tf.random.normal([])), (0, 0.0))[1]

    with pytest.raises(lrp.UnsupportedError, match="control flow"):
        lrp.explain(chain((2,), Custom(noisy)), batch([1, 2]))


@pytest.mark.parametrize("sparse", [scipy.sparse.csr_matrix, scipy.sparse.coo_array, tf.sparse.from_dense])
def test_a_sparse_batch_is_explained_like_its_array(sparse):
    x = keras.Input((3,), sparse=True)
    got = relevance(keras.Model(x, dense([2, -1, 3])(x)), sparse(batch([1, 0, 2], [0, 4, 0])))
    assert_same(got, [[2, 0, 6], [0, -4, 0]])


@pytest.mark.parametrize("rule", [lrp.rules.Z(), lrp.rules.Gamma()], ids=repr)
def test_a_sparse_constant_is_a_dense_step(rule):
    kernel = batch([1, 0, 0], [2, 1, -1], [0, 0, 1])
    edges, x = tf.sparse.from_dense(kernel), batch([1, 2, 3], [4, -1, 2])
    model = chain((3,), Custom(lambda x: tf.sparse.sparse_dense_matmul(x, edges)), dense([1, 2, 3]))
    assert_same(relevance(model, x, rule), relevance(chain((3,), dense(kernel), dense([1, 2, 3])), x, rule))


def test_an_input_beside_others_may_be_empty():
    a, b = keras.Input((2,)), keras.Input((None,))
    model = keras.Model([a, b], dense([1, 2])(a) + ops.sum(b, 1, keepdims=True))
    got = relevance(model, [np.ones((2, 2)), np.ones((2, 0))])
    assert (got[0].tolist(), got[1].shape) == ([[1, 2]] * 2, (2, 0))


def test_an_explanation_that_the_first_release_pickled_still_opens():
    assert pickle.loads(b"clrp._explanation\nExplanation\n.") is lrp.Explanation
    assert pickle.loads(b"clrp.rules._linear\nGamma\n.") is lrp.rules.Gamma


def test_factors_share_their_product_equally():
    x = batch([2, 3, 0.5], [2, -3, 5], [2, 0, 3])
    assert_same(relevance(chain((3,), lambda x: ops.prod(x, 1, keepdims=True)), x), [[1] * 3, [-10] * 3, [0] * 3])
    running = chain((3,), lambda x: ops.cumprod(x, 1), dense([1, 1, 0]))
    assert_same(relevance(running, x), [[5, 3, 0], [-1, -3, 0], [2, 0, 0]])


@pytest.mark.parametrize("preset", ["auto", "epsilon_gamma_box"])
def test_an_analyzer_and_its_plan_pickle(preset):
    analyzer = lrp.Analyzer(chain((2,), layers.Dense(3, "sigmoid"), layers.Dense(1)), preset, head="binary")
    expected, plan = analyzer.explain(batch([3, 1]), 0), analyzer.plan()
    assert_same(pickle.loads(pickle.dumps(analyzer)).explain(batch([3, 1]), 0).relevance, expected.relevance)
    copy = pickle.loads(pickle.dumps(plan))
    assert (copy.rules, str(copy), copy.to_json()) == (plan.rules, str(plan), plan.to_json())


def test_weights_that_change_during_every_check_cause_no_refusal():
    last = dense([1, -2])

    def train_meanwhile(x):
        if tf.executing_eagerly():
            trainer = threading.Thread(target=lambda: last.kernel.assign_add([[1], [1]]))
            trainer.start()
            trainer.join()
        return 2 * x

    explanation = lrp.explain(chain((2,), Custom(train_meanwhile), last), batch([3, 1]))
    assert last.kernel[0, 0] > 1
    assert_same(explanation.relevance, [[6, 2]] * last.kernel.numpy().T)


def test_no_other_librarys_exception_comes_unexplained():
    @dataclass(frozen=True)
    class Broken(lrp.rules.Rule):
        def propagate(self, step, relevance):
            return tf.matmul(step.x, step.x[:, :1], transpose_b=True)

    model = chain((2,), dense([1, 2], name="last"))
    with pytest.raises(lrp.Error, match="step 'last' with .*Broken.* ValueError"):
        lrp.explain(model, np.ones((1, 2)), rules=Broken())
    with pytest.raises(lrp.Error, match="selector .* AttributeError"):
        lrp.explain(model, np.ones((1, 2)), rules={lambda step: step.size > 1: lrp.rules.Z()})
