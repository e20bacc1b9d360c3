"""Small contents for files."""

import h5py
import numpy as np

X = np.arange(5 * 4 * 3, dtype="float32").reshape(5, 4, 3)
RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), "uint8")
GREY = RGB[..., 0]


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
