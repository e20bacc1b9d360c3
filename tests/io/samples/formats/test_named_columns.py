import numpy as np
import pytest

from lrp._io.samples.spec import Spec

from ..reading import read, read_inputs, refusal

SPECS = Spec("dose", (1,), "float32"), Spec("ward", (), "object"), Spec("id", (), "int64")


def rows(path, **hints):
    samples = read_inputs(path, SPECS, **hints)
    return [each if isinstance(each, str) else [np.ravel(x)[0] for x in each.values()] for each in samples]


@pytest.mark.parametrize(
    "content",
    [
        "dose,ward,id\n1.5,007,1\n2,Süd,2\n",
        ',id,Ward,note,DOSE\r\n0,1,"007","a, b",1.5\r\n1,2,Süd,,2\r\n',
        "Dose by ward and id\n\nward;dose;id\n007;1,5;1\nSüd;2;2\n".encode("cp1252"),
        "ward\tdose\tid\n007\t1.5\t1\nSüd\t2\t2\n".encode("utf-16"),
        "ward dose id\n007 1,5 1\nSüd 2 2\n",
        "dose,ward,id\nmg,,\n1.5,007,1\nDOSE,WARD,ID\n2,Süd,2\n",
        "ward dose id\n007 1.5 1\nSüd 2 2\n",
    ],
)
def test_columns_are_found_by_their_headings(table, content):
    assert rows(table(content)) == [[1.5, "007", 1], [2, "Süd", 2]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x,a,1", "Line 2, column 1 holds 'x'"),
        ("1,,1", "Line 2, column 2 is empty"),
        ("1,a,b,1", "more cells"),
        ("1,a,1.5", "whole numbers"),
        ("1,a,9007199254740993", "too many digits"),
    ],
)
def test_a_faulty_row_fails_alone(table, line, message):
    faulty, good = rows(table(f"dose,ward,id\n{line}\n2,b,3\n"))
    assert message in faulty
    assert good == [2, "b", 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("dose,unit,id\n1,a,2\n", "no column headed ward"),
        ("", "no column headed dose, ward, id"),
        ("dose,ward,id,ward\n1,a,2,b\n", "several columns 'ward'"),
        ("dose,ward,id\n", "no data"),
        ("dose;ward;id\n1.234;a;2\n", "--decimal"),
    ],
)
def test_a_table_that_does_not_fit_says_why(table, content, message):
    (reason,) = rows(table(content))
    assert message in reason


def test_a_lone_column_of_text_keeps_its_commas(table):
    path = table('review\ndull, dull film\n"two\nlines"\ntotal\n')
    assert read(path, (), "object", columns=("review",)) == ["dull, dull film", "two\nlines", "total"]
    assert "--columns" in refusal(path, (), dtype="object")
    assert "Line 3, column 1 is empty" in read(table('review\nfine\n""\n'), (), "object", columns=("review",))[1]
