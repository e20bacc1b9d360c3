"""Write a store of images with release 0.1.0, whose default was the antialiased resizing. Run it with that release."""

import contextlib
import tempfile
from pathlib import Path

import keras
import numpy as np
from PIL import Image

import lrp


def model():
    made = keras.Sequential([keras.Input((2, 2, 3)), keras.layers.Flatten(), keras.layers.Dense(2, use_bias=False)])
    made.set_weights([np.arange(-8, 16).reshape(12, 2) / 256])
    return made


def save_images(count):
    Path("photos").mkdir()
    for number in range(count):
        pixels = (np.arange(8 * 8 * 3) ** 2 * (number + 1) % 251).reshape(8, 8, 3)
        Image.fromarray(pixels.astype("uint8")).save(f"photos/{number}.png")


if __name__ == "__main__":
    out = Path(__file__).parent.resolve() / "images.zarr"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        save_images(2)
        lrp.export(model(), "photos", out, rules=lrp.rules.Z())
