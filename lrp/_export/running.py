"""An export from start to end."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrp._base import nest
from lrp._base.errors import Error, UnfinishedError
from lrp._base.urls import is_url, parse_url
from lrp._export.arguments import Arguments
from lrp._export.preparing import Say, describe, features_of, prepare
from lrp._export.resources import spare_gpus
from lrp._export.resume import Remainder
from lrp._export.status import showing_status
from lrp._export.worker import write_maps
from lrp._io.models.files import identify
from lrp._io.samples import unpacking
from lrp._io.samples.batch import Batch
from lrp._io.samples.files import Listing
from lrp._io.samples.formats.nifti import import_nibabel
from lrp._io.samples.remote import UnreachableError
from lrp._io.samples.source import list_files
from lrp._io.store.attributes import check_same_settings
from lrp._io.store.location import Folder, Location, location_of
from lrp._io.store.lock import exclusive
from lrp._io.store.owned import check_room, check_writable, clear
from lrp._io.store.rewriting import settle
from lrp._io.store.store import Store, is_export, locate
from lrp._io.store.writers import FileWriter, record

if TYPE_CHECKING:
    from lrp._export.preparing import Model


@dataclass(frozen=True)
class Caller:
    """How the one who asked is kept informed."""

    progress: bool | None
    say: Say
    start_tensorflow: Callable[[], None] = lambda: None  # called after the mistakes that show without it
    owns_process: bool = False  # as a command does


def run_export(model: Model, inputs: object, out: str | os.PathLike, arguments: Arguments, caller: Caller) -> str:
    """Return the summary of what was passed over."""
    location = location_of(out, arguments.storage_options)
    inputs = _list_inputs(model, inputs, location, arguments)
    _check_apart(inputs, location, arguments.overwrite)
    if arguments.format == "nifti":
        import_nibabel()
    if arguments.ray is not None:
        _check_ray(arguments.ray)
    with _working_at(location) as stack:
        check_writable(location)
        settle(location)
        home, earlier = (None if arguments.overwrite else locate(location)) or (None, None)
        caller.start_tensorflow()
        if arguments.ray is not None:
            spare_gpus(arguments, hide=caller.owns_process)
        known_classes = None if earlier is None else earlier.get("class_names")
        source, stream = prepare(model, inputs, arguments, caller.say, known_classes)
        attributes = describe(source, stream, arguments)
        if earlier is not None:
            check_same_settings(location, earlier, attributes)
        else:
            check_room(location, attributes, source.names())
            if arguments.format != "zarr":
                FileWriter.of(location, attributes).check(stream.example)
        workers = None
        if arguments.ray is not None:
            from lrp._export.cluster import connect

            workers = stack.enter_context(connect(model, stream, arguments, caller.say))
        if home is not None:
            store = Store.restore(location, home, stream.example, shapes_known=stream.has_one_shape)
        else:
            try:
                clear(location)
                store = Store.create(location, attributes, stream.example, source.names())
            except (UnfinishedError, OSError) as error:
                raise Error(f"The export could not start. {error}") from error
        remainder = Remainder(
            store,
            source,
            stream,
            attributes,
            caller.say,
            are_files=earlier is not None and isinstance(inputs, Listing),
            labels_from_folders=isinstance(arguments.labels, str) and arguments.labels == "folders",
        )
        if done := int(remainder.done.sum()):
            caller.say(f"Resuming: {done:,} samples are done already")
        with showing_status(source.count, done, caller.progress) as advance, _under_way():
            receipts = workers.run(store, remainder, source.count) if workers else write_maps(stream, store, remainder)
            record(store, receipts, advance)
            store.finish(remainder.count)
    return source.passed_over


def draw_heatmaps(
    model: Model, inputs: object, out: str, arguments: Arguments, caller: Caller
) -> Iterator[tuple[Batch, str]]:
    """Write a figure for each sample, with no record to resume from. Yield each sample's receipt and file."""
    location = location_of(out, arguments.storage_options)
    inputs = _list_inputs(model, inputs, location, arguments)
    if is_export(location):
        raise Error(f"{location} holds an export. Give --out another folder.")
    if str(location).lower().endswith(".png"):
        raise Error(f"Each sample gets a picture of its own. Give --out a folder's name rather than {location}.")
    with _working_at(location):
        caller.start_tensorflow()
        source, stream = prepare(model, inputs, arguments, caller.say)
        writer = FileWriter(location, "figure", len(source.specs) > 1, features_of(source, stream))
        writer.check(stream.example)
        with closing(writer.write_all(stream.explain(stream.runs(source)))) as receipts:
            for sample in (sample for group in receipts for batch in group for sample in batch.split(1)):
                yield sample, str(location / writer.name(sample.index[0], sample.source[0]))
    if source.passed_over:
        caller.say(source.passed_over)


def _list_inputs(model: Model, inputs: object, location: Location, arguments: Arguments) -> object:
    if isinstance(model, str | os.PathLike):
        identify(model, trust=arguments.trust, weights=arguments.weights)
    out = getattr(location, "path", None) or getattr(location, "url", None)
    own_files = [out, model, arguments.weights, arguments.target, arguments.region, arguments.labels]
    left_out = [path for path in own_files if isinstance(path, str | os.PathLike)]
    return list_files(inputs, model, left_out, arguments.storage_options)


def _check_ray(address: str) -> None:
    """Ray quotes its address in its logs and exceptions, so it never gets one that may hold a secret."""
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
    folders = set(map(os.path.dirname, inputs.labels)) if isinstance(inputs, Listing) else ()
    is_among_them = str(out.path) in map(os.path.realpath, folders) if isinstance(out, Folder) else str(out) in folders
    if is_among_them:
        raise Error(f"There are inputs in {out}, where the maps would go. Give --out another folder.")
    for x in nest.leaves(inputs) if overwrite else ():
        root = getattr(getattr(x, "store", None), "root", None)
        if root and isinstance(out, Folder) and Path(root, x.path).resolve().is_relative_to(out.path):
            raise Error(f"The inputs are read from {out}, which --overwrite would replace. Give --out another folder.")


@contextmanager
def _under_way() -> Iterator[None]:
    try:
        yield
    except UnreachableError as error:
        raise UnfinishedError(*error.args) from error


@contextmanager
def _working_at(location: Location) -> Iterator[ExitStack]:
    """Keep other exports out, and show each warning once: the analyzer warns at every call, with its own numbers."""
    show, seen = warnings.showwarning, set[str]()

    def show_new(message: Warning | str, *details: Any, **more: Any) -> None:
        if (text := re.sub(r"(?<!\S)[-+\d.,e%]+(?!\S)", "", str(message))) not in seen:
            seen.add(text)
            show(message, *details, **more)

    with exclusive(location), ExitStack() as stack:
        stack.callback(unpacking.release)
        stack.callback(setattr, warnings, "showwarning", show)
        warnings.showwarning = show_new
        yield stack
