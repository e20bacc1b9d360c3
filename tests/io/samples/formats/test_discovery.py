import sys
from pathlib import Path

import keras
import numpy as np
import pytest

import lrp
from lrp._io.samples import files, formats

from ..reading import assert_reads_as, refusal

ONE_SAMPLE = """
import numpy as np

from lrp._io.samples.origins import File, Rows


class Raw(File):
    title = "raw floats"
    suffixes = ("{suffix}",)

    def read(self, rows):
        return Rows({{self.spec.name: np.fromfile(self.path, "float32")[None]}})
"""
MANY_SAMPLES = """
import json
from pathlib import Path

import numpy as np

from lrp._io.samples.origins import File, Rows


class JsonLines(File):
    title = "JSON Lines"
    suffixes = (".jsonl",)

    def open(self):
        self.count, self.stacked = len(Path(self.path).read_bytes().splitlines()), True

    def read(self, rows):
        lines = Path(self.path).read_bytes().splitlines()
        return Rows({self.spec.name: np.array([json.loads(lines[row]) for row in rows])})
"""


@pytest.fixture
def add_format(tmp_path_factory, monkeypatch):
    """As if the source were a new file in the package."""
    folder = tmp_path_factory.mktemp("formats")
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(folder)])
    formats.by_suffix.cache_clear()
    yield (folder / "added.py").write_text
    formats.by_suffix.cache_clear()
    sys.modules.pop(f"{formats.__name__}.added", None)


def test_one_new_file_adds_a_format_to_folders_and_messages(add_format):
    add_format(ONE_SAMPLE.format(suffix=".f32"))
    Path("notes.md").touch()
    assert "raw floats" in refusal("notes.md", (3,))
    with pytest.raises(lrp.Error, match="raw floats"):
        files.find(["."])
    np.float32([1, 2, 3]).tofile("a.F32")
    assert_reads_as(".", [[1, 2, 3]])


def test_a_new_format_of_many_samples_is_exported_and_a_faulty_one_fails_alone(add_format):
    add_format(MANY_SAMPLES)
    Path("x.jsonl").write_text("[1, 2]\noops\n[3, 4]\n")
    analyzer = lrp.Analyzer(keras.Sequential([keras.Input((2,)), keras.layers.Dense(3)]))
    with pytest.warns(UserWarning, match=r"x\.jsonl\[1\]"):
        maps = lrp.export(analyzer, "x.jsonl", "maps.zarr")
    assert len(maps.failures) == 1
    np.testing.assert_allclose(maps[[0, 2]].relevance, analyzer.explain([[1.0, 2], [3, 4]]).relevance, atol=1e-6)


@pytest.mark.parametrize("suffix", [".f32.npy", ".heic"])
def test_a_new_suffix_goes_before_a_shorter_one_and_before_one_that_is_passed_over(add_format, suffix):
    add_format(ONE_SAMPLE.format(suffix=suffix))
    np.float32([1, 2, 3]).tofile(f"a{suffix}")
    assert_reads_as(".", [[1, 2, 3]])


def test_two_formats_cannot_claim_one_suffix(add_format):
    add_format(ONE_SAMPLE.format(suffix=".npy"))
    with pytest.raises(TypeError, match="Both NpyFile and Raw claim .npy"):
        formats.format_of("a.npy")
