"""Real photographs through a pretrained ResNet-18: interrupted, resumed, loaded and plotted."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lrp

from .processes import count_done, finish, run, started, wait_until

pytestmark = pytest.mark.download

CATS, ESPRESSO = (281, 282, 285), 967


@pytest.mark.parametrize("engine", [(), ("--ray", "local")], ids=["here", "ray"])
def test_photographs_are_interrupted_resumed_and_plotted(engine):
    import keras_hub
    from skimage import data

    model = keras_hub.models.ImageClassifier.from_preset("hf://timm/resnet18.a1_in1k", preprocessor=None)
    model.save("resnet18.keras")
    for name in ("chelsea", "coffee"):
        Path("photos", name).mkdir(parents=True)
        for shift in range(48):
            Image.fromarray(getattr(data, name)()[:, shift:]).save(f"photos/{name}/{shift}.JPG", quality=95)

    command = ("export", "resnet18.keras", "photos", "--out", "maps.zarr", "--size", 224, "--preprocess", "imagenet")
    with started(*command, *engine) as process:
        wait_until(lambda: count_done("maps.zarr"), process)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        assert finish(process).returncode == 130
    assert 0 < count_done("maps.zarr") < 96
    assert run(*command, *engine).returncode == 0

    maps = lrp.load("maps.zarr")
    assert maps.done.all()
    assert (maps.target[0] in CATS, maps.target[48]) == (True, ESPRESSO)
    stored = maps[[0, 48, 95]]
    direct = lrp.explain(model, stored.inputs)
    np.testing.assert_allclose(stored.relevance, direct.relevance, atol=1e-2 * np.abs(direct.relevance).max())
    stored.plot().savefig("maps.png")
