import pytest

from ..reading import assert_reads_as, refusal

VALUES = [[1.5, -2.25, 3], [1234.5, 0.125, 6]]


SPELLINGS = {
    "plain": "1.5,-2.25,3\n1234.5,0.125,6\n",
    "header, Windows": "\ufeffa,b,c\r\n1.5,-2.25,3\r\n1234.5,0.125,6",
    "mark before a number": "\ufeff1.5,-2.25,3\n1234.5,0.125,6\n",
    "old Mac": "a,b,c\r1.5,-2.25,3\r1234.5,0.125,6\r",
    "German": "Größe;b;c\n1,5;-2,25;3\n1.234,5;0,125;6\n".encode("cp1252"),
    "French": "a;b;c\n1,5;\u22122,25;3\n1\u202f234,5;0,125;6\n",
    "Swiss": "a;b;c\n1.5;-2.25;3\n1'234.5;0.125;6\n",
    "quoted commas": '"1,5","-2,25",3\n"1234,5","0,125",6\n',
    "quoted thousands": '1.5,-2.25,3\n"1,234.50",1.25E-01,6\n',
    "Unicode text": "a\tb\tc\r\n1.5\t-2.25\t3\r\n1234.5\t0.125\t6\r\n".encode("utf-16"),
    "declared separator": "sep=|\na|b|c\n1.5|-2.25|3\n1234.5|0.125|6\n",
    "titles": "Trial 7, 2024\nRate,250\n,,\na,b,c\nmV,mV,s\n1.5,-2.25,3\n1234.5,0.125,6\n",
    "title without a header": "Trial 7;;\n\n1,5;-2,25;3\n1234,5;0,125;6\n",
    "empty rows and columns": ",a,b,c,,\n\n,1.5,-2.25,3,,\n,,,,,\n,1234.5,0.125,6,,\n,,,,,\n",
    "aligned": "# a b c\n   1.5  -2.25  3\n1234.5   0.125 6\n# end\n",
    "spaces and tabs": "1.5 -2.25\t3\n\t1234.5 0.125 6\n",
    "spaces and decimal commas": "1,5 -2,25 3\n1234,5 0,125 6\n",
    "commas in the headings": "Trial 7, 2024\na, mg;b, s;c\n1,5E0;-2,25E0;3\n1,2345E3;1,25E-1;6\n",
    "spaces after commas": "a, b, c\n1.5, -2.25, 3\n1234.5, 0.125, 6\n",
    "pandas's index": ",a,b,c\n0,1.5,-2.25,3\n1,1234.5,0.125,6\n",
    "accounts": "a,b,c\n\uff11.5,(2.25),3\n1234.5,0.125,6\nTotal,-2.125,9\n",
    "two files joined": "a,b,c\n1.5,-2.25,3\n\ufeffa,b,c\n1234.5,0.125,6\n",
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_a_table_reads_the_same_however_it_was_saved(table, content):
    assert_reads_as(table(content), VALUES)
    assert_reads_as(table(content), [VALUES])  # as a signal


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no numbers"),
        ("a,b\nc,d\n", "no numbers"),
        (b"PK\x03\x04....", "workbook"),
        ("1.5;2,5\n", "decimal point (1.5) and with a decimal comma (2,5)"),
    ],
)
def test_what_is_no_table_is_refused(table, content, message):
    assert message in refusal(table(content), (2,))


def test_a_stray_quotation_mark_hides_no_rows(table):
    start, hints = 'a,b,remark\n1,2,fine\n3,4,"dizzy\n', {"columns": ("a", "b")}
    assert "Line 3 opens a quotation mark" in refusal(table(start + "5,6,fine\n"), (2,), **hints)
    assert "Line 3 opens a quotation mark" in refusal(table(start + '5,6,"fine"\n'), (2,), **hints)
    assert "Line 2 opens a quotation mark" in refusal(table('a,b\n1,"2\n3,4\n5,6\n'), (2,))
    assert "further rows" in refusal(table(start + '5,6,fine"\n7,8,fine\n'), (2,), **hints)
    assert_reads_as(table(start + 'at 2, 3, or 4"\n5,6,fine\n'), [[1, 2], [3, 4], [5, 6]], **hints)


def test_a_separator_that_is_not_clear_is_refused_until_the_file_declares_it(table):
    rows = "patient 1001,2\npatient 1002,3\n"
    assert "such as sep=," in refusal(table(rows), (1,), columns=("2",))
    assert_reads_as(table("sep=,\n" + rows), [[2], [3]], columns=("2",))
    assert_reads_as(table("id,dose\n" + rows), [[2], [3]], columns=("dose",))
