"""Random tables, saved in random ways. Cells of text hold numbers, spaces and the other separators."""

import csv
import io
import random

import pytest

import lrp
from lrp._io.samples.spec import Spec
from lrp._io.samples.targets import read_targets

from ..reading import read, read_inputs

NOTES = ["take {}", "{} mg", "room {} east", "{0} of {0}", "a;{}", "x|y", "Doe, Jo", "2024-01-0{} 10:00", "it's", "ok"]
TITLES = [[], [], ["Trial 7"], ["Label and dose, May 2024", ""], ["Exported by Jo", "# a note; 1, 2"]]
ROUNDS = [60, pytest.param(1000, marks=pytest.mark.thorough)]


def saved(chance, header, rows):
    """The table's bytes. Floats are written with a decimal point or a decimal comma."""
    separator, mark = chance.choice(",;\t|"), chance.choice(".,")
    text = io.StringIO()
    ending = chance.choice(["\n", "\r\n"])
    text.writelines(title + ending for title in chance.choice(TITLES))
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([[chance.choice([name, name.upper()]) for name in header]] if header else [])
    writer.writerows(
        [str(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in row] for row in rows
    )
    return text.getvalue().encode(chance.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def notes(chance, count):
    kinds = chance.sample(NOTES, chance.choice([1, 3]))
    return [chance.choice(kinds).format(chance.randint(1, 9)) for _ in range(count)]


def shuffled(chance, **columns):
    header = chance.sample(list(columns), len(columns))
    return header, list(zip(*(columns[name] for name in header), strict=True))


@pytest.mark.parametrize("rounds", ROUNDS)
def test_a_note_never_changes_the_numbers(table, rounds):
    for seed in range(rounds):
        chance = random.Random(seed)
        count = chance.choice([2, 3, 30])
        dose = [chance.randint(-999, 9999) / 4 for _ in range(count)]
        age = [chance.randint(1, 99) for _ in range(count)]
        header, rows = shuffled(chance, dose=dose, age=age, note=notes(chance, count))
        expected = [list(pair) for pair in zip(dose, age, strict=True)]
        path = table(content := saved(chance, header, rows))
        assert [list(sample) for sample in read(path, (2,), columns=("dose", "age"))] == expected, content
        by_input = read_inputs(path, (Spec("dose", (), "float32"), Spec("age", (), "float32")))
        assert [list(sample.values()) for sample in by_input] == expected, content

        # Without headings, a table may be ambiguous.
        path = table(content := saved(chance, chance.choice([header, None]), rows))
        samples = read(path, (2,), columns=(str(header.index("dose") + 1), str(header.index("age") + 1)))
        found = [list(sample) for sample in samples if not isinstance(sample, str)]
        assert found in (expected, []), content


@pytest.mark.parametrize("rounds", ROUNDS)
def test_a_note_never_changes_the_classes(table, rounds):
    for seed in range(rounds):
        chance = random.Random(seed)
        names = [f"scan {number}.png" for number in range(chance.choice([2, 3, 30]))]
        classes = [chance.randint(0, 20) for _ in names]
        words = notes(chance, len(names))
        path = table(content := saved(chance, *shuffled(chance, file=names, note=words, target=classes)))
        assert read_targets(path, names)[0].tolist() == classes, content

        by_name = chance.choice([{}, {"file": names}])
        path = table(content := saved(chance, *shuffled(chance, label=words, **by_name)))
        found, known = read_targets(path, names)
        assert [known[index] for index in found] == words, content

        path = table(content := saved(chance, None, shuffled(chance, file=names, target=classes)[1]))
        assert read_targets(path, names)[0].tolist() == classes, content

        path = table(content := saved(chance, None, shuffled(chance, file=names, note=words, target=classes)[1]))
        with pytest.raises(lrp.Error):
            read_targets(path, names)
