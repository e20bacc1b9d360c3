from pathlib import Path

import pytest

import lrp
from lrp._report.class_names import default_names, given_names


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_class_names_as_people_save_them(encoding, ending):
    Path("names.txt").write_bytes(ending.join(["Käse ", " tench, Tinca tinca", "", ""]).encode(encoding))
    assert given_names([0, 1], "names.txt", None) == {0: "Käse", 1: "tench, Tinca tinca"}


def test_class_names_as_json():
    for text in ('[\n"cat",\n"dog"\n]', '{"1": "dog", "0": "cat"}'):
        Path("names.json").write_text(text)
        assert given_names([0, 1], "names.json", None) == {0: "cat", 1: "dog"}
    for text in ('{"cat": 0, "dog": 1}', '{"0": ["n01", "cat"]}', '"01"', "3"):
        Path("names.json").write_text(text)
        with pytest.raises(lrp.Error, match="Give JSON such as"):
            given_names([0, 1], "names.json", None)
    Path("names.json").write_text('["cat",\n"dog"')
    with pytest.raises(lrp.Error, match="not valid JSON.*line 2"):
        given_names([0, 1], "names.json", None)


def test_class_names_never_slip_unnoticed():
    Path("names.txt").write_text("cat\n\ndog\n")
    with pytest.raises(lrp.Error, match="Line 2"):
        given_names([0, 1], "names.txt", None)
    Path("names.txt").write_text("name\ncat\ndog\n")
    with pytest.raises(lrp.Error, match="whether 'name' is class 0 or a heading"):
        given_names([0, 1], "names.txt", None)
    Path("names.json").write_text('["name", "cat", "dog"]')
    for given in ("names.txt", "names.json", ["name", "cat", "dog"]):
        assert given_names([0, 1], given, 3) == {0: "name", 1: "cat"}
        for count in (2, 4):
            with pytest.raises(lrp.Error, match=f"3 class names, and the model has {count} classes"):
                given_names([0, 1], given, count)
    assert given_names([0, 1], "names.json", None) == {0: "name", 1: "cat"}
    assert given_names([7], {7: "owl"}, 9) == {7: "owl"}
    assert default_names([0, 5], ["cat"], "class") == {0: "cat", 5: "class 5"}
