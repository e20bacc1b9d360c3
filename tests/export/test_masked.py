"""What a masked array hides never reaches the model, a label or a reference."""

import os

import keras
import numpy as np
import pytest

import lrp
from lrp._io.samples import memory, preprocessing
from lrp._io.samples.collection import open_as
from lrp._io.samples.labels import NO_CLASS, classes_in
from lrp._io.samples.origins import ranges_of
from lrp._io.samples.ranks import Ranked
from lrp._io.samples.reading import Reader
from lrp._io.samples.spec import Hints, Spec

X = np.ma.array([[1, 2], [3, -999], [5, 6]], mask=[[0, 0], [0, 1], [0, 0]])
PLAIN = np.ones((3, 2))
ONE, TWO = (Spec("", (2,), "float32"),), (Spec("a", (2,), "float32"), Spec("b", (2,), "float32"))


class Lazy:
    """Gives masked arrays only when it is sliced, as a netCDF variable does."""

    shape = X.shape

    def __getitem__(self, rows):
        return X[rows]


FORMS = {
    "an array": (ONE, X),
    "a lazy array": (ONE, Lazy()),
    "samples": (ONE, list(X)),
    "batches": (ONE, [X[:2], X[2:]]),
    "a batch that is a list of samples": (ONE, [list(X)]),
    "lists of numbers": (ONE, [list(sample) for sample in X]),
    "with labels": (ONE, [(X, np.arange(3))]),
    "a list of inputs": (TWO, [PLAIN, X]),
    "a dict of inputs": (TWO, {"a": PLAIN, "b": X}),
    "a dict of lists": (TWO, {"a": PLAIN, "b": list(X)}),
    "dicts of samples": (TWO, [{"a": PLAIN[0], "b": sample} for sample in X]),
    "texts": ((Spec("", (), "object"),), np.ma.array(["a", "b", "c"], mask=[0, 1, 0])),
}


def masked_rows(origins, specs, preprocess=None):
    """The rows that fail. Each must say why, and the others must be plain arrays."""
    reader = Reader(specs, preprocessing.resolve(preprocess))
    batches = [batch for run in ranges_of(origins) for batch in reader.read(run)]
    assert all("masked" in batch.error[0] for batch in batches if batch.failed)
    assert all(type(x) is np.ndarray for batch in batches if not batch.failed for x in batch.inputs.values())
    return [index for batch in batches if batch.failed for index in batch.index]


@pytest.mark.parametrize(("specs", "inputs"), FORMS.values(), ids=FORMS)
def test_only_the_sample_with_a_hidden_value_fails(specs, inputs):
    assert masked_rows(open_as(inputs, specs, "", Hints(), print).origins, specs) == [1]


def test_a_mask_stays_with_a_lone_sample_with_its_ranks_and_on_its_way_to_a_worker():
    assert masked_rows([memory.whole(X[1], ONE)], ONE) == [0]
    assert masked_rows([Ranked(memory.whole(X, ONE), 2).portable(range(6))], ONE) == [2, 3]


def test_a_preprocessing_function_may_not_hide_values():
    assert masked_rows([memory.whole(X.data, ONE)], ONE, lambda sample: np.ma.masked_less(sample, 0)) == [1]


def test_a_hidden_label_of_a_data_set_is_no_class():
    assert classes_in(np.ma.array([2, 1], mask=[0, 1]), 2)[0].tolist() == [2, NO_CLASS]
    assert classes_in(np.ma.array(np.eye(2), mask=[[0, 0], [0, 1]]), 2)[0].tolist() == [0, NO_CLASS]


@pytest.mark.parametrize(
    "option",
    [
        {"target": np.ma.array([0, 1, 0], mask=[0, 1, 0])},
        {"labels": [0, np.ma.masked, 0]},
        {"position": np.ma.array(0, mask=True)},
        {"region": X},
        {"baseline": np.ma.masked},
        {"background": Lazy()},
    ],
    ids=lambda option: next(iter(option)),
)
def test_hidden_values_in_an_option_are_refused(option):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    with pytest.raises(lrp.Error, match="masked"):
        lrp.export(model, PLAIN, "maps", **option)
    assert not os.path.exists("maps")
