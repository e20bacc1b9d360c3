"""What the commands set in their own process."""

from pathlib import Path

import pytest

from .processes import run

NOTING = """
import tensorflow as tf


def note(sample):
    with open("tf32", "w") as file:
        file.write(str(tf.config.experimental.tensor_float_32_execution_enabled()))
    return sample
"""


@pytest.mark.thorough
def test_a_command_turns_tf32_off():
    Path("noting.py").write_text(NOTING)
    result = run("export", "model.keras", "x.npy", "--out", "maps", "--preprocess", "noting:note")
    assert (result.returncode, Path("tf32").read_text()) == (0, "False"), result
