from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from .examples import X
from .reading import read


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("unit", [1, 0, 0.2]),
        ("signed", [1, -1, -0.6]),
        ("imagenet", [0.515 / 0.229, -0.456 / 0.224, -0.206 / 0.225]),
        ("caffe", [51 - 103.939, -116.779, 255 - 123.68]),
    ],
)
def test_the_standard_scalings(name, expected):
    Image.new("RGB", (2, 2), (255, 0, 51)).save("a.png")
    np.testing.assert_allclose(read("a.png", (2, 2, 3), preprocess=name)[0][0, 0], expected, rtol=1e-5)
    np.testing.assert_allclose(read("a.png", (3, 2, 2), preprocess=name)[0][:, 0, 0], expected, rtol=1e-5)


def test_a_function_sees_one_sample_and_its_error_fails_only_that_one():
    np.save("x.npy", X)
    Path("my_steps.py").write_text("def centre(x):\n    assert x[0, 0] != 12, 'no good'\n    return x[:2] - x.mean()\n")
    samples = read("x.npy", (2, 3), preprocess="my_steps.py:centre")
    assert samples.pop(1) == "AssertionError: no good"
    np.testing.assert_array_equal(samples, [X[0, :2] - 5.5] * 4)
