"""Models that releases from Keras 1.2 to 3.11 saved, against their own outputs. `old/make.py` wrote them."""

import json
import shutil
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

import lrp

from .saved import KERAS2, dense
from .written import functional, layer, rewrite, start, with_settings, write_h5

OLD = Path(__file__).parent / "old"
REFUSED = "2.2.4_strided_theano"


def load(name):
    split = (OLD / f"{name}.json").exists()
    files = sorted((path for path in OLD.glob(f"{name}.*") if path.suffix != ".npz"), key=lambda p: p.suffix != ".json")
    return lrp.load_model(files[0], weights=files[1] if split else None)


def assert_as_saved(model, name):
    # Without oneDNN, Keras 3.10 runs a channels-first Conv2D on a CPU only under XLA.
    channels_first = any(getattr(layer, "data_format", None) == "channels_first" for layer in model.layers)
    call = tf.function(model, jit_compile=True) if channels_first else model
    with np.load(OLD / f"{name}.npz") as saved:
        np.testing.assert_allclose(call(tf.constant(saved["x"]), training=False), saved["y"], rtol=1e-4, atol=1e-5)


def changed(source, path, old, new):
    with h5py.File(shutil.copyfile(source, path), "r+") as file:
        config = file.attrs["model_config"]
        file.attrs["model_config"] = (config.decode() if isinstance(config, bytes) else config).replace(old, new)
    return path


@pytest.mark.parametrize("name", sorted(path.stem for path in OLD.glob("*.npz") if path.stem != REFUSED))
def test_an_old_model_gives_the_outputs_that_its_own_keras_gave(name):
    assert_as_saved(load(name), name)


@pytest.mark.parametrize("name", ["2.22.0_operations", "2.22.0_masks", "2.9.0_attention", "2.9.0_axes"])
def test_operations_and_masks_are_explained_and_survive_saving_again(tmp_path, name):
    load(name).save(tmp_path / "again.keras")
    with np.load(OLD / f"{name}.npz") as saved:
        explanation = lrp.explain(lrp.load_model(tmp_path / "again.keras"), saved["x"], 0)
        np.testing.assert_allclose(explanation.score, saved["y"][:, 0], rtol=1e-4, atol=1e-5)
    assert explanation.relevance.any()


@pytest.mark.parametrize("name", ["2.2.4_padded", "3.3.3_padded", "3.3.3_merges"])
def test_masks_still_go_the_same_way_in_a_copy(tmp_path, name):
    """Keras's own layers do not save what they do with masks."""
    load(name).save(tmp_path / "again.keras")
    for loader in (lrp.load_model, keras.saving.load_model):
        assert_as_saved(loader(tmp_path / "again.keras"), name)


def masked(last, functional_form=True):
    """A model that averages what `last` makes of a masked sequence of two steps."""
    x = keras.Input((2, 1))
    if functional_form:
        return keras.Model(x, keras.layers.GlobalAveragePooling1D()(last(keras.layers.Masking()(x))))
    return keras.Sequential([x, keras.layers.Masking(), last, keras.layers.GlobalAveragePooling1D()])


ONE_STEP = np.float32([[[1], [0]]])


@pytest.mark.filterwarnings("ignore:Layer '.*was passed an input with a mask")
@pytest.mark.parametrize("functional_form", [False, True])
@pytest.mark.parametrize(("version", "steps"), [("3.15.0", 1), ("3.16.0", 2)])
def test_recurrent_layers_hand_on_a_mask_up_to_keras_3_15(tmp_path, version, steps, functional_form):
    recurrent = keras.layers.SimpleRNN(1, return_sequences=True, zero_output_for_mask=True, use_bias=False)
    recurrent.supports_masking = False  # so that the file notes no mask, whichever Keras is installed
    masked(recurrent, functional_form).save(tmp_path / "saved.keras")
    path = rewrite(tmp_path / "saved.keras", tmp_path / "model.keras", version=version)
    lrp.load_model(path).save(tmp_path / "again.keras")
    for each in (path, tmp_path / "again.keras"):
        y = lrp.load_model(each)(ONE_STEP)
        np.testing.assert_allclose(y, np.tanh(recurrent.get_weights()[0]) / steps, rtol=1e-5)


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
@pytest.mark.parametrize("kind", [keras.layers.Maximum, keras.layers.Attention])
def test_a_layer_that_takes_a_list_hands_on_no_mask_before_keras_3_4(tmp_path, kind, name):
    step = kind()
    step.compute_mask = lambda inputs, mask=None: None  # so that the file notes no mask
    masked(lambda x: step([x, x])).save(path := tmp_path / name)
    for version, mean in [("3.3.3", 0.5), ("3.4.0", 1)]:
        if name == "model.h5":
            with h5py.File(path, "r+") as file:
                file.attrs["keras_version"] = version
        dated = path if name == "model.h5" else rewrite(path, tmp_path / "dated.keras", version=version)
        np.testing.assert_allclose(lrp.load_model(dated)(ONE_STEP), [[mean]], rtol=1e-5)


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:Layer '.*was passed an input with a mask")
@pytest.mark.parametrize("version", ["3.3.3", "3.16.0"])
def test_layers_with_other_masks_keep_their_rules(tmp_path, version):
    layers = keras.layers

    def block(x):
        y = layers.Bidirectional(layers.LSTM(2, return_sequences=True))(x)
        gated = layers.Multiply()([y, layers.TimeDistributed(layers.Dense(4, "sigmoid"))(y)])
        merged = layers.Add()([gated, layers.Maximum()([gated, y])])
        return layers.GRU(2, return_sequences=True)(layers.Attention()([merged, merged]))

    (model := masked(block)).save(tmp_path / "saved.keras")
    loaded = lrp.load_model(rewrite(tmp_path / "saved.keras", tmp_path / "model.keras", version=version))
    no_padding = np.float32([[[1], [-2]]])
    ours, expected = (lrp.explain(each, no_padding, 0).relevance for each in (loaded, model))
    np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-6)


def test_a_custom_layer_that_would_now_hand_on_the_mask_of_a_list_is_refused(tmp_path):
    class Sum(keras.Layer):
        def call(self, inputs):
            return inputs[0] + inputs[1]

        def compute_mask(self, inputs, mask):
            return mask and mask[0]

    masked(lambda x: Sum(name="sum")([x, x])).save(tmp_path / "saved.keras")
    path = rewrite(tmp_path / "saved.keras", tmp_path / "model.keras", version="3.3.3")
    with pytest.raises(lrp.Error, match="'sum' takes several inputs"):
        lrp.load_model(path, custom_objects={"Sum": Sum})


def test_a_json_file_must_name_its_release_where_that_matters(tmp_path):
    model, path = masked(lambda x: keras.layers.Add(name="sum")([x, x])), tmp_path / "model.json"
    model.save_weights(weights := tmp_path / "model.weights.h5")
    path.write_text(model.to_json())
    with pytest.raises(lrp.Error, match="mask that layer 'sum' hands on.*keras_version"):
        lrp.load_model(path, weights=weights)
    path.write_text(json.dumps(json.loads(model.to_json()) | {"keras_version": keras.__version__}))
    np.testing.assert_array_equal(lrp.load_model(path, weights=weights)(ONE_STEP), [[2]])
    path.write_text(keras.Sequential([keras.Input((4, 4, 1)), keras.layers.RandomCrop(2, 2, name="crop")]).to_json())
    with pytest.raises(lrp.Error, match="RandomCrop 'crop'.*keras_version"):
        lrp.load_model(path, weights=weights)


def test_attention_over_the_heads_is_refused(tmp_path):
    path = with_settings(
        OLD / "3.11.3_axes.keras", tmp_path / "model.keras", "multi_head_attention", attention_axes=[-2]
    )
    with pytest.raises(lrp.Error, match="'multi_head_attention' has attention_axes=.*over the heads"):
        lrp.load_model(path)


def test_masked_attention_inside_a_custom_layer_from_keras_2_9_is_refused(tmp_path):
    class Block(keras.Layer):
        def __init__(self, **options):
            super().__init__(**options)
            self.attend = keras.layers.MultiHeadAttention(1, 1)
            self.supports_masking = True

        def call(self, x):
            return self.attend(x, x)

    config = functional(start(3, 2), layer("Masking", "mask", "x"), layer("Block", "block", "mask"))
    with pytest.raises(lrp.Error, match="attention inside layer 'block'"):
        lrp.load_model(write_h5(tmp_path / "model.h5", config, "2.9.0"), custom_objects={"Block": Block})


@pytest.mark.parametrize(
    ("version", "backend", "divisor"),
    [
        ("1.0.5", "tensorflow", 9 + 1),
        ("1.0.6", "theano", 9 + 1),
        ("1.0.6", "tensorflow", (9 + 1) ** 0.5),
        ("1.0.7", "theano", 3 + 1),
        ("1.0.8", "theano", (9 + 1) ** 0.5),
    ],
)
def test_batch_norm_divides_as_each_release_of_keras_1_0_did(tmp_path, version, backend, divisor):
    """Its last weight is 9 and its epsilon is 1. The formulas are from those releases' backends."""
    config = functional(start(1), layer("BatchNormalization", "norm", "x", epsilon=1, mode=0, axis=-1))
    path = write_h5(tmp_path / "model.h5", config, version, {"norm": np.float32([[2], [1], [3], [9]])}, backend)
    np.testing.assert_allclose(lrp.load_model(path)(np.float32([[8]])), [[2 * (8 - 3) / divisor + 1]], rtol=1e-6)


def weightless(path, version, shape, layers, backend="tensorflow"):
    """A Sequential model from each layer's class and settings."""
    layers = {"InputLayer": {"batch_input_shape": [None, *shape]}} | layers
    entries = [{"class_name": kind, "config": {"name": kind.lower(), **config}} for kind, config in layers.items()]
    with h5py.File(path, "w") as file:
        config = json.dumps({"class_name": "Sequential", "config": {"name": "model", "layers": entries}})
        file.attrs.update(model_config=config, keras_version=version, backend=backend)
    return lrp.load_model(path)


def upsampling(path, version, layout="channels_last", backend="tensorflow", side=3):
    shape = [side, side, 1] if layout == "channels_last" else [1, side, side]
    up = {"name": "up", "size": [2, 3], "interpolation": "bilinear", "data_format": layout}
    return weightless(path, version, shape, {"UpSampling2D": up, "Flatten": {}}, backend)


def test_the_identity_of_keras_2_drops_the_mask(tmp_path):
    layers = {"Masking": {}, "Identity": {}, "GlobalAveragePooling1D": {}}
    weightless(tmp_path / "model.h5", "2.15.0", [3, 1], layers).save(tmp_path / "again.keras")
    result = lrp.explain(lrp.load_model(tmp_path / "again.keras"), np.array([[[3], [6], [0]]], "float32"))
    np.testing.assert_allclose(result.score, [3], rtol=1e-5)
    np.testing.assert_allclose(result.relevance.ravel(), [1, 2, 0], rtol=1e-4)


@pytest.mark.parametrize(("layout", "side"), [("channels_last", 3), ("channels_first", 3), ("channels_last", None)])
def test_bilinear_upsampling_before_keras_2_4_lines_up_corners(tmp_path, layout, side):
    rows, columns = (np.array([np.interp(np.arange(3 * n) / n, range(3), one) for one in np.eye(3)]) for n in (2, 3))
    image, matrix = np.random.default_rng(0).normal(size=9).astype("float32"), np.kron(rows, columns)
    x = image.reshape((1, 3, 3, 1) if layout == "channels_last" else (1, 1, 3, 3))
    upsampling(tmp_path / "model.h5", "2.3.1", layout, side=side).save(tmp_path / "again.keras")
    model = lrp.load_model(tmp_path / "again.keras")
    np.testing.assert_allclose(model(x)[0], image @ matrix, atol=1e-6)
    relevance = lrp.explain(model, x, 10, rules=lrp.rules.Z(), head="regression").relevance
    np.testing.assert_allclose(relevance.ravel(), image * matrix[:, 10], atol=1e-5)


def test_bilinear_upsampling_of_other_origins(tmp_path):
    assert type(upsampling(tmp_path / "model.h5", "2.3.0-tf").layers[0]) is keras.layers.UpSampling2D
    with pytest.raises(lrp.Error, match="'up' ran on Theano"):
        upsampling(tmp_path / "model.h5", "2.2.4", backend="theano")


def test_bilinear_upsampling_of_keras_2_2_4_tf_needs_a_sign_of_tensorflow_2(tmp_path):
    def written(**noted):
        up = layer("UpSampling2D", "up", "x", interpolation="bilinear")
        mix = layer("Dense", "mix", "up", units=1, bias_initializer={"class_name": "Zeros", "config": noted})
        weights = {"mix": [np.ones((1, 1)), np.zeros(1)]}
        return write_h5(tmp_path / "model.h5", functional(start(1, 2, 1), up, mix), "2.2.4-tf", weights)

    x, centred = np.float32([0, 4]).reshape(1, 1, 2, 1), [0, 1, 3, 4]
    np.testing.assert_allclose(lrp.load_model(written())(x)[0, 0, :, 0], centred)
    with pytest.raises(lrp.Error, match="'up' interpolates, which TensorFlow 1 and 2 did in different ways"):
        lrp.load_model(path := written(dtype="float32"))
    model = lrp.load_model(path, custom_objects={"UpSampling2D": keras.layers.UpSampling2D})
    np.testing.assert_allclose(model(x)[0, 0, :, 0], centred)


def test_padding_by_the_rules_of_theano_is_refused():
    with pytest.raises(lrp.Error, match="'conv2d_.' ran on Theano"):
        load(REFUSED)


@pytest.mark.parametrize("function", ["io.read_file", "py_function", "math._sys.exit", "nn.tf.io.read_file"])
def test_a_file_can_call_nothing_but_arithmetic(tmp_path, function):
    with pytest.raises(lrp.Error, match="has no translation"):
        lrp.load_model(changed(OLD / "2.22.0_masks.h5", tmp_path / "model.h5", '"math.abs"', f'"{function}"'))


def test_an_archive_from_windows_loads(tmp_path):
    """There Keras 2 joined the names of the groups with backslashes."""
    with zipfile.ZipFile(OLD / "2.22.0_nested.keras") as archive:
        archive.extractall(tmp_path / "model")
    weights, names = tmp_path / "model" / "model.weights.h5", []
    with h5py.File(weights.rename(tmp_path / "posix.h5")) as posix, h5py.File(weights, "w") as windows:
        posix.visit(names.append)
        for name in (name for name in names if name.endswith("/vars")):
            posix.copy(name, windows.create_group(name.removesuffix("/vars").replace("/", "\\")))
    assert_as_saved(lrp.load_model(tmp_path / "model"), "2.22.0_nested")


def test_own_activations_and_lambdas_are_found_by_name(tmp_path):
    path = changed(OLD / "1.2.2_keras1_image.h5", tmp_path / "model.h5", '"softmax"', '"own"')
    code = '"Lambda", "config": {"function_type": "lambda", "function": ["c\\u0001", null, null], '
    path = changed(path, tmp_path / "lambda.h5", '"Dropout", "config": {', code)
    objects = {"own": lambda x: keras.ops.softmax(x)}
    with pytest.raises(lrp.Error, match="another version of Python. Define a function named dropout_1"):
        lrp.load_model(path, custom_objects=objects, trust=True)
    model = lrp.load_model(path, custom_objects=objects | {"dropout_1": lambda x: x}, trust=True)
    assert_as_saved(model, "1.2.2_keras1_image")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_json_file_may_be_saved_in_any_way(tmp_path, encoding):
    text = (OLD / "2.22.0_convolution.json").read_text()
    (tmp_path / "model.txt").write_text("\r\n" + json.dumps(text), encoding)
    model = lrp.load_model(tmp_path / "model.txt", weights=OLD / "2.22.0_convolution.hdf5")
    assert_as_saved(model, "2.22.0_convolution")


def test_other_weights_replace_those_of_a_whole_model(tmp_path):
    dense().save(tmp_path / "model.keras")
    (best := dense()).save_weights(tmp_path / "best.weights.h5")
    model = lrp.load_model(tmp_path / "model.keras", weights=(tmp_path / "best.weights.h5").rename(tmp_path / "best"))
    np.testing.assert_array_equal(model(np.ones((1, 3))), best(np.ones((1, 3))))


@pytest.mark.parametrize(
    ("model", "weights", "message"),
    [
        (OLD / "2.22.0_convolution.json", None, "holds no weights.*--weights"),
        (OLD / "2.22.0_convolution.hdf5", None, "weights only.*--weights"),
        (OLD / "2.22.0_convolution.json", OLD / "nothing.h5", "There is no file"),
        (OLD / "2.22.0_convolution.json", KERAS2 / "weights_only.h5", "2 layers with weights, and there are 1"),
        (OLD / "2.22.0_convolution.json", KERAS2 / "archive.keras", "Give the weights that were saved from this"),
        (OLD / "3.3.3_convolution.json", KERAS2 / "weights_only.h5", "holds the weights of this model"),
    ],
)
def test_weights_that_are_missing_or_do_not_fit_are_refused(model, weights, message):
    with pytest.raises(lrp.Error, match=message):
        lrp.load_model(model, weights=weights)


def test_settings_from_a_later_keras_are_dropped_only_if_they_are_idle(tmp_path):
    (model := dense()).save(tmp_path / "model.h5")
    path = changed(tmp_path / "model.h5", tmp_path / "idle.h5", '"units"', '"use_gate": false, "units"')
    np.testing.assert_array_equal(lrp.load_model(path)(np.ones((1, 3))), model(np.ones((1, 3))))
    with pytest.raises(lrp.Error, match="use_gate"):
        lrp.load_model(changed(tmp_path / "model.h5", tmp_path / "used.h5", '"units"', '"use_gate": true, "units"'))
