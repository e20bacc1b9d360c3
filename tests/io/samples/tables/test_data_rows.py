import numpy as np

from ..reading import assert_reads_as, passed_over, read


def test_every_line_is_a_sample_or_a_failure_or_is_counted(table):
    random = np.random.default_rng(0)
    odd = ["p,NA,NA,", "Total,4,11,", "Total Fresh,4,11,", "TOTAL,,,", "# note", ",,,", "p,1", 'p,1,2,5" nail', "oops"]
    for _ in range(60):
        lines = [f"p,{number},2.5,fine" for number in range(8)]
        for line in random.choice(odd, 3):
            lines.insert(random.integers(len(lines) + 1), line)
        path = table("\n".join(["id,a,b,remark", *lines]))
        samples, omissions = read(path, (2,), columns=("a", "b")), passed_over(path, (2,), columns=("a", "b"))
        assert len(samples) + omissions.counts.total() == len(lines), lines
        values = [sample.tolist() for sample in samples if not isinstance(sample, str)]
        assert [a for a, b in values if b == 2.5] == list(range(8)), lines
        assert values.count([4, 11]) == lines.count("Total Fresh,4,11,"), lines


def test_a_row_of_sums_is_passed_over_and_named(table):
    path = table("id,a,b\np,1,2\nq,3,4\nTotal,4,6\n")
    assert_reads_as(path, [[1, 2], [3, 4]], columns=("a", "b"))
    assert f"rows headed Total: 1 ({path} line 4)" in str(passed_over(path, (2,), columns=("a", "b")))


def test_a_total_among_the_data_fails_and_keeps_its_place(table):
    first, total, last = read(table("id,a,b\np,1,2\nTotal,4,6\nq,3,4\n"), (2,), columns=("a", "b"))
    assert (first.tolist(), last.tolist()) == ([1, 2], [3, 4])
    assert "Line 3 is headed 'Total'" in total
