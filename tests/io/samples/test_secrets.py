"""Nothing that the library raises, prints or stores holds a URL's user information or a value of its query."""

import io
import threading
import warnings
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
from typer.testing import CliRunner

import lrp
from lrp._cli.commands import app
from lrp._io.samples import files
from lrp._io.store import lock

fsspec = pytest.importorskip("fsspec")

SECRET = "Hunter2"
WEIGHTS = np.array([[1, -1], [2, 0.5]])


@pytest.fixture(scope="module")
def analyzer():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, use_bias=False)])
    model.set_weights([WEIGHTS])
    return lrp.Analyzer(model, lrp.rules.Z())


@pytest.fixture
def memory(monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT", 0.02)
    memory = fsspec.filesystem("memory")
    with mock.patch.dict(memory.store, clear=True):
        yield memory


def as_file(values):
    stream = io.BytesIO()
    np.save(stream, values)
    return stream.getvalue()


def chain_of(error):
    """Every exception that can be reached from this one, also those that a traceback would not print."""
    return "" if error is None else f"{error!r} {error} {chain_of(error.__cause__)} {chain_of(error.__context__)}"


def written():
    return "".join(f"{path} {path.read_bytes()}" for path in Path().rglob("*") if path.is_file())


DOORS = {
    "inputs": lambda export, url: export(inputs=url),
    "a glob": lambda export, url: export(inputs=f"{url}/*.npy"),
    "out": lambda export, url: export(out=url),
    "baseline": lambda export, url: export(baseline=url),
    "background": lambda export, url: export(background=[url]),
    "target": lambda export, url: export(target=url),
    "labels": lambda export, url: export(labels=url),
    "region": lambda export, url: export(region=url),
    "rules": lambda export, url: export(rules=url),
    "model": lambda export, url: export(model=url),
    "ray": lambda export, url: export(ray=url),
    "load": lambda export, url: lrp.load(url),
    "report": lambda export, url: lrp.report(url, "report.html"),
    "the report's file": lambda export, url: lrp.report("maps", url),
    "class names": lambda export, url: lrp.report("maps", "report.html", class_names=url),
}


@pytest.mark.parametrize("door", DOORS)
def test_no_failure_quotes_a_secret(analyzer, memory, door):
    export = partial(lrp.export, model=analyzer, inputs=np.ones((1, 2)), out="maps")
    urls = [f"memory://{SECRET}:{SECRET}@lab/x.npy", f"memory://lab/x.npy?v={SECRET}", f"nowhere://a:{SECRET}@lab/x"]
    urls += [f"simplecache::{urls[0]}", Path(urls[0])]
    for url in urls:
        for kind in (ConnectionError, PermissionError, FileNotFoundError):
            failing = mock.Mock(side_effect=kind(f"No answer from {url} for {SECRET}"))
            methods = dict.fromkeys(("info", "ls", "find", "cat_file", "pipe_file", "_open"), failing)
            with mock.patch.multiple(type(memory), **methods), pytest.raises(lrp.Error) as caught:
                DOORS[door](export, url)
            assert SECRET not in chain_of(caught.value) + written()


def test_a_listing_names_its_files_without_secrets(memory):
    home = f"memory://ann:*{SECRET}@lab"
    memory.pipe(dict.fromkeys([f"{home}/why?.npy", f"{home}/get?key={SECRET}&name=x.npy"], b""))
    for pattern in (home, f"{home}/*.npy"):
        names = list(map(str, files.find([pattern]).names))
        assert names == ["memory://***@lab/get?***.npy", "memory://***@lab/why?.npy"]


def test_a_file_that_vanishes_fails_without_its_secret(analyzer, memory):
    urls = [f"memory://lab/{name}.npy?key={SECRET}" for name in "ab"]
    memory.pipe(dict.fromkeys(urls, as_file([1.0, 2.0])))

    def removing_the_second(sample):
        memory.store.pop(urls[1].removeprefix("memory:/"), None)
        return sample

    with pytest.warns(UserWarning, match="memory://lab/b.npy: FileNotFoundError") as caught:
        maps = lrp.export(analyzer, urls, "maps", format="npy", preprocess=removing_the_second)
    assert maps.done.tolist() == [True, False]
    assert SECRET not in f"{caught[0].message} {maps.failures} {written()}"


def test_urls_that_differ_only_in_their_query_are_different_samples(analyzer, memory):
    def export(*numbers):
        urls = [f"memory://lab/get?key={SECRET}&name={number}.npy" for number in numbers]
        memory.pipe({url: as_file([number, 1.0]) for url, number in zip(urls, numbers, strict=True)})
        maps = lrp.export(analyzer, urls, "maps", format="npy")
        np.testing.assert_allclose(maps[:].relevance, [[number, 2] for number in numbers], rtol=1e-6)
        return maps

    assert export(5).source.tolist() == ["memory://lab/get?***.npy"]
    with pytest.raises(lrp.Error, match="has changed"):
        export(6)
    assert export(6, 5).source.tolist() == ["memory://lab/get?*** (1).npy", "memory://lab/get?*** (2).npy"]
    maps = export(5, 6)
    assert SECRET not in f"{maps!r} {written()}"


@pytest.mark.thorough
def test_the_commands_print_no_secret(analyzer, memory, monkeypatch):
    monkeypatch.setattr("lrp._cli.commands.start_tensorflow", lambda: None)  # This process is not the command's.
    home = f"memory://{SECRET}@lab"
    memory.pipe({f"{home}/in/x.npy": as_file([[1.0, 2.0]]), f"{home}/in/notes.md": b"", f"{home}/y.npy": as_file([1])})
    analyzer.model.save("model.keras")
    commands = [
        f"explain model.keras {home}/in --out {home}/pictures",
        f"export model.keras {home}/in --out {home}/maps --labels {home}/y.npy",
        f"report {home}/maps",
    ]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [CliRunner().invoke(app, command) for command in commands]
    assert [result.exit_code for result in results] == [0, 0, 0]
    assert "samples are in memory://***@lab/maps" in results[1].output
    assert SECRET not in f"{[each.output for each in results]} {[each.message for each in caught]} {written()}"


def test_a_signed_url_reaches_its_server_whole_and_resumes_under_a_new_signature(analyzer):
    pytest.importorskip("aiohttp")
    np.save("x.npy", [[3.0, 1.0]])

    class Signed(SimpleHTTPRequestHandler):
        def do_GET(self):
            if f"?sig={SECRET}" in self.path and "Authorization" in self.headers:
                super().do_GET()
            else:
                self.send_error(403)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Signed) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            url = f"http://ann:{SECRET}@127.0.0.1:{server.server_port}/x.npy"
            for signature in (f"{SECRET}a", f"{SECRET}b"):
                maps = lrp.export(analyzer, f"{url}?sig={signature}", "maps", format="npy")
            with pytest.raises(lrp.Error, match="403") as caught:
                lrp.export(analyzer, f"{url}?expired={SECRET}", "maps", format="npy")
        finally:
            server.shutdown()
    assert maps.source.tolist() == [f"http://***@127.0.0.1:{server.server_port}/x.npy[0]"]
    np.testing.assert_allclose(maps[0].relevance, [[3, 2]], rtol=1e-6)
    assert SECRET not in chain_of(caught.value) + written()
