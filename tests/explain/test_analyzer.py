"""An analyzer over its lifetime: batches, input types, changing weights, threads and tracing."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import lrp
from lrp import rules
from tests.support.tiny import (
    assert_same,
    batch,
    chain,
    convnet,
    dense,
    gradient_times_input,
    noise,
    randomize,
    relevance,
    totals,
)


class Counting(layers.Layer):
    """Its Python body runs only while a graph is being traced."""

    _calls = 0  # Private, since a change of a public attribute is a reason to trace again.

    def call(self, x):
        self._calls += 1
        return 2 * x


def test_internal_batches_give_the_same_result():
    analyzer, x, target = lrp.Analyzer(convnet()), noise(7, 8, 8, 3), np.arange(7) % 3
    whole, pieces = (analyzer.explain(x, target, layers=["conv"], batch_size=size) for size in (7, 3))
    assert list(pieces.target) == list(target)
    assert_same(pieces.relevance, whole.relevance)
    assert_same(pieces.layers["conv"], whole.layers["conv"])
    assert_same(analyzer.audit(x, target, batch_size=3).input, totals(whole.relevance))


def test_weights_follow_their_samples_through_the_batches():
    got = relevance(chain((2,), dense(np.eye(2))), np.ones((3, 2)), weights=batch([1, 2], [3, 4], [5, 6]), batch_size=2)
    assert_same(got, [[1, 2], [3, 4], [5, 6]])


def test_progress_is_shown_only_when_asked_for(capsys):
    analyzer, x = lrp.Analyzer(chain((2,), dense([1, 1]))), noise(4, 2)
    analyzer.explain(x, batch_size=1)
    assert capsys.readouterr() == ("", "")
    analyzer.explain(x, batch_size=1, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "convert",
    [lambda x: x.astype("uint8"), lambda x: x.astype("float64"), tf.constant, np.asfortranarray],
    ids=["uint8", "float64", "tensor", "fortran"],
)
def test_any_kind_of_array_simply_works(convert):
    got = relevance(chain((2,), dense([1, -2])), convert(batch([200, 255], [0, 1])))
    assert isinstance(got, np.ndarray)
    assert got.dtype == np.float32
    assert_same(got, [[200, -510], [0, -2]])


def test_an_explanation_holds_what_made_it():
    x = batch([1, 2], [3, 4])
    second = lrp.explain(chain((2,), dense([1, 1], name="only")), x, rules=rules.Z())[1]
    assert second.rules == {"only": rules.Z()}
    assert_same(second.inputs, [[3, 4]])
    assert_same(second.relevance, [[3, 4]])
    assert_same(second.score, [7])


def test_the_rows_of_a_ledger_follow_the_relevance_down():
    model = chain((2,), dense([1, 1], 1, name="lower"), dense([2], -3, name="upper"))
    ledger = lrp.Analyzer(model, rules=rules.Z()).audit(batch([1, 2]))
    rows = {row.step: np.concatenate([row.incoming, row.outgoing, row.bias]) for row in ledger}
    assert list(rows) == ["upper", "lower"]
    assert_same(np.array(list(rows.values())), [[5, 8, -3], [8, 6, 2]])
    assert "upper" in str(ledger)


@pytest.mark.parametrize("preset", ["epsilon_gamma_box", "epsilon_alpha2_beta1"])
def test_an_analyzer_reads_the_current_weights(preset):
    model = chain(
        (5, 2), layers.Conv1D(3, 2), layers.BatchNormalization(), layers.ReLU(), layers.Conv1D(2, 4), layers.Flatten()
    )
    analyzer, x = lrp.Analyzer(model, rules=preset), noise(2, 5, 2)
    before = analyzer.explain(x).relevance

    randomize(model)

    after = analyzer.explain(x).relevance
    assert not np.allclose(after, before)
    assert_same(after, lrp.explain(model, x, rules=preset).relevance)


def test_nothing_is_traced_again_for_a_new_target_or_batch_size():
    counting = Counting()
    analyzer = lrp.Analyzer(chain((2,), dense(np.eye(2)), counting, dense(np.eye(2))))
    analyzer.explain(noise(2, 2))
    traced = counting._calls
    for size, target in [(1, 0), (5, 1), (3, [0, 1, 0]), (40, None)]:
        analyzer.explain(noise(size, 2), target)
    assert counting._calls == traced


def test_varying_lengths_cost_a_bounded_number_of_traces():
    counting = Counting()
    model = chain((None, 2), layers.Conv1D(2, 3, 2, "same"), counting, layers.GlobalAveragePooling1D(), layers.Dense(2))
    analyzer, calls = lrp.Analyzer(model, rules=rules.Z()), []
    for length in range(3, 23):
        x = noise(1, length, 2)
        expected, before = gradient_times_input(model, x, 0), counting._calls
        assert_same(analyzer.explain(x, 0).relevance, expected)
        calls.append(counting._calls - before)
    assert not any(calls[10:])


@pytest.mark.parametrize("shared", [True, False], ids=["one analyzer", "one model"])
def test_threads_that_start_cold_get_the_right_maps(shared):
    model, x = convnet(), noise(8, 1, 8, 8, 3)
    analyzer = lrp.Analyzer(model, rules=rules.Z())

    def explain(index):
        mine = analyzer if shared else lrp.Analyzer(model, rules=rules.Z())
        return mine.explain(x[index], target=index % 3).relevance

    with ThreadPoolExecutor(4) as pool:
        maps = list(pool.map(explain, range(8)))

    for index, got in enumerate(maps):
        assert_same(got, gradient_times_input(model, x[index], index % 3))


def test_a_refused_model_is_left_as_it_was():
    model = chain((2, 2), layers.Dense(2), layers.Lambda(keras.ops.inv), layers.Flatten(), layers.Dense(1))
    with pytest.raises(lrp.UnsupportedError):
        lrp.explain(model, noise(1, 2, 2))
    assert not [layer.name for layer in (model, *model.layers) if "call" in vars(layer)]


def test_inference_mode_beats_a_stored_training_flag():
    model = chain((2,), lambda x: layers.Dropout(0.9)(x, training=True), dense([1, 2]))
    assert_same(relevance(model, batch([1, 1], [2, 3])), [[1, 2], [2, 6]])


def test_a_discarded_analyzer_is_freed():
    model = convnet()
    analyzer = lrp.Analyzer(model)
    analyzer.explain(noise(1, 8, 8, 3))
    reference = weakref.ref(analyzer)
    del analyzer
    gc.collect()
    assert reference() is None
