"""How much of `explain`'s rate an export keeps, and how its peak memory grows with the number of samples.

python benchmarks/export.py [--only rate|memory|s3] [--seconds 20] [--samples 10000]

The case s3 needs the extra `dev`, for the S3 server that it starts on loopback.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image

import lrp
from lrp._base.backend import start_tensorflow
from lrp._base.table import table

DIGIT_MODEL = str(files("lrp") / "_cli" / "demo" / "mnist.keras")
ROUNDS = 2
PACE = 0.05  # seconds for each sample of the paced case
LATENCY = 0.05  # seconds that the S3 server adds to each request


def noise(count: int, shape: tuple[int, ...]) -> np.ndarray:
    """Values that do not compress, which is the hardest case for the writer."""
    return np.random.default_rng(0).random((count, *shape), "float32") * 255


def peak_memory(folder: Path, count: int) -> float:
    """Of the whole `lrp export` process, in MiB. A child starts at its parent's peak, so this one must be small."""
    data = folder / f"{count}.npy"
    with data.open("wb") as stream:
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, 28, 28, 1)}
        np.lib.format.write_array_header_1_0(stream, header)
        for start in range(0, count, 1000):
            stream.write(noise(min(1000, count - start), (28, 28, 1)).tobytes())
    command = [sys.executable, "-m", "lrp", "export", DIGIT_MODEL, data, "--out", folder / f"{count}.zarr"]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"The export of {count} samples failed.")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def timed(function: Callable, *arguments, **options) -> float:
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def as_npy(x: np.ndarray, folder: Path) -> Path:
    np.save(folder / "x.npy", x)
    return folder / "x.npy"


def as_photographs(x: np.ndarray, folder: Path) -> Path:
    """As many JPEG files, of the size that ImageNet's have."""
    (folder / "photos").mkdir()
    for index, sample in enumerate(x):
        Image.fromarray(sample.astype("uint8")).resize((500, 375)).save(folder / f"photos/{index}.jpg", quality=90)
    return folder / "photos"


def enough(analyzer: lrp.Analyzer, seconds: float) -> np.ndarray:
    """Samples that take so long to explain."""
    shape, count = analyzer.model.input_shape[1:], 1
    analyzer.explain(noise(1, shape))
    while (taken := timed(analyzer.explain, noise(count, shape), progress=False)) < 1:
        count *= 2
    return noise(max(1, round(count * seconds / taken)), shape)


def paced(sample: np.ndarray) -> np.ndarray:
    """Takes time but no processor, so that the server's work and the machine's load count for little."""
    time.sleep(PACE)
    return sample


def s3_rates(name: str, model, x: np.ndarray, formats: tuple[str, ...], folder: Path, **options) -> list[tuple]:
    """Whole exports, to a folder and to the server in turn. The server works on the same cores."""
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.support.s3 import serving

    analyzer, rows = lrp.Analyzer(model), []
    analyzer.explain(x[:64], progress=False)
    for format in formats:
        with serving() as server:
            server.set(LATENCY)
            export = partial(lrp.export, analyzer, x, format=format, storage_options=server.options, **options)
            outs = [(folder / f"{name}{format}{turn}", f"s3://bucket/{turn}") for turn in range(ROUNDS)]
            local, far = len(x) / np.min([[timed(export, out, progress=False) for out in pair] for pair in outs], 0)
        rows.append((name, format, f"{len(x):,}", f"{local:,.1f}", f"{far:,.1f}", f"{far / local:.0%}"))
    return rows


def rates(name: str, model, kinds: dict[str, Callable], folder: Path, seconds: float) -> list[tuple[str, ...]]:
    """Each export is timed whole, from the call to the last byte on disk, in turn with `explain` on as many samples."""
    x = enough(analyzer := lrp.Analyzer(model), seconds)
    inputs = {kind: save(x, folder) for kind, save in kinds.items()}
    times: dict[str, list[float]] = {kind: [] for kind in ("explain", *kinds)}
    for turn in range(ROUNDS):
        times["explain"].append(timed(analyzer.explain, x, progress=False))
        for kind, path in inputs.items():
            out = folder / f"{name} {kind} {turn}"
            times[kind].append(timed(lrp.export, analyzer, path, out, preprocess="none", progress=False))
    rate = {kind: len(x) / min(each) for kind, each in times.items()}
    return [
        (
            name,
            kind,
            f"{len(x):,}",
            f"{rate['explain']:,.1f}",
            f"{rate[kind]:,.1f}",
            f"{rate[kind] / rate['explain']:.0%}",
        )
        for kind in kinds
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["rate", "memory", "s3"])
    parser.add_argument("--seconds", type=float, default=20, help="how long each timed call should take")
    parser.add_argument("--samples", type=int, default=10_000, help="memory is measured at this and at ten times this")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments.only in (None, "memory"):
            few, many = arguments.samples, 10 * arguments.samples
            small, large = peak_memory(folder, few), peak_memory(folder, many)
            growth = large / small - 1
            print(f"Peak memory: {small:.0f} MiB at {few:,} samples, {large:.0f} MiB at {many:,} ({growth:+.1%})")
        if arguments.only == "memory":
            return
        start_tensorflow()
        import keras

        digits, resnet = lrp.load_model(DIGIT_MODEL), keras.applications.ResNet50(weights=None)
        if arguments.only != "s3":
            rows = rates("MNIST CNN", digits, {".npy": as_npy}, folder, arguments.seconds)
            rows += rates("ResNet50", resnet, {".npy": as_npy, "JPEG": as_photographs}, folder, arguments.seconds)
            print(table(("model", "from", "samples", "explain/s", "export/s", "kept"), rows))
        if arguments.only != "rate":
            seconds, both = 2 * arguments.seconds, ("zarr", "npy")
            x = noise(round(seconds / PACE), (64, 64, 3))
            tiny = keras.Sequential([keras.Input(x.shape[1:]), keras.layers.Flatten(), keras.layers.Dense(2)])
            rows = s3_rates("paced", tiny, x, both, folder, preprocess=paced)
            rows += s3_rates("ResNet50", resnet, enough(lrp.Analyzer(resnet), seconds), both, folder, preprocess="none")
            rows += s3_rates("MNIST CNN", digits, enough(lrp.Analyzer(digits), seconds / 4), ("zarr",), folder)
            print(table(("model", "format", "samples", "local/s", f"S3 at {LATENCY * 1000:.0f} ms/s", "kept"), rows))


if __name__ == "__main__":
    main()
