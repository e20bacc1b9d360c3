import subprocess
import sys
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest

from lrp._io.samples import files, unpacking
from lrp._io.samples.spec import Hints, Spec
from tests.cli.processes import environment

from ..examples import X, save_hdf5
from ..reading import assert_reads_as, read, refusal


def test_links_in_hdf5_files_are_followed():
    Path("in").mkdir()
    save_hdf5("in/part.h5", x=X)
    save_hdf5("in/soft.h5", old=X + 1, new=X, latest=h5py.SoftLink("/new"), loop=h5py.SoftLink("/"))
    save_hdf5("in/outer.h5", x=h5py.ExternalLink("part.h5", "/x"), again=h5py.SoftLink("/x"))
    assert_reads_as("in/soft.h5", X, key="latest")
    assert_reads_as("in/outer.h5", X)
    Path("in/part.h5").unlink()
    assert "leads nowhere" in refusal("in/outer.h5", (4, 3))


def test_a_virtual_array_that_lacks_a_file_is_not_read_as_zeros():
    save_hdf5("part.h5", x=X)
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:] = h5py.VirtualSource("part.h5", "x", X.shape)
    with h5py.File("x.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    assert_reads_as("x.h5", X)
    Path("part.h5").unlink()
    assert "part.h5, which is missing" in refusal("x.h5", (4, 3))


def test_a_damaged_chunk_costs_only_its_own_samples():
    with h5py.File("x.h5", "w") as file:
        chunk = file.create_dataset("x", data=X, chunks=(1, 4, 3), fletcher32=True).id.get_chunk_info(2)
    with open("x.h5", "r+b") as stream:
        stream.seek(chunk.byte_offset)
        stream.write(b"????")
    assert [isinstance(sample, str) for sample in read("x.h5", (4, 3))] == [False, False, True, False, False]


def test_a_virtual_array_whose_source_lacks_the_array_is_not_read_as_zeros():
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:2], layout[2:] = h5py.VirtualSource(".", "own", X[:2].shape), h5py.VirtualSource("b.h5", "x", X[2:].shape)
    with h5py.File("x.h5", "w") as file:
        file["own"] = X[:2]
        file.create_virtual_dataset("x", layout)
    save_hdf5("b.h5", x=X[2:])
    assert_reads_as("x.h5", X, key="x")
    save_hdf5("b.h5", renamed=X[2:])
    assert "'x' in b.h5, which is missing" in refusal("x.h5", (4, 3), key="x")


def test_a_filter_is_loaded_or_named():
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", X.shape, X.dtype, compression=32767, allow_unknown_filter=True)
    assert "filter 32767" in refusal("x.h5", (4, 3))
    pytest.importorskip("hdf5plugin")
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=np.ones((50, 4, 3)), compression=32015)  # Zstandard
    fresh = "from tests.io.samples.reading import read; assert read('x.h5', (4, 3))[49].sum() == 12"
    subprocess.run([sys.executable, "-c", fresh], env=environment(), check=True)


def test_a_file_is_opened_once_for_all_its_rows_and_then_closed():
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=X, chunks=(5, 2, 1), compression="gzip")
    (file,) = files.find(["x.h5"]).open((Spec("", (4, 3), "float32"),), Hints())
    with mock.patch("h5py.File", wraps=h5py.File) as opening:
        np.testing.assert_array_equal([file.read(range(row, row + 1)).arrays[""][0] for row in range(5)], X)
    assert opening.call_count == 1
    unpacking.release()
    h5py.File("x.h5", "w").close()


def failed(path, key):
    return [row for row, sample in enumerate(read(path, (4, 3), key=key)) if isinstance(sample, str)]


def test_external_storage_that_is_short_or_missing_is_not_read_as_zeros():
    with h5py.File("x.h5", "w") as file:
        parts = [("a.raw", 8, X[:2].nbytes), ("b.raw", 0, h5py.h5f.UNLIMITED)]
        file.create_dataset("x", data=X, external=parts)
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:] = h5py.VirtualSource("x.h5", "x", X.shape)
    with h5py.File("virtual.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    assert_reads_as("x.h5", X)
    for raw in (Path("b.raw"), Path("a.raw")):
        raw.write_bytes(raw.read_bytes()[:-1])
        assert f"{raw}, which is cut short" in refusal("x.h5", (4, 3))
        assert f"{raw}, which is cut short" in refusal("virtual.h5", (4, 3))
    Path("a.raw").unlink()
    assert "a.raw, which is missing" in refusal("x.h5", (4, 3))


def test_samples_that_were_never_written_fail_alone():
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("never", X.shape, X.dtype)
        file.create_dataset("zeros", data=0 * X, chunks=(2, 4, 3), compression="gzip")
        begun = file.create_dataset("begun", X.shape, X.dtype, chunks=(1, 2, 3), compression="gzip")
        begun[:2] = 0
        begun[3, :2] = 1  # a sample may be sparse
    assert failed("x.h5", "never") == [0, 1, 2, 3, 4]
    assert "no values stored" in refusal("x.h5", X.shape, key="never")
    assert failed("x.h5", "zeros") == []
    assert failed("x.h5", "begun") == [2, 4]


@pytest.mark.parametrize(
    ("rows", "key", "declared", "taken", "expected"),
    [
        (np.s_[0:5:2], "whole", 5, np.s_[:3], [1, 3]),
        (np.s_[:], "begun", 5, ..., [3, 4]),
        (np.s_[1:], "begun", 5, np.s_[:4], [0, 4]),
        (np.s_[:], "whole", 6, np.s_[1:], [0, 1, 2, 3, 4]),
        (np.s_[: h5py.h5s.UNLIMITED], "whole", 5, np.s_[: h5py.h5s.UNLIMITED], []),
    ],
    ids=["rows without a source", "an unfinished source", "shifted", "a short source", "unlimited"],
)
def test_the_gaps_in_a_virtual_array_fail(rows, key, declared, taken, expected):
    with h5py.File("part.h5", "w") as file:
        file["whole"] = X
        file.create_dataset("begun", X.shape, X.dtype, chunks=(1, 4, 3))[:3] = X[:3]
    layout = h5py.VirtualLayout(X.shape, X.dtype, maxshape=(None, 4, 3))
    layout[rows] = h5py.VirtualSource("part.h5", key, (declared, 4, 3), maxshape=(None, 4, 3))[taken]
    with h5py.File("x.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    assert failed("x.h5", "x") == expected
