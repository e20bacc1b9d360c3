import numpy as np
import pytest

import lrp

# The export goes on until it comes to a sample whose first value is below zero, and waits there while `hold` exists.
STEPS = """
import os
import time


def held(sample):
    while sample.flat[0] < 0 and os.path.exists("hold"):
        open(f"waiting-{os.getpid()}", "w").close()
        time.sleep(0.02)
    time.sleep(float(os.environ.get("SECONDS_PER_SAMPLE", 0)))
    return sample
"""


@pytest.fixture(scope="session")
def analyzer():
    from tests.export.models import image_model

    return lrp.Analyzer(image_model())


@pytest.fixture(scope="session")
def x():
    x = np.random.default_rng(0).uniform(0, 255, (1200, 6, 6, 3)).round().astype("float32")
    x[1000, 0, 0, 0] = -1
    return x


@pytest.fixture(scope="session")
def expected(analyzer, x):
    return analyzer.explain(x)


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_model_and_data(tmp_path, monkeypatch, analyzer, x):
    monkeypatch.chdir(tmp_path)
    analyzer.model.save("model.keras")
    np.save("x.npy", x)
    (tmp_path / "steps.py").write_text(STEPS)
