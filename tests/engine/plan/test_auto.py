"""What the default chooses for each kind of model. Its scores are a matter for the benchmark."""

from functools import partial

import keras
import numpy as np
import pytest
from keras import layers, ops

import lrp
from lrp._engine.plan import auto
from lrp.rules import (
    AttnLRP,
    BlendStride,
    CentredValues,
    DampSinks,
    Epsilon,
    Flat,
    FromBackground,
    FromLevel,
    Gamma,
    Margin,
    Secant,
    ShareStride,
    SignedZPlus,
    ValueOnly,
    WinnerTakesAll,
    Z,
)
from tests.support.tiny import assert_conserved, assert_same, batch, chain, dense, noise, randomize, relevance


def chosen(model, kind):
    return [step.rule for step in lrp.Analyzer(model).plan() if step.kind is kind]


def stack(rank, names="abcd"):
    convolutions = [getattr(layers, f"Conv{rank}D")(2, 2, activation="relu", name=name) for name in names]
    return chain((*[6] * rank, 1), *convolutions, layers.Flatten(), layers.Dense(3, "softmax"))


class ClassToken(keras.Layer):
    def call(self, x):
        return ops.concatenate([ops.ones((ops.shape(x)[0], 1, 2)), x], 1)


def attention(x):
    return x + layers.MultiHeadAttention(1, 2)(x, x)


@pytest.mark.parametrize(("rank", "first"), [(1, FromLevel()), (2, FromBackground()), (3, FromBackground())])
def test_gamma_falls_with_depth_and_the_first_step_depends_on_what_it_reads(rank, first):
    assert chosen(stack(rank), lrp.CONV) == [first, Gamma(0.5), Gamma(0.25), Gamma(0.1)]
    assert chosen(stack(rank), lrp.DENSE) == [Z()]


def test_a_forecaster_adds_up_what_speaks_for_and_against():
    model = chain((6, 1), layers.Conv1D(2, 2, activation="relu"), layers.Conv1D(2, 2), layers.Flatten(), dense([1] * 8))
    assert chosen(model, lrp.CONV) == [Z(), Z()]


def test_a_deep_model_of_pictures_is_not_run_twice_and_shares_its_margin():
    def deep(activation):
        body = [layers.Conv2D(2, 1, activation=activation) for _ in range(14)]
        return chain((5, 5, 1), layers.Conv2D(2, 3, 2), *body, layers.Flatten(), layers.Dense(3, "softmax"))

    model = deep("relu")
    assert chosen(model, lrp.CONV)[0] == BlendStride(FromBackground(test=False))
    assert chosen(model, lrp.DENSE) == [Margin()]
    assert chosen(deep("sigmoid"), lrp.CONV)[0] == BlendStride(FromBackground())


def test_names_make_no_difference():
    model, renamed = randomize(stack(2)), stack(2, ["head", "shortcut", "attention", "stem"])
    renamed.set_weights(model.get_weights())
    x = noise(2, 6, 6, 1)
    assert_same(lrp.explain(renamed, x).relevance, lrp.explain(model, x).relevance)


def test_only_hidden_steps_that_skip_positions_are_shared():
    model = chain(
        (200, 1),
        layers.Conv1D(2, 1, 2),
        layers.MaxPooling1D(3, 2),
        layers.Conv1D(2, 3, 2),
        layers.MaxPooling1D(1, 2),
        layers.Conv1D(2, 2, 2),
        layers.Conv1D(2, 1, 2, activation="relu"),
        layers.Flatten(),
        layers.Dense(2, "softmax"),
    )
    assert chosen(model, lrp.CONV) == [FromLevel(), Gamma(0.5), Gamma(0.25), ShareStride(Gamma(0.1))]
    assert chosen(model, lrp.MAX_POOL) == [WinnerTakesAll(), ShareStride(Z())]


@pytest.mark.parametrize(
    ("size", "strides", "overlaps", "rule"),
    [
        ((2, 2), (2, 2), False, WinnerTakesAll()),
        ((3, 2), (2, 2), True, BlendStride(SignedZPlus())),
        ((2, 3), (2, 2), True, BlendStride(SignedZPlus())),
        ((3, 2), (2, 3), True, ShareStride(Z())),  # that it skips positions counts for more
        ((2, 3), (3, 2), True, ShareStride(Z())),
    ],
    ids=str,
)
def test_a_pools_windows_may_overlap_along_either_axis(size, strides, overlaps, rule):
    model = chain((9, 9, 1), layers.Conv2D(1, 1), layers.MaxPooling2D(size, strides), layers.Flatten())
    (pool,) = [step for step in lrp.Analyzer(model).plan() if step.kind is lrp.MAX_POOL]
    assert auto._pools_with_overlap(pool) == overlaps
    assert pool.rule == rule


def test_a_strided_shortcut_prints_no_grid():
    """With equal weights and a flat picture, no pixel has a claim to more than its neighbours."""

    def convolution(size, stride):
        return layers.Conv2D(1, size, stride, kernel_initializer="ones", use_bias=False)

    def block(x):
        return convolution(2, 2)(x) + convolution(1, 2)(x)

    model = chain((4, 4, 1), convolution(1, 1), block, layers.GlobalAveragePooling2D())
    x, first = np.ones((1, 4, 4, 1)), {lrp.FIRST: Z()}
    assert_same(lrp.explain(model, x, rules=[first, "auto"]).relevance, x * 5 / 16)
    assert_same(lrp.explain(model, x, rules="epsilon_plus").relevance[0, :2, :2, 0], [[2 / 4, 1 / 4], [1 / 4, 1 / 4]])


@pytest.mark.thorough
def test_overlapping_windows_with_a_stride_print_no_pattern():
    """Windows of 3 with a stride of 2 read every other cell twice."""
    ones = {"kernel_initializer": "ones", "use_bias": False, "activation": "relu"}
    stem = layers.Conv2D(1, 3, 2, **ones), layers.MaxPooling2D(3, 2), layers.Conv2D(1, 3, 2, **ones)
    depth = [layers.Conv2D(1, 1, **ones) for _ in range(14)]
    model, x = chain((79, 79, 1), *stem, *depth, layers.GlobalAveragePooling2D()), np.ones((1, 79, 79, 1))
    x[0, 0, 0] = 0  # the box needs two values
    smooth, dotted = (relevance(model, x, rules)[0, 28:52, 28:52] for rules in ("auto", "epsilon_plus"))
    assert np.ptp(smooth) < 1e-3 * smooth.mean()
    assert np.ptp(dotted) > dotted.mean()


def test_attention_is_constant_over_patches_but_not_over_words():
    head = [attention, layers.GlobalAveragePooling1D()]
    patches = chain((4, 4, 1), layers.Conv2D(2, 2, 2), layers.Reshape((4, 2)), *head)
    words = chain((4,), layers.Embedding(5, 2), *head, dtype="int32")
    token = chain((4, 4, 1), layers.Conv2D(2, 2, 2), layers.Reshape((4, 2)), ClassToken(), attention, lambda x: x[:, 0])
    assert set(chosen(token, lrp.ATTENTION)) == {CentredValues()}
    assert set(chosen(patches, lrp.ATTENTION)) == {ValueOnly()}
    signal = chain((8, 1), layers.Conv1D(2, 2, 2), *head[:1], layers.Flatten(), layers.Dense(1, "sigmoid"))
    assert set(chosen(signal, lrp.ATTENTION)) == {ValueOnly()}
    assert set(chosen(signal, lrp.DENSE)[:-1]) == {Gamma(0.1)}
    assert chosen(signal, lrp.SUM) == [Gamma(4)]
    assert set(chosen(words, lrp.ATTENTION)) == {AttnLRP()}
    assert chosen(words, lrp.SUM) == [Z()]
    assert set(chosen(words, lrp.DENSE)) == {Z()}


def patch_model(mix, dtype="float32", norm=layers.LayerNormalization, stem=()):
    def block(x):
        x = x + mix(norm(dtype=dtype)(x))
        return x + layers.Dense(8, dtype=dtype)(norm(dtype=dtype)(x))

    tokens = layers.Conv2D(8, 2, 2, dtype=dtype), *stem, layers.Reshape((-1, 8), dtype=dtype)
    positions = layers.Lambda(lambda x: x + noise(9, 8).astype(dtype), dtype=dtype)
    head = layers.GlobalAveragePooling1D(dtype=dtype), layers.LayerNormalization(dtype=dtype)
    return randomize(chain((6, 6, 1), *tokens, positions, block, block, *head, dtype=dtype))


def transformer(dtype="float32", **options):
    return patch_model(lambda x: layers.MultiHeadAttention(1, 2, dtype=dtype)(x, x), dtype, **options)


def test_a_vision_transformer_has_rules_of_its_own_and_other_models_of_patches_do_not():
    model, mixer = transformer(), patch_model(lambda x: layers.Conv1D(8, 3, padding="same")(x))
    assert chosen(model, lrp.CONV) == [BlendStride(Flat())]
    lower, upper = Gamma(0.03), Gamma(0.015)
    assert chosen(model, lrp.DENSE) == [*[lower] * 3, Z(), lower, *[upper] * 3, Z(), upper]
    assert chosen(model, lrp.SUM) == [Z(bias=False), Gamma(1), *[Gamma(0.5)] * 3]
    assert chosen(model, lrp.NORM) == [*[DampSinks()] * 4, Z()]
    assert chosen(mixer, lrp.DENSE) == [Gamma(0.1)] * 2
    assert chosen(mixer, lrp.SUM) == [Z(), *[Gamma(4)] * 4]
    assert set(chosen(mixer, lrp.NORM)) == {Z()}


def test_positions_are_found_after_a_longer_embedding():
    model = transformer(stem=[layers.LayerNormalization(), layers.Dense(8), layers.Dense(8)])
    assert chosen(model, lrp.SUM)[0] == Z(bias=False)
    assert chosen(model, lrp.NORM) == [*[DampSinks()] * 5, Z()]


@pytest.mark.thorough
@pytest.mark.parametrize(
    "options",
    [
        lambda: {"norm": partial(layers.LayerNormalization, 1)},
        lambda: {"norm": layers.BatchNormalization},
        lambda: {"stem": [layers.LayerNormalization(), layers.DepthwiseConv2D(3, padding="same")]},
    ],
    ids=["a norm over another axis", "batch norms", "a CNN below the attention"],
)
def test_without_sinks_to_damp_the_gamma_stays_large(options):
    model = transformer(**options())
    assert set(chosen(model, lrp.NORM)) == {Z()}
    assert chosen(model, lrp.DENSE) == [*[Gamma(0.1)] * 3, Z(), Gamma(0.1)] * 2
    assert chosen(model, lrp.SUM)[-1] == Gamma(0.5)
    assert np.abs(lrp.explain(model, noise(2, 6, 6, 1), 0).relevance).max() > 0


def test_a_mask_on_the_scores_or_another_norm_in_the_head_does_not_end_a_vision_transformer():
    class Masked(keras.Model):
        def __init__(self):
            super().__init__()
            self.patches, self.mix = layers.Conv2D(8, 2, 2), layers.Dense(8)
            self.last = layers.GroupNormalization(2)
            self.norms = [layers.LayerNormalization() for _ in range(2)]

        def call(self, inputs):
            x, mask = ops.reshape(self.patches(inputs[0]), (-1, 4, 8)), inputs[1]
            for norm in self.norms:
                y = norm(x)
                x += self.mix(ops.softmax(y @ ops.swapaxes(y, 1, 2) + (1 - mask[:, None]) * -1e9) @ y)
            return self.last(ops.mean(x, 1))

    plan = lrp.Analyzer(Masked()).plan([noise(1, 4, 4, 1), batch([1, 1, 1, 0])])
    assert [step.rule for step in plan if step.kind is lrp.NORM] == [DampSinks(), DampSinks(), Z()]


@pytest.mark.thorough
def test_words_that_join_the_patches_end_the_vision_transformer_so_that_their_padding_changes_nothing():
    def block(x, **options):
        normed = layers.LayerNormalization()(x)
        return x + layers.MultiHeadAttention(1, 2)(normed, normed, **options)

    image, words = keras.Input((4, 4, 1)), keras.Input((None,), dtype="int32")
    patches = block(layers.Reshape((4, 8))(layers.Conv2D(8, 2, 2)(image)))
    both = block(ops.concatenate([patches, layers.Embedding(5, 8)(words)], 1), use_causal_mask=True)
    model, x = randomize(keras.Model([image, words], both[:, 5])), noise(1, 4, 4, 1)

    short, padded = (lrp.explain(model, [x, np.array([ids])], 0) for ids in ([1, 2], [1, 2, 0, 0, 0]))
    assert [rule for name, rule in short.rules.items() if "normalization" in name] == [DampSinks(), Z()]
    assert_same(padded.relevance[0], short.relevance[0])


def test_tables_get_the_z_rule_and_recurrent_layers_their_secants():
    def sequence(activation):
        return chain((5, 2), layers.GRU(2, return_sequences=True), layers.LSTM(2), layers.Dense(1, activation))

    assert chosen(chain((3,), layers.Dense(2, "relu"), layers.Dense(2)), lrp.DENSE) == [Z(), Z()]
    assert chosen(sequence(None), lrp.RECURRENT) == [Secant(), Secant()]
    assert chosen(sequence("sigmoid"), lrp.RECURRENT) == [FromLevel(Secant()), Secant()]


def test_without_biases_or_a_background_a_residual_network_conserves_relevance():
    def convolution(size, stride=1):
        return layers.Conv2D(3, size, stride, "same", use_bias=False)

    def block(x):
        return layers.ReLU()(convolution(3)(layers.ReLU()(convolution(3, 2)(x))) + convolution(1, 2)(x))

    body = convolution(3, 2), layers.ReLU(), layers.MaxPooling2D(3, 2, "same"), block, block
    model = randomize(chain((26, 26, 3), *body, layers.GlobalAveragePooling2D(), layers.Dense(2, use_bias=False)))
    x = noise(2, 26, 26, 3)
    assert_conserved(lrp.explain(model, x - np.median(x, (1, 2), keepdims=True)))


def test_attention_pooling_after_a_convolution_conserves_relevance():
    def pool(x):
        weights = ops.squeeze(layers.Softmax(axis=1)(layers.Dense(1)(x)), -1)
        return ops.einsum("bt,btc->bc", weights, x)

    model = randomize(chain((6, 2), layers.Conv1D(3, 2, use_bias=False), pool, layers.Dense(2, use_bias=False)))
    assert_conserved(lrp.explain(model, noise(2, 6, 2)))


def test_a_hand_written_1d_convolution_reads_a_signal():
    convolution = layers.Lambda(lambda x: ops.conv(x, noise(2, 2, 3)), output_shape=(5, 3))
    assert chosen(chain((6, 2), convolution, layers.Flatten(), layers.Dense(1, "sigmoid")), lrp.CONV) == [FromLevel()]


@pytest.mark.parametrize(("shape", "window"), [((1, 12, 4), (1, 3)), ((4, 12, 1), (4, 3)), ((8, 12, 1), (1, 5))])
def test_a_sequence_in_a_2d_convolution_is_a_signal(shape, window):
    model = chain(shape, layers.Conv2D(2, window, padding="same"), layers.Flatten(), layers.Dense(1, "sigmoid"))
    assert chosen(model, lrp.CONV) == [FromLevel()]


def test_absent_letters_get_nothing_even_in_a_model_of_pictures():
    x = np.eye(4)[[0, 3, 1, 1, 2, 0]].T[None, ..., None]
    got = lrp.explain(chain((4, 6, 1), layers.Conv2D(2, 2), layers.Flatten(), layers.Dense(1)), x).relevance
    np.testing.assert_array_equal(got != 0, x)


def test_the_default_map_scales_with_the_data_and_a_swamping_epsilon_warns():
    model = chain((2,), dense([[1, 2], [-1, 1]], activation="relu"), dense([2, 1]))
    analyzer = lrp.Analyzer(model)
    for factor in (1, 1e-8, 1e-20, 1e20):
        assert_same(analyzer.explain(batch([3, 1]) * factor).relevance / factor, [[12, -1]])
    assert_same(relevance(model, batch([3e20, 1e20]), Epsilon(relative=True)) / 1e20, [[12, -1]])
    with pytest.warns(UserWarning, match="absorbs much of the map"):
        lrp.explain(model, batch([3e-8, 1e-8]), rules="epsilon_plus")


@pytest.mark.thorough
@pytest.mark.parametrize("how", ["any size", "compiled by XLA", "float64", "from its rule file"])
def test_blended_strides_give_the_same_map(how):
    def build(shape=(17, 22, 2), dtype="float32"):
        stem = layers.ZeroPadding2D(1, dtype=dtype), layers.Conv2D(3, 3, 2, activation="relu", dtype=dtype)
        body = layers.MaxPooling2D(3, 2, "same", dtype=dtype), layers.DepthwiseConv2D(3, 2, "same", dtype=dtype)
        return randomize(chain(shape, *stem, *body, layers.GlobalAveragePooling2D(dtype=dtype), dtype=dtype))

    plain, x = lrp.Analyzer(build()), noise(2, 17, 22, 2)
    assert sum(isinstance(step.rule, BlendStride) for step in plain.plan()) == 2
    other = {
        "any size": lambda: lrp.Analyzer(build((None, None, 2))),
        "compiled by XLA": lambda: lrp.Analyzer(plain.model, jit_compile=True),
        "float64": lambda: lrp.Analyzer(build(dtype="float64")),
        "from its rule file": lambda: lrp.Analyzer(plain.model, lrp.rules.from_json(plain.plan().to_json())),
    }[how]()
    for _ in range(3):  # the third call is compiled
        assert_same(other.explain(x[1:], 0).relevance, plain.explain(x, 0).relevance[1:], 1e-3)


@pytest.mark.thorough
@pytest.mark.parametrize("how", ["compiled by XLA", "float64", "from its rule file"])
def test_a_vision_transformer_gives_the_same_map(how):
    plain, x = lrp.Analyzer(transformer()), noise(2, 6, 6, 1)
    other = {
        "compiled by XLA": lambda: lrp.Analyzer(plain.model, jit_compile=True),
        "float64": lambda: lrp.Analyzer(transformer("float64")),
        "from its rule file": lambda: lrp.Analyzer(plain.model, lrp.rules.from_json(plain.plan().to_json())),
    }[how]()
    for _ in range(3):
        assert_same(other.explain(x[1:], 0).relevance, plain.explain(x, 0).relevance[1:], 1e-3)
