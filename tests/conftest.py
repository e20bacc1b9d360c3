import os
import sys

import pytest

# Read once, when TensorFlow and Matplotlib are imported.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(autouse=True)
def _isolated():
    """Give every test the same random weights, and close the figures that it leaves open."""
    if keras := sys.modules.get("keras"):
        keras.utils.set_random_seed(0)
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
