"""Copy the weights and the assets of a `.keras` model, zipped or not, into a folder that holds nothing else."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lrp._io.models.files import WEIGHTS, ModelFile, checked_member
from lrp._io.models.hdf5 import open_hdf5


@contextmanager
def unpacked(file: ModelFile) -> Iterator[Path]:
    """Yield a temporary folder with `model.weights.h5`, and with `assets` if the model has any."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if file.path.is_dir():
            _copy_unzipped(file, folder)
        else:
            with zipfile.ZipFile(file.path) as archive:
                assets = [member for member in archive.namelist() if member.startswith("assets/")]
                archive.extractall(folder, [WEIGHTS, *assets])
        with open_hdf5(folder / WEIGHTS, file.trust, owner=file.path):
            pass  # which checks the file before anything else reads it
        yield folder


def _copy_unzipped(file: ModelFile, folder: Path) -> None:
    """Copy the weights and the assets of an unzipped model, and check each file for a link out of its folder."""

    def copy_member(source: str | Path, target: str | Path) -> None:
        shutil.copyfile(checked_member(file.path, Path(source), file.trust), target)

    copy_member(file.path / WEIGHTS, folder / WEIGHTS)
    if (file.path / "assets").is_dir():
        shutil.copytree(file.path / "assets", folder / "assets", copy_function=copy_member)
