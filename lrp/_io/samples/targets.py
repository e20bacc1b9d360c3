"""Read a class for each sample from a file: in the order of the samples, or beside their names."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import dropwhile
from pathlib import PurePosixPath

import numpy as np

from lrp._base.errors import Error
from lrp._base.urls import without_secrets
from lrp._io.samples.remote import open_file
from lrp._io.samples.tables.columns import headed
from lrp._io.samples.tables.dialect import open_table
from lrp._io.samples.tables.numbers import is_number, is_text, parse
from lrp._io.samples.tables.records import NO_HEADER, Record

_CLASS_HEADINGS = ("target", "label", "class")
_NAME_HEADINGS = ("source", "path", "filename", "file", "name", "image")
_ALSO_CLASSES = ("none", "missing", "-")  # words that among numbers would mean a gap


def read_targets(
    path: str | os.PathLike, names: Iterable[str] | None, what: str = "target"
) -> tuple[np.ndarray, list[str] | None]:
    """Return the classes, and the words that they count if there are any. `names` are the samples', if known."""
    try:
        if os.fspath(path).lower().endswith(".npy"):
            with open_file(os.fspath(path)) as stream:
                return np.load(stream, allow_pickle=False), None
        classes, words, keys = _table(os.fspath(path), tuple(dict.fromkeys((what, *_CLASS_HEADINGS))))
        return np.array(classes if keys is None else _match(keys, classes, names)), words
    except Error as error:
        raise Error(f"The {what}s in {path}: {error}") from error
    except (OSError, ValueError, EOFError) as error:
        raise Error(f"The {what}s in {path} cannot be read ({error}). Give whole numbers, as CSV or .npy.") from error


def _table(path: str, headings: tuple[str, ...]) -> tuple[list[int], list[str] | None, list[str] | None]:
    """Return the classes, the words that they count, and the samples' names. A file need not have the last two."""
    header, data = _header_and_data(path, headings)
    if len(data) == 1 and not header.cells and not any(map(is_text, data[0].cells)):  # all in one line
        return [_whole(data[0], at) for at, cell in enumerate(data[0].cells) if cell], None, None

    columns = {at for record in data for at, cell in enumerate(record.cells) if cell}
    if header.cells[:1] == [""] and all(record.cells[0] == str(row) for row, record in enumerate(data)):
        columns.remove(0)  # the index that pandas writes, in the samples' order
    with_numbers = set().union(*(record.number_columns for record in data))
    class_column = _heading(header, headings)
    if class_column is None:
        class_column = _only(columns & with_numbers, "holds them", headings[0])
    name_column = _heading(header, _NAME_HEADINGS)
    if name_column is None and columns - {class_column}:
        name_column = _only(columns - with_numbers - {class_column}, "names the samples", _NAME_HEADINGS[0])
    classes, words = _classes(data, class_column)
    keys = None if name_column is None else [_name(record, name_column) for record in data]
    return classes, words, keys


def _header_and_data(path: str, headings: tuple[str, ...]) -> tuple[Record, list[Record]]:
    """Split a table into its header and its rows. Without a known heading, the rows begin at the first number."""

    def is_header(record: Record) -> bool:
        return any(cell.casefold() in headings for cell in record.cells)

    table = open_table(path, is_header)
    records = [record for record in table.records() if record.filled]
    header = max(filter(is_header, records), key=lambda record: len(record.cells), default=NO_HEADER)
    data = [row for row in records if row.line > header.line and row.cells != header.cells and not row.is_comment]
    if not header.cells:
        if not any(record.number_columns for record in data):
            raise Error(f"it holds no numbers, and no column is headed '{headings[0]}'. Head the classes' column so.")
        data = list(dropwhile(lambda record: all(map(is_text, record.filled)), data))
    if not data:
        raise Error("there are none. Give each sample's class as a whole number.")
    first = header if header.cells else data[0]
    for record in data:
        # A cell too many moves the others to the right. Between spaces, a cell too few moves them to the left.
        if any(record.cells[len(first.cells) :]) or (table.separator == " " and len(record.cells) < len(first.cells)):
            raise Error(
                f"line {record.line} has {len(record.cells)} cells, and line {first.line} has {len(first.cells)}. "
                f"Give each column a heading, such as '{headings[0]}', and quote any text with {table.separator!r}."
            )
    return header, data


def _heading(header: Record, headings: tuple[str, ...]) -> int | None:
    """Return the column with the first of these headings that the table has."""
    columns = (headed(heading, header) for heading in headings)
    return next((column for column in columns if column is not None), None)


def _only(columns: set[int], role: str, heading: str) -> int:
    if len(columns) != 1:
        raise Error(f"it is not clear which column {role}. Head that column '{heading}'.")
    return min(columns)


def _classes(data: list[Record], column: int) -> tuple[list[int], list[str] | None]:
    """Read a column of classes. Words are counted in alphabetical order, as folders are."""
    cells = [unicodedata.normalize("NFC", record.cell(column)) for record in data]
    if any(map(is_number, cells)) or not any(map(is_text, cells)):
        return [_whole(record, column) for record in data], None
    for record, cell in zip(data, cells, strict=True):
        if not is_text(cell) and cell.casefold() not in _ALSO_CLASSES:
            raise Error(f"line {record.line} has no class, but {cell!r}. Add it, or remove the line.")
        if "\ufffd" in cell:
            raise Error(f"line {record.line} has a character that cannot be read. Save the table in UTF-8.")
    words = sorted(set(cells))
    spellings = Counter(map(_plain, words))
    twins = [word for word, count in spellings.items() if count > 1]
    if twins:
        raise Error(f"the class '{without_secrets(twins[0])}' is spelt in several ways. Use one.")
    numbers = {word: number for number, word in enumerate(words)}
    return [numbers[cell] for cell in cells], words


def _plain(word: str) -> str:
    """Drop what hardly ever tells two classes apart: letter case, spacing and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", word).casefold().split()).rstrip(".\0")


def _name(record: Record, column: int) -> str:
    """Read a sample's name. A URL loses its secrets, as the samples' own names have."""
    name = record.cell(column)
    if not name:
        raise Error(f"line {record.line} names no sample in column {column + 1}. Add the name, or remove the line.")
    return without_secrets(name).removesuffix("?***")


def _whole(record: Record, column: int) -> int:
    cell = record.cell(column)
    values = {parse(cell, mark) for mark in ".,"} - {None}
    value = values.pop() if len(values) == 1 else None
    if value is None or not value.is_integer():
        raise Error(
            f"line {record.line} has {without_secrets(cell)!r} for a class. Give the class's index, as a whole number."
        )
    return int(value)


def _match(keys: list[str], classes: list[int], names: Iterable[str] | None) -> list[int]:
    """Find each sample's class. A key is the sample's path or the end of it, with or without the extension."""
    if names is None:
        raise Error("they are given by name, but these samples have none. Give one column, in the samples' order.")
    by_key: dict[tuple[str, ...], int] = {}
    for key, value in zip(keys, classes, strict=True):
        if by_key.setdefault(_parts(key), value) != value:
            raise Error(
                f"'{key}' is listed with two different classes. Keep one; or, if that is no sample's name, "
                "give the classes alone, in the samples' order."
            )
    matched = []
    owners: dict[tuple[str, ...], str] = {}
    for name in names:
        spellings = _parts(name), _parts(os.path.splitext(name.removesuffix(".gz"))[0])
        endings = (parts[at:] for at in range(len(spellings[0])) for parts in spellings)
        ending = next((ending for ending in endings if ending in by_key), None)
        if ending is None:
            raise Error(f"none is given for {name}. Add a row for it.")
        if owners.setdefault(ending, name) != name:
            raise Error(f"{'/'.join(ending)} could be {owners[ending]} or {name}. Give the folder too.")
        matched.append(by_key[ending])
    return matched


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/")).parts
