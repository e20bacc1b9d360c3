"""Files at URLs read as their local copies do. tests/cli/test_s3.py has whole exports."""

import gzip
import pickle
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import h5py
import keras
import numpy as np
import pytest
import tifffile
from PIL import Image

import lrp
from lrp._io.driver import UnreachableError
from lrp._io.samples import files, remote
from lrp._io.samples.spec import Hints, Spec

from .examples import RGB, X, save_hdf5
from .reading import read, refusal

fsspec = pytest.importorskip("fsspec")


@pytest.fixture(params=["memory", pytest.param("s3", marks=pytest.mark.slow)])
def upload(request, tmp_path):
    """Copies the current folder to a URL."""
    url = f"memory://{tmp_path.name}"
    if request.param == "s3":
        url, _ = "s3://bucket/in", request.getfixturevalue("s3")
        fsspec.get_filesystem_class("s3").clear_instance_cache()  # those have an earlier server's address

    def copy():
        for path in filter(Path.is_file, Path().rglob("*")):
            fsspec.filesystem(request.param).pipe_file(f"{url}/{path}", path.read_bytes())
        return url

    return copy


def test_every_format_reads_as_from_a_disk(upload):
    nibabel, wavfile = pytest.importorskip("nibabel"), pytest.importorskip("scipy.io.wavfile")
    long = np.random.default_rng(0).random((3, 2**17, 3))
    for name, array in {"c": X, "f": np.asfortranarray(X), "one": np.asfortranarray(X[0]), "long": long}.items():
        np.save(name, array)
    np.savez_compressed("x.npz", x=X)
    save_hdf5("x.h5", x=X)
    np.savetxt("x.csv", X[0], delimiter=";", encoding="utf-16")
    Image.fromarray(RGB).save("a b#1%20.jpg")
    tifffile.imwrite("x.tif", RGB.astype("uint16") * 257, photometric="rgb")
    Path("x.nii.gz").write_bytes(gzip.compress(nibabel.Nifti1Image(X, np.eye(4)).to_bytes()))
    wavfile.write("x.wav", 8000, X[0].astype("int16"))
    Path("x.txt").write_bytes("caf\xe9\r\nau lait\r\n".encode("utf-8-sig"))
    shapes = {".jpg": (4, 6, 3), ".tif": (4, 6, 3), ".gz": X.shape, ".txt": ()}
    url = upload()
    for path in Path().iterdir():
        asked = shapes.get(path.suffix, (None, 3)), "object" if path.suffix == ".txt" else "float32"
        here, there = read(path, *asked), read(f"{url}/{path}", *asked)
        assert not isinstance(here[0], str) or here == ["caf\xe9\nau lait"]
        np.testing.assert_array_equal(there, here, err_msg=str(path))
    for name, shape in {"c.npy": (4, 3), "f.npy": (4, 3), "x.csv": (3,), "x.h5": (4, 3)}.items():
        (file,) = files.find([f"{url}/{name}"]).open((Spec("", shape, "float32"),), Hints())
        rows = pickle.loads(pickle.dumps(file)).read(range(2, 4)).arrays[""]  # as on a worker
        np.testing.assert_array_equal(rows, (X[0] if name == "x.csv" else X)[2:4])


def test_folders_and_globs_are_searched_as_on_a_disk(upload):
    names = "10.npy 2.npy a/1.npy a/b/1.npy a.b/1.npy a[1]/3.npy a/.1.npy a/.git/1.npy a/notes.md m/zarr.json m/1.npy"
    for path in map(Path, [*names.split(), "a/maps/.lrp/zarr.json", "a/maps/0.npy"]):
        Path("data", path.parent).mkdir(parents=True, exist_ok=True)
        Path("data", path).write_bytes(b"0")
    url = upload()
    patterns = "data data/ data/a data/*.npy data/a* data/a[1] data/a/b/**/*.npy d?ta/a/b data/a*/1.npy"
    for pattern in patterns.split():
        here, there = files.find([pattern]), files.find([f"{url}/{pattern}"])
        assert there.names == [f"{url}/{label}" for label in here.names]
        assert there.omissions.counts == here.omissions.counts
    with pytest.raises(lrp.Error, match="no file or folder"):
        files.find([f"{url}/data/*.png"])


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.h5", "x.csv", "x.png"])
def test_a_lost_request_fails_no_sample_and_a_forbidden_file_only_its_own(name, tmp_path):
    np.save("x.npy", X), np.savez("x.npz", X), save_hdf5("x.h5", x=X), np.savetxt("x.csv", X[0])
    Image.fromarray(RGB).save("x.png")
    memory, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}/{name}"
    memory.put_file(name, url)
    shape, fetch = (4, 6, 3) if name == "x.png" else (4, 3), memory.cat_file
    with mock.patch.object(type(memory), "cat_file", wraps=fetch) as fetching:
        expected = read(url, shape)
    assert fetching.call_count
    for lost in range(fetching.call_count):
        outcomes = [mock.DEFAULT] * lost + [TimeoutError("no answer")] * 100
        with (
            mock.patch.object(type(memory), "cat_file", wraps=fetch, side_effect=outcomes),
            pytest.raises(UnreachableError, match="no answer"),
        ):
            read(url, shape)
        np.testing.assert_array_equal(read(url, shape), expected)
    with mock.patch.object(type(memory), "cat_file", side_effect=PermissionError("Access Denied")):
        assert "Access Denied" in refusal(url, shape)


def test_a_web_server_that_sends_no_parts_serves_small_files(monkeypatch):
    pytest.importorskip("aiohttp")
    np.save("x.npy", x := np.arange(3000.0).reshape(-1, 3))
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            np.testing.assert_array_equal(read(url := f"http://127.0.0.1:{server.server_port}/x.npy", (3,)), x)
            monkeypatch.setattr(remote, "_WHOLE", 5000)
            assert "sends no parts" in refusal(url, (3,))
        finally:
            server.shutdown()


def test_a_password_in_a_url_reaches_no_store_and_no_message(tmp_path):
    model = keras.Sequential([keras.Input((4, 3)), keras.layers.Flatten(), keras.layers.Dense(2)])
    url = f"memory://{tmp_path.name}:hunter2@host"
    np.save("x.npy", X)
    for name, content in {"x.npy": Path("x.npy").read_bytes(), "bad.npy": b"", "notes.md": b""}.items():
        fsspec.filesystem("memory").pipe_file(f"{url}/{name}", content)
    for _ in range(2):  # the second passes over its own output, and resumes
        with pytest.warns(UserWarning, match="notes.md|bad.npy") as caught:
            maps = lrp.export(model, url, f"{url}/maps", format="npy", target=0)
        shown = f"{maps!r} {maps.source} {maps.failures} {[str(warning.message) for warning in caught]}"
        assert maps.done.sum() == len(X)
        assert not re.search("hunter2|earlier exports", shown)
    assert b"hunter2" not in fsspec.filesystem("memory").cat_file(f"{url}/maps/index.csv")
    with pytest.raises(lrp.Error, match=r"There are inputs in memory://\*\*\*@host,"):
        lrp.export(model, url, url)


def test_hdf5_files_that_refer_to_others_are_refused(upload):
    save_hdf5("part.h5", x=X)
    save_hdf5("link.h5", x=h5py.ExternalLink("part.h5", "/y"), y=X + 1)
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:] = h5py.VirtualSource("part.h5", "x", X.shape)
    with h5py.File("virtual.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    url = upload()
    for name in ("link.h5", "virtual.h5"):
        assert "refers to other files" in refusal(f"{url}/{name}", (4, 3), key="x")
