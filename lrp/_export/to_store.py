"""Run an export's pipeline into a store, which is new or is resumed."""

from contextlib import ExitStack

from lrp._base.errors import Error, UnfinishedError
from lrp._export.analyzers import Model
from lrp._export.description import describe
from lrp._export.options import ExportOptions, says
from lrp._export.pipeline import Pipeline
from lrp._export.prepare import prepare
from lrp._export.resume.remainder import Remainder
from lrp._export.resume.settings import check_same_settings
from lrp._export.status import showing_status
from lrp._io.driver import UnreachableError
from lrp._io.messages import Say
from lrp._io.samples.collection import Samples
from lrp._io.samples.files import Listing
from lrp._io.samples.labels import FOLDERS
from lrp._io.store.attributes import Attributes
from lrp._io.store.groups import FoundExport
from lrp._io.store.location import Location
from lrp._io.store.owned import check_room, clear
from lrp._io.store.recording import record
from lrp._io.store.store import Store
from lrp._io.store.writers import FileWriter


def export_to_store(
    model: Model,
    inputs: object,
    location: Location,
    earlier: FoundExport | None,
    options: ExportOptions,
    say: Say,
    progress: bool | None,
) -> str:
    """Explain the samples that the `earlier` export lacks, and return the summary of what was passed over."""
    known_classes = earlier.attributes.get("class_names") if earlier else None
    samples, pipeline, keywords = prepare(model, inputs, options, say, known_classes)
    attributes = describe(samples, pipeline, keywords, options)
    if earlier:
        check_same_settings(location, earlier.attributes, attributes)
    else:
        check_room(location, attributes, samples.names())
        if options.format != "zarr":
            FileWriter.of(location, attributes).check(pipeline.example)

    with ExitStack() as stack:
        workers = None
        if options.ray is not None:  # before anything is written, since the workers may fail to start
            from lrp._export.cluster.connection import connect

            workers = stack.enter_context(connect(model, pipeline, options, say))
        if earlier:
            store = Store.restore(location, earlier.home, pipeline.example, shapes_known=pipeline.has_one_shape)
        else:
            store = _new_store(location, attributes, samples, pipeline)
        remainder = Remainder(
            store,
            samples,
            pipeline,
            attributes,
            say,
            are_files=earlier is not None and isinstance(inputs, Listing),
            labels_from_folders=says(options.labels, FOLDERS),
        )
        done = int(remainder.done.sum())
        if done:
            say(f"Resuming: {done:,} samples are done already")
        with showing_status(samples.count, done, progress) as advance:
            try:
                written = (
                    workers.write(store, remainder, samples.count) if workers else pipeline.write(store, remainder)
                )
                record(store, written, advance)
                store.finish(remainder.count)
            except UnreachableError as error:
                raise UnfinishedError(*error.args) from error
    return samples.passed_over


def _new_store(location: Location, attributes: Attributes, samples: Samples, pipeline: Pipeline) -> Store:
    try:
        clear(location)
        return Store.create(location, attributes, pipeline.example, samples.names())
    except (UnfinishedError, OSError) as error:
        raise Error(f"The export could not start. {error}") from error
