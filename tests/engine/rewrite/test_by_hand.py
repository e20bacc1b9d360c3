"""Layers that are spelled out in operations get the maps of the built-in ones."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import lrp
from lrp import rules
from tests.support.checks import (
    Custom,
    Subclassed,
    assert_accounted,
    assert_gradient_times_input,
    assert_same_maps,
    ruled_kinds,
)
from tests.support.tiny import assert_same, batch, chain, dense, noise, randomize, relevance


def transposed(x, w, b):
    return ops.swapaxes(ops.matmul(ops.transpose(w), ops.swapaxes(x, 1, 2)) + b[:, None], 1, 2)


def einsum_dense():
    return layers.EinsumDense("abc,cde->abde", (5, 2, 3), bias_axes="de")


SEQUENCE, IMAGE = (5, 4), (7, 7, 4)
WEIGHTED = {
    "matmul": (SEQUENCE, lambda: layers.Dense(3), lambda x, w, b: ops.matmul(x, w) + b),
    "tensordot": (SEQUENCE, lambda: layers.Dense(3), lambda x, w, b: tf.nn.bias_add(tf.tensordot(x, w, 1), b)),
    "einsum": (SEQUENCE, lambda: layers.Dense(3), lambda x, w, b: b + tf.einsum("io,...i->...o", w, x)),
    "from the left": (SEQUENCE, lambda: layers.Dense(3), transposed),
    "heads": (SEQUENCE, einsum_dense, lambda x, w, b: ops.einsum("abc,cde->abde", x, w) + b),
    "raw heads": (SEQUENCE, einsum_dense, lambda x, w, b: tf.einsum("abc,cde->abde", x, w) + b),
    "conv1d": (SEQUENCE, lambda: layers.Conv1D(3, 2, 2, "same"), lambda x, w, b: ops.conv(x, w, 2, "same") + b),
    "causal": (
        SEQUENCE,
        lambda: layers.Conv1D(3, 2, padding="causal", dilation_rate=2),
        lambda x, w, b: ops.conv(ops.pad(x, [[0, 0], [2, 0], [0, 0]]), w, dilation_rate=2) + b,
    ),
    "grouped": (IMAGE, lambda: layers.Conv2D(4, 3, groups=2), lambda x, w, b: ops.conv(x, w) + b[None, None, None]),
    "dilated": (
        IMAGE,
        lambda: layers.DepthwiseConv2D(3, padding="same", dilation_rate=2),
        lambda x, w, b: ops.depthwise_conv(x, w, padding="same", dilation_rate=2) + b,
    ),
    "separable": (IMAGE, lambda: layers.SeparableConv2D(2, 3), lambda x, d, p, b: ops.separable_conv(x, d, p) + b),
    "transposed": (IMAGE, lambda: layers.Conv2DTranspose(2, 3, 2), lambda x, w, b: ops.conv_transpose(x, w, 2) + b),
    "transposed 1d": (SEQUENCE, lambda: layers.Conv1DTranspose(2, 3), lambda x, w, b: ops.conv_transpose(x, w, 1) + b),
    "max pool": (IMAGE, lambda: layers.MaxPooling2D(3, 2, "same"), lambda x: ops.max_pool(x, 3, 2, "same")),
    "average pool": (SEQUENCE, lambda: layers.AveragePooling1D(2), lambda x: tf.nn.avg_pool1d(x, 2, 2, "VALID")),
}


@pytest.mark.parametrize("name", WEIGHTED)
def test_own_weights_are_those_of_the_built_in_layer(name):
    shape, make, function = WEIGHTED[name]
    layer, norm = make(), layers.BatchNormalization()
    tail = [] if "heads" in name or name == "from the left" else [norm]
    reference = randomize(chain(shape, layer, *tail))
    assert_same_maps(chain(shape, Custom(function, *layer.get_weights()), *tail), reference, noise(2, *shape))


class FrozenBatchNorm(layers.BatchNormalization):
    def call(self, x):
        return super().call(x, training=False)


@pytest.mark.parametrize("style", ["subclass", "formula"])
def test_a_batch_norm_by_hand_is_folded(style):
    conv, norm = layers.Conv1D(3, 2), layers.BatchNormalization()
    reference = randomize(chain(SEQUENCE, conv, norm))
    formula = Custom(lambda x, g, b, mean, var: g * (x - mean) / ops.sqrt(var + 1e-3) + b, *norm.get_weights())
    model = chain(SEQUENCE, conv, FrozenBatchNorm() if style == "subclass" else formula)
    model.layers[-1].set_weights(norm.get_weights())
    assert_same_maps(model, reference, noise(2, *SEQUENCE))


class StandardisedConv(layers.Conv2D):
    def convolution_op(self, inputs, kernel):
        return super().convolution_op(inputs, kernel - ops.mean(kernel, (0, 1, 2)))


def test_an_overridden_convolution_op_is_followed():
    model, reference = randomize(chain(IMAGE, StandardisedConv(2, 3))), chain(IMAGE, layers.Conv2D(2, 3))
    kernel, bias = model.get_weights()
    reference.set_weights([kernel - kernel.mean((0, 1, 2)), bias])
    assert_same_maps(model, reference, noise(2, *IMAGE))


def test_a_call_patched_on_an_instance_is_followed_and_kept():
    layer = dense([1, 2])
    layer.call = patch = lambda x, training=None: ops.matmul(x[:, ::-1], layer.kernel)
    assert_same(relevance(chain((2,), layer), batch([1, 1])), [[2, 1]])
    assert layer.call is patch


def test_a_position_embedding_is_no_bias_of_the_product_before_it():
    layer = Custom(lambda x, w, positions: ops.matmul(x, w) + positions, noise(4, 3), noise(5, 3))
    assert ruled_kinds(chain(SEQUENCE, layer)) == [lrp.DENSE, lrp.SUM]


ACTIVATIONS = {
    "gelu": lambda x: 0.5 * x * (1 + ops.tanh(0.7978 * (x + 0.044715 * x**3))),
    "quick gelu": lambda x: x * ops.sigmoid(1.702 * x),
    "mish": lambda x: x * ops.tanh(ops.log(1 + ops.exp(x))),
    "hard swish": lambda x: layers.Multiply()([x, layers.ReLU(6)(x + 3) / 6]),
    "where": lambda x: ops.where(x > 0, x, 0.3 * (ops.exp(x) - 1)),
    "snake": lambda x: Custom(lambda x, a: x + ops.sin(a * x) ** 2 / a, [1.0, 2, 3])(x),
    "straight through": lambda x: x + ops.stop_gradient(ops.round(x) - x),
    "shifted": lambda x: Custom(lambda x: ops.elu(x) + 1)(x),
    "all of Keras's": lambda x: sum(
        layers.Activation(name)(x)
        for name in """celu elu exponential gelu hard_shrink hard_sigmoid hard_silu hard_tanh leaky_relu log_sigmoid
        mish relu6 selu sigmoid silu soft_shrink softplus softsign sparse_plus sparse_sigmoid squareplus tanh
        tanh_shrink""".split()  # noqa: SIM905
    ),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_hands_relevance_on_unchanged(name):
    model, x = chain((3,), ACTIVATIONS[name], dense([1, 2, 3])), batch([0.7, -1.4, 2.2])
    activated = keras.Model(model.input, model.layers[-1].input)(x)
    assert_same(relevance(model, x, rules.Flat()), np.full((1, 3), np.dot(activated, [1, 2, 3]) / 3))


def spread(gate):
    return layers.UpSampling2D(2, interpolation="bilinear")(gate)


# Each makes a gate from a tensor of shape (4, 4, 2), with `sigmoid` for its own sigmoid.
GATES = {
    "squeeze and excite": lambda g: layers.Reshape((1, 1, 2))(ops.sigmoid(layers.GlobalAveragePooling2D()(g))),
    "upsampled": lambda g: spread(ops.sigmoid(layers.MaxPooling2D()(g))),
    "repeated": lambda g: ops.repeat(ops.sigmoid(g[..., :1]), 2, -1),
    "product": lambda g: ops.sigmoid(ops.mean(g, 1, keepdims=True)) * ops.hard_sigmoid(ops.max(g, 2, keepdims=True)),
    "sum": lambda g: ops.sigmoid(g) + ops.sigmoid(ops.mean(g, (1, 2), keepdims=True)),
    "complement": lambda g: 1 - layers.Dropout(0.5)(layers.Activation("sigmoid")(g)),
    "doubled": lambda g: 2 / (1 + ops.exp(-g)),
    "undivided": lambda g: ops.relu6(g + 3),
    "bfloat16": lambda g: ops.cast(ops.relu6(ops.cast(g, "bfloat16") + 3) * (1 / 6), "float32"),
}


@pytest.mark.parametrize("name", GATES)
def test_a_gate_gets_nothing(name):
    x, g = keras.Input((4, 4, 2)), keras.Input((4, 4, 2))
    model = keras.Model([x, g], x * GATES[name](g))
    assert list(lrp.Analyzer(model).plan())[-1].rule == rules.SignalTakesAll()


@pytest.mark.parametrize("function", [ops.relu6, ops.tanh, ops.silu, ops.softplus, ops.exp])
def test_other_activations_are_no_gates(function):
    x, g = keras.Input((2,)), keras.Input((2,))
    assert list(lrp.Analyzer(keras.Model([x, g], x * function(g)), rules.Z()).plan().rules.values()) == [
        rules.Uniform()
    ]


@pytest.mark.parametrize("family", ["MobileNetV3Small", pytest.param("EfficientNetB0", marks=pytest.mark.slow)])
def test_squeeze_and_excite_blocks_are_gates(family):
    model = getattr(keras.applications, family)(weights=None, input_shape=(32, 32, 3), classes=3)
    products = [step for step in lrp.Analyzer(model).plan() if step.kind is lrp.PRODUCT]
    assert len(products) == sum(layer.name.endswith(("excite_mul", "se_excite")) for layer in model.layers) > 0
    assert {step.rule for step in products} == {rules.SignalTakesAll()}


def moments(x, g, b):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-3) * g + b


def indexed(x, g, b):
    return (x - ops.mean(x, -1)[..., None]) / ops.sqrt(ops.var(x, -1)[..., None] + 1e-3) * g + b


def raw_moments(x, g, b):
    mean = ops.mean(x, -1, keepdims=True)
    return g * ((x - mean) * (ops.mean(x * x, -1, keepdims=True) - mean**2 + 1e-3) ** -0.5) + b


@pytest.mark.parametrize("formula", [moments, indexed, raw_moments])
def test_a_layer_norm_by_hand_is_one_step(formula):
    reference = randomize(chain(SEQUENCE, layers.LayerNormalization()))
    assert_same_maps(chain(SEQUENCE, Custom(formula, *reference.get_weights())), reference, noise(2, *SEQUENCE))


def grouped(x, hold):
    x = ops.reshape(x, (-1, 5, 2, 2))
    mean, variance = ops.moments(x, (1, 3), keepdims=True)
    return tf.nn.batch_normalization(x, mean, hold(variance), 0.5, 2, 1e-3)


def repeated(x, hold):
    deviation = ops.std(ops.reshape(x, (-1, 5, 2, 2)), (1, 3))
    return x / hold(ops.repeat(deviation, 2, -1)[:, None] + 1e-3)


# Each takes x and a function to put around its divisor.
NORMS = {
    "group": grouped,
    "repeated": repeated,
    "rms": lambda x, hold: x * hold(ops.rsqrt(ops.mean(ops.square(x), -1, keepdims=True) + 1e-6)),
    "unit": lambda x, hold: x / hold(ops.maximum(tf.norm(x, axis=-1, keepdims=True), 1e-6)),
    "l1": lambda x, hold: tf.math.divide_no_nan(x, hold(ops.sum(ops.abs(x), 1, keepdims=True))),
    "scaled first": lambda x, hold: 3 * (x - ops.mean(x, 1, keepdims=True)) / hold(ops.std(x, 1, keepdims=True)),
    "peak": lambda x, hold: x / hold(ops.max(ops.abs(x), (1, 2))[:, None, None]),
}


@pytest.mark.parametrize("name", NORMS)
def test_a_divisor_is_held_constant(name):
    model = chain(SEQUENCE, Custom(lambda x: NORMS[name](x, lambda divisor: divisor)))
    assert_gradient_times_input(model, noise(2, *SEQUENCE), lambda x: NORMS[name](x, tf.stop_gradient))


def test_a_local_response_norm_hands_relevance_on():
    model, x = chain(IMAGE, Custom(lambda x: tf.nn.lrn(x, 1))), noise(1, *IMAGE)
    assert_same(relevance(model, x, weights=np.ones_like(x)), model(x))


def test_a_ratio_of_two_columns_is_no_normalisation():
    model = chain((4,), Custom(lambda x: x[:, :2] / ops.sum(x[:, 2:], 1, keepdims=True)))
    assert lrp.PRODUCT in ruled_kinds(model)


def normalised(z):
    e = ops.exp(z - ops.max(z, -1, keepdims=True))
    return e / ops.sum(e, -1)[:, None]


HEADS = {
    "spelled": normalised,
    "shifted": lambda z: ops.softmax(z - ops.max(z, -1, keepdims=True)),
    "logsumexp": lambda z: z - ops.logsumexp(z, -1, keepdims=True),
    "exp of log": lambda z: ops.exp(ops.log_softmax(z)),
    "clipped": lambda z: ops.clip(ops.softmax(z), 1e-7, 1 - 1e-7),
    "guarded": lambda z: ops.softmax(z) + 1e-8,
    "normalised again": lambda z: (p := ops.softmax(z)) / ops.sum(p, -1, keepdims=True),
    "log": lambda z: ops.log(ops.softmax(z) + 1e-8),
    "sigmoid": lambda z: ops.exp(z) / (1 + ops.exp(z)),
}


@pytest.mark.parametrize("name", HEADS)
def test_a_head_by_hand_explains_the_logit(name):
    model = chain((2,), dense([[3, 1], [1, -1]]), layers.Lambda(HEADS[name]))
    assert_same(relevance(model, batch([1, 2])), [[3, 2]])


@pytest.mark.parametrize("keepdims", [False, True])
def test_log_sum_exp_pooling_follows_the_softmax(keepdims):
    model = chain((3,), Custom(lambda x: ops.logsumexp(x, 1, keepdims=keepdims)))
    assert_same(relevance(model, np.log(batch([1, 2, 5]))), np.log(8) * batch([1, 2, 5]) / 8)


def test_a_first_sample_of_one_step_does_not_mislead_later_ones():
    model, x = chain((None, 2), Custom(lambda x: ops.logsumexp(x, 1)), dense([1, 2])), noise(1, 4, 2)
    analyzer = lrp.Analyzer(model, rules.Z())
    analyzer.explain(x[:, :1])
    assert_same(analyzer.explain(x).relevance, relevance(model, x))


def test_a_class_that_is_masked_after_the_softmax_is_not_the_predicted_one():
    model = chain((2,), dense([[3, 1], [1, 1]], activation="softmax"), lambda p: ops.where(np.arange(2) > 0, p, 0.0))
    assert_same(relevance(model, batch([1, 2])), [[1, 2]])


def test_rows_that_are_gathered_from_all_samples_share_no_statistic():
    def routed(x, expert):
        chosen = tf.where(x[..., 0] > 0)
        return tf.scatter_nd(chosen, expert(tf.gather_nd(x, chosen)), tf.shape(x, tf.int64))

    analyzer = lrp.Analyzer(Subclassed(routed, layers.Dense(4)), rules.Epsilon(0.5, relative=True))
    x, weights = noise(3, *SEQUENCE), np.ones(SEQUENCE)
    assert_same(
        analyzer.explain(x, weights=weights).relevance[1:2], analyzer.explain(x[1:2], weights=weights).relevance
    )


EXPERTS_FIRST = {
    "einsum": lambda x: tf.einsum("kde,bd->kbe", noise(3, 4, 4), x),
    "matmul": lambda x: tf.matmul(x[None], noise(3, 4, 4)),
    "broadcast": lambda x: x[None] * noise(3, 1, 4),
}


@pytest.mark.parametrize("name", EXPERTS_FIRST)
def test_samples_that_leave_the_first_axis_without_a_transpose_share_no_statistic(name):
    model = Subclassed(lambda x, top: tf.reduce_mean(top(tf.nn.relu(EXPERTS_FIRST[name](x))), 0), layers.Dense(4))
    analyzer, x = lrp.Analyzer(model, rules.Epsilon(0.5, relative=True)), noise(3, 4) * batch([1], [9], [3])
    assert_same(analyzer.explain(x, 0).relevance[:1], analyzer.explain(x[:1], 0).relevance)


def scattered(x):
    rows = tf.range(tf.shape(x)[0])[:, None]
    return tf.scatter_nd(rows, x, tf.shape(x))


LINEAR = {
    "patches": lambda x: ops.image.extract_patches(x, 3, 2, padding="same"),
    "shuffle": lambda x: tf.nn.depth_to_space(ops.roll(ops.flip(x, 1), 2, 2), 2),
    "reflection": lambda x: ops.pad(x, [[0, 0], [2, 1], [0, 0], [0, 0]], "reflect"),
    "split": lambda x: ops.stack(ops.split(x, 2, -1)[::-1], 1) - ops.unstack(x, axis=-1)[0][:, None, ..., None],
    "top k": lambda x: ops.top_k(x, 2)[0] + ops.sort(x)[..., :2],
    "chosen": lambda x: ops.take_along_axis(x, ops.argmax(x, -1)[..., None], -1),
    "differences": lambda x: ops.cumsum(ops.diff(x, axis=1), 2),
    "triangle": lambda x: ops.tril(x) + ops.triu(x, 2),
    "one einsum": lambda x: tf.einsum("bhwc->bch", x),
    "scatter": scattered,
    "fourier": lambda x: ops.fft2((x, ops.zeros_like(x)))[0],
    "list": lambda x: tf.TensorArray("float32", 2).write(0, x[:, 0]).write(1, 2 * x[:, 1]).stack()[1],
    "filler": lambda x: ops.relu(ops.where(np.arange(4) < 2, x, 5.0)),
    "maxout": lambda x: ops.maximum(x[..., :2], x[..., 2:]) + ops.min(x, -1, keepdims=True),
    "bicubic": lambda x: ops.image.resize(x, (5, 9), "bicubic"),
    "class token": lambda x: ops.concatenate([ops.broadcast_to(noise(1, 7, 4), (ops.shape(x)[0], 1, 7, 4)), x], 1),
}


@pytest.mark.parametrize("name", LINEAR)
def test_operations_between_layers(name):
    assert_gradient_times_input(chain(IMAGE, Custom(LINEAR[name])), noise(2, *IMAGE))


def test_an_lstm_by_hand_is_the_built_in_one():
    def steps(x, kernel, recurrent_kernel, bias):
        h = c = ops.zeros((ops.shape(x)[0], 3))
        for now in ops.unstack(x, axis=1):
            i, f, g, o = ops.split(now @ kernel + h @ recurrent_kernel + bias, 4, -1)
            c = ops.sigmoid(f) * c + ops.sigmoid(i) * ops.tanh(g)
            h = ops.sigmoid(o) * ops.tanh(c)
        return h

    reference = randomize(chain(SEQUENCE, layers.LSTM(3)))
    model, x = chain(SEQUENCE, Custom(steps, *reference.get_weights())), noise(2, *SEQUENCE)
    assert_same_maps(model, reference, x, [{lrp.RECURRENT: rules.Z()}, rules.Z()])
    assert_accounted(model, x)
