import gzip
from pathlib import Path

import numpy as np
import pytest

from ..examples import X
from ..reading import assert_reads_as, refusal


def test_a_volume_is_read_in_its_own_units():
    nibabel = pytest.importorskip("nibabel")
    image = nibabel.Nifti1Image(X.astype("int16")[..., None], np.eye(4))
    image.header.set_slope_inter(2, 1)
    image.to_filename("a.NII.GZ")
    assert_reads_as("a.NII.GZ", 2 * X[None, ..., None] + 1)
    assert_reads_as("a.NII.GZ", 2 * X[None, None] + 1)
    assert "but the model takes" in refusal("a.NII.GZ", (5, 5, 5, 1))


@pytest.mark.parametrize("version", ["Nifti1Image", "Nifti2Image"])
def test_a_packed_volume_is_read_up_to_its_checksum(version):
    nibabel = pytest.importorskip("nibabel")
    volume = np.arange(32**3, dtype="float32").reshape(32, 32, 32)
    packed = gzip.compress(getattr(nibabel, version)(volume, np.eye(4)).to_bytes(), compresslevel=0)
    Path("whole.nii.gz").write_bytes(packed)
    assert_reads_as("whole.nii.gz", volume[None])
    for damaged in (packed[:50_000] + b"?" + packed[50_001:], packed[:-4]):
        Path("damaged.nii.gz").write_bytes(damaged)
        assert "damaged or cut short" in refusal("damaged.nii.gz", volume.shape)
