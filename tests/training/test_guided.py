"""Training with masks cures a planted leak, and all else works as in Keras."""

import random
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import lrp
from lrp.training import Guided
from lrp.training._penalty import STEPS_PER_MAP
from tests.support.tiny import assert_same, chain, dense, noise

LOSS = "sparse_categorical_crossentropy"
LEAK = np.arange(6) == 0


def leaky(count=257, seed=0):
    """A table whose class follows from its other columns, and is also written in the first."""
    x = noise(count, 6, seed=seed)
    y = (x[:, 1:].sum(axis=1) > 0).astype(int)
    x[:, 0] = 6 * y - 3
    return x, y


def classifier(*hidden):
    keras.utils.set_random_seed(0)
    return chain((6,), *hidden, layers.Dense(2, "softmax"))


def compiled(trainer, rate=0.03, **options):
    trainer.compile(keras.optimizers.Adam(rate), LOSS, **options)
    return trainer


def accuracy_where_the_leak_lies(model):
    x, y = leaky(seed=1)
    x[:, 0] *= -1
    return np.mean(np.argmax(model(x), axis=1) == y)


@pytest.mark.slow
def test_a_leak_is_cured():
    x, y = leaky()
    cheat = compiled(classifier())
    cheat.fit(x, y, epochs=10, verbose=0)
    assert accuracy_where_the_leak_lies(cheat) < 0.2
    forbidden = compiled(Guided(cheat)).fit((x, LEAK), y, epochs=20, verbose=0).history["forbidden"]
    assert accuracy_where_the_leak_lies(cheat) > 0.9
    assert forbidden[-1] < 0.1 < 0.3 < forbidden[0]


@pytest.mark.slow
@pytest.mark.parametrize(("batch_size", "rate", "epochs"), [(1, 0.003, 4), (16, 0.016, 20)])
def test_sorted_batches_are_cured_too_down_to_a_last_one_of_one_sample(batch_size, rate, epochs):
    x, y = leaky()
    order = np.argsort(y)
    model = classifier()
    trainer = compiled(Guided(model, strength=0), rate)
    trainer.fit((x[order], LEAK), y[order], batch_size=batch_size, epochs=epochs, shuffle=False, verbose=0)
    assert accuracy_where_the_leak_lies(model) > 0.85


@pytest.mark.slow
def test_a_mark_on_one_class_is_cured_with_the_masks_of_its_finding(tmp_path):
    y = np.arange(360) % 2
    clean = np.random.default_rng(0).uniform(0, 0.3, (360, 12, 12, 1)).astype("float32")
    clean[y == 1, 4::2] += 0.1
    tagged = clean.copy()
    tagged[:, :3, :3] = 1
    x = np.where((np.arange(360) % 4 == 1)[:, None, None, None], tagged, clean)
    model = chain((12, 12, 1), layers.Conv2D(8, 3, activation="relu"), layers.Flatten(), layers.Dense(2, "softmax"))
    compiled(model, 0.01).fit(x, y, epochs=3, verbose=0)
    tag = lrp.concepts.shortcuts(lrp.export(model, x, tmp_path / "before.zarr"), model)[0]
    masks = np.zeros(x.shape, bool)
    masks[tag.samples] = tag.masks
    assert np.mean(np.argmax(model(tagged), axis=1) == y) < 0.8

    compiled(Guided(model), 0.01).fit((x, masks), y, epochs=5, verbose=0)
    assert np.mean(np.argmax(model(tagged), axis=1) == y) > 0.95
    assert not lrp.concepts.shortcuts(lrp.export(model, x, tmp_path / "after.zarr"), model)


@pytest.mark.slow
@pytest.mark.parametrize("weights", [{"class_weight": {0: 1, 1: 3}}, {"sample_weight": np.linspace(0, 2, 65)}])
def test_with_empty_masks_it_trains_exactly_as_keras_does(weights):
    x, y = leaky(65)

    def trained(is_guided):
        keras.utils.set_random_seed(0)
        regularised = layers.Dense(8, kernel_regularizer="l2", activity_regularizer="l1")
        model = classifier(regularised, layers.BatchNormalization(), layers.ReLU(), layers.Dropout(0.3))
        trainer = compiled(Guided(model) if is_guided else model, metrics=["accuracy"], weighted_metrics=[LOSS])
        inputs = (x, np.zeros(x.shape, bool)) if is_guided else x
        history = trainer.fit(inputs, y, epochs=2, validation_split=0.2, batch_size=17, verbose=0, **weights).history
        later = [np.random.random(), random.random(), float(tf.random.uniform(()))]
        return history, [*model.variables, *trainer.optimizer.variables, *later]

    history, state = trained(is_guided=True)
    expected_history, expected_state = trained(is_guided=False)
    assert history.pop("forbidden") == history.pop("val_forbidden") == [0, 0]
    assert history.keys() == expected_history.keys()
    for name, values in history.items():
        assert_same(values, expected_history[name], 1e-6)
    for got, expected in zip(state, expected_state, strict=True):
        np.testing.assert_array_equal(got, expected)


def test_the_penalty_on_paper():
    """The shares are |xw| / Σ|xw|. With one sample, and y as predicted, neither swapping nor the loss does anything."""
    layer = dense([2, -1])
    trainer = Guided(chain((2,), layer), strength=3)
    trainer.compile(keras.optimizers.SGD(1.0), "mse", run_eagerly=True)
    logs = trainer.train_on_batch(
        (np.float32([[1, 6]]), np.array([[True, False]])), np.float32([-4]), np.float32([2]), return_dict=True
    )
    assert logs == pytest.approx({"loss": 0, "forbidden": 2 / 8})
    assert_same(layer.kernel[:, 0], np.array([2, -1]) - 3 * 2 * STEPS_PER_MAP * np.array([6, 12]) / 64)


def test_evaluate_and_predict_see_x_as_it_is_and_forbidden_is_the_share_in_explains_maps():
    x, y = leaky(20)
    masks = LEAK & (y == 1)[:, None]
    model = classifier(layers.Dense(4, "relu"))
    trainer = compiled(Guided(model), metrics=["accuracy"], run_eagerly=True)
    size = abs(lrp.explain(model, x).relevance)
    share = np.mean((size[:, 0] / size.sum(axis=1))[y == 1])
    expected = model.evaluate(x, y, verbose=0)
    assert trainer.evaluate((x, masks), y, batch_size=15, verbose=0) == pytest.approx([*expected, share], rel=1e-4)
    assert trainer.evaluate(x, y, verbose=0) == pytest.approx(expected)
    for inputs in (x, (x, masks), (x, LEAK), tf.data.Dataset.from_tensors(((x, masks), y))):
        assert_same(trainer.predict(inputs, verbose=0), model(x))
    assert_same(trainer((x, masks)), model(x))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"steps_per_execution": 3}, {"jit_compile": True}], ids=str)
def test_a_data_set_with_weights_and_validation_without_masks(options):
    x, y = leaky()
    batches = tf.data.Dataset.from_tensor_slices((x, y, np.ones(len(x)))).batch(32)
    model = classifier()
    history = compiled(Guided(model), **options).fit(
        batches.map(lambda x, y, weight: ((x, LEAK), y, weight)), validation_data=batches, epochs=12, verbose=0
    )
    assert set(history.history) == {"loss", "forbidden", "val_loss"}
    assert accuracy_where_the_leak_lies(model) > 0.9


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        x, y = leaky(32, seed=2 + index)
        return (x, np.broadcast_to(LEAK, x.shape)), y


@pytest.mark.slow
def test_a_python_data_set():
    model = classifier()
    compiled(Guided(model)).fit(Batches(), epochs=12, verbose=0)
    assert accuracy_where_the_leak_lies(model) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("form", ["list", "dict"])
def test_several_inputs_and_outputs(form):
    x, y = leaky()
    inputs = [keras.Input((3,), name="left"), keras.Input((3,), name="right")]
    joined = layers.Concatenate()(inputs)
    outputs = [layers.Dense(2, "softmax", name="kind")(joined), layers.Dense(2, name="size")(joined)]
    parts = [x[:, :3], x[:, 3:]]
    pair = (parts, [LEAK[:3], None])
    if form == "dict":
        inputs = dict(zip(("left", "right"), inputs, strict=True))
        parts = dict(zip(("left", "right"), parts, strict=True))
        pair = (parts, {"left": LEAK[:3]})
    model = keras.Model(inputs, outputs)
    trainer = Guided(model)
    trainer.compile(keras.optimizers.Adam(0.03), {"kind": LOSS, "size": "mse"})
    answers = [y, x[:, 1:3]]
    logs = trainer.fit(pair, answers, validation_data=(pair, answers), epochs=12, verbose=0).history
    assert {"kind_loss", "size_loss", "val_forbidden"} <= set(logs)
    assert set(trainer.evaluate(parts, answers, return_dict=True, verbose=0)) == {"loss", "kind_loss", "size_loss"}
    margins = np.diff(model.get_layer("kind").kernel)[:, 0]
    assert abs(3 * margins[0]) < 0.3 * margins[1:].min()


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.last = layers.Dense(2, "softmax")

    def call(self, x):
        return self.last(x)


@pytest.mark.slow
def test_a_subclassed_model_that_is_not_built_yet():
    x, y = leaky()
    model = Subclassed()
    history = compiled(Guided(model)).fit((x, LEAK * 1.0), y, validation_data=((x, LEAK), y), epochs=12, verbose=0)
    assert history.history["val_forbidden"][-1] < 0.1
    assert accuracy_where_the_leak_lies(model) > 0.9


def test_weights_that_were_made_inside_a_graph_get_the_gradient_of_their_map():
    x = noise(4, 6)
    model = Subclassed()
    tf.function(model)(x)
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(lrp.Analyzer(model, lrp.rules.Z()).relevance(x, 0))
    assert_same(tape.gradient(total, model.last.kernel)[:, 0], x.sum(axis=0))


@pytest.mark.slow
def test_a_token_that_gives_the_class_away():
    y = np.arange(256) % 2
    ids = 3 + (np.random.default_rng(0).random((256, 12)) < 0.25 + 0.5 * y[:, None])
    ids[:, 0] = 1 + y
    model = chain((12,), layers.Embedding(5, 4), layers.Flatten(), layers.Dense(2, "softmax"), dtype="int32")
    compiled(Guided(model)).fit((ids, np.arange(12) == 0), y, epochs=10, verbose=0)
    ids[:, 0] = 2 - y
    assert np.mean(np.argmax(model(ids), axis=1) == y) > 0.9


@pytest.mark.slow
def test_a_segmentation_in_mixed_precision():
    x = noise(64, 6, 6, 2)
    y = (x[..., 1] > 0).astype(int)
    x[..., 0] = 4 * y - 2
    keras.config.set_dtype_policy("mixed_float16")
    try:
        model = chain((6, 6, 2), layers.Conv2D(2, 1), layers.Softmax(dtype="float32"))
        trainer = compiled(Guided(model), 0.1)
    finally:
        keras.config.set_dtype_policy("float32")
    trainer.fit((x, np.array([True, False])), y, batch_size=8, epochs=8, verbose=0)
    x[..., 0] *= -1
    assert np.mean(np.argmax(model(x), axis=-1) == y) > 0.9


@pytest.mark.slow
def test_callbacks_save_and_restore_the_given_model(tmp_path):
    x, y = leaky()
    model = classifier()
    by_epoch = []
    callbacks = [
        keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: by_epoch.append(model.get_weights())),
        keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras"),
        keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.weights.h5", save_weights_only=True),
        keras.callbacks.BackupAndRestore(tmp_path / "backup"),
        keras.callbacks.LearningRateScheduler(lambda epoch: 0.02),
        keras.callbacks.EarlyStopping("loss", mode="max", patience=2, restore_best_weights=True),
    ]
    trainer = compiled(Guided(model), metrics=["accuracy"])
    trainer.fit((x, LEAK), y, epochs=9, callbacks=callbacks, verbose=0)
    assert len(by_epoch) == 3
    assert_same(model.get_weights()[0], by_epoch[0][0])

    fresh = classifier()
    fresh.load_weights(tmp_path / "2.weights.h5")
    assert_same(fresh.get_weights()[0], by_epoch[1][0])
    script = (
        "import keras, sys; model = keras.models.load_model(sys.argv[1]); assert 'lrp' not in sys.modules; "
        "print(model.get_weights()[0].sum(), int(model.optimizer.iterations))"
    )
    said = subprocess.run([sys.executable, "-c", script, tmp_path / "3.keras"], capture_output=True, check=True)
    assert list(map(float, said.stdout.split())) == pytest.approx([by_epoch[2][0].sum(), 27], abs=1e-5)
    with pytest.raises(lrp.Error, match="Use its `model`"):
        keras.saving.save_model(trainer, tmp_path / "trainer.keras")


class WithOwnStep(Subclassed):
    def train_step(self, data):
        return {}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Guided("model.keras"), "not a Keras 3 model"),
        (lambda: Guided(WithOwnStep()), "own train_step"),
        (lambda: Guided(classifier(), strength=-1), "strength is -1"),
        (lambda: Guided(classifier(), strength=float("nan")), "strength is nan"),
        (lambda: Guided(classifier(), seed=None), "seed is None"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(lrp.Error, match=message):
        make()
