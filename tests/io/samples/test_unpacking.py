import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lrp
from lrp._io.driver import UnreachableError
from lrp._io.samples import files, unpacking
from lrp._io.samples.spec import Hints, Spec

from .examples import X

PATIENCE = 30  # seconds; only a test that fails ever waits so long


def opened(key, path="x.npz"):
    (file,) = files.find([path]).open((Spec("", (4, 3), "float32"),), Hints(key=key))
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


@pytest.fixture
def archives():
    for name in "abcd":
        np.savez(f"{name}.npz", x=X)
    yield [opened("x", f"{name}.npz") for name in "abcd"]
    unpacking.release()


def read(file, unpack=lambda stream: stream.write(b"content")):
    with unpacking.unpacked(file, unpack) as (stream, _):
        stream.seek(0)
        return stream, stream.read()


def test_different_files_are_unpacked_at_the_same_time(archives):
    all_are_unpacking = threading.Barrier(len(archives), timeout=PATIENCE)

    def unpack(stream):
        all_are_unpacking.wait()
        stream.write(b"content")

    with ThreadPoolExecutor(len(archives)) as pool:
        results = list(pool.map(lambda file: read(file, unpack), archives))
    assert [content for _, content in results] == [b"content"] * 4
    assert sum(not stream.closed for stream, _ in results) == 2


def test_a_thread_that_asks_for_a_file_while_it_is_unpacked_gets_the_same_copy(archives, monkeypatch):
    first, *others = archives
    is_unpacking, has_asked, may_finish = threading.Event(), threading.Event(), threading.Event()
    streams = []

    def unpack(stream):
        streams.append(stream)
        is_unpacking.set()
        assert may_finish.wait(PATIENCE)
        stream.write(b"content")

    with ThreadPoolExecutor(2) as pool:
        early = pool.submit(read, first, unpack)
        assert is_unpacking.wait(PATIENCE)
        for newer in others:  # which neither wait for the first file nor push it out
            read(newer)
        # This is what a thread calls last before it waits for its file.
        monkeypatch.setattr(unpacking, "_close_old_files", has_asked.set)
        late = pool.submit(read, first, unpack)
        assert has_asked.wait(PATIENCE)
        may_finish.set()
    assert len(streams) == 1
    assert early.result() == late.result() == (streams[0], b"content")


def test_a_file_in_use_is_closed_only_when_its_reader_leaves_it(archives):
    with unpacking.unpacked(archives[0], lambda stream: None) as (stream, _):
        unpacking.release()
        assert not stream.closed
    assert stream.closed


@pytest.mark.parametrize(("failure", "attempts"), [(lrp.Error, 1), (UnreachableError, 2)])
def test_only_a_file_that_was_out_of_reach_is_tried_again(archives, failure, attempts):
    streams = []

    def unpack(stream):
        streams.append(stream)
        raise failure("no luck")

    for _ in range(2):
        with pytest.raises(failure, match="no luck"):
            read(archives[0], unpack)
    assert [stream.closed for stream in streams] == [True] * attempts
