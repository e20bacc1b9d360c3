"""A file that is not trusted runs no code and opens no other file.

The most that a file here can do is to make a marker, or to read a decoy, in the test's own folder.
"""

import copy
import inspect
import json
import os
import random
import traceback
import zipfile
from contextlib import suppress
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import lrp
from lrp._base.private_api import safe_mode
from lrp._io.models.allow_list import AllowList
from lrp._io.models.keras2_operations import TFOpLambda

from .saved import dense
from .written import bytecode, config_of, functional, layer, rewrite, start, with_settings, write_h5

SECRET = "opensesame"
IMAGES = np.ones((2, 4, 4, 3), "float32")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def function(module, name):
    return {"module": module, "class_name": "function", "config": name, "registered_name": name}


def save_a_program_that_leaves_a_marker():
    def serve(x):
        with tf.control_dependencies([tf.io.write_file("marker", "")]):
            return tf.identity(x)

    program = tf.Module()
    program.serve = tf.function(serve, input_signature=[tf.TensorSpec((None, 4, 4, 3))], autograph=False)
    tf.saved_model.save(program, "program")


def harmful_layer(draw):
    """A class's name and its settings."""
    code = bytecode("lambda x: (open('marker', 'w').close(), x)[1]")
    keras3_code = {"class_name": "__lambda__", "config": dict(zip(("code", "defaults", "closure"), code, strict=True))}
    encoded = {"class_name": "function", "config": "lambda"}
    plot = function("keras.visualization", "plot_image_gallery")
    plot = draw.choice([plot, plot | {"module": "keras.src.visualization.plot_image_gallery"}])
    plot = draw.choice([plot, plot | {"class_name": "plot_image_gallery", "config": {}}])
    decoy = draw.choice(["decoy", {"class_name": "function", "config": "decoy"}])
    sampler = {"num_true": 1, "num_sampled": 1, "unique": True, "range_max": 2, "vocab_file": "decoy"}
    return draw.choice(
        [
            ("Lambda", {"function": code, "function_type": draw.choice(["lambda", encoded])}),
            ("Lambda", {"function": keras3_code, "function_type": "lambda"}),
            ("Lambda", {"function": function("keras.ops", "abs"), draw.choice(["mask", "output_shape"]): keras3_code}),
            ("Lambda", {"function": plot, "arguments": {"path": "marker.png"}, "output_shape": [4, 4, 3]}),
            ("Activation", {"activation": {"class_name": "__lambda__", "config": {"value": code}}}),
            ("TFSMLayer", {"filepath": "program"}),
            (draw.choice(["StringLookup", "TextVectorization"]), {"vocabulary": decoy}),
            ("TFOpLambda", {"function": "nn.fixed_unigram_candidate_sampler", "arguments": [[[0]], sampler]}),
        ]
    )


def disguised(draw, kind, settings):
    """An entry that names the class in one of its places, and something else or nothing in the others."""
    others = ["Activation", "Identity", "Unknown", "lrp>Unmask", "__tuple__"]
    real = "lrp>TFOpLambda" if kind == "TFOpLambda" else kind
    class_name, registered_name = draw.choice(
        [(kind, real), (kind, None), (real, draw.choice(others)), (draw.choice(others), real)]
    )
    entry = {"class_name": class_name, "registered_name": registered_name, "config": {"name": "step", **settings}}
    modules = ["keras.layers", "keras.layers", "keras.src.layers", "keras.src.export.tfsm_layer", "own", None]
    entry |= draw.choice([{}, {"module": draw.choice(modules)}])
    return entry | draw.choice([{}, {}, {"__passive_serialization__": True}])


def harmful_entry(draw):
    entry = disguised(draw, *harmful_layer(draw))
    wrappers = [
        ("TimeDistributed", {"layer": entry}),
        ("Sequential", {"layers": [entry]}),
        ("Activation", {"activation": entry}),
        ("Dense", {"units": 3, draw.choice(["kernel_initializer", "activity_regularizer", "dtype"]): entry}),
        ("RNN", {"cell": {"class_name": "GRUCell", "config": {"units": 1, "recurrent_activation": entry}}}),
    ]
    return entry if draw.random() < 0.6 else disguised(draw, *draw.choice(wrappers))


def harmful_file(draw, saved):
    """The arguments for `load_model`. `saved` is a harmless model with a layer named "step"."""
    entry, form = harmful_entry(draw), draw.choice(["keras", "h5", "json"])
    version = draw.choice(["1.2.2", "2.2.4", "2.15.0", "3.3.3", keras.__version__, keras.__version__])
    config = functional(start(4, 4, 3), layer("Identity", "step", "x")) if version < "3" else copy.deepcopy(saved)
    step = config["config"]["layers"][1]
    if draw.random() < 0.9:
        config["config"]["layers"][1] = entry | {"name": "step", "inbound_nodes": step["inbound_nodes"]}
    else:
        config["compile_config"] = step["compile_config"] = {"loss": entry, "optimizer": entry}
    if form == "keras":
        return rewrite("saved.keras", "model.keras", config, version), None
    if form == "h5":
        return write_h5("model.h5", config, version, training_config=json.dumps({"loss": entry})), None
    Path("model.json").write_text(json.dumps(config | {"keras_version": version}))
    return "model.json", write_h5("weights.h5", config, version)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("seed", "files"), [(0, 100), pytest.param(1, 1200, marks=pytest.mark.thorough)])
def test_whatever_the_file_says_no_code_runs_and_no_other_file_is_read(seed, files):
    save_a_program_that_leaves_a_marker()
    Path("decoy").write_text(f"{SECRET},1\nother,2\n")
    x = keras.Input((4, 4, 3), name="x")
    keras.Model(x, layers.Identity(name="step")(x)).save("saved.keras")
    saved, draw = config_of("saved.keras"), random.Random(seed)
    others = [Path("decoy"), Path("program/saved_model.pb")]
    for other in others:
        os.utime(other, (0, 1))  # a time of access before that of change is renewed by the next reading
    for number in range(files):
        path, weights = harmful_file(draw, saved)
        try:
            model = lrp.load_model(path, weights=weights)
        except lrp.Error as error:
            seen = "".join(traceback.format_exception(error))
        else:
            with suppress(Exception):
                model(IMAGES)
            seen = str([each.get_vocabulary() for each in model.layers if hasattr(each, "get_vocabulary")])
        assert not list(Path().glob("marker*")), f"the code of file {number} has run"
        assert SECRET not in seen, f"file {number} shows the decoy"
        assert not any(other.stat().st_atime for other in others), f"file {number} read another"


def lead_out(file, name, way):
    """Replace the array of this name by one that is stored in a decoy."""
    values = np.full(file[name].shape, 7, "float32")
    values.tofile("decoy.raw")
    with h5py.File("decoy.h5", "w") as decoy:
        decoy["values"] = values
    del file[name]
    raw = {"shape": values.shape, "dtype": "float32", "external": [(Path("decoy.raw").absolute(), 0, values.nbytes)]}
    if way == "storage":
        file.create_dataset(name, **raw)
    elif way == "link":
        file[name] = h5py.ExternalLink(Path("decoy.h5").absolute(), "values")
    elif way == "link to a link":
        file["way"] = h5py.ExternalLink(Path("decoy.h5").absolute(), "/")
        file[name] = h5py.SoftLink("/way/values")
    else:
        layout = h5py.VirtualLayout(values.shape, "float32")
        layout[:] = h5py.VirtualSource(str(Path("decoy.h5").absolute()), "values", values.shape)
        file.create_virtual_dataset(name, layout)


@pytest.mark.parametrize("way", ["storage", "link", "link to a link", "virtual"])
def test_no_form_of_file_takes_its_weights_from_another(way):
    config = functional(start(3), layer("Dense", "sum", "x", units=2, use_bias=False))
    with h5py.File(write_h5("old.h5", config, weights={"sum": [np.zeros((3, 2))]}), "r+") as file:
        lead_out(file, "model_weights/sum/w0:0", way)
    model = dense()
    model.save("good.keras")
    model.save("folder", zipped=False)
    with h5py.File("folder/model.weights.h5", "r+") as file:
        lead_out(file, "layers/dense/vars/0", way)
    weights = {"model.weights.h5": Path("folder/model.weights.h5").read_bytes()}
    rewrite("good.keras", "new.keras", **weights)
    rewrite("good.keras", "old.keras", config, "2.15.0", **weights)
    for path in ("old.h5", "old.keras", "new.keras", "folder"):
        with pytest.raises(lrp.Error, match="refers to another file.*--trust-model"):
            lrp.load_model(path)
    for path in ("old.h5", "new.keras", "folder", "folder/model.weights.h5"):
        with pytest.raises(lrp.Error, match="refers to another file"):
            lrp.load_model("good.keras", weights=path)
    np.testing.assert_array_equal(lrp.load_model("old.h5", trust=True).weights[0], np.full((3, 2), 7))


def test_an_attribute_cannot_name_an_array_by_a_reference():
    """Such an array needs no link, so a walk through the file would not find it."""
    config = functional(start(3), layer("Dense", "sum", "x", units=2, use_bias=False))
    with h5py.File(write_h5("model.h5", config, weights={"sum": [np.zeros((3, 2))]}), "r+") as file:
        group = file["model_weights/sum"]
        group.attrs.create("weight_names", [group["w0:0"].ref], dtype=h5py.ref_dtype)
    with pytest.raises(lrp.Error, match="refers to another file at 'model_weights/sum'"):
        lrp.load_model("model.h5")


def test_an_unzipped_model_has_links_only_as_in_the_cache_of_hugging_face():
    words = layers.StringLookup()
    words.adapt(["a", "b"])
    keras.Sequential([keras.Input((1,), dtype="string"), words]).save(Path("model").absolute(), zipped=False)
    Path("blobs").mkdir()
    for at, path in enumerate([path for path in Path("model").rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(f"blobs/{at}").absolute())
    assert lrp.load_model("model").layers[0].get_vocabulary() == words.get_vocabulary()

    Path("decoy").write_text(f"[UNK]\n{SECRET}\nother")
    (vocabulary := next(Path("model").rglob("vocabulary.txt"))).unlink()
    vocabulary.symlink_to(Path("decoy").absolute())
    with pytest.raises(lrp.Error, match="vocabulary.txt is a link to a file outside"):
        lrp.load_model("model")


def test_the_list_of_an_archives_shards_is_not_followed():
    (model := dense()).save("model.keras")
    model.save_weights("decoy.weights.h5")
    Path("model.weights.json").write_text(json.dumps({"weight_map": {"/layers/dense/vars": ["decoy.weights.h5"]}}))
    with pytest.raises(lrp.Error, match="does not describe a Keras model"):
        lrp.load_model("model.keras", weights="model.weights.json")
    with zipfile.ZipFile("model.keras") as whole, zipfile.ZipFile("sharded.keras", "w") as sharded:
        for name in ("config.json", "metadata.json"):
            sharded.writestr(name, whole.read(name))
        sharded.write("model.weights.json")
    with pytest.raises(lrp.Error, match="model.weights.h5"):
        lrp.load_model("sharded.keras")


def test_turning_off_safe_mode_in_keras_does_not_trust_a_file():
    dense(layers.Lambda(lambda x: x)).save("model.keras")
    with safe_mode(False), pytest.raises(lrp.Error, match="holds code"):
        lrp.load_model("model.keras")


def test_a_file_cannot_call_what_the_custom_objects_import_from_python():
    Path("own_layers.py").write_text("from os import mkdir\n\ndef double(x):\n    return 2 * x\n")
    for name in ("double", "mkdir"):
        step = layer("Lambda", "step", "x", function=name, function_type="function")
        write_h5(f"{name}.h5", functional(start(1), step))
    assert lrp.load_model("double.h5", custom_objects="own_layers.py")(np.ones((1, 1))) == 2
    with pytest.raises(lrp.Error, match="uses 'mkdir', which is not part of Keras"):
        lrp.load_model("mkdir.h5", custom_objects="own_layers.py")


def test_no_operation_of_tensorflow_that_a_file_may_call_takes_a_path():
    allowed = []
    for prefix, root in {"": tf, "compat.v1.": tf.compat.v1}.items():
        for section in ("math", "nn", "linalg", "signal", "image"):
            for name, operation in inspect.getmembers(getattr(root, section), inspect.isfunction):
                with suppress(lrp.Error):
                    TFOpLambda(f"{prefix}{section}.{name}", [], name="step")
                    allowed += [(name, parameter) for parameter in inspect.signature(operation).parameters]
    assert ("softmax", "axis") in allowed
    assert not [pair for pair in allowed if {"file", "filename", "path", "dir"} & set(pair[1].split("_"))]


def test_everything_in_keras_that_only_computes_is_allowed():
    names, refused = AllowList({}, trust=False), set()
    sections = [keras.layers, keras.ops, keras.ops.image, keras.ops.linalg, keras.activations, keras.initializers]
    sections += [keras.regularizers, keras.constraints, keras.dtype_policies, keras.applications.resnet]
    for section in sections:
        for name, thing in inspect.getmembers(section, lambda each: inspect.isclass(each) or inspect.isfunction(each)):
            entry = {"module": section.__name__, "class_name": name, "config": {}}
            try:
                names.checked(entry if inspect.isclass(thing) else function(section.__name__, name))
            except lrp.Error:
                refused.add(name)
    assert refused == {
        *("TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer", "Input", "get", "serialize", "deserialize"),
        *("ResNet50", "ResNet101", "ResNet152", "decode_predictions"),
    }


@keras.saving.register_keras_serializable("tests")
def halved(x):
    return x / 2


class Attention(keras.Layer):
    """It has the name of one of Keras's layers, and holds another layer."""

    def __init__(self, inner, **options):
        super().__init__(**options)
        self.inner = inner

    def call(self, x):
        return x + self.inner(x)

    def get_config(self):
        return super().get_config() | {"inner": keras.saving.serialize_keras_object(self.inner)}

    @classmethod
    def from_config(cls, config):
        return cls(**config | {"inner": keras.saving.deserialize_keras_object(config["inner"])})


def test_a_model_of_many_harmless_parts_loads_without_trust():
    x = keras.Input((4, 4, 3))
    y = layers.Lambda(keras.activations.softplus)(x)
    y = layers.Dense(3, halved, kernel_regularizer="l2", kernel_constraint="non_neg", dtype="mixed_float16")(y)
    y = Attention(layers.Dense(3, "gelu", kernel_initializer="orthogonal"))(y)
    y = keras.ops.sum(keras.ops.tanh(y[..., ::2]) * np.float32([1, 2]), axis=1)
    model = keras.Model({"class_name": x}, layers.Bidirectional(layers.GRU(2))(y))
    model.save("model.keras")
    loaded = lrp.load_model("model.keras", custom_objects={"Attention": Attention})
    np.testing.assert_array_equal(loaded({"class_name": IMAGES}), model({"class_name": IMAGES}))
    with pytest.raises(lrp.Error, match="uses 'Attention', which is not part of Keras"):
        lrp.load_model("model.keras")


@pytest.mark.slow
def test_keras_hub_loads_but_for_its_tools_and_its_paths():
    hub = pytest.importorskip("keras_hub")
    tokenizer = hub.models.BertTokenizer(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good"])
    backbone = hub.models.BertBackbone(6, 1, 1, 4, 4, max_sequence_length=4)
    model = hub.models.BertTextClassifier(backbone, 2, hub.models.BertTextClassifierPreprocessor(tokenizer, 4))
    model.save("bert.keras")
    loaded = lrp.load_model("bert.keras")
    np.testing.assert_allclose(loaded.predict(["good"], verbose=0), model.predict(["good"], verbose=0), rtol=1e-5)

    Path("decoy").write_text("{}")
    dense(layers.Activation("relu", name="step")).save("saved.keras")
    whisper = {"class_name": "keras_hub>WhisperTokenizer", "config": {"special_tokens": "decoy"}}
    for activation, message in [
        ("keras_hub>compute_word_piece_vocabulary", "could run code"),
        (function("builtins", "compute_sentence_piece_proto"), "could run code"),
        (function(None, "keras_hub>WordPieceTokenizer"), "could run code"),
        (whisper, "the path of another file"),
        (whisper | {"module": "own", "registered_name": "other"}, "the path of another file"),
    ]:
        with pytest.raises(lrp.Error, match=message):
            lrp.load_model(with_settings("saved.keras", "model.keras", "step", activation=activation))


@pytest.mark.parametrize("argument", ["path", "weights", "custom_objects"])
@pytest.mark.parametrize("kind", [str, Path])
def test_a_url_is_refused_without_its_secrets(argument, kind):
    dense().save("model.keras")
    url = kind(f"https://{SECRET}:{SECRET}@example.invalid/model.keras?key={SECRET}")
    with pytest.raises(lrp.Error, match="is a URL") as caught:
        lrp.load_model(**{"path": "model.keras", argument: url})
    assert SECRET not in "".join(traceback.format_exception(caught.value))
