"""An export begins here, with all the mistakes that can be found without waiting for TensorFlow."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from lrp._base import nest
from lrp._base.backend import require_tensorflow
from lrp._base.errors import Error
from lrp._base.urls import is_url, parse_url
from lrp._export.cluster.resources import spare_gpus
from lrp._export.options import ExportOptions
from lrp._io.batch import Batch
from lrp._io.messages import Say
from lrp._io.models.files import identify
from lrp._io.optional import import_nibabel
from lrp._io.samples import unpacking
from lrp._io.samples.collection import list_files
from lrp._io.samples.files import Listing
from lrp._io.store.groups import is_export, locate
from lrp._io.store.location import Folder, Location, location_of
from lrp._io.store.lock import exclusive
from lrp._io.store.owned import check_writable
from lrp._io.store.rewriting import finish_rewrite
from lrp._io.store.writers import FileWriter

if TYPE_CHECKING:
    from lrp._export.analyzers import Model


@dataclass(frozen=True)
class Caller:
    """A Caller is the program or the command that has asked for an export, and is kept informed."""

    progress: bool | None
    say: Say
    start_tensorflow: Callable[[], None] = lambda: None  # called after the mistakes that show without it
    owns_process: bool = False  # as a command does


def run_export(model: Model, inputs: object, out: str | os.PathLike, options: ExportOptions, caller: Caller) -> str:
    """Explain the inputs into a store, and return the summary of what was passed over."""
    location = location_of(out, options.storage_options)
    inputs = _list_inputs(model, inputs, location, options)
    _check_apart(inputs, location, options.overwrite)
    if options.format == "nifti":
        import_nibabel()
    if options.ray is not None:
        _check_ray(options.ray)
    with _working_at(location):
        check_writable(location)
        finish_rewrite(location)
        earlier = None if options.overwrite else locate(location)
        caller.start_tensorflow()
        if options.ray is not None:
            spare_gpus(options, hide=caller.owns_process)
        require_tensorflow()
        from lrp._export.to_store import export_to_store

        return export_to_store(model, inputs, location, earlier, options, caller.say, caller.progress)


def draw_heatmaps(
    model: Model, inputs: object, out: str, options: ExportOptions, caller: Caller
) -> Iterator[tuple[Batch, str]]:
    """Write a figure for each sample, with no record to resume from. Yield each sample and its file."""
    location = location_of(out, options.storage_options)
    inputs = _list_inputs(model, inputs, location, options)
    if is_export(location):
        raise Error(f"{location} holds an export. Give --out another folder.")
    if str(location).lower().endswith(".png"):
        raise Error(f"Each sample gets a picture of its own. Give --out a folder's name rather than {location}.")
    with _working_at(location):
        caller.start_tensorflow()
        require_tensorflow()
        from lrp._export.description import features_of
        from lrp._export.layouts import layouts_to_store
        from lrp._export.prepare import prepare

        samples, pipeline, _ = prepare(model, inputs, options, caller.say)
        layouts = layouts_to_store(samples, pipeline, options.kind)
        writer = FileWriter(location, "figure", len(samples.specs) > 1, features_of(samples, pipeline), layouts)
        writer.check(pipeline.example)
        with closing(writer.write_all(pipeline.explain(pipeline.ranges(samples)))) as written:
            for sample in (sample for batches in written for batch in batches for sample in batch.split(1)):
                yield sample, str(location / writer.name(sample.index[0], sample.source[0]))
    if samples.passed_over:
        caller.say(samples.passed_over)


def _list_inputs(model: Model, inputs: object, location: Location, options: ExportOptions) -> object:
    """Find the input files, if the inputs are paths. The export's other files may lie among them."""
    if isinstance(model, str | os.PathLike):
        identify(model, trust=options.trust, weights=options.weights)
    out = getattr(location, "path", None) or getattr(location, "url", None)
    keywords = options.keywords
    own_files = [out, model, options.weights, keywords.get("target"), keywords.get("region"), options.labels]
    left_out = [path for path in own_files if isinstance(path, str | os.PathLike)]
    return list_files(inputs, model, left_out, options.storage_options)


def _check_ray(address: str) -> None:
    """Refuse an address that may hold a secret, since Ray quotes it in its logs and exceptions."""
    url = parse_url(address if is_url(address) else f"ray://{address}")
    if str(url) != url.whole:
        raise Error(
            f"The Ray address {url} has user information or a query. Give the host and the port alone; or connect "
            "with ray.init() yourself, and pass ray='auto'."
        )
    if find_spec("ray") is None:
        raise Error("Ray is not installed. Install lrp with its extra `ray`, or: pip install 'ray[client]' fsspec")


def _check_apart(inputs: object, out: Location, overwrite: bool) -> None:
    """Refuse files that lie in the folder itself, and Zarr arrays of a store that is to be replaced."""
    folders = set(map(os.path.dirname, inputs.names)) if isinstance(inputs, Listing) else ()
    is_among_them = str(out.path) in map(os.path.realpath, folders) if isinstance(out, Folder) else str(out) in folders
    if is_among_them:
        raise Error(f"There are inputs in {out}, where the maps would go. Give --out another folder.")
    if not overwrite or not isinstance(out, Folder):
        return
    for x in nest.leaves(inputs):
        root = getattr(getattr(x, "store", None), "root", None)
        if root and Path(root, x.path).resolve().is_relative_to(out.path):
            raise Error(f"The inputs are read from {out}, which --overwrite would replace. Give --out another folder.")


@contextmanager
def _working_at(location: Location) -> Iterator[None]:
    """Keep other exports out of this location, and close the input files at the end."""
    with exclusive(location), _each_warning_once():
        try:
            yield
        finally:
            unpacking.release()


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """Hide a warning that differs from an earlier one only in its numbers, as those of the batches do."""
    show = warnings.showwarning
    seen = set[str]()

    def show_new(
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: TextIO | None = None,
        line: str | None = None,
    ) -> None:
        without_numbers = re.sub(r"(?<!\S)[-+\d.,e%]+(?!\S)", "", str(message))
        if without_numbers not in seen:
            seen.add(without_numbers)
            show(message, category, filename, lineno, file, line)

    warnings.showwarning = show_new
    try:
        yield
    finally:
        warnings.showwarning = show
