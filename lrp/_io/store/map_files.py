"""Turn one sample's map into the content of a file, and back."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lrp._base.errors import Error
from lrp._io.batch import Arrays, Batch
from lrp._io.optional import import_nibabel
from lrp._io.store.explanations import with_details
from lrp._results import Explanation, Layout

if TYPE_CHECKING:
    from nibabel import Nifti1Header


def to_numpy(sample: Batch, as_archive: bool) -> bytes:
    stream = io.BytesIO()
    if as_archive:
        np.savez(stream, **_maps(sample))  # type: ignore[arg-type]
    else:
        np.save(stream, _maps(sample)[""])
    return stream.getvalue()


def from_numpy(content: bytes) -> Arrays:
    stored = np.load(io.BytesIO(content), allow_pickle=False)
    return {"": stored} if isinstance(stored, np.ndarray) else dict(stored)


def to_png(sample: Batch, features: list[str] | None, layouts: Mapping[str, Layout], as_figure: bool) -> bytes:
    from lrp.plot._files import write_png

    options: dict[str, object] = {"max_samples": 1} if as_figure else {}
    header = sample.geometry[0]
    is_volume = "" not in layouts or layouts[""].kind == "volume"
    if header is not None and sample.relevance[""].ndim == 5 and is_volume:
        options |= {"spacing": header.get_zooms()[:3], "origin": "lower"}
    stream = io.BytesIO()
    sample = replace(sample, layouts={**sample.layouts, **layouts})
    write_png(_explanation(sample, features), stream, **options)
    return stream.getvalue()


def to_nifti(sample: Batch) -> bytes:
    maps = _maps(sample)
    if len(maps) > 1:
        raise Error("A NIfTI file holds one map, and the model has several inputs. Use --format zarr or npy.")
    return gzip.compress(_nifti_volume(maps[""], sample.geometry[0]), compresslevel=1, mtime=0)


def from_nifti(content: bytes) -> Arrays:
    nibabel = import_nibabel()
    unzipped = zlib.decompress(content, wbits=31)  # gzip
    kind = nibabel.Nifti2Image if nibabel.Nifti2Header.may_contain_header(unzipped[:540]) else nibabel.Nifti1Image
    voxels = np.asarray(kind.from_bytes(unzipped).dataobj)
    return {"": voxels[..., None] if voxels.ndim == 3 else voxels}


def _nifti_volume(voxels: np.ndarray, header: Nifti1Header | None) -> bytes:
    """Place the map in space as the header of its sample's file does."""
    nibabel = import_nibabel()
    if header is None:
        return nibabel.Nifti1Image(voxels[..., 0] if voxels.shape[3:] == (1,) else voxels, np.eye(4)).to_bytes()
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
    return image.to_bytes()


def _maps(sample: Batch) -> Arrays:
    """Return the map of each input without a batch axis. That of a raw text has a value for each token."""
    if sample.tokens[0]:
        return {"": _explanation(sample, None).relevance[0]}
    return {name: array[0] for name, array in sample.relevance.items()}


def _explanation(sample: Batch, features: list[str] | None) -> Explanation:
    relevance = sample.relevance.get("", sample.relevance)  # a model's only input has no name
    inputs = sample.inputs.get("", sample.inputs)
    bare = Explanation(relevance, sample.score, sample.target, inputs, head=sample.head)
    bare = replace(bare, layout=sample.layouts.get("", sample.layouts), output_name=sample.output_name)
    return with_details(bare, features, sample.extras)
