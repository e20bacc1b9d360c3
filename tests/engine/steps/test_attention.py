"""Every attention layer against NumPy. Under the z-rule, relevance is input × a gradient with changed factors."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import lrp
from lrp import rules
from tests.support.checks import EXACT, Custom, assert_accounted
from tests.support.releases import newer_keras
from tests.support.tiny import assert_same, chain, dense, noise, randomize

QUERY, VALUE, KEY = (noise(2, length, 4, seed=seed).astype(float) for seed, length in enumerate((3, 5, 5)))
REAL = np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], bool)
PRESETS = ["attnlrp", "cp_lrp"]


def softmax(scores, allowed):
    e = np.exp(scores) * allowed
    return e / e.sum(-1, keepdims=True)


def through_softmax(scores, v, allowed, gradient, preset):
    """For softmax(scores) · v: the output, and the gradients for the scores and for v."""
    p = softmax(scores, allowed)
    share = 0.5 if preset == "attnlrp" else 0
    to_p = share * gradient @ v.mT
    return p @ v, p * (to_p - (p * to_p).sum(-1, keepdims=True)), (1 - share) * p.mT @ gradient


def dot_product(q, k, v, scale, allowed, gradient, preset):
    output, to_scores, to_v = through_softmax(scale * q @ k.mT, v, allowed, gradient, preset)
    return output, scale / 2 * to_scores @ k, scale / 2 * to_scores.mT @ q, to_v


def explained(attend, preset):
    """`attend(query, value, key, mask)` explained with random weights on its output, and those weights."""
    inputs = [keras.Input(x.shape[1:]) for x in (QUERY, VALUE, KEY)] + [keras.Input((5,), dtype="bool")]
    model, weights = randomize(keras.Model(inputs, attend(*inputs))), noise(*QUERY.shape, seed=9)
    return lrp.explain(model, [QUERY, VALUE, KEY, REAL], rules=preset, weights=weights), weights.astype(float)


def assert_relevance(explanation, score, to_query, to_key, to_value):
    assert_same(explanation.score, score.sum((1, 2)))
    expected = [QUERY * to_query, VALUE * to_value, KEY * to_key, np.zeros(REAL.shape)]
    for got, each in zip(explanation.relevance, expected, strict=True):
        assert_same(got, each, 1e-3)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.MultiHeadAttention(4, 3),
        lambda: layers.GroupQueryAttention(3, 4, 2),
        lambda: layers.GroupQueryAttention(3, 4, 1, dropout=0.5),
    ],
    ids=["multi-head", "grouped", "grouped with dropout"],
)
def test_attention_with_heads(make, preset):
    layer = make()
    explanation, weights = explained(
        lambda q, v, k, mask: layer(q, v, k, attention_mask=ops.repeat(mask[:, None], 3, 1)), preset
    )
    named = {"/".join(w.path.split("/")[-2:]): w.numpy().astype(float) for w in layer.weights}
    kernels, biases = (
        [named[f"{part}/{name}"].repeat(4 // named[f"{part}/bias"].shape[0], -2) for part in ("query", "key", "value")]
        for name in ("kernel", "bias")
    )
    (out_kernel, out_bias) = layer.get_weights()[-2:]
    q, k, v = (
        np.einsum("btc,chd->bhtd", x, w) + b[:, None]
        for x, w, b in zip((QUERY, KEY, VALUE), kernels, biases, strict=True)
    )
    gradient = np.einsum("btc,hdc->bhtd", weights, out_kernel)

    heads, *gradients = dot_product(q, k, v, 3**-0.5, REAL[:, None, None], gradient, preset)

    output = np.einsum("bhtd,hdc->btc", heads, out_kernel) + out_bias
    pulled = (np.einsum("bhtd,chd->btc", g, w) for g, w in zip(gradients, kernels, strict=True))
    assert_relevance(explanation, weights * output, *pulled)


def scores_of(q, k):
    return ops.einsum("bqd,bkd->bqk", q, k) / 2


def masked_after_exp(q, v, k, mask):
    e = ops.exp(scores_of(q, k)) * ops.cast(mask, "float32")[:, None]
    return (e / (ops.sum(e, -1, keepdims=True) + 1e-7)) @ v


def added(filler):
    return lambda q, v, k, mask: ops.softmax(scores_of(q, k) + ops.where(mask[:, None], 0.0, filler)) @ v


def summed(q, v, k, mask):
    p = layers.Softmax()(layers.Dot(2)([q / 2, k]), mask=mask[:, None])
    return ops.sum(p[..., None] * v[:, None], 2)


def fused(q, v, k, mask):
    return ops.dot_product_attention(*(x[:, :, None] for x in (q, k, v)), mask=mask[:, None, None])[:, :, 0]


ONE_HEAD = {
    "Attention": lambda q, v, k, mask: layers.Attention(dropout=0.5)([q / 2, v, k], mask=[None, mask]),
    "masked after exp": masked_after_exp,
    "minus infinity": added(-np.inf),
    "minus 10,000": added(-1e4),
    "product and sum": summed,
    "dot_product_attention": fused,
}


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("name", ONE_HEAD)
def test_dot_product_attention(name, preset):
    explanation, weights = explained(ONE_HEAD[name], preset)
    output, *gradients = dot_product(QUERY, KEY, VALUE, 0.5, REAL[:, None], weights, preset)
    assert_relevance(explanation, weights * output, *gradients)


@pytest.mark.parametrize("preset", PRESETS)
def test_additive_attention(preset):
    layer = layers.AdditiveAttention()
    explanation, weights = explained(lambda q, v, k, mask: layer([q, v, k], mask=[None, mask]), preset)
    pairs, scale = QUERY[:, :, None] + KEY[:, None], layer.scale.numpy()
    output, to_scores, to_value = through_softmax(np.tanh(pairs) @ scale, VALUE, REAL[:, None], weights, preset)
    to_pairs = to_scores[..., None] * scale * np.tanh(pairs) / pairs  # tanh hands relevance on unchanged
    assert_relevance(explanation, weights * output, to_pairs.sum(2), to_pairs.sum(1), to_value)


@pytest.mark.parametrize(
    "attend",
    [
        lambda x: layers.MultiHeadAttention(2, 2, attention_axes=(1, 2))(x, x),
        pytest.param(
            lambda x: layers.MultiHeadAttention(2, 2, use_gate=True)(x[:, 0], x[:, 1], return_attention_scores=True)[0],
            marks=newer_keras("has no gate"),
        ),
        lambda x: layers.Attention(True, "concat")([x[:, 0], x[:, 1]], use_causal_mask=True),
        lambda x: (ops.softmax(scores_of(x[:, 0], x[:, 1])) - ops.softmax(scores_of(x[:, 1], x[:, 0])) / 2) @ x[:, 0],
    ],
    ids=["two axes", "gated", "concat", "differential"],
)
def test_other_options_conserve_with_the_weights_held_constant(attend):
    assert_accounted(randomize(chain((2, 3, 4), attend)), noise(2, 2, 3, 4))


@pytest.mark.parametrize("preset", PRESETS)
def test_padding_changes_nothing_in_a_transformer(preset):
    def block(x):
        normal = layers.LayerNormalization()(x)  # attention erases the mask of what it reads, and the sum needs x's
        return layers.GlobalAveragePooling1D()(layers.Add()([x, layers.MultiHeadAttention(2, 2)(normal, normal)]))

    model = randomize(chain((None,), layers.Embedding(5, 4, mask_zero=True), block, layers.Dense(2), dtype="int32"))
    analyzer = lrp.Analyzer(model, preset)
    short, padded = np.array([[1, 4, 2]]), np.array([[1, 4, 2, 0, 0]])
    assert_same(model(padded), model(short))
    assert_same(analyzer.explain(padded).relevance, np.pad(analyzer.explain(short).relevance, [[0, 0], [0, 2]]))


def test_positions_counted_along_a_mask_are_constants():
    ids, mask = keras.Input((3,), dtype="int32"), keras.Input((3,), dtype="int32")
    x = layers.Embedding(5, 2)(ids) + layers.Embedding(4, 2)(ops.cumsum(mask, 1))
    model, x = keras.Model([ids, mask], layers.Flatten()(x)), [np.array([[0, 4, 2]]), np.array([[0, 1, 1]])]
    assert assert_accounted(model, x).bias != 0
    assert not lrp.explain(model, x, rules=EXACT).relevance[1].any()


@pytest.mark.parametrize(("rule", "expected"), [(rules.Uniform(), 0.5), (rules.SignalTakesAll(), 0)], ids=repr)
def test_the_rule_of_a_gated_linear_unit_can_be_chosen(rule, expected):
    model = chain((2,), Custom(lambda x: ops.silu(x[:, :1]) * x[:, 1:]), dense([1]))
    explanation = lrp.explain(model, np.ones((1, 2)), rules=[{lrp.PRODUCT: rule}, rules.Z()])
    assert_same(explanation.relevance / explanation.score, [[expected, 1 - expected]])


def test_centred_values_leave_out_what_the_unmasked_values_have_in_common():
    inputs = [keras.Input(x.shape[1:]) for x in (QUERY, VALUE, KEY)] + [keras.Input((5,), dtype="bool")]
    model = keras.Model(inputs, layers.Attention()(inputs[:3], mask=[None, inputs[3]]))
    analyzer, weights = lrp.Analyzer(model, {lrp.ATTENTION: rules.CentredValues(0.5)}), noise(*QUERY.shape, seed=9)
    explanation = analyzer.explain([QUERY, VALUE, KEY, REAL], weights=weights)

    real = VALUE * REAL[..., None]
    centred = VALUE - 0.5 * abs(VALUE) * real.sum(1, keepdims=True) / abs(real).sum(1, keepdims=True)
    expected = centred * (softmax(QUERY @ KEY.mT, REAL[:, None]).mT @ weights)
    assert_same(explanation.relevance[1], expected, 1e-3)
    ledger = analyzer.audit([QUERY, VALUE, KEY, REAL], weights=weights)
    assert_same(ledger.other, explanation.score - expected.sum((1, 2)), 1e-3)
    with pytest.raises(lrp.Error, match="between 0 and 1"):
        rules.CentredValues(2)
