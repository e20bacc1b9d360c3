"""This wing explains a whole data set into a store that survives interruption, here or on Ray.

Samples take one way, as a `Batch` throughout:

    Samples ─Reader─▶ Batch ─Explainer─▶ Batch with maps ─Writer─▶ Store

`entry` checks what can be checked without TensorFlow, `prepare` builds the `Pipeline` that reads and explains, and
`to_store` runs it. `resume` finds the samples that a store still lacks, and `cluster` shares them among Ray's workers.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from lrp._base.errors import warn
from lrp._base.nest import Nest
from lrp._export.entry import Caller, run_export
from lrp._export.options import ExportOptions
from lrp._io.driver import Options
from lrp._io.store.maps import Maps, load

if TYPE_CHECKING:
    from lrp._explain.keywords import Position, Target
    from lrp._explain.layouts import FeatureNames
    from lrp._explain.rule_tables import Rules
    from lrp._export.analyzers import Model

_FAILURES_SHOWN = 20


def export(
    model: Model,
    inputs: object,
    out: str | os.PathLike,
    *,
    rules: Rules | os.PathLike | None = None,
    target: Target | os.PathLike = None,
    contrast: bool = False,
    output: str | int | None = None,
    position: Position = None,
    region: ArrayLike | os.PathLike | None = None,
    top: int | None = None,
    baseline: object = None,
    background: object = None,
    layers: str | Sequence[str] | None = None,
    labels: ArrayLike | os.PathLike | None = None,
    feature_names: FeatureNames | None = None,
    kind: str | None = None,
    batch_size: int | None = None,
    format: str = "zarr",
    overwrite: bool = False,
    keep_inputs: bool = True,
    preprocess: str | Callable[[Nest], Nest] | None = None,
    size: int | tuple[int, int] | None = None,
    resize: str | None = None,
    key: str | None = None,
    columns: Sequence[str | int] | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    ray: str | None = None,
    workers: int | None = None,
    worker_cpus: float | None = None,
    worker_gpus: float | None = None,
    worker_memory: float | None = None,
    storage_options: Options = None,
    progress: bool | None = None,
) -> Maps:
    """Explain every sample into `out`, and return what `lrp.load(out)` does. The same call resumes an interrupted one.

    Samples that fail are recorded in the result's `failures` and named in a warning, and the rest go on.
    Another warning counts the files and lines that were passed over.

    Args:
        model: a Keras model, an `Analyzer`, or the path of a model's file.
        inputs: paths, URLs, globs or folders; an array, or a list or dict with one for each input of the model;
            a DataFrame; a `tf.data.Dataset`, a `keras.utils.PyDataset` or another iterable, of samples or batches.
        out: a folder, or an fsspec URL.
        rules: as for `Analyzer`, or the path of a rule file.
        target: as for `Analyzer.explain`: by default the predicted class, or else a class, one for each sample, a
            token's text, a function of the outputs, or an `Objective`. Also the path of a file of classes, or
            "dataset" for the classes that a data set yields as (x, y).
        contrast, output, position, batch_size: as for `Analyzer.explain`.
        region: "predicted", or one mask of output positions for all samples, or the path of its `.npy` file.
        top: explain so many of each sample's best classes. Each gets a row of its own, the best first.
        baseline: the reference to compare with: a number, one sample or its file, or for arrays one for each sample.
        background: the references to take the mean over. Both are given, read and preprocessed as `inputs` are.
        layers: store the relevance of these layers' channels too. "auto" is the last layer that has positions.
        labels: each sample's true class, the path of a file of those, "folders" for the folders of the files, or
            "dataset" for the classes that a data set yields as (x, y).
        feature_names: as for `Analyzer`. By default a DataFrame, an xarray or a table's header brings its own.
        kind: overrules the layout that is stored, and so the pictures, as in `lrp.plot.heatmap`.
        format: "zarr", or a file for each sample: "npy", "png" or "nifti".
        overwrite: replace an earlier export instead of resuming it.
        keep_inputs: store the inputs beside the maps, in the Zarr format.
        preprocess: "unit", "signed", "imagenet", "caffe", "none", "model" or a function of one sample. By default,
            texts, image files and uint8 images go through a keras-hub model's own preprocessor. It must be given for
            other pixels with such a model, and for image files with a pretrained family that does not scale them.
        size: of images, as height and width. By default, the model's.
        resize: how image files are read: as Keras's "image_dataset" (the default) or "load_img" does, perhaps with
            its method, as in "load_img:bicubic"; or "antialias".
        key: the array to read from `.npz` and HDF5 files.
        columns: a table's columns, by name or from 1, or as ranges such as "1-5".
        decimal, header: a table's decimal mark, and whether it has a header.
        ray: a Ray cluster's address, or "local" to start one on this machine.
        workers: how many Ray actors share the work.
        worker_cpus, worker_gpus, worker_memory: the cores, GPUs and GiB that each of them asks the cluster for.
        storage_options: for fsspec, at every URL. Those under a protocol's name, such as "s3", are for its URLs alone.
        progress: whether to show progress. By default, only in a terminal or a notebook.
    """
    options = ExportOptions(
        keywords={
            "target": target,
            "contrast": contrast,
            "output": output,
            "position": position,
            "region": region,
            "baseline": baseline,
            "background": background,
            "layers": layers,
            "batch_size": batch_size,
        },
        rules=rules,
        top=top,
        labels=labels,
        feature_names=feature_names,
        kind=kind,
        format=format,
        overwrite=overwrite,
        keep_inputs=keep_inputs,
        preprocess=preprocess,
        size=size,
        resize=resize,
        key=key,
        columns=columns,
        decimal=decimal,
        header=header,
        ray=ray,
        workers=workers,
        worker_cpus=worker_cpus,
        worker_gpus=worker_gpus,
        worker_memory=worker_memory,
        storage_options=storage_options,
    )

    def say(message: str) -> None:
        if progress:
            print(message, file=sys.stderr)

    passed_over = run_export(model, inputs, out, options, Caller(progress, say))
    if passed_over:
        warn(passed_over)
    maps = load(out, storage_options=storage_options)
    failures = failure_summary(maps)
    if failures:
        warn(failures)
    return maps


def failure_summary(maps: Maps) -> str:
    """Return a heading and the samples that failed, or an empty string if none did."""
    failures = maps.failures
    if not failures:
        return ""
    source = maps.source
    lines = [f"{len(failures):,} of {len(maps):,} samples failed, and the next run will try them again:"]
    lines += [f"{source[index]}: {failures[index]}" for index in list(failures)[:_FAILURES_SHOWN]]
    if len(failures) > _FAILURES_SHOWN:
        lines.append(f"and {len(failures) - _FAILURES_SHOWN:,} more; lrp.load(...).failures has them all")
    return "\n  ".join(lines)
