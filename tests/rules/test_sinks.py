"""`DampSinks`, against values worked out on paper."""

from unittest import mock

import keras
import numpy as np
import pytest
from keras import layers, ops

import lrp
from lrp._explain.compiled import Compiled
from lrp.rules import DampSinks, Z
from tests.support.tiny import assert_same, batch, chain, noise, randomize

FLAT, SINK = [2, -2] * 4, [0] * 7 + [90]  # mean|x| / max|x| is 1 and 1/8
KEPT = np.array([[1], [(2 * (1 / 8) / (17 / 24)) ** 2], [1]])  # of FLAT, SINK, FLAT
DAMPED = {lrp.NORM: DampSinks()}


@pytest.mark.parametrize("norm", [layers.LayerNormalization, layers.RMSNormalization])
def test_a_sink_is_damped_and_every_other_token_keeps_its_relevance(norm):
    model, x = randomize(chain((3, 8), norm())), batch([FLAT, SINK, FLAT], [SINK, SINK, SINK])
    analyzer, weights = lrp.Analyzer(model, DAMPED), noise(3, 8)
    start = model(x).numpy() * weights
    kept = np.stack([KEPT, np.ones((3, 1))])  # where all are alike, none is a sink

    assert_same(analyzer.explain(x, weights=weights).relevance, kept * start)
    assert_same(analyzer.audit(x, weights=weights).other, ((1 - kept) * start).sum((1, 2)), 1e-3)


def test_padding_gets_nothing_and_hides_no_sink():
    model = randomize(chain((3, 8), layers.ZeroPadding1D(2), layers.LayerNormalization()))
    x, weights = batch([FLAT, SINK, FLAT]), noise(7, 8)
    expected = KEPT * (model(x).numpy() * weights)[:, 2:5]
    assert_same(lrp.explain(model, x, rules=DAMPED, weights=weights).relevance, expected)


class TokensFirst(keras.Layer):
    def call(self, x):
        return ops.transpose(ops.rms_normalization(ops.transpose(x, (1, 0, 2)), axis=-1), (1, 0, 2))


@pytest.mark.parametrize("size", [None, 2])
def test_samples_are_kept_apart_where_the_tokens_come_first(size):
    model = keras.Sequential([keras.Input((3, 8), size), TokensFirst()])
    x, weights = batch([FLAT, SINK, FLAT], [SINK, SINK, SINK]), noise(3, 8)
    expected = np.stack([KEPT, np.ones((3, 1))]) * model(x).numpy() * weights
    assert_same(lrp.explain(model, x, rules=DAMPED, weights=weights).relevance, expected)


def test_a_branch_that_moves_the_samples_does_not_cost_the_norms_their_batch():
    def block(x):
        return x + layers.Lambda(lambda x: ops.stack([x, x * 2])[1])(layers.LayerNormalization()(x))

    analyzer, x = lrp.Analyzer(randomize(chain((3, 8), block, block, layers.Flatten())), DAMPED), noise(4, 3, 8) ** 5
    with mock.patch.object(Compiled, "__call__", autospec=True, side_effect=Compiled.__call__) as batches:
        together = analyzer.explain(x, 0).relevance
    assert batches.call_count == 1
    assert_same(together, analyzer.explain(x, 0, batch_size=1).relevance)


@pytest.mark.parametrize(
    "norm",
    [
        lambda: layers.LayerNormalization(1),
        lambda: layers.UnitNormalization(1),
        lambda: layers.GroupNormalization(2),
        layers.BatchNormalization,
    ],
    ids=["over positions", "uncentred", "group", "batch"],
)
def test_norms_that_are_not_of_tokens_keep_the_z_rule(norm):
    assert list(lrp.Analyzer(chain((3, 8), layers.ReLU(), norm()), DAMPED).plan().rules.values()) == [Z()]


def test_a_threshold_that_would_damp_usual_tokens_is_refused():
    with pytest.raises(lrp.Error, match="at least 1"):
        DampSinks(0.5)
