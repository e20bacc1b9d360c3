import os
from pathlib import Path

import numpy as np

from ..examples import X
from ..reading import read, refusal


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_nothing_is_unpickled():
    np.save("x.npy", np.array([Trap()], object))
    np.savez("x.npz", np.array([Trap()], object))
    for name in ("x.npy", "x.npz"):
        assert "never unpickled" in refusal(name, (1,))
    assert not Path("unpickled").exists()


def test_damaged_arrays_say_so():
    np.save("x.npy", X)
    np.savez("x.npz", X)
    np.save("complex.npy", X.astype(complex))
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-8])
    Path("text.npy").write_text("1,2,3")
    Path("flipped.npz").write_bytes(Path("x.npz").read_bytes().replace(X[3].tobytes(), X[2].tobytes()))
    assert "cut short" in refusal("cut.npy", (4, 3))
    assert "not an array" in refusal("text.npy", (4, 3))
    assert "not real numbers" in refusal("complex.npy", (4, 3))
    assert all("CRC" in reason for reason in read("flipped.npz", (4, 3)))
