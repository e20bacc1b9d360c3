import pytest

import lrp
from lrp._io.samples.targets import read_targets

NAMES = ["photos/cats/1.jpg", "photos/dogs/1.jpg", "photos/dogs/rex.png"]


@pytest.mark.parametrize(
    "content",
    [
        "2\n0\n1\n",
        "2,0,1",
        ",label\n0,2\n1,0\n2,1\n",
        "\ufeffMy labels\r\n\r\nlabel\r\n2.0\r\n0.0\r\n1.0\r\n",
        "rex.png,1\ndogs/1.jpg,0\ncats/1.jpg,2\nunused.png,5\n",
        "Klasse;Bild\n1;rex\n0;dogs\\1.jpg\n2;cats\\1.jpg\n",
        "index,source,target,score\n0,photos/dogs/rex.png,1,.5\n1,photos/dogs/1.jpg,0,.5\n2,photos/cats/1.jpg,2,.5\n",
        "label\nzebra\ncat\nsea dog\n",
        "My label file\n\nBild;Label\nrex.png;dog\ndogs/1.jpg;cat\ncats/1.jpg;owl\n",
        "label\ntype 2\nhealthy\ntype 1\n",
        "rex.png 1\ndogs/1.jpg 0\n# checked\ncats/1.jpg 2\n",
        "```csv\nfile\tnote\ttarget\nrex\ttake 1\t1\ndogs/1\ttake 2\t0\ncats/1\ttake 3\t2\n```\n",
        "id,file,class\n1,rex,dog\n2,dogs/1,cat\n3,cats/1,owl\n",
    ],
)
def test_targets_come_in_order_or_by_name(table, content):
    assert read_targets(table(content), NAMES)[0].tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1.jpg,0\nrex.png,1\n", "could be photos/cats/1.jpg or photos/dogs/1.jpg"),
        ("cats/1.jpg,0\nrex.png,1\n", "none is given for photos/dogs/1.jpg"),
        ("rex.png,0\nrex.png,1\n", "two different classes"),
        ("0,2\n1,0\n2,1\n", "not clear which column"),
        (",label\n2,1\n0,2\n1,0\n", "not clear which column names"),
        ("file,label\nrex.png,0\n,1\n", "line 3 names no sample"),
        ("0\n1.5\n2\n", "line 2 has '1.5'"),
        ("cat\ndog\ndog\n", "no column is headed 'target'"),
        ("label\ncat\nCat\ndog\n", "'cat' is spelt in several ways"),
        ("label\nbig cat\nbig  cat.\ndog\n", "'big cat' is spelt in several ways"),
        ("file,label\nrex.png,dog\n1.jpg,\n", "line 3 has no class"),
        ("label\ncat\nNA\ndog\n", "line 3 has no class"),
        ("file note label\nrex.png take 1 3\n", "line 2 has 4 cells, and line 1 has 3"),
        ("file,note,label\nrex.png,takes 1,2,3\n", "line 2 has 4 cells, and line 1 has 3"),
        ("label,label\n1,2\n", "several columns 'label'"),
        ("take 1,3\ntake 2,0\n", "could be separated by ',' or by ' '"),
    ],
)
def test_doubtful_targets_are_refused(table, content, message):
    with pytest.raises(lrp.Error, match=message):
        read_targets(table(content), NAMES)


def test_a_sample_is_named_by_its_url_without_the_secrets(table):
    path = table("file,label\nhttps://ann:sesame@host/a.png?sig=sesame,1\nhttps://ann:sesame@host/a.png?sig=other,1\n")
    assert read_targets(path, ["https://***@host/a.png"])[0].tolist() == [1]
    with pytest.raises(lrp.Error, match="two different classes") as caught:
        read_targets(table("https://ann:sesame@host/a.png,1\nhttps://ann:sesame@host/a.png,2\n"), NAMES)
    assert "sesame" not in str(caught.value)


def test_an_accent_is_the_same_however_it_is_encoded(tmp_path):
    (tmp_path / "labels.csv").write_text("label\ncaf\u00e9\nbar\ncafe\u0301\n", "utf-8")
    classes, words = read_targets(tmp_path / "labels.csv", None)
    assert (classes.tolist(), words) == ([1, 0, 1], ["bar", "caf\u00e9"])
