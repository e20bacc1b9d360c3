"""An activation of a sum that is exactly 0 is a constant, whose relevance counts as a bias."""

import numpy as np
import pytest
import tensorflow as tf

import lrp
from tests.support.checks import Custom
from tests.support.tiny import assert_same, batch, chain

LOWER = np.tril(np.ones((3, 3), "float32"))
STRICTLY_LOWER = np.tril(LOWER, -1)


def by_differences(rates):
    """As Qwen3.5 writes it."""
    total = tf.cumsum(rates, 1)
    return (total[:, :, None] - total[:, None]) * LOWER


def by_running_sums(rates):
    """As Mamba-2 writes it."""
    return tf.cumsum(rates[:, :, None] * STRICTLY_LOWER, 1)


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("between_tokens", [by_differences, by_running_sums])
def test_the_decay_of_a_token_to_itself_is_a_bias(between_tokens):
    def last_state(x):
        decay = tf.exp(between_tokens(x[..., 0])) * LOWER
        return tf.reduce_sum(decay * x[:, None, :, 1], 2)[:, -1:]

    # The values 8, 4 and 6 decay by 1/8, 1/4 and 1, so the terms are 1, 1 and 6. Each gives half to its decay.
    # The first decay shares its half as log 2 to log 4, and the last is the constant exp(0).
    x = batch(np.stack([-np.log([3, 2, 4]), [8, 4, 6]], 1))
    analyzer = lrp.Analyzer(chain((3, 2), Custom(last_state)), "cp_lrp", head="regression")
    assert_same(analyzer.explain(x).relevance[0], [[0, 1 / 2], [1 / 6, 1 / 2], [1 / 3 + 1 / 2, 3]])
    ledger = analyzer.audit(x)
    assert_same(ledger.bias, [3])
    assert all(abs(row.other).max() < 1e-5 for row in ledger)


def test_an_input_of_zero_keeps_its_relevance():
    model = chain((2,), Custom(lambda x: tf.reduce_sum(tf.exp(x), 1, keepdims=True)))
    assert_same(lrp.explain(model, batch([0, 1]), rules="cp_lrp", head="regression").relevance[0], [1, np.e])
