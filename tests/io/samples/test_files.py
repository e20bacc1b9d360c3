from pathlib import Path

import pytest
from PIL import Image

import lrp
from lrp._io.samples import files

from .examples import RGB
from .reading import assert_reads_as, passed_over


def test_folders_are_searched_to_any_depth_in_a_fixed_order():
    wanted = ["in/2.png", "in/10.JPG", "in/[a].npy", "in/deep/er/1.nii.gz"]
    others = ["in/.hidden.png", "in/.git/1.png", "in/notes.txt", "in/maps/.lrp/zarr.json", "in/maps/1.png", "in/m.h5"]
    for name in wanted + others:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("in/deep/loop").symlink_to("..")
    listing = files.find(["./in/"], leave_out=["in/m.h5"])
    assert (listing.names, listing.omissions.counts.total()) == (wanted, 5)
    Path("in/deep/loop").unlink()
    assert files.find(["in/**/*.png", "in/[a].npy"]).names == ["in/2.png", "in/[a].npy"]
    assert files.find(["in/**"], leave_out=["in/m.h5"]).names == wanted
    for pattern, message in {"nothing*": "There is no file", "in/.git/../maps/.lrp": "no files that"}.items():
        with pytest.raises(lrp.Error, match=message):
            files.find([pattern])


def test_every_file_that_is_no_sample_is_counted():
    Image.fromarray(RGB).save("a.png")
    others = ["labels.csv", "IMG_1.HEIC", "scan.dcm", "README", ".b.png"]
    for name in others:
        Path(name).write_text("a.png,1\n")
    assert_reads_as(".", [RGB])
    omissions = passed_over(".", (4, 6, 3))
    assert omissions.counts.total() == len(others)
    assert all(name in str(omissions) for name in others)
