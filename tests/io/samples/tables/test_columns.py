import numpy as np
import pytest

from ..reading import assert_reads_as, passed_over, read, refusal


@pytest.mark.parametrize(
    ("content", "shape", "message", "hints", "expected"),
    [
        ("1.234;2\n3.456;4\n", (2,), "--decimal", {"decimal": ","}, [[1234, 2], [3456, 4]]),
        ("1,234;2\n3,456;4\n", (2,), "--decimal", {"decimal": ","}, [[1.234, 2], [3.456, 4]]),
        ('"1,234",2\n', (2,), "--decimal", {"decimal": "."}, [[1234, 2]]),
        ("1,5\n2,5\n", (2, 1), "one number or two", {"decimal": ","}, [[[1.5], [2.5]]]),
        ("0,1,2\n.5,.6,.7\n", (3,), "--header", {"header": True}, [[0.5, 0.6, 0.7]]),
        ("0,1,2\n.5,.6,.7\n", (3,), "--no-header", {"header": False}, [[0, 1, 2], [0.5, 0.6, 0.7]]),
        ("1,25\n3,05\n", (2,), "one number or two", {"decimal": "."}, [[1, 25], [3, 5]]),
        ("2,3,5,6,7,8,9,11\n3,1,4,1,5,9,2,6\n", (8,), "--header", {"header": True}, [[3, 1, 4, 1, 5, 9, 2, 6]]),
        ("a,b,label\n1,2,0\n", (2,), "3 columns (a, b, label)", {"columns": ("B", "a")}, [[2, 1]]),
        ("id,a,b\nx,1,2\ny,3,4\n", (2,), "--columns", {"columns": ("2", "3")}, [[1, 2], [3, 4]]),
        ("t,v\n0,7\n1,8\n", (None, 1), "--columns", {"columns": ("v",)}, [[[7], [8]]]),
    ],
)
def test_an_ambiguous_table_gets_a_message_and_the_option_settles_it(table, content, shape, message, hints, expected):
    assert message in refusal(table(content), shape)
    assert_reads_as(table(content), expected, shape, **hints)


@pytest.mark.parametrize(
    ("content", "columns"),
    [("0,1,label\n0.5,0.25,1\n", "0-1"), ("0,1,label\n0.5,0.25,cat\n", "0-1"), ("id,2019,2020\nx,0.5,0.25\n", "2-3")],
)
def test_headings_that_count_beside_a_word_are_not_taken_for_a_sample(table, content, columns):
    assert "--header" in refusal(table(content), (2,), columns=(columns,))
    assert_reads_as(table(content), [[0.5, 0.25]], columns=(columns,), header=True)


def test_three_whole_numbers_are_not_taken_for_one_with_a_decimal_comma(table):
    assert_reads_as(table("120,180,100\n90,255,200\n"), [[120, 180, 100], [90, 255, 200]])


@pytest.mark.parametrize("first", ["about 0.5", '""', "#N/A"])
def test_a_signals_faulty_first_value_is_not_taken_for_a_heading(table, first):
    assert "Line 2" in refusal(table(f"mV\n{first}\n0.25\n0.75\n"), (None, 1))


@pytest.mark.parametrize("shape", [(2,), (None, 2)])
@pytest.mark.parametrize("swapped", ["b,a", "B,A", "B (mg),_a", "c,A"])
def test_tables_must_agree_on_the_order_of_their_columns(tmp_path, shape, swapped):
    (tmp_path / "1.csv").write_text("a,b\n1,2\n")
    (tmp_path / "2.csv").write_text(f"{swapped}\n2,1\n")
    (tmp_path / "3.csv").write_text(f"a,b\n1,2\n{swapped}\n2,1\n")
    assert all("another order" in reason for reason in read(tmp_path, shape)[1:])
    if swapped.lower() == "b,a":
        np.testing.assert_array_equal(*read(tmp_path, shape, columns=("a", "b"))[:2])


def test_a_first_row_of_missing_values_is_no_header(table):
    assert "Line 2, column 2" in read(table("id,a,b\np1,NA,NA\np2,1,2\n"), (2,), columns=("a", "b"))[0]
    assert "line 2" in str(passed_over(table("id,a,b\np1,low,high\np2,1,2\n"), (2,), columns=("a", "b")))


@pytest.mark.parametrize("separator", [";", "\t"])
def test_the_decimal_mark_may_first_show_after_many_whole_numbers(table, separator):
    rest = f"0{separator}0\n" * 3000
    assert_reads_as(table(f"{rest}1,234{separator}0,5\n"), [[0, 0]] * 3000 + [[1.234, 0.5]])
    assert "--decimal" in refusal(table(f"{rest}1,234{separator}5\n"), (2,))


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("# a b c\n1.5 2.5 3.5\n4.5 5.5 6.5\n", ("a", "b")),
        ("# a,b,c\n1.5,2.5,3.5\n4.5,5.5,6.5\n", ("a", "b")),
        ("#,a,b\n1,1.5,2.5\n2,4.5,5.5\n", ("a", "b")),
        ("Trial,3,,\nt,a,b,c\n0,1.5,2.5,9\n1,4.5,5.5,9\n", ("2", "3")),
    ],
)
def test_comments_and_titles_do_not_shift_the_columns(table, content, columns):
    assert_reads_as(table(content), [[1.5, 2.5], [4.5, 5.5]], columns=columns)


@pytest.mark.parametrize(
    "content",
    ['"a"\t"b"\n"1"\t1.5\t2.5\n"2"\t4.5\t5.5\n', "time (s) a b\n0 1.5 2.5\n1 4.5 5.5\n"],
    ids=["R's row names", "a space in a heading"],
)
def test_headings_that_do_not_line_up_with_the_columns_are_not_trusted(table, content):
    assert "as numbers" in refusal(table(content), (2,), columns=("a", "b"))
    assert_reads_as(table(content), [[1.5, 2.5], [4.5, 5.5]], columns=("2", "3"))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (("2-4",), [1, 2, 3]),
        (("A-c", "2"), [1, 2, 3, 1]),
        (("x-ray",), [2]),
        (("x-ray-c",), [2, 3]),
        (("a-3",), [1, 2]),
    ],
)
def test_columns_come_in_ranges(table, columns, expected):
    assert_reads_as(table("id,a,x-ray,c\np,1,2,3\nq,1,2,3\n"), [expected] * 2, columns=columns)


@pytest.mark.parametrize(
    ("columns", "message"), [("c-a", "backwards"), ("1-9", "no column"), ("a-b-c", "several ways")]
)
def test_a_range_that_is_not_clear_is_refused(table, columns, message):
    assert message in refusal(table("a,a-b,b-c,c\n1,2,3,4\n"), (2,), columns=(columns,))
