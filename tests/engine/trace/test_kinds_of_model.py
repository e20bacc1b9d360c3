"""Inputs, outputs, shapes and dtypes as models have them."""

from collections import deque
from functools import partial
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import lrp
from lrp import rules
from lrp._explain import tracing
from tests.support.checks import (
    EXACT,
    SIGNED,
    Custom,
    Subclassed,
    assert_accounted,
    assert_gradient_times_input,
    assert_same_maps,
)
from tests.support.tiny import assert_conserved, assert_same, batch, chain, dense, noise, randomize, relevance

pytestmark = pytest.mark.thorough


@pytest.fixture
def traced(monkeypatch):
    """The input specs of every trace."""
    specs, trace = [], tracing.trace
    monkeypatch.setattr(tracing, "trace", lambda model, each, *rest: specs.append(each) or trace(model, each, *rest))
    return specs


def test_nested_structures_in_and_out():
    def call(x, shared):
        a, (b, c) = x.pop("a"), x["rest"]
        return {"sum": [shared(a) + shared(b), shared(c)], "nothing": None}

    model, ones = Subclassed(call, dense([1, 2])), batch([1, 1])
    got = relevance(model, {"a": ones, "rest": (2 * ones, ones)}, output="sum/0")
    assert_same([got["a"], *got["rest"]], [[[1, 2]], [[2, 4]], [[0, 0]]])


def test_a_list_of_inputs_can_be_given_by_name_and_outputs_chosen_by_name():
    a, b = keras.Input((1,), name="a"), keras.Input((1,), name="b")
    model = keras.Model([b, a], [dense([2], name="first")(a), dense([3], name="second")(a - b)])
    got = relevance(model, {"a": batch([1]), "b": batch([5])}, output="second")
    assert_same([got["a"], got["b"]], [[[3]], [[-15]]])


def test_an_optional_input_can_be_left_out():
    class Shift(keras.Layer):
        def call(self, x, shift=None):
            return x if shift is None else x + shift

    inputs = {"x": keras.Input((2,)), "shift": keras.Input((2,), optional=True)}
    model = keras.Model(inputs, dense([1, 2])(Shift()(inputs["x"], inputs["shift"])))
    assert_same(relevance(model, {"x": batch([1, 1])})["x"], [[1, 2]])


def test_a_nested_model_used_twice_and_layers_that_the_model_does_not_track():
    tower, hidden = randomize(chain((3,), layers.Dense(3, "relu"))), dense(noise(3, 2), [1, 2])
    model = chain((3,), tower, tower, layers.Lambda(lambda x: hidden(x)))
    assert_same_maps(model, chain((3,), tower, tower, hidden), noise(2, 3))


def test_a_call_inside_a_tf_function_is_opened_and_its_cache_left_clean():
    inner = dense([1, 2])
    model = Subclassed(tf.function(lambda x, inner: inner(x)), inner)
    assert_same(relevance(model, batch([1, 1]), {inner.name: rules.Flat()}), [[1.5, 1.5]])
    assert_same(model(batch([1, 2])), [[5]])


@tf.function
def swish(x):
    return x * tf.sigmoid(x)


@tf.function
def twice_through(x, w):
    return swish(swish(x) @ w) @ w


def test_a_global_tf_function_is_read_as_its_operations():
    w, x = noise(3, 3), noise(2, 3, seed=1)
    plain = chain((3,), dense(w), layers.Activation("silu"), dense(w), layers.Activation("silu"), dense(w))
    assert_same_maps(chain((3,), dense(w), Custom(lambda h, w: twice_through(h, w.value), w)), plain, x)


def test_a_variable_that_a_global_tf_function_changes_is_refused():
    @tf.function
    def count(variable):
        variable.assign_add(1.0)

    holder = SimpleNamespace(count=count)
    model = chain((2,), Custom(lambda x, calls: (holder.count(calls.value), x * calls)[1], 1.0), dense([1, 2]))
    with pytest.raises(lrp.UnsupportedError, match="reads a variable that the model changes"):
        lrp.explain(model, noise(1, 2))


@pytest.mark.parametrize("way", ["closure", "method", "partial", "compiled method", "dict"])
def test_a_layer_is_seen_however_the_model_reaches_it(way):
    class Reaching(keras.Layer):
        def __init__(self):
            super().__init__()
            self.inner = inner = dense([1, 2], name="inner")
            self.ways = {"closure": lambda x: inner(x), "method": self.plain, "partial": partial(inner), "dict": inner}

        def plain(self, x):
            return self.inner(x)

        @tf.function
        def compiled(self, x):
            return self.inner(x)

        def call(self, x):
            return self.ways.get(way, self.compiled)(x)

    assert_same(relevance(chain((2,), Reaching()), batch([1, 1]), {"inner": rules.Flat()}), [[1.5, 1.5]])


class Helper:
    def __init__(self, *steps):
        self.steps = deque(steps)

    def __call__(self, x):
        return self.steps[0](x)


GLOBAL_LAYER = dense([1, 2], name="inner")


def call_the_global_layer(x):
    return GLOBAL_LAYER(x)


@pytest.mark.parametrize("way", ["global", "global in a function", "closure of the class", "helper", "namespace"])
def test_a_layer_is_seen_where_the_model_reaches_it_from_outside(way):
    inner = GLOBAL_LAYER

    class Reaching(keras.Layer):
        def __init__(self):
            super().__init__()
            self.inner = inner
            self.function, self.helper, self.holder = call_the_global_layer, Helper(inner), SimpleNamespace(layer=inner)

        def call(self, x):
            ways = {
                "global": GLOBAL_LAYER,
                "global in a function": self.function,
                "closure of the class": inner,
                "helper": self.helper,
                "namespace": self.holder.layer,
            }
            return ways[way](x)

    assert_same(relevance(chain((2,), Reaching()), batch([1, 1]), {"inner": rules.Flat()}), [[1.5, 1.5]])


def test_a_bare_squeeze_of_the_output():
    model = Subclassed(lambda x, last: tf.squeeze(last(x)), dense([1, 2]))
    assert_same(relevance(model, batch([1, 1], [2, 1], [3, 1])), [[1, 2], [2, 2], [3, 2]])


def test_an_output_without_a_row_for_each_sample_is_named():
    with pytest.raises(lrp.Error, match="first axis is not the batch"):
        lrp.explain(Subclassed(lambda x: tf.reshape(x, [-1, 2])), noise(2, 3, 2))


def test_a_batch_size_written_into_the_model():
    x = keras.Input((2,), batch_size=2)
    model = keras.Model(x, dense([1, 2])(ops.reshape(x, (2, 2))))
    assert_same(relevance(model, batch([1, 1], [2, 1], [3, 1])), [[1, 2], [2, 2], [3, 2]])


def test_a_sequential_without_an_input_takes_other_lengths():
    model = keras.Sequential([layers.Conv1D(2, 2), layers.GlobalMaxPooling1D()])
    model(noise(4, 5, 2))
    assert_gradient_times_input(model, noise(3, 7, 2))


def unet(x, down, up, last):
    low = up(ops.max_pool(down(x), 2, padding="same"))
    shape = ops.shape(x)
    return last(ops.concatenate([x, low[:, : shape[1], : shape[2]]], -1))


@pytest.mark.parametrize(("style", "most"), [("functional", 1), ("subclassed", 2)])
def test_images_of_any_size_share_a_trace(style, most, traced):
    parts = layers.Conv2D(2, 3, padding="same", activation="relu"), layers.Conv2DTranspose(2, 2, 2), layers.Conv2D(2, 1)
    model = Subclassed(unet, *parts)
    model(noise(1, 4, 4, 1))
    analyzer = lrp.Analyzer(chain((None, None, 1), model) if style == "functional" else model, rules.Z())
    for size in [(4, 4), (5, 7), (6, 3), (9, 9)]:
        assert_conserved(analyzer.explain(noise(2, *size, 1), position=(-1, 1)))
    assert len(traced) == most


@pytest.mark.parametrize(
    "call",
    [
        lambda x: ops.sum(x, 1) / (x.shape[1] or 1),
        lambda x: ops.sum(x * noise(8, 1)[: x.shape[1]], 1),
        lambda x: ops.sum(ops.stack(ops.unstack(x, axis=1)[::2], 1), 1),
    ],
    ids=["divides", "slices", "unstacks"],
)
def test_code_that_reads_a_static_length_is_traced_for_each(call):
    model = Subclassed(call)
    analyzer = lrp.Analyzer(model, rules.Z())
    for length in (3, 5, 4):
        explanation = analyzer.explain(x := noise(2, length, 1))
        assert_same(explanation.score, model(x)[:, 0])
        assert_conserved(explanation)


def everything(dtype):
    def block(x):
        x = x * layers.Dense(4, "hard_sigmoid", dtype=dtype)(x)
        x = layers.Add(dtype=dtype)([x, layers.MultiHeadAttention(2, 2, dtype=dtype)(x, x)])
        return layers.RMSNormalization(dtype=dtype)(layers.LayerNormalization(dtype=dtype)(x))

    steps = [
        layers.Conv2D(4, 2, dtype=dtype),
        layers.BatchNormalization(dtype=dtype),
        layers.Activation("silu", dtype=dtype),
        layers.UpSampling2D(interpolation="bilinear", dtype=dtype),
        layers.MaxPooling2D(dtype=dtype),
        layers.Reshape((-1, 4), dtype=dtype),
        block,
        layers.GRU(3, dtype=dtype),
        layers.Dense(2, "softmax", dtype=dtype),
    ]
    return randomize(chain((3, 3, 2), *steps, dtype="float64" if dtype == "float64" else "float32"))


@pytest.mark.parametrize(
    "dtype",
    ["mixed_bfloat16", "float64", *(pytest.param(d, marks=pytest.mark.slow) for d in ("mixed_float16", "float16"))],
)
def test_any_precision_gives_the_map_of_float32(dtype):
    x = noise(2, 3, 3, 2)
    got, expected = (lrp.explain(everything(each), x, 1, rules=EXACT).relevance for each in (dtype, "float32"))
    assert got.dtype == ("float64" if dtype == "float64" else "float32")
    assert_same(got, expected, 3e-2 if "16" in dtype else 1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.Dense(3),
        lambda: layers.Conv1D(3, 2),
        lambda: layers.EinsumDense("abc,cd->abd", (5, 3)),
    ],
    ids=["Dense", "Conv1D", "EinsumDense"],
)
def test_lora_is_merged_before_the_rule_sees_signs(make):
    adapted, merged = make(), make()
    model, reference = chain((5, 4), adapted), chain((5, 4), merged)
    adapted.enable_lora(2, lora_alpha=6)
    randomize(model)
    merged.set_weights(
        [adapted._kernel + 3 * adapted.lora_kernel_a @ adapted.lora_kernel_b, *adapted.get_weights()[1:-2]]
    )
    assert_same_maps(model, reference, noise(2, 5, 4))


def test_an_embedding_with_lora_and_ids_given_as_floats():
    table = layers.Embedding(4, 2)
    model = chain((3,), table, layers.Flatten())
    table.enable_lora(1)
    ids = batch([3, 1, 2])
    got = relevance(randomize(model), ids, weights=np.ones((1, 6)))
    assert_same(got, ops.sum(table(ids), -1))


def test_an_analyzer_follows_changes_to_the_model():
    scale = layers.Rescaling(2)
    model, x = keras.Sequential([keras.Input((2,)), scale, dense([1, 2])]), batch([1, 1])
    analyzer = lrp.Analyzer(model, rules.Z())
    assert_same(analyzer.explain(x).relevance, [[2, 4]])
    scale.scale = 3
    assert_same(analyzer.explain(x).relevance, [[3, 6]])
    model.add(dense([-1]))
    assert_same(analyzer.explain(x).relevance, [[-3, -6]])


def test_predicting_costs_no_new_trace(traced):
    model, x = chain((2,), dense([1, 2])), batch([1, 1])
    analyzer = lrp.Analyzer(model)
    analyzer.explain(x)
    model.predict(x, verbose=0)
    analyzer.explain(x)
    assert len(traced) == 1


@pytest.mark.parametrize("dtype", ["uint8", "int64"])
def test_whole_numbers_into_a_subclassed_model_are_measurements(dtype):
    def call(x, first, last):
        x = ops.cast(x, "float32") / 255
        return last(x + first((x - ops.mean(x, -1, keepdims=True)) / ops.std(x, -1, keepdims=True)) * x)

    model, x = Subclassed(call, layers.Dense(3, "relu"), layers.Dense(2)), np.array([[10, 200, 50]])
    model(x)
    assert_same(relevance(randomize(model), x.astype(dtype)), relevance(model, x.astype("float32")))


@pytest.mark.parametrize("pool", [layers.GlobalAveragePooling1D, lambda: layers.Bidirectional(layers.GRU(2))])
def test_masked_steps_get_nothing(pool):
    model = randomize(chain((None, 2), layers.Masking(-9), layers.Dense(3), pool(), layers.Dense(2)))
    analyzer, x = lrp.Analyzer(model, rules.Flat()), noise(1, 3, 2)
    padded = analyzer.explain(np.pad(x, [[0, 0], [0, 2], [0, 0]], constant_values=-9)).relevance
    assert_same(padded, np.pad(analyzer.explain(x).relevance, [[0, 0], [0, 2], [0, 0]]))


@pytest.mark.parametrize(
    ("dtype", "pool"),
    [
        ("float32", lambda x, mask: layers.GlobalAveragePooling1D()(x, mask=mask)),
        ("int32", lambda x, mask: ops.sum(x * ops.cast(mask, "float32")[..., None], 1) / ops.sum(mask, 1)[:, None]),
        ("int32", lambda x, mask: ops.sum(x * ops.one_hot(mask, 2)[..., 1:], 1) / 2),
    ],
    ids=["argument", "by hand", "one-hot"],
)
def test_an_input_that_only_masks_gets_zeros(dtype, pool):
    inputs = [keras.Input((3, 1)), keras.Input((3,), dtype=dtype)]
    got = relevance(keras.Model(inputs, pool(*inputs)), [batch([[2], [4], [9]]), np.array([[1, 1, 0]])])
    assert_same(got[0], [[[1], [2], [0]]])
    assert not got[1].any()


@pytest.mark.parametrize("form", [list, dict])
def test_floats_that_are_named_as_a_mask_get_zeros(form):
    x, mask = keras.Input((3,), name="x"), keras.Input((3,), name="padding_mask")
    model = keras.Model([x, mask], ops.sum(x * mask, 1) / ops.sum(mask, 1))
    given = {"x": batch([2, 4, 9]), "padding_mask": batch([1, 1, 0])}
    got = relevance(model, given if form is dict else list(given.values()))
    assert_same(list(got.values()) if form is dict else got, [[[1, 2, 0]], [[0, 0, 0]]])


@pytest.mark.parametrize(("mode", "expected"), [("multi_hot", [1, 4, 1]), ("count", [2, 4, 2])])
def test_equal_ids_share_their_bin(mode, expected):
    model = chain((3,), layers.CategoryEncoding(3, mode), dense([1, 2, 4]), dtype="int32")
    assert_same(relevance(model, np.array([[1, 2, 1]])), [expected])


def test_two_outputs_of_one_layer_are_not_chosen_by_its_name():
    x, head = keras.Input((2,)), dense([1, 2], name="head")
    with pytest.raises(lrp.Error, match="no output 'head'"):
        relevance(keras.Model(x, [head(x), head(2 * x)]), batch([1, 1]), output="head")


def test_an_output_that_is_none_needs_no_choice():
    assert_same(relevance(Subclassed(lambda x, last: (last(x), None), dense([1, 2])), batch([1, 1])), [[1, 2]])


def test_unnamed_inputs_can_be_given_by_the_names_that_the_error_lists():
    a, b = keras.Input((1,)), keras.Input((1,))
    got = relevance(keras.Model([a, b], a - 2 * b), {b.name: batch([1]), a.name: batch([5])})
    assert_same([got[a.name], got[b.name]], [[[5]], [[-2]]])


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: setattr(layer, "_times", 2),
        lambda layer: layer.options.update({"factor": 2}),
        lambda layer: setattr(layer, "call", lambda x: 2 * x),
    ],
    ids=["private", "dict", "call"],
)
def test_an_analyzer_follows_the_settings_of_a_custom_layer(change):
    class Scale(keras.Layer):
        def __init__(self):
            super().__init__()
            self._times, self.options = 1, {"factor": 1}

        def call(self, x):
            return x * self._times * self.options["factor"]

    layer = Scale()
    analyzer = lrp.Analyzer(chain((2,), layer, dense([1, 2])))
    assert_same(analyzer.explain(batch([1, 1])).score, [3])
    change(layer)
    assert_same(analyzer.explain(batch([1, 1])).score, [6])


def test_time_distributed_frames_have_the_maps_of_single_images():
    frame = randomize(chain((4, 4, 1), layers.Conv2D(2, 2), layers.BatchNormalization(), layers.Flatten()))
    video, weights = noise(2, 3, 4, 4, 1), noise(2, 3, 18)
    chosen = {**SIGNED, lrp.FIRST: rules.ZB(-5, 5)}
    got = relevance(chain((None, 4, 4, 1), layers.TimeDistributed(frame)), video, chosen, weights=weights)
    expected = relevance(frame, video.reshape(6, 4, 4, 1), chosen, weights=weights.reshape(6, 18))
    assert_same(got, expected.reshape(video.shape))


def test_time_distributed_hands_its_mask_to_a_recurrent_layer():
    steps = layers.Embedding(4, 2, mask_zero=True), layers.TimeDistributed(layers.GRU(2)), layers.Flatten()
    model = randomize(chain((2, 3), *steps, dtype="int32"))
    assert_accounted(model, np.array([[[1, 2, 0], [3, 0, 0]]]))


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
def test_a_convolutional_lstm_with_a_mask_and_states(data_format):
    def twin(data_format):
        x, mask = keras.Input((3, 4, 4, 4)), keras.Input((3,), dtype="bool")
        layer = layers.ConvLSTM2D(2, 3, 2, "same", data_format, return_state=True, go_backwards=True)
        output, _, cell = layer(x, mask=mask)
        return randomize(keras.Model([x, mask], layers.Flatten(data_format)(output + cell)))

    x, mask = noise(2, 3, 4, 4, 4), np.array([[1, 0, 1], [1, 1, 1]], bool)
    output = twin("channels_last")([x, mask]).numpy()
    x = x if data_format == "channels_last" else np.moveaxis(x, -1, 2)
    assert_accounted(twin(data_format), [x, mask], output)


def test_an_encoder_hands_its_states_to_a_decoder():
    source, target = keras.Input((None, 2)), keras.Input((None, 2))
    _, *states = layers.Bidirectional(layers.LSTM(2, return_state=True))(source)
    start = [layers.Concatenate()(states[part::2]) for part in (0, 1)]
    model = keras.Model([source, target], layers.LSTM(4, return_sequences=True)(target, initial_state=start))
    assert_accounted(randomize(model), [noise(2, 4, 2), noise(2, 3, 2)])


def test_a_cell_of_ones_own_is_explained_when_unrolled():
    class Cell(keras.Layer):
        state_size = 2

        def call(self, x, states):
            h = ops.relu(x + states[0] @ noise(2, 2))
            return h, [h]

    with pytest.raises(lrp.UnsupportedError, match="unroll=True"):
        lrp.explain(chain((4, 2), layers.RNN(Cell())), noise(1, 4, 2))
    assert_gradient_times_input(chain((4, 2), layers.RNN(Cell(), unroll=True)), noise(2, 4, 2))


@pytest.mark.usefixtures("compiled")
def test_the_graph_does_not_grow_with_the_length():
    def size(length):
        steps = layers.TimeDistributed(layers.Dense(2)), layers.Bidirectional(layers.GRU(2, unroll=length < 10))
        analyzer = lrp.Analyzer(chain((length, 1), *steps), EXACT)
        assert_conserved(analyzer.explain(noise(1, length, 1)))
        (compiled,) = analyzer._traces._traced[0].compiled.values()
        return len(compiled._function.graph.get_operations())

    assert size(1000) == size(5)


def test_a_learned_scale_of_a_custom_layer_is_read_at_run_time():
    layer = Custom(lambda x, scale: x * scale, [1.0, 1])
    analyzer = lrp.Analyzer(chain((2,), layer, dense([1, 2])), rules.Z())
    analyzer.explain(batch([1, 1]))
    layer.set_weights([np.array([3, -1])])
    assert_same(analyzer.explain(batch([1, 1])).relevance, [[3, -2]])


@pytest.mark.parametrize("name", ["my net", "<i>net", "réseau", "_net"])
def test_a_name_that_tensorflow_refuses_in_a_graph_changes_nothing(name):
    def build(name):
        parts = [layers.Dense(3, "relu", name=name), layers.Dense(2)]
        return keras.Sequential([keras.Input((4,)), *parts], name=name)

    model, plain, x = build(name), build("plain"), noise(2, 4)
    model.set_weights(plain.get_weights())
    assert_same(lrp.explain(model, x).relevance, lrp.explain(plain, x).relevance)
    assert model.name == model.layers[0].name == name
