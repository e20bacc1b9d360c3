"""Draw the gallery of docs/plotting.md again, or the pictures named: python docs/images/kinds/make.py [NAME...]

Needs the `notebooks` extra. The models that are made here learn a planted cause, so one can see if a picture shows it.
"""

import io
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
sys.path[:0] = [str(FOLDER.parents[2] / "notebooks"), str(FOLDER.parents[2])]

import cases  # noqa: E402
import keras  # noqa: E402
import numpy as np  # noqa: E402
from keras import layers  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402
from PIL import Image  # noqa: E402
from sklearn.datasets import load_breast_cancer  # noqa: E402

import lrp  # noqa: E402


def image() -> None:
    case = cases.resnet()
    save("image", lrp.explain(case.model, case.x[1:2]).plot(class_names=case.class_names))


def volume() -> None:
    case = cases.conv3d()
    explanation = lrp.explain(case.model, case.x[:1])
    save("volume", explanation.plot(class_names=case.class_names, spacing=[cases.VOXEL] * 3, figsize=(8, 2.6)))


def table() -> None:
    case = cases.mlp()
    explanation = lrp.explain(case.model, case.x, 0, feature_names=load_breast_cancer().feature_names)
    save("table", explanation[0].plot(class_names=case.class_names, top=7))
    save("table-summary", lrp.plot.summary(explanation, class_names=case.class_names, top=6))


def text() -> None:
    case = cases.distilbert()
    explanation = lrp.explain(case.model, {name: ids[5:6] for name, ids in case.x.items()})
    save("text", explanation.plot(class_names=case.class_names, tokens=case.tokenizer.id_to_token))


def forecast() -> None:
    case = cases.carbon_dioxide()
    explanation = lrp.explain(case.model, case.x)
    save("forecast", explanation[explanation.score.argmax()].plot(class_names=case.class_names))
    save("forecast-summary", lrp.plot.summary(explanation, class_names=case.class_names))


def variables() -> None:
    """Of 300 sensors, number 81 acts after 3 steps, and number 217 after 12."""
    x = np.random.default_rng(0).normal(size=(1500, 16, 300)).astype("float32")
    sparse = {"kernel_regularizer": keras.regularizers.L1(2e-3)}
    body = [layers.Conv1D(4, 1, **sparse), layers.Flatten(), layers.Dense(1, **sparse)]
    y = x[:, -3, 81] - x[:, -12, 217]
    model = trained(body, x, y, "mse", epochs=15)
    explanation = lrp.explain(model, x[[y.argmax()]], feature_names=[f"sensor {number}" for number in range(300)])
    save("variables", explanation.plot(figsize=(9, 4.6)))


def electrodes() -> None:
    """Class 1 has a burst of 10 Hz at C3, around the first second."""
    names = ["Fz", "C3", "Cz", "C4", "Pz", "Oz"]
    time = np.arange(128) / 64
    labels = np.arange(400) % 2
    x = np.random.default_rng(0).normal(size=(400, 6, 128, 1)).astype("float32")
    x[labels == 1, 1, :, 0] += 3 * np.sin(2 * np.pi * 10 * time) * np.exp(-(((time - 1) / 0.15) ** 2))
    filters = [layers.Conv2D(4, (1, 16), padding="same", use_bias=False), layers.DepthwiseConv2D((6, 1))]
    body = [*filters, layers.ReLU(), layers.AveragePooling2D((1, 16)), layers.Flatten(), layers.Dense(2, "softmax")]
    explanation = lrp.explain(trained(body, x, labels), x[labels == 1], 1, feature_names=names)
    options = {"sampling_rate": 64, "class_names": ["rest", "burst"]}
    save("electrodes", explanation[0].plot(**options))
    save("electrodes-summary", lrp.plot.summary(explanation, **options))


def sequence() -> None:
    """Class 1 has the motif TGACTCA, within a few letters of position 180."""
    random = np.random.default_rng(0)
    labels = np.arange(1200) % 2
    letters = random.integers(0, 4, (1200, 300))
    for row in np.flatnonzero(labels):
        start = 180 + random.choice([0, 0, 0, 12])
        letters[row, start : start + 7] = ["ACGT".index(letter) for letter in "TGACTCA"]
    x = np.eye(4, dtype="float32")[letters]
    body = [layers.Conv1D(16, 9, activation="relu"), layers.GlobalMaxPooling1D(), layers.Dense(2, "softmax")]
    explanation = lrp.explain(trained(body, x, labels), x[labels == 1], 1)
    save("sequence", explanation[0].plot(class_names=["unbound", "bound"]))
    save("sequence-summary", lrp.plot.summary(explanation, class_names=["unbound", "bound"]))


def video() -> None:
    """A square crosses the picture. In class 1, a dot flashes above it in the middle frames."""
    random = np.random.default_rng(0)
    labels = np.arange(200) % 2
    x = random.uniform(0, 0.2, (200, 6, 18, 24, 1)).astype("float32")
    for clip, label in zip(x, labels, strict=True):
        top = random.integers(5, 8)
        for number, frame in enumerate(clip):
            frame[top : top + 6, 1 + 3 * number : 7 + 3 * number] = 0.5
            if label and number in (2, 3):
                frame[2:4, 4 * top - 14 : 4 * top - 12] = 1
    each_frame = layers.TimeDistributed(layers.Conv2D(8, 5, activation="relu"))
    body = [
        each_frame,
        layers.TimeDistributed(layers.GlobalMaxPooling2D()),
        layers.Flatten(),
        layers.Dense(2, "softmax"),
    ]
    save("video", lrp.explain(trained(body, x, labels), x[1:2], 1).plot(class_names=["dark", "flash"]))


def trained(
    body: list[keras.Layer],
    x: np.ndarray,
    y: np.ndarray,
    loss: str = "sparse_categorical_crossentropy",
    epochs: int = 10,
) -> keras.Model:
    model = keras.Sequential([keras.Input(x.shape[1:]), *body])
    model.compile(keras.optimizers.Adam(1e-2), loss)
    model.fit(x, y, epochs=epochs, verbose=0)
    return model


def save(name: str, figure: Figure) -> None:
    """Write the figure with a palette, which takes a third of the bytes."""
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=80)
    picture = Image.open(buffer).convert("RGB").quantize(255, Image.Quantize.FASTOCTREE)
    picture.save(FOLDER / f"{name}.png", optimize=True)


if __name__ == "__main__":
    makers = [image, volume, table, text, forecast, variables, electrodes, sequence, video]
    for make in makers:
        if not sys.argv[1:] or make.__name__ in sys.argv[1:]:
            keras.utils.set_random_seed(0)
            make()
