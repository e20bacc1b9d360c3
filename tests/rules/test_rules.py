"""Every rule on every kind of linear step, against the dense-matrix oracle."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import keras
import numpy as np
import pytest
from keras import layers

import lrp
from lrp import rules
from tests.support import matrices, oracle
from tests.support.against_oracle import alone, assert_matches_oracle
from tests.support.matrices import steps_of
from tests.support.oracle import Linear, positive
from tests.support.tiny import assert_same, chain, noise, randomize

RULES = [
    rules.Z(),
    rules.Epsilon(0.25),
    rules.ZPlus(),
    rules.AlphaBeta(2, 1),
    rules.Gamma(0.5),
    rules.ZB(),
    rules.WSquare(),
    rules.Flat(),
    rules.Magnitude(),
]
VARIANTS = [
    rules.Z(bias=False),
    rules.Epsilon(0.25, bias=False),
    rules.Epsilon(0.25, relative=True),
    rules.ZPlus(bias=True),
    rules.AlphaBeta(1, 0),
    rules.AlphaBeta(1.4, 0.4, bias=False),
    rules.Gamma(0),
    rules.Gamma(2, bias=False),
    rules.SignedZB(),
]
every_rule = pytest.mark.parametrize("rule", RULES, ids=repr)

LAYERS = {
    "dense per position": lambda: alone((3, 4), layers.Dense(3)),
    "causal conv1d": lambda: alone((9, 2), layers.Conv1D(3, 3, padding="causal", dilation_rate=2)),
    "grouped conv2d": lambda: alone((4, 5, 4), layers.Conv2D(4, 2, padding="same", groups=2)),
    "conv3d": lambda: alone((3, 4, 3, 2), layers.Conv3D(2, 2, (1, 2, 1), "same")),
    "depthwise": lambda: alone((4, 5, 2), layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2)),
    "separable": lambda: alone((7, 2), layers.SeparableConv1D(3, 3, padding="same", depth_multiplier=2)),
    "transposed": lambda: alone((3, 2, 2), layers.Conv2DTranspose(2, 3, 2, "same")),
    "average pool": lambda: alone((5, 4, 2), layers.AveragePooling2D(3, 2, "same")),
    "global average pool": lambda: alone((5, 3), layers.GlobalAveragePooling1D()),
    "max pool": lambda: alone((5, 4, 2), layers.MaxPooling2D(3, 2, "same")),
    "global max pool": lambda: alone((3, 2, 2), layers.GlobalMaxPooling2D()),
}


def conv():
    return layers.Conv2D(3, 3, 2, "same")


def halves(merge):
    return chain((6,), lambda x: merge([x[:, :3], x[:, 3:]]))


def sum_matrix(*weights):
    return np.kron(np.array(weights)[:, None], np.eye(3))


@pytest.mark.parametrize("rule", RULES + VARIANTS, ids=repr)
@pytest.mark.parametrize("kind", ["dense", "conv"])
def test_the_map_and_the_ledger(kind, rule):
    model, steps = alone((6,), layers.Dense(5)) if kind == "dense" else alone((5, 4, 2), conv())
    assert_matches_oracle(model, steps, rule, audit=True)


@every_rule
@pytest.mark.parametrize("name", LAYERS)
def test_each_kind_of_layer(name, rule):
    assert_matches_oracle(*LAYERS[name](), rule)


@pytest.mark.parametrize("rule", [*RULES, rules.ZPlus(bias=True)], ids=repr)
@pytest.mark.parametrize("last", [None, "relu"])
def test_after_a_relu_where_half_of_the_terms_can_be_skipped(last, rule):
    first, second = conv(), layers.Conv2D(3, 2, activation=last)
    model = randomize(chain((5, 6, 2), first, layers.ReLU(), second))
    steps = [replace(*steps_of(first), activation=positive), *steps_of(second)]
    if last:
        steps[1].activation = positive
    assert_matches_oracle(model, steps, rule, audit=rule in (rules.Gamma(0.5), rules.ZPlus(bias=True)))


@pytest.mark.parametrize("rule", [rules.ZPlus(), rules.Gamma(0.5)], ids=repr)
@pytest.mark.parametrize(
    ("make", "activation"),
    [
        (lambda: layers.ReLU(negative_slope=0.3), lambda z: np.maximum(z, 0.3 * z)),
        (lambda: lambda x: -keras.ops.relu(x), lambda z: -positive(z)),
        (lambda: layers.Activation("silu"), lambda z: z / (1 + np.exp(-z))),
    ],
    ids=["leaky", "negated", "silu"],
)
def test_after_what_only_looks_like_a_relu(make, activation, rule):
    first, second = layers.Dense(5), layers.Dense(3)
    model = randomize(chain((4,), first, make(), second))
    assert_matches_oracle(model, [replace(*steps_of(first), activation=activation), *steps_of(second)], rule)


@every_rule
def test_einsum_dense(rule):
    layer = layers.EinsumDense("abc,cde->abde", (3, 2, 2), bias_axes="de")
    model = randomize(chain((3, 4), layer))
    kernel, bias = layer.get_weights()
    assert_matches_oracle(model, [Linear(np.kron(np.eye(3), kernel.reshape(4, 4)), np.tile(bias.ravel(), 3))], rule)


@every_rule
def test_a_product_with_a_constant_matrix(rule):
    matrix = noise(4, 3, seed=3)
    assert_matches_oracle(chain((4,), layers.Lambda(lambda x: x @ matrix)), [Linear(matrix)], rule)


@every_rule
@pytest.mark.parametrize(("merge", "weights"), [(layers.Add, (1, 1)), (layers.Subtract, (1, -1))])
def test_sums(merge, weights, rule):
    assert_matches_oracle(halves(merge()), [Linear(sum_matrix(*weights))], rule)


@pytest.mark.parametrize("rule", [rules.Epsilon(0.25), rules.ZPlus()], ids=repr)
@pytest.mark.parametrize(
    ("merge", "weights"),
    [(layers.Average(), (0.5, 0.5)), (lambda x: x[0] + x[1], (1, 1)), (lambda x: x[0] - x[1], (1, -1))],
    ids=["Average", "+", "-"],
)
def test_sums_however_written(merge, weights, rule):
    assert_matches_oracle(halves(merge), [Linear(sum_matrix(*weights))], rule)


@pytest.mark.parametrize("rule", [rules.Z(), rules.Z(bias=False), rules.AlphaBeta()], ids=repr)
def test_an_added_constant_is_a_bias(rule):
    constant = noise(4, seed=3)
    model = chain((4,), layers.ReLU(), layers.Lambda(lambda x: x + constant))
    assert_matches_oracle(model, [Linear(np.eye(4), constant)], rule, seen=positive, audit=True)


@pytest.mark.parametrize("rule", [rules.ZPlus(bias=True), rules.Gamma(0.5)], ids=repr)
@pytest.mark.parametrize("rectified", [False, True])
def test_the_sign_of_an_added_constant_counts(rectified, rule):
    constant = np.float32([2, -0.5, 0.25, -3])
    after = [layers.ReLU()] if rectified else []
    model = chain((4,), layers.ReLU(), layers.Lambda(lambda x: x + constant), *after)
    step = Linear(np.eye(4), constant, positive if rectified else np.positive)
    assert_matches_oracle(model, [step], rule, x=abs(noise(2, 4)) + 1, seen=positive, audit=True)


@every_rule
def test_batch_norm_is_folded_into_the_step_before_it(rule):
    layer, norm = conv(), layers.BatchNormalization()
    model = randomize(chain((5, 4, 2), layer, norm))
    norm.gamma.assign([1.5, -0.7, 0.4])  # A negative scale swaps the positive and the negative weights.
    (step,), (scale, offset) = steps_of(layer), matrices.batch_norm(norm)
    folded = Linear(step.matrix * scale, step.bias * scale + offset)
    assert_matches_oracle(model, [folded], rule, audit=getattr(rule, "bias", False))


@every_rule
def test_batch_norm_after_an_activation_is_a_step_of_its_own(rule):
    layer, norm = layers.Dense(4, activation="tanh"), layers.BatchNormalization()
    model = randomize(chain((5,), layer, norm))
    norm.gamma.assign([1.5, -0.7, 0.4, -2])
    scale, offset = matrices.batch_norm(norm)
    steps = [replace(*steps_of(layer), activation=np.tanh), Linear(np.diag(scale), offset)]
    assert_matches_oracle(model, steps, rule, audit=getattr(rule, "bias", False))


def test_batch_norm_is_not_folded_into_a_step_with_another_reader():
    layer, norm = layers.Dense(3), layers.BatchNormalization()
    model = randomize(chain((4,), layer, lambda z: layers.Concatenate()([z, norm(z)])))
    scale, offset = matrices.batch_norm(norm)
    both = Linear(np.hstack([np.eye(3), np.diag(scale)]), np.concatenate([np.zeros(3), offset]))
    assert_matches_oracle(model, [*steps_of(layer), both], rules.Z(), audit=True)


@every_rule
@pytest.mark.parametrize("place", ["first", "later"])
def test_no_relevance_lands_on_a_padding_layer(place, rule):
    before, layer, widths = [layers.Conv2D(2, 1)] * (place == "later"), layers.Conv2D(2, 3), ((1, 2), (0, 1))
    model = randomize(chain((3, 4, 2), *before, layers.ZeroPadding2D(widths), layer))
    (step,) = steps_of(layer)
    padded = Linear(matrices.padding((3, 4, 2), widths) @ step.matrix, step.bias)
    assert_matches_oracle(model, [*(steps_of(*before) if before else []), padded], rule)


@pytest.mark.parametrize("rule", [*RULES, rules.ZB(-4, 5), rules.ZB([-4, -3], [5, 6])], ids=repr)
def test_preprocessing_counts_as_done_outside_the_model(rule):
    mean, deviation, layer = np.array([0.5, -1]), np.array([2, 0.5]), layers.Conv2D(2, 2)
    rescale, normalize = layers.Rescaling(-0.5, 0.25), layers.Normalization(mean=mean, variance=deviation**2)
    model = chain((12,), layers.Reshape((2, 3, 2)), rescale, normalize, layers.ZeroPadding2D(1), layer)
    randomize(layer)
    (step,), x = steps_of(layer), noise(1, 12)

    def outside(values):
        values = np.broadcast_to(values, (6, 2)) if np.size(values) <= 2 else np.reshape(values, (6, 2))
        return ((-0.5 * values + 0.25 - mean) / deviation).ravel()

    if isinstance(rule, rules.ZB) and rule.low is not None:
        low, high = np.asarray(rule.low), np.asarray(rule.high)
        model = chain((2, 3, 2), *model.layers[2:])  # Bounds for each channel need an input with channels.
        x = x.reshape(1, 2, 3, 2)
    else:
        low, high = x.min(), x.max()
    padded = Linear(matrices.padding((2, 3, 2), ((1, 1), (1, 1))) @ step.matrix, step.bias)
    bounds = outside(high), outside(low)  # The negative scale swaps them.
    assert_matches_oracle(
        model, [padded], rule, x=x, seen=lambda x: outside(x).reshape(x.shape), bounds=bounds, audit=rule == rules.Z()
    )


def test_batch_norm_straight_after_the_input_is_preprocessing():
    norm, layer = layers.BatchNormalization(), layers.Dense(3)
    model = randomize(chain((4,), norm, layer))
    scale, offset = matrices.batch_norm(norm)
    assert_matches_oracle(model, steps_of(layer), rules.Gamma(0.5), seen=lambda x: x * scale + offset, audit=True)


@pytest.mark.parametrize("rule", [rules.ZPlus(), rules.Gamma(0.5), rules.AlphaBeta(), rules.Z()], ids=repr)
def test_only_epsilon_cares_about_the_scale_of_the_activations(rule):
    model, steps = alone((6,), layers.Dense(4, use_bias=False))
    assert_matches_oracle(model, steps, rule, x=noise(2, 6) * np.float32(1e-15))


@dataclass(frozen=True)
class Absolute(rules.Rule):
    """A user's own spelling of `Magnitude`."""

    def propagate(self, step, relevance):
        x, w = abs(step.x), abs(step.w)
        return x * step.transpose(rules.divide(relevance, step.forward(x, w)), w)


@pytest.mark.parametrize("name", ["dense per position", "conv3d", "separable", "average pool"])
def test_a_rule_of_ones_own_is_written_once_for_all_steps(name):
    model, steps = LAYERS[name]()
    x, weights = noise(2, *model.input_shape[1:]), noise(2, *model.output_shape[1:], seed=1)
    got = lrp.explain(model, x, rules=[Absolute(), {lrp.AVG_POOL: Absolute()}], weights=weights).relevance
    assert_same(got, oracle.explain(steps, rules.Magnitude(), x, weights)[0])


def test_a_float64_model_is_explained_in_float64():
    layer = layers.Conv1D(3, 3, 2, "same", dtype="float64")
    model = randomize(chain((7, 2), layer, dtype="float64"))
    x, weights = np.random.default_rng(0).normal(size=(2, 7, 2)), noise(2, 4, 3)

    got = lrp.explain(model, x, rules=rules.Gamma(0.3), weights=weights).relevance

    assert got.dtype == np.float64
    assert_same(got, oracle.explain(steps_of(layer), rules.Gamma(0.3), x, weights)[0], 1e-12)


@pytest.mark.parametrize("inner", [rules.Gamma(0.5), rules.Flat()], ids=repr)
@pytest.mark.parametrize(
    ("shape", "make"),
    [
        ((8, 2), lambda: layers.Conv1D(3, 2, 3)),
        ((5, 4, 2), lambda: layers.Conv2D(3, 1, 2)),
        ((5, 4, 2), lambda: layers.AveragePooling2D(3, 2, "same")),
        ((3, 4, 5, 2), lambda: layers.Conv3D(2, 2, (1, 2, 3), "same")),
    ],
    ids=["1d", "shortcut", "pool", "3d"],
)
def test_share_stride_keeps_each_windows_total(shape, make, inner):
    layer = make()
    model, steps = alone(shape, layer)
    x, weights = noise(2, *shape), noise(2, *model.output_shape[1:], seed=2)
    expected = oracle.explain(steps, inner, x, weights)[0]
    for corner in product(*(range(0, size, stride) for size, stride in zip(shape[:-1], layer.strides, strict=True))):
        window = (slice(None), *(slice(at, at + stride) for at, stride in zip(corner, layer.strides, strict=True)))
        total = partial(np.sum, axis=tuple(range(1, len(shape))), keepdims=True)
        expected[window] = abs(x[window]) / total(abs(x[window])) * total(expected[window])

    chosen = dict.fromkeys((lrp.CONV, lrp.AVG_POOL), rules.ShareStride(inner))
    assert_same(lrp.explain(model, x, rules=chosen, weights=weights).relevance, expected)


@pytest.mark.parametrize("stride", [2, 3, 4])
@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
def test_blend_stride_interpolates_between_patches(stride, data_format):
    layer, totals = layers.Conv2D(1, stride, stride, kernel_initializer="ones", data_format=data_format), noise(1, 3, 4)
    axis = -1 if data_format == "channels_last" else 1
    x = np.expand_dims(totals.repeat(stride, 1).repeat(stride, 2) / stride**2, axis)
    model = chain(x.shape[1:], layer, layers.Flatten())
    got = lrp.explain(model, x, rules=rules.BlendStride(rules.Flat()), weights=np.ones(12)).relevance
    expected = keras.ops.image.resize(totals[..., None], (3 * stride, 4 * stride)) / stride**2
    assert_same(got, np.reshape(expected, x.shape))


def test_blend_stride_shares_by_size_and_gives_nothing_to_what_is_never_read():
    def blended(inner, x):
        model = chain((len(x), 1), layers.Conv1D(1, 2, 2, kernel_initializer="ones"), layers.Flatten())
        weights = np.eye(len(x) // 2)[1]
        return lrp.explain(model, np.reshape(x, (1, -1, 1)), rules=rules.BlendStride(inner), weights=weights).relevance

    # The second window's 2 goes to the cells 1 to 4, by 1 : 3 : 3 : 1 times their sizes.
    assert_same(blended(rules.Z(), [9.0, -2, 0, 2, 8, 9]).ravel(), [0, 0.25, 0, 0.75, 1, 0])
    assert_same(blended(rules.Flat(), [9.0, 9, 3, 4, 9]).ravel(), [0, 1, 3, 3, 0])


def test_share_stride_puts_nothing_on_a_padding_layer():
    layer = layers.Conv1D(1, 1, 2, kernel_initializer="ones", use_bias=False)
    model = chain((3, 1), layers.ZeroPadding1D((0, 1)), layer, layers.Flatten())
    explanation = lrp.explain(model, [[[1], [3], [2]]], rules=rules.ShareStride(rules.Flat()), weights=[1, 1])
    assert_same(explanation.relevance, [[[1 / 4], [3 / 4], [2]]])


def test_share_stride_prefers_a_real_zero_to_padding():
    """The outputs are 2 and 1, and the second window has only a real 0 and the padding."""
    layer = layers.Conv1D(1, 1, 2, kernel_initializer="ones", bias_initializer="ones")
    model = chain((3, 1), layers.ZeroPadding1D((0, 1)), layer, layers.Flatten())
    explanation = lrp.explain(model, [[[1], [3], [0]]], rules=rules.ShareStride(rules.Flat()), weights=[1, 1])
    assert_same(explanation.relevance, [[[2 / 4], [6 / 4], [1]]])
