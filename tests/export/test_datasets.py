"""Labels and targets beside a data set, and those that it yields itself."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import lrp
from lrp._io.samples import memory
from lrp._io.samples.labels import classes_in
from lrp._io.samples.ordering import Order, order_of
from lrp._io.samples.ranks import Ranked
from lrp._io.samples.spec import Spec

from .models import image_model, snapshot

Y = np.arange(12) % 3
X = (1 + np.eye(3, dtype="float32"))[Y] * np.arange(1, 13, dtype="float32")[:, None]
PERMUTATION = np.random.default_rng(0).permutation(12)
slices = tf.data.Dataset.from_tensor_slices


@pytest.fixture(scope="module")
def faultless():
    """Its prediction for each of X is Y."""
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3, "softmax", use_bias=False)])
    model.set_weights([np.eye(3)])
    return lrp.Analyzer(model)


class Batches(keras.utils.PyDataset):
    def __init__(self, *arrays):
        super().__init__()
        self.arrays = arrays

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return tuple(array[4 * index : 4 * index + 4] for array in self.arrays)


class ShuffledAfterEachEpoch(Batches):
    def on_epoch_end(self):
        self.arrays = [array[PERMUTATION] for array in self.arrays]


class Reshuffling:
    def __init__(self):
        self.random = np.random.default_rng(0)

    def __iter__(self):
        return iter(self.random.permutation(X))


def test_shuffling_is_found_however_it_is_done():
    flagged = ShuffledAfterEachEpoch(X)
    flagged.shuffle = False
    shuffled = [
        slices(X).shuffle(12).batch(4).prefetch(1),
        slices(X).shuffle(12, seed=0, reshuffle_each_iteration=False).cache(),
        tf.data.Dataset.range(1).flat_map(lambda _: slices(X).shuffle(12, seed=0)),
        slices(X).batch(12).map(tf.random.shuffle),
        tf.data.Dataset.sample_from_datasets([slices(X[:6]), slices(X[6:])], seed=0),
        tf.data.Dataset.from_generator(Reshuffling().__iter__, output_signature=tf.TensorSpec(3)),
        ShuffledAfterEachEpoch(X),
        Reshuffling(),
    ]
    assert [order_of(each) for each in shuffled] == [Order.SHUFFLED] * len(shuffled)
    assert order_of(slices(X).map(tf.abs, tf.data.AUTOTUNE).batch(4)) == order_of(list(X)) == Order.FIXED
    assert order_of(Batches(X)) == order_of(flagged) == order_of(iter(X)) == Order.UNKNOWN


@pytest.mark.parametrize("argument", ["labels", "target"])
def test_a_list_is_refused_beside_samples_in_another_order(faultless, argument):
    pairs = X[PERMUTATION], Y[PERMUTATION]
    for dataset in slices(X).shuffle(12, seed=0), Batches(*pairs), zip(*pairs, strict=True):
        with pytest.raises(lrp.Error, match=f"order.*{argument}='dataset'"):
            lrp.export(faultless, dataset, "maps", **{argument: Y})
        assert not Path("maps").exists()


def test_baselines_go_neither_with_a_data_set_nor_from_one_that_shuffles(faultless):
    for inputs, baseline in (slices(X), X / 2), (X, slices(X / 2).shuffle(12)):
        with pytest.raises(lrp.Error, match="The baseline"):
            lrp.export(faultless, inputs, "maps", baseline=baseline)


def test_a_list_goes_with_a_data_set_in_order(faultless):
    maps = lrp.export(faultless, slices((X, Y)).batch(5), "maps", labels=Y, target=2 - Y)
    np.testing.assert_array_equal([maps.label, maps.predicted, 2 - maps.target], [Y, Y, Y])


def test_a_list_does_not_slip_after_a_batch_that_cannot_be_read(faultless):
    with pytest.raises(lrp.Error, match="at sample 4 cannot be read"):
        lrp.export(faultless, iter([X[:4], [[1], [1, 2]], X[6:]]), "maps", labels=Y)


@pytest.mark.parametrize(
    ("y", "count", "classes"),
    [
        ([2, 0], 2, [2, 0]),
        (np.float32([[1], [0]]), 2, [1, 0]),
        (np.array([True, False]), 2, [1, 0]),
        (np.eye(3)[[2, 0]], 2, [2, 0]),
        (np.eye(3)[1], 1, [1]),
        (2, 1, [2]),
        ([[1, 1, 0], [0, 0, 1]], 2, [-1, 2]),
        ([0.5, np.nan], 2, [-1, -1]),
        (np.ones((2, 4, 4)), 2, [-1, -1]),
        ({"age": [1, 2]}, 2, [-1, -1]),
        (None, 1, [-1]),
    ],
)
def test_classes_are_read_from_numbers_and_one_hot_rows_only(y, count, classes):
    assert classes_in(y, count)[0].tolist() == classes


def test_a_shuffled_data_sets_own_classes_stay_with_their_samples(faultless):
    maps = lrp.export(faultless, slices((X, np.eye(3)[Y])).shuffle(12).batch(5), "top", labels="dataset", top=2)
    np.testing.assert_array_equal(maps.label, maps[:].inputs.argmax(1))
    maps = lrp.export(faultless, slices((X, 2 - Y)).shuffle(12), "maps", target="dataset")
    np.testing.assert_array_equal(maps.target, 2 - maps[:].inputs.argmax(1))


def test_a_worker_gets_the_classes_with_its_share_of_a_batch():
    (batch,) = memory.origins_of([(X, Y)], [Spec(shape=(3,))])
    rows = range(7, 13)
    assert Ranked(batch, 2).portable(rows).read(rows).labels.tolist() == Y.repeat(2)[7:13].tolist()


def test_resuming_needs_the_same_samples_and_classes(faultless):
    def export(x, y):
        return lrp.export(faultless, Batches(x, y), "maps", labels="dataset", target="dataset")

    with pytest.warns(UserWarning, match="(?s)2 of 12 samples failed.*A label is 3.*yields no class"):
        export(X, np.array([*Y[:10], 3, -1]))
    before = snapshot("maps")
    for x, y in (X[PERMUTATION], Y[PERMUTATION]), (X, 2 - Y):
        with pytest.raises(lrp.Error, match="other inputs"):
            export(x, y)
    assert snapshot("maps") == before
    maps = export(X, Y)
    np.testing.assert_array_equal([maps.label, maps.target], [Y, Y])


def test_own_classes_must_be_there_and_be_the_models(faultless):
    for inputs, message in (
        (X, "files or arrays"),
        (slices(X), "yields no class"),
        (Batches(X, np.eye(4)[Y]), "count 4"),
    ):
        with pytest.raises(lrp.Error, match=message):
            lrp.export(faultless, inputs, "maps", labels="dataset")


@pytest.mark.thorough
def test_a_data_set_from_a_directory_brings_its_labels_and_their_names():
    names, analyzer = ["cat", "dog", "fox"], lrp.Analyzer(image_model())
    for number, label in enumerate(Y):
        Path("photos", names[label]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (6, 6), (int(label), number, 0)).save(f"photos/{names[label]}/{number}.png")

    def dataset(**options):
        return keras.utils.image_dataset_from_directory("photos", image_size=(6, 6), verbose=False, **options)

    for mode in ("int", "categorical"):
        maps = lrp.export(analyzer, dataset(label_mode=mode, seed=1), mode, labels="dataset")
        np.testing.assert_array_equal(maps.label, maps[:].inputs[:, 0, 0, 0])
        assert maps.attributes["class_names"] == names
    before = snapshot("int")
    lrp.export(analyzer, dataset(seed=1), "int", labels="dataset")
    assert snapshot("int") == before
    _, validation = dataset(seed=1, validation_split=0.5, subset="both")  # which is shuffled once, as a list
    with pytest.raises(lrp.Error, match="shuffles"):
        lrp.export(analyzer, validation, "maps", target=np.sort(Y)[::2])
    assert lrp.export(analyzer, dataset(shuffle=False), "sorted", labels=np.sort(Y)).done.all()
    with pytest.raises(lrp.Error, match=r"has 3 classes, and the data set's labels count 2 \(cat, fox\)"):
        lrp.export(analyzer, dataset(class_names=["cat", "fox"]), "maps", labels="dataset")
