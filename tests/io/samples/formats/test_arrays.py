import h5py
import numpy as np
import pytest

from ..examples import X, save_hdf5
from ..reading import assert_reads_as, read, refusal


@pytest.mark.parametrize("x", [X, np.asfortranarray(X), X.astype(">f8"), X.astype("uint8")])
def test_arrays_are_read_from_every_container(x):
    np.save("x.npy", x)
    np.savez("plain.npz", labels=np.arange(5), x=x, names=np.array(["a"], object))
    np.savez_compressed("packed.npz", x)
    save_hdf5("x.H5", **{"test/x": x, "test/labels": np.arange(5)})
    for name in ("x.npy", "plain.npz", "packed.npz", "x.H5"):
        assert_reads_as(name, X)


def test_a_file_holds_one_sample_or_many_with_or_without_a_lone_channel():
    np.save("x.npy", X)
    assert_reads_as("x.npy", X[None])
    assert_reads_as("x.npy", X[..., None])
    assert_reads_as("x.npy", X[None, ..., None])
    assert_reads_as("x.npy", X[:, None])
    assert all("has shape (4, 3), but the model takes (3, 4)" in reason for reason in read("x.npy", (3, 4)))


def test_of_several_fitting_arrays_none_is_guessed():
    np.savez("x.npz", train=X, test=X + 1)
    assert "--key" in refusal("x.npz", (4, 3))
    assert "no array 'val'" in refusal("x.npz", (4, 3), key="val")
    assert_reads_as("x.npz", X + 1, key="test")


def test_oversized_archives_and_samples_are_refused_unread(monkeypatch):
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", (1, 2**16, 2**16), "float32", chunks=True)
    assert "16.0 GiB, over the limit of 2 GiB" in refusal("x.h5", (None, None))
    np.savez_compressed("x.npz", X)
    monkeypatch.setattr("lrp._io.samples.origins.MAX_BYTES", 100)
    assert "Unpacked, the array 'arr_0' takes" in refusal("x.npz", (4, 3))


def test_values_that_the_models_type_cannot_hold_fail():
    np.save("x.npy", [[1, 2], [1.5, 2], [1e300, 2], [np.nan, 2]])
    assert [isinstance(sample, str) for sample in read("x.npy", (2,), "int32")] == [False, True, True, True]
    assert [isinstance(sample, str) for sample in read("x.npy", (2,))] == [False, False, True, True]
