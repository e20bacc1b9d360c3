"""The size, time and peak memory of `lrp report`, which must stay under 25 MB, two minutes and 2 GB.

python benchmarks/report.py [--samples 10000 100000] [--only CASE...] [--keep FOLDER]

The photos take 1.2 MB of disk each, so they are measured only on request.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import numpy as np

import lrp
from lrp._base.backend import start_tensorflow
from lrp._base.table import table

LIMITS = 25, 120, 2000  # MB, seconds, MB
CASES = {
    "digits": "28 x 28, 10 classes, 32 channels",
    "wide": "32 x 32 x 3, 1,000 classes, 2,048 channels",
    "bare": "32 x 32 x 3, 50 classes, no layers",
    "photos": "224 x 224 x 3, 1,000 classes, 2,048 channels",
}


def export(case: str, count: int, folder: Path) -> None:
    """The demo's model on its digits, shifted and noisy; or random weights on noise, which compresses worst."""
    start_tensorflow()
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    random, demo, target = np.random.default_rng(0), files("lrp") / "_cli" / "demo", None
    if case == "digits":
        model, samples = lrp.load_model(str(demo / "mnist.keras")), dict(np.load(str(demo / "digits.npz")))
        picked = random.integers(len(samples["labels"]), size=count)
        labels = samples["labels"][picked]
        moved = (np.roll(samples["digits"][index], random.integers(-2, 3, 2), (0, 1)) for index in picked)
        x = (np.float32(digit + random.uniform(0, 30, digit.shape)) for digit in moved)
    else:
        side = 224 if case == "photos" else 32
        classes, channels = (50, 32) if case == "bare" else (1000, 2048)
        stack = [layers.Conv2D(8, 16, strides=16), layers.Conv2D(channels, 1, activation="relu")]
        stack += [layers.GlobalAveragePooling2D(), layers.Dense(classes, "softmax")]
        model = keras.Sequential([keras.Input((side, side, 3)), *stack])
        labels = target = np.arange(count) % classes
        x = (random.random((side, side, 3), "float32") for _ in range(count))
    model.save(folder / "model.keras")
    data = np.lib.format.open_memmap(folder / "x.npy", "w+", "float32", (count, *model.input_shape[1:]))
    for row, sample in enumerate(x):
        data[row] = sample
    lrp.export(
        model, data, folder / "part.zarr", layers=None if case == "bare" else "auto", labels=labels, target=target
    )
    (folder / "x.npy").unlink()
    (folder / "part.zarr").rename(folder / "maps.zarr")


def measure(folder: Path, *flags: object) -> tuple[float, float, float, float]:
    """Of the whole process. A child starts at its parent's peak, so this one must stay small."""
    command = [sys.executable, "-m", "lrp", "report", folder / "maps.zarr", "--out", folder / "report.html", *flags]
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"The report in {folder} failed.")
    seconds, peak = time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (folder / "report.html").stat().st_size / 1e6, seconds, peak / 1e6, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=[case for case in CASES if case != "photos"])
    parser.add_argument("--keep", type=Path, help="keep the exports and reports here, and use those that are there")
    arguments, rows, within = parser.parse_args(), [], True
    with tempfile.TemporaryDirectory() as scratch:
        for case in arguments.only:
            for count in arguments.samples:
                folder = (arguments.keep or Path(scratch)) / f"{case}-{count}"
                if not (folder / "maps.zarr").exists():
                    folder.mkdir(parents=True, exist_ok=True)
                    with multiprocessing.get_context("spawn").Pool(1) as pool:
                        pool.apply(export, (case, count, folder))
                for flags in [[]] if case == "bare" else [[], ["--model", folder / "model.keras"]]:
                    size, seconds, peak, cpu = measure(folder, *flags)
                    within &= all(np.less((size, seconds, peak), LIMITS))
                    figures = f"{size:.1f}", f"{seconds:.0f}", f"{cpu:.0f}", f"{peak:,.0f}"
                    rows.append((CASES[case], f"{count:,}", "yes" if flags else "no", *figures))
                    print(*rows[-1], sep="; ", file=sys.stderr)
    print(table(("export", "samples", "model", "file, MB", "seconds", "CPU seconds", "peak, MB"), rows))
    sys.exit(0 if within else "A limit is exceeded.")


if __name__ == "__main__":
    main()
