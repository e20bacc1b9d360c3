import pickle

import numpy as np

from lrp._io.samples import files, unpacking
from lrp._io.samples.spec import Hints, Spec

from .examples import X


def opened(key):
    (file,) = files.find(["x.npz"]).open((Spec("", (4, 3), "float32"),), Hints(key=key))
    return file


def test_the_copies_of_a_file_that_a_worker_gets_are_unpacked_once():
    np.savez("x.npz", x=X)
    streams = []
    for _ in range(3):
        with unpacking.unpacked(pickle.loads(pickle.dumps(opened("x"))), streams.append):
            pass
    unpacking.release()
    assert len(streams) == 1


def test_what_was_unpacked_is_not_taken_for_another_array_or_a_newer_file():
    for x in (X, X[:3] + 7):
        np.savez("x.npz", x=x, y=-x)
        np.testing.assert_array_equal(opened("x").read(range(2)).arrays[""], x[:2])
        np.testing.assert_array_equal(opened("y").read(range(2)).arrays[""], -x[:2])
    unpacking.release()
