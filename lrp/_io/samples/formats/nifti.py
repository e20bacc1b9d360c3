"""Read NIfTI volumes, in the file's own voxel order and units."""

from __future__ import annotations

import gzip
import zlib
from typing import TYPE_CHECKING

from lrp._base.errors import Error
from lrp._io.optional import import_nibabel
from lrp._io.samples.origins import File, Rows, check_size
from lrp._io.samples.remote import local_copy

if TYPE_CHECKING:
    from nibabel import Nifti1Image


class NiftiFile(File):
    """A NiftiFile reads one volume, with the header that places it in space."""

    title = "NIfTI"
    suffixes = (".nii", ".nii.gz")

    @classmethod
    def check_installed(cls) -> None:
        import_nibabel()

    def read(self, rows: range) -> Rows:
        with local_copy(self.path) as path:
            image = import_nibabel().load(path)
            if path.lower().endswith(".gz"):
                return self._read_compressed(path, image_class=type(image))
            return self._read_volume(image)

    def _read_compressed(self, path: str, image_class: type[Nifti1Image]) -> Rows:
        """Read the volume, and then the rest of the file, so that damage shows in gzip's checksum."""
        try:
            with gzip.open(path) as stream:
                volume = self._read_volume(image_class.from_stream(stream))
                while stream.read(2**20):  # nibabel stops at the last voxel, and the checksum comes after it
                    pass
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise Error(f"The file is damaged or cut short ({error}). Copy or save it again.") from error
        return volume

    def _read_volume(self, image: Nifti1Image) -> Rows:
        """Read the voxels, and add or drop last axes of length 1 to suit the model."""
        check_size("The volume", image.shape, item_bytes=4)
        if image.get_data_dtype().kind not in "iuf":
            raise Error(f"The volume holds {image.get_data_dtype()}, not real numbers. Save its magnitude.")
        voxels = image.get_fdata(caching="unchanged", dtype="float64" if self.spec.dtype == "float64" else "float32")
        if self.spec.shape is None and voxels.ndim == 3:
            voxels = voxels[..., None]
        while self.spec.fit(voxels.shape) is None and voxels.shape[-1:] == (1,):
            voxels = voxels[..., 0]
        return Rows({self.spec.name: voxels[None].copy()}, geometry=image.header)
