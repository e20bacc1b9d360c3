"""Writing maps: into the store's arrays, or a file for each sample. Only then are they recorded as done."""

from __future__ import annotations

import csv
import gzip
import io
import re
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from lrp._base.errors import Error
from lrp._io.batch import PATIENCE, Arrays, Batch, BatchStream, join
from lrp._io.driver import UnreachableError
from lrp._io.messages import reason
from lrp._io.optional import import_nibabel
from lrp._io.store.attributes import Attributes
from lrp._io.store.chunks import DAMAGE
from lrp._io.store.explanations import with_details
from lrp._io.store.location import Location
from lrp._io.store.store import INDEX, Store, selection, write_rows
from lrp._results import Explanation

_PNG_END = b"IEND\xaeB`\x82"


class Writer(ABC):
    @abstractmethod
    def write(self, batch: Batch) -> Iterator[Batch]:
        """Yield the samples' receipts as their maps are safely written."""

    def write_all(self, groups: BatchStream) -> BatchStream:
        """Turn a stream into the receipts of its samples, whether written or failed."""
        with closing(groups):
            for group in groups:
                yield [batch for batch in group if batch.failed]
                for explained in join(batch for batch in group if not batch.failed):
                    yield from ([receipt] for receipt in self.write(explained))


@dataclass(frozen=True)
class ArrayWriter(Writer):
    store: Store

    def write(self, batch: Batch) -> Iterator[Batch]:
        if (shapes := {name: x.shape[1:] for name, x in batch.relevance.items()}) != self.store.shapes:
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
    location: Location
    format: str  # "figure" is a PNG with a title and a colour bar
    several: bool  # whether the model has several inputs
    features: list[str] | None = None

    @classmethod
    def of(cls, location: Location, attributes: Attributes) -> FileWriter:
        return cls(location, attributes["format"], len(attributes["input_names"]) > 1, attributes.get("features"))

    def name(self, index: int, source: str) -> str:
        """The index keeps equal names apart, and nothing is left of the source that could point to another folder."""
        stem = re.sub(r"(\.nii)?\.\w+(?=(\[\d+\])?(#\d+)?$)", "", re.split(r"[/\\]", source)[-1], flags=re.IGNORECASE)
        stem = re.sub(r"[^\w-]+", "_", stem).strip("_-")[:50]
        suffix = {"npy": ".npz" if self.several else ".npy", "nifti": ".nii.gz"}.get(self.format, ".png")
        is_named = stem and not re.fullmatch(r"\d+(#\d+)?", source)  # as a sample from Python is not
        return f"{index:06d}{'-' + stem if is_named else ''}{suffix}"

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
            receipt, content = encoded
            if not receipt.failed:
                self.location.write(self.name(receipt.index[0], receipt.source[0]), content)
            return receipt

        return self.location.each(put, map(attempt, batch.split(1)))

    def encode(self, sample: Batch) -> bytes:
        stream, relevance = io.BytesIO(), {name: array[0] for name, array in sample.relevance.items()}
        if sample.tokens[0]:
            relevance = {"": _explanation(sample, None).relevance[0]}
        if self.format == "nifti":
            return _nifti(relevance, sample.geometry[0])
        if self.format != "npy":
            _draw(sample, self.features, stream, as_figure=self.format == "figure")
        elif self.several:
            np.savez(stream, **relevance)
        else:
            np.save(stream, relevance[""])
        return stream.getvalue()

    def read(self, index: int, source: str) -> Arrays:
        if (content := self.location.read(name := self.name(index, source))) is None:
            raise Error(f"{self.location / name} is missing. Run the export again.")
        return _from_nifti(content) if self.format == "nifti" else _from_numpy(content)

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
                rows.writerow([index, _inert(source), *result, bool(done), _inert(error)])
        self.location.write(INDEX, text.getvalue().encode())


def writer_for(store: Store) -> ArrayWriter | FileWriter:
    return ArrayWriter(store) if store.maps else FileWriter.of(store.location, store.attributes)


def record(store: Store, receipts: BatchStream, advance: Callable[[list[Batch]], None]) -> None:
    """Mark samples as done about once a second, in at most a tenth of the time, and whenever the work ends."""
    writer, waiting, changed = writer_for(store), list[Batch](), False
    next_record = next_index = time.monotonic()

    def flush(with_index: bool) -> None:
        nonlocal waiting, next_record, next_index
        # Zarr may still be at work on a write that Ctrl-C cut short, so that one must not be made again.
        batches, waiting = waiting, []
        started = time.monotonic()
        store.record(batches)
        next_record = started + max(PATIENCE, 10 * (time.monotonic() - started))
        if with_index and isinstance(writer, FileWriter):
            started = time.monotonic()
            writer.write_index(store)
            next_index = started + 50 * (time.monotonic() - started)  # so that it takes 2% of the time

    try:
        with closing(receipts):
            for group in receipts:
                waiting += group
                changed = changed or bool(group)
                advance(group)
                if waiting and (now := time.monotonic()) >= next_record:
                    flush(with_index=now >= next_index)
    except BaseException:
        with suppress(Error):
            flush(with_index=changed)
        raise
    flush(with_index=True)


def _inert(text: str) -> str:
    """Text that no spreadsheet takes for a formula, whichever separator it splits the line at."""
    text = re.sub(r"[\x00-\x1f\x7f]", " ", text)
    return re.sub(r"(^|[;,])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])", r"\1'", text)


def _explanation(sample: Batch, features: list[str] | None) -> Explanation:
    relevance, inputs = (arrays.get("", arrays) for arrays in (sample.relevance, sample.inputs))
    bare = Explanation(relevance, sample.score, sample.target, inputs, head=sample.head)
    return with_details(bare, features, sample.extras)


def _draw(sample: Batch, features: list[str] | None, stream: io.BytesIO, as_figure: bool) -> None:
    from lrp.plot._files import write_png

    options: dict[str, object] = {"max_samples": 1} if as_figure else {}
    if (header := sample.geometry[0]) is not None and sample.relevance[""].ndim == 5:
        options |= {"spacing": header.get_zooms()[:3], "origin": "lower"}
    write_png(_explanation(sample, features), stream, **options)


def _from_numpy(content: bytes) -> Arrays:
    stored = np.load(io.BytesIO(content), allow_pickle=False)
    return {"": stored} if isinstance(stored, np.ndarray) else dict(stored)


def _from_nifti(content: bytes) -> Arrays:
    nibabel, content = import_nibabel(), zlib.decompress(content, wbits=31)  # gzip
    kind = nibabel.Nifti2Image if nibabel.Nifti2Header.may_contain_header(content[:540]) else nibabel.Nifti1Image
    voxels = np.asarray(kind.from_bytes(content).dataobj)
    return {"": voxels[..., None] if voxels.ndim == 3 else voxels}


def _nifti(relevance: Arrays, header: Any) -> bytes:
    nibabel = import_nibabel()
    if len(relevance) > 1:
        raise Error("A NIfTI file holds one map, and the model has several inputs. Use --format zarr or npy.")
    voxels = relevance[""]
    if header is None:
        image = nibabel.Nifti1Image(voxels[..., 0] if voxels.shape[3:] == (1,) else voxels, np.eye(4))
    else:
        shape = header.get_data_shape()
        if [size for size in shape if size > 1] != [size for size in voxels.shape if size > 1]:
            raise Error(
                f"Preprocessing changed the volume's shape from {shape} to {voxels.shape}, so its affine no longer "
                "fits the map. Resample the files beforehand, or use --format npy."
            )
        kind = nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
        image = kind(voxels.reshape(shape), None)
        image.header.set_zooms(header.get_zooms())
        image.header.set_qform(*header.get_qform(coded=True))
        image.header.set_sform(*header.get_sform(coded=True))
        image.header["xyzt_units"] = header["xyzt_units"]
    return gzip.compress(image.to_bytes(), compresslevel=1, mtime=0)
