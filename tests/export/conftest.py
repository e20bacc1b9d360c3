import numpy as np
import pytest

import lrp


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def analyzer():
    from .models import image_model

    return lrp.Analyzer(image_model(), "epsilon_plus")


@pytest.fixture(scope="session")
def x():
    return np.random.default_rng(0).uniform(0, 255, (600, 6, 6, 3)).round().astype("float32")


@pytest.fixture(scope="session")
def expected(analyzer, x):
    return analyzer.explain(x)
