import time

import numpy as np
import pytest
import zarr

from lrp._io.store.chunks import Chunks
from lrp._io.store.rows import read_rows, write_rows


@pytest.mark.parametrize("shape", [(), (1,), (2,)])
def test_long_texts_survive_in_scattered_rows(shape):
    array = zarr.create_array({}, shape=(9, *shape), chunks=(4, *shape), dtype=str, fill_value="")
    expected = np.full(array.shape, "", object)
    for rows in map(np.array, ([7, 0, 3], [1, 8])):
        texts = np.array([str(row) * (20 + 90 * row) for row in rows], object).repeat(max(shape, default=1))
        expected[rows] = texts.reshape(-1, *shape)
        write_rows(array, rows, expected[rows])
    assert array[:].tolist() == expected.tolist()
    assert read_rows(array, picked := np.array([8, 3, 2, 3, 0])).tolist() == expected[picked].tolist()


def test_nothing_is_written_after_a_write_has_failed():
    written, first = [], iter([True])

    class Full:
        def write(self, name, content):
            if name.startswith("c/") and next(first, False):
                raise OSError("full")
            time.sleep(0.01)
            written.append(name)

        def read(self, name):
            return None

    array = zarr.create_array(Chunks(Full(), writable=True), shape=(60,), chunks=(1,), dtype="int8")
    with pytest.raises(OSError, match="full"):
        write_rows(array, slice(0, 60), np.ones(60, "int8"))
    count = len(written)
    time.sleep(0.1)
    assert len(written) == count
