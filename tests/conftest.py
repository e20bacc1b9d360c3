import os
import sys
from importlib.util import find_spec

import pytest

from tests.support.s3 import serving

# Read once, when TensorFlow and Matplotlib are imported.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(autouse=True)
def _isolated():
    """Give every test the same random weights, and close the figures that it leaves open."""
    if keras := sys.modules.get("keras"):
        keras.utils.set_random_seed(0)
        # Keras never leaves the scope of a name that TensorFlow refuses, and would prefix later weights with it.
        sys.modules["keras.src.backend.common.global_state"].set_global_attribute("name_scope_stack", [])
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def s3():
    """An S3 server of this test's own, with an empty bucket `bucket`."""
    if not all(map(find_spec, ("moto", "s3fs"))):
        pytest.skip("needs moto and s3fs")
    with serving() as server:
        yield server


def pytest_addoption(parser):
    parser.addoption("--compiled", action="store_true", help="compile even a model's first maps")


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setattr("lrp._explain.compiled.EAGER_RUNS", 0)


@pytest.fixture(autouse=True)
def _compiled_on_request(request):
    """Most tests ask for one map of a model, which is not compiled."""
    if request.config.getoption("--compiled"):
        request.getfixturevalue("compiled")
