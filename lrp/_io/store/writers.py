"""Write maps into the store's arrays, or as a file for each sample. Only then are they recorded as done."""

from __future__ import annotations

import csv
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field

from lrp._base.errors import Error
from lrp._io.batch import Arrays, Batch, BatchStream, join
from lrp._io.driver import UnreachableError
from lrp._io.messages import reason
from lrp._io.store import map_files
from lrp._io.store.attributes import Attributes, stored_layouts
from lrp._io.store.chunks import DAMAGE
from lrp._io.store.layout import INDEX
from lrp._io.store.location import Location
from lrp._io.store.rows import selection, write_rows
from lrp._io.store.store import Store
from lrp._results import Layout

_PNG_END = b"IEND\xaeB`\x82"


class Writer(ABC):
    """A Writer puts the maps of a batch where the export's format wants them."""

    @abstractmethod
    def write(self, batch: Batch) -> Iterator[Batch]:
        """Yield the samples, without their maps, as those are safely written or turn out not to fit."""

    def write_all(self, explained: BatchStream) -> BatchStream:
        """Write a whole stream, and pass its samples on, whether written or failed."""
        with closing(explained):
            for batches in explained:
                yield [batch for batch in batches if batch.failed]
                for usable in join(batch for batch in batches if not batch.failed):
                    yield from ([written] for written in self.write(usable))


@dataclass(frozen=True)
class ArrayWriter(Writer):
    """An ArrayWriter writes maps and inputs into the store's own arrays."""

    store: Store

    def write(self, batch: Batch) -> Iterator[Batch]:
        shapes = {name: x.shape[1:] for name, x in batch.relevance.items()}
        if shapes != self.store.shapes:
            yield batch.fail(f"The map has shape {[*shapes.values()][0]}, unlike the store's. Use --format npy.")
            return
        self.store.grow(int(batch.index.max()) + 1)

        def put(path: tuple[str, str]) -> None:
            kind, name = path
            array = self.store.maps[kind][name].with_config({"write_empty_chunks": True})
            write_rows(array, selection(batch.index), getattr(batch, kind)[name])

        list(self.store.location.each(put, [(kind, name) for kind in self.store.maps for name in getattr(batch, kind)]))
        yield batch.without_maps()


@dataclass(frozen=True)
class FileWriter(Writer):
    """A FileWriter writes a file for each sample, and reads it back."""

    location: Location
    format: str  # "figure" is a PNG with a title and a colour bar
    has_several_inputs: bool
    features: list[str] | None = None
    layouts: Mapping[str, Layout] = field(default_factory=dict)

    @classmethod
    def of(cls, location: Location, attributes: Attributes) -> FileWriter:
        has_several_inputs = len(attributes["input_names"]) > 1
        return cls(
            location, attributes["format"], has_several_inputs, attributes.get("features"), stored_layouts(attributes)
        )

    def name(self, index: int, source: str) -> str:
        """Name a sample's file. The index keeps equal names apart, and nothing in it can point to another folder."""
        stem = re.sub(r"(\.nii)?\.\w+(?=(\[\d+\])?(#\d+)?$)", "", re.split(r"[/\\]", source)[-1], flags=re.IGNORECASE)
        stem = re.sub(r"[^\w-]+", "_", stem).strip("_-")[:50]
        suffix = {"npy": ".npz" if self.has_several_inputs else ".npy", "nifti": ".nii.gz"}.get(self.format, ".png")
        is_named = stem and not re.fullmatch(r"\d+(#\d+)?", source)  # as a sample from Python is not
        return f"{index:06d}-{stem}{suffix}" if is_named else f"{index:06d}{suffix}"

    def check(self, example: Batch) -> None:
        try:
            self.encode(example)
        except Exception as error:
            raise Error(f"These maps cannot be written that way. {error}") from error

    def write(self, batch: Batch) -> Iterator[Batch]:
        def attempt(sample: Batch) -> tuple[Batch, bytes]:  # in this thread, as Matplotlib needs
            try:
                return sample.without_maps(), self.encode(sample)
            except Exception as error:
                return sample.fail(reason(error)), b""

        def put(encoded: tuple[Batch, bytes]) -> Batch:
            sample, content = encoded
            if not sample.failed:
                self.location.write(self.name(sample.index[0], sample.source[0]), content)
            return sample

        return self.location.each(put, map(attempt, batch.split(1)))

    def encode(self, sample: Batch) -> bytes:
        """Return the content of one sample's file."""
        if self.format == "nifti":
            return map_files.to_nifti(sample)
        if self.format == "npy":
            return map_files.to_numpy(sample, as_archive=self.has_several_inputs)
        return map_files.to_png(sample, self.features, self.layouts, as_figure=self.format == "figure")

    def read(self, index: int, source: str) -> Arrays:
        name = self.name(index, source)
        content = self.location.read(name)
        if content is None:
            raise Error(f"{self.location / name} is missing. Run the export again.")
        return map_files.from_nifti(content) if self.format == "nifti" else map_files.from_numpy(content)

    def is_whole(self, index: int, source: str) -> bool:
        if self.format == "png":
            return (self.location.read(self.name(index, source)) or b"").endswith(_PNG_END)
        try:
            return bool(self.read(index, source))
        except UnreachableError:
            raise
        except (Error, *DAMAGE):
            return False

    def write_index(self, store: Store) -> None:
        text = io.StringIO()
        rows = csv.writer(text)
        rows.writerow(["index", "source", "file", "target", "score", "done", "error"])
        for start, columns in store.blocks("source", "target", "score", "done", "error"):
            for index, (source, target, score, done, error) in enumerate(zip(*columns, strict=True), start):
                result = [self.name(index, source), target, score] if done else ["", "", ""]
                rows.writerow([index, _without_formulas(source), *result, bool(done), _without_formulas(error)])
        self.location.write(INDEX, text.getvalue().encode())


def writer_for(store: Store) -> ArrayWriter | FileWriter:
    return ArrayWriter(store) if store.maps else FileWriter.of(store.location, store.attributes)


def _without_formulas(text: str) -> str:
    """Return text that no spreadsheet takes for a formula, whichever separator it splits the line at."""
    text = re.sub(r"[\x00-\x1f\x7f]", " ", text)
    return re.sub(r"(^|[;,])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])", r"\1'", text)
