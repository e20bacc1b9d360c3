"""Draw the manual's pictures again: python docs/images/make.py. Needs the `notebooks` extra."""

import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
sys.path.insert(0, str(FOLDER.parents[1] / "notebooks"))

import cases  # noqa: E402
from matplotlib import pyplot as plt  # noqa: E402
from sklearn.datasets import load_breast_cancer  # noqa: E402

import lrp  # noqa: E402


def curves() -> None:
    motions = cases.conv1d()
    moving = motions.x[motions.labels != motions.class_names.index("Standing")]
    explanation = lrp.explain(motions.model, moving)
    figure = lrp.metrics.perturbation(motions.model, moving, explanation, patch=(5, 1), steps=20).plot()
    figure.savefig(FOLDER / "metrics-curves.png", dpi=90)


def kinds() -> None:
    motions, table, brains, reviews = cases.conv1d(), cases.mlp(), cases.conv3d(), cases.distilbert()
    pictures = [
        (motions, 25, {"channel_names": cases.MOTION_CHANNELS, "sampling_rate": cases.MOTION_RATE}),
        (table, 0, {"feature_names": load_breast_cancer().feature_names, "top": 7}),
        (brains, 0, {"spacing": [cases.VOXEL] * 3}),
        (reviews, 5, {"tokens": reviews.tokenizer.id_to_token}),
    ]
    figure, axes = plt.subplots(2, 2, figsize=(12, 5), layout="constrained", height_ratios=[3, 2])
    for ax, (case, index, options) in zip(axes.flat, pictures, strict=True):
        lrp.explain(case.model, case.x)[index].plot(ax=ax, class_names=case.class_names, **options)
    figure.savefig(FOLDER / "plot-kinds.png", dpi=90)


if __name__ == "__main__":
    curves()
    kinds()
