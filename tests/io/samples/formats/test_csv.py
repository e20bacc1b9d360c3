import numpy as np
import pytest

from ..reading import assert_reads_as, read


@pytest.mark.parametrize(
    ("content", "shape", "expected"),
    [
        ("v\n-0,5\n1,05\n2,5\n", (3, 1), [[[-0.5], [1.05], [2.5]]]),
        ("1,5\n2,5\n", (2,), [[1, 5], [2, 5]]),
        ("1\n2\n3\n", (3,), [[1, 2, 3]]),
        ("1\n2\n3\n", (1,), [[1], [2], [3]]),
        ("1,2,3\n4,5,6\n", (3, 1), [[[1], [2], [3]], [[4], [5], [6]]]),
        ("1.234,2.345\n", (2,), [[1.234, 2.345]]),
    ],
)
def test_the_model_tells_a_table_from_a_signal(table, content, shape, expected):
    assert_reads_as(table(content), expected, shape)


@pytest.mark.parametrize("header", ["", "a,b,c\n"])
@pytest.mark.parametrize("bad", ["1,oops,3", "1,,3", "1,2", "1,2,5,3", "NA,NA,NA", "1,nan,3", "oops,2,3"])
@pytest.mark.parametrize("at", [0, 2, 4])
def test_a_faulty_row_fails_alone_and_keeps_its_place(table, header, bad, at):
    lines = ["4,5,6"] * 4
    lines.insert(at, bad)
    samples = read(table(header + "\n".join(lines)), (3,))
    reason = samples.pop(at)
    assert f"Line {at + 1 + bool(header)}" in reason or "NaN" in reason
    np.testing.assert_array_equal(samples, [[4, 5, 6]] * 4)


def test_a_table_longer_than_what_is_looked_at_is_read_to_its_end(table):
    values = np.random.default_rng(0).integers(-999, 999, (3000, 4)) / 4
    assert_reads_as(table("\n".join(";".join(map(str, row)) for row in values).replace(".", ",")), values)
