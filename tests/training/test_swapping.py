"""After swapping, what lies under the masks says nothing about the sample, and the rest is as it was."""

import numpy as np
import pytest
import tensorflow as tf

from lrp.training._swapping import Swapper


def swapped(x, masks, batch_size, epochs=1):
    """Return the last epoch, as the model would get it. The batches come in order."""
    swapper = Swapper(seed=0)
    spec = [None, *x.shape[1:]]

    @tf.function(input_signature=[tf.TensorSpec(spec), tf.TensorSpec(spec, tf.bool), tf.TensorSpec((), tf.int32)])
    def swap(batch, batch_masks, step):
        return swapper.swapped(batch, [batch_masks], step)

    starts = list(range(0, len(x), batch_size))
    rows = [slice(start, start + batch_size) for start in starts * epochs]
    batches = [swap(x[each], masks[each], step) for step, each in enumerate(rows)]
    return np.concatenate(batches[-len(starts) :])


def numbered(count, *shape):
    """Samples whose every value is their own index, so that a value tells where it came from."""
    return np.broadcast_to(np.arange(count, dtype="float32").reshape(-1, *[1] * len(shape)), (count, *shape)).copy()


@pytest.mark.parametrize("batch_size", [50, 600])
def test_donors_come_from_all_classes_although_the_batches_are_sorted(batch_size):
    x = numbered(600, 5)
    masks = np.broadcast_to(np.arange(5) < 2, x.shape)
    got = swapped(x, masks, batch_size, epochs=8)
    np.testing.assert_array_equal(got[:, 2:], x[:, 2:])
    np.testing.assert_array_equal(got[:, 0], got[:, 1])
    for of_class in np.split(got[:, 0].astype(int) // 200, 3):
        np.testing.assert_allclose(np.bincount(of_class) / 200, 1 / 3, atol=0.13)


def test_a_rare_mark_goes_to_half_of_all_samples_and_none_keeps_its_patch():
    x = numbered(1000, 10)
    carriers = np.arange(1000) % 20 == 0
    masks = carriers[:, None] & (np.arange(10) == 3)
    got = swapped(x, masks, 100, epochs=2)
    np.testing.assert_array_equal(np.delete(got, 3, axis=1), np.delete(x, 3, axis=1))
    has_mark = carriers[got[:, 3].astype(int)]
    assert has_mark[~carriers].mean() == pytest.approx(0.5, abs=0.06)
    assert has_mark[carriers].mean() == pytest.approx(0.5, abs=0.2)
    assert (got[:, 3] != x[:, 3]).mean() > 0.98


def test_a_mark_that_moves_is_taken_out_and_pasted_where_its_donor_has_it():
    places = np.random.default_rng(0).integers(30, size=200)
    masks = np.arange(30) == places[:, None]
    x = numbered(200, 30)
    got = swapped(x, masks, 50)
    moved = (got != x).any(axis=1)
    assert moved.mean() > 0.95
    donors = got[masks].astype(int)
    np.testing.assert_array_equal((got != x)[moved], (masks | masks[donors])[moved])


def test_masks_around_objects_keep_each_object_and_bring_in_no_other():
    places = np.random.default_rng(0).integers(16, size=300)
    is_object = abs(np.arange(20) - 2 - places[:, None]) <= 2
    x = np.where(is_object, -1, 1) * (1 + numbered(300, 20))
    got = swapped(x.astype("float32"), ~is_object, 50)
    np.testing.assert_array_equal(got[is_object], x[is_object])
    assert (got[~is_object] > 0).mean() > 0.999
    assert (got != x)[~is_object].mean() > 0.97


@pytest.mark.thorough
def test_a_large_mark_that_moves_does_not_stay_with_its_carriers():
    places = np.random.default_rng(0).integers(28, size=(1200, 1))
    carriers = np.arange(1200) % 4 == 0
    masks = carriers[:, None] & (np.arange(40) >= places) & (np.arange(40) < places + 13)
    x = np.where(masks, np.float32(-1), numbered(1200, 40))
    got = swapped(x, masks, 100)
    has_mark = (got == -1).any(axis=1)
    assert has_mark[carriers].mean() == pytest.approx(0.25, abs=0.07)
    assert has_mark[~carriers].mean() == pytest.approx(0.25, abs=0.07)
    kept = carriers[:, None] & ~masks
    np.testing.assert_array_equal(got[kept], x[kept])


def test_the_masks_of_an_earlier_fit_are_forgotten():
    swapper = Swapper(seed=0)
    x = tf.constant(numbered(20, 10))
    swapper.swapped(x, [tf.broadcast_to(np.arange(10) == 0, x.shape)], 0)
    assert np.any(swapper.swapped(x, [tf.zeros(x.shape, tf.bool)], 1) != x)
    swapper.forget()
    np.testing.assert_array_equal(swapper.swapped(x, [tf.zeros(x.shape, tf.bool)], 1), x)


def test_samples_of_no_fixed_size_are_swapped_within_their_batch_with_a_warning():
    x = numbered(40, 10)
    masks = (np.arange(40) % 4 == 0)[:, None] & (np.arange(10) == 0)
    swap = tf.function(lambda batch, batch_masks: Swapper(seed=0).swapped(batch, [batch_masks], 0))
    with pytest.warns(UserWarning, match="only within a batch"):
        traced = swap.get_concrete_function(tf.TensorSpec([None, None]), tf.TensorSpec([None, None], tf.bool))
    got = traced(tf.constant(x), tf.constant(masks)).numpy()
    np.testing.assert_array_equal(got[:, 1:], x[:, 1:])
    assert 0.3 < np.mean(got[:, 0] % 4 == 0) < 0.7
