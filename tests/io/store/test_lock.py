import itertools
import json
import os
import pickle
import threading
import time
from pathlib import Path

import pytest

import lrp
from lrp._io.store import lock
from lrp._io.store.location import location_of
from tests.export.models import assert_same


def test_a_store_that_is_being_written_is_refused(analyzer, x, expected):
    def samples():
        yield x[:300]
        for overwrite in (False, True):
            with pytest.raises(lrp.Error, match="Another export is writing"):
                lrp.export(analyzer, x, "./maps/", overwrite=overwrite)
        yield x[300:]

    assert_same(lrp.export(analyzer, samples(), "maps")[:], expected)


def test_another_machines_lease_counts_while_it_is_renewed(monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT", 0.02)
    parent, ended = location_of("."), threading.Event()

    def renew():
        parent.write(".maps.lock", json.dumps({"host": "elsewhere", "process": 1, "time": next(clock)}).encode())

    def keep():
        while not ended.wait(0.01):
            renew()

    clock, other = itertools.count(), threading.Thread(target=keep)
    renew()
    other.start()
    try:
        with pytest.raises(lrp.Error, match="process 1 on elsewhere"), lock.exclusive(location_of("maps")):
            pass
    finally:
        ended.set()
        other.join()
    monkeypatch.setattr(lock, "SILENCE", 0.1)
    with lock.exclusive(location_of("maps")):
        assert json.loads(parent.read(".maps.lock"))["process"] == os.getpid()
    assert not os.listdir()


def test_the_folders_lock_alone_keeps_others_out_and_leaves_nothing():
    with lock.exclusive(location_of("new/maps")):
        os.remove("new/.maps.lock")
        with pytest.raises(lrp.Error, match="Another export is writing"), lock.exclusive(location_of("new/maps")):
            pass
        assert os.listdir("new/maps") == []
    assert not os.listdir()


@pytest.mark.parametrize("theirs", [b'{"export": "another"}', None])  # the other one may have ended already
@pytest.mark.parametrize("place", ["", "memory://"])
def test_a_holder_whose_lease_was_taken_writes_no_more(monkeypatch, tmp_path, theirs, place):
    monkeypatch.setattr(lock, "HEARTBEAT", 0.02)
    monkeypatch.setattr(lock, "SILENCE", 0)
    monkeypatch.setattr(lock, "_keep", lambda lease, ended: None)  # as on a machine that has just woken
    location = location_of(f"{place}{tmp_path.name}/maps")
    parent, _ = location.beside()
    with lock.exclusive(location):
        folder = location / "relevance"
        folder.write("c.0", b"ours")
        on_a_worker = pickle.loads(pickle.dumps(folder))
        on_a_worker.write("c.0", b"ours")
        if theirs:
            parent.write(".maps.lock", theirs)
        else:
            parent.remove(".maps.lock")
        for writer in (folder, on_a_worker):
            with pytest.raises(lrp.Error, match="taken over"):
                writer.write("c.0", b"late")
    assert (folder.read("c.0"), parent.read(".maps.lock")) == (b"ours", theirs)


def test_an_export_to_a_folder_stops_and_leaves_the_lease_to_the_machine_that_took_it(analyzer, x):
    theirs = json.dumps({"host": "elsewhere", "process": 1, "export": "another"})

    def samples():
        yield x[:4]
        while not lrp.load("maps").done.any():
            time.sleep(0.05)
        for _ in range(3):  # A renewal may be under way.
            Path(".maps.lock").write_text(theirs)
            time.sleep(0.02)
        yield x[4:]

    with pytest.raises(lrp.Error, match="Another export has taken over maps"):
        lrp.export(analyzer, samples(), "maps", batch_size=4)
    assert (lrp.load("maps").done.sum(), Path(".maps.lock").read_text()) == (4, theirs)


def test_where_nothing_can_be_written_beside_the_output_the_lease_lies_inside(monkeypatch, tmp_path):
    monkeypatch.setattr(lock, "HEARTBEAT", 0.02)
    url, writable = f"memory://{tmp_path.name}/maps", ["/maps/"]
    memory = pytest.importorskip("fsspec").filesystem("memory")
    pipe_file = memory.pipe_file

    def restricted(_, path, content):
        if not any(folder in path for folder in writable):
            raise PermissionError("Access Denied")
        pipe_file(path, content)

    monkeypatch.setattr(type(memory), "pipe_file", restricted)
    with lock.exclusive(location_of(url)):
        for folder in ("/maps/", "/"):  # The second export has the same rights, or more.
            writable.append(folder)
            with pytest.raises(lrp.Error, match="Another export .process"), lock.exclusive(location_of(url)):
                pass
    assert location_of(url).entries() == []
    writable.clear()
    with pytest.raises(lrp.Error, match="could not start.*Access Denied"), lock.exclusive(location_of(url)):
        pass


def test_a_lease_that_cannot_be_read_for_a_while_is_not_lost(monkeypatch, tmp_path):
    monkeypatch.setattr(lock, "HEARTBEAT", 0.02)
    location, denials = location_of(f"memory://{tmp_path.name}/maps"), threading.Semaphore(0)

    def deny(*_):
        denials.release()
        raise PermissionError("The provided token has expired.")

    with lock.exclusive(location):
        with monkeypatch.context() as meanwhile:
            meanwhile.setattr(pytest.importorskip("fsspec").get_filesystem_class("memory"), "cat_file", deny)
            assert all(denials.acquire(timeout=5) for _ in range(2))
        location.write("c.0", b"ours")
    assert location.beside()[0].entries() == ["maps"]
