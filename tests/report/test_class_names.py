from pathlib import Path

import pytest

import lrp
from lrp._report.class_names import names_of_classes


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_class_names_as_people_save_them(encoding, ending):
    Path("names.txt").write_bytes(ending.join(["Käse ", " tench, Tinca tinca", "", ""]).encode(encoding))
    assert names_of_classes([0, 1], "names.txt", {}) == {0: "Käse", 1: "tench, Tinca tinca"}


def test_class_names_as_json():
    for text in ('[\n"cat",\n"dog"\n]', '{"1": "dog", "0": "cat"}'):
        Path("names.json").write_text(text)
        assert names_of_classes([0, 1], "names.json", {}) == {0: "cat", 1: "dog"}
    for text in ('{"cat": 0, "dog": 1}', '{"0": ["n01", "cat"]}', '"01"', "3"):
        Path("names.json").write_text(text)
        with pytest.raises(lrp.Error, match="Give JSON such as"):
            names_of_classes([0, 1], "names.json", {})
    Path("names.json").write_text('["cat",\n"dog"')
    with pytest.raises(lrp.Error, match="not valid JSON.*line 2"):
        names_of_classes([0, 1], "names.json", {})


def test_class_names_never_slip_unnoticed():
    Path("names.txt").write_text("cat\n\ndog\n")
    with pytest.raises(lrp.Error, match="Line 2"):
        names_of_classes([0, 1], "names.txt", {})
    Path("names.txt").write_text("name\ncat\ndog\n")
    with pytest.raises(lrp.Error, match="whether 'name' is class 0 or a heading"):
        names_of_classes([0, 1], "names.txt", {})
    Path("names.json").write_text('["name", "cat", "dog"]')
    for given in ("names.txt", "names.json", ["name", "cat", "dog"]):
        assert names_of_classes([0, 1], given, {"classes": 3}) == {0: "name", 1: "cat"}
        for count in (2, 4):
            with pytest.raises(lrp.Error, match=f"3 class names, and the model has {count} classes"):
                names_of_classes([0, 1], given, {"classes": count})
    assert names_of_classes([0, 1], "names.json", {}) == {0: "name", 1: "cat"}
    assert names_of_classes([7], {7: "owl"}, {"classes": 9}) == {7: "owl"}
    assert names_of_classes([0, 5], None, {"class_names": ["cat"]}) == {0: "cat", 5: "class 5"}
