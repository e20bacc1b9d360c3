"""Decide what the report calls each class."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from bs4 import UnicodeDammit

from lrp._base.errors import Error


def default_names(classes: Sequence[int], stored_names: Sequence[str] | None, unit: str) -> dict[int, str]:
    """Return the export's own name for each of these classes, or else its number, as in "class 3"."""
    names = dict(enumerate(stored_names or ()))
    return {index: names.get(index, f"{unit} {index}") for index in classes}


def given_names(classes: Sequence[int], user_names: object, class_count: int | None) -> dict[int, str]:
    """Return the user's name for each of these sorted classes, from a list, a dict or a file.

    `class_count` is the number of the model's classes, which older exports and regressions do not have.
    """
    if isinstance(user_names, str | os.PathLike):
        user_names = _read_names(user_names, classes, class_count)
    if not isinstance(user_names, Iterable):
        raise Error(
            f"The class names are {user_names!r}. Give a list, a dict by class, or a file with one name a line."
        )
    names = user_names if isinstance(user_names, Mapping) else dict(enumerate(user_names))
    for index in classes:
        if index not in names:
            raise Error(f"None of the {len(names)} class names is for class {index}. Name every class, from 0 on.")
    if not isinstance(user_names, Mapping) and class_count not in (None, len(names)):
        raise Error(
            f"There are {len(names)} class names, and the model has {class_count} classes, so they may be out of step. "
            "Give one name for each class and no heading, or a dict (in a .json file, an object) by class."
        )
    return {index: str(names[index]) for index in classes}


def _read_names(path: str | os.PathLike, classes: Sequence[int], class_count: int | None) -> list[str] | dict[int, str]:
    """Read the names from a JSON file, or from a text file with one name a line."""
    text = _read_text(path)
    if Path(path).suffix.lower() == ".json":
        return _parse_json(text, path)
    names = _parse_lines(text, path)
    if class_count is None and classes and len(names) > classes[-1] + 1:
        raise Error(
            f"{path} has {len(names)} names, and the export's classes go from 0 to {classes[-1]}, so it is not "
            f"clear whether '{names[0]}' is class 0 or a heading. Give the names as a list in a .json file."
        )
    return names


def _read_text(path: str | os.PathLike) -> str:
    """Read a text file in any of the usual encodings, without white space or DOS's end-of-file mark at its end."""
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise Error(f"The class names in {path} cannot be read: {error.strerror}. Give a text file.") from error
    if not content:
        return ""
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""
    if "\0" in text:
        raise Error(f"{path} is not a text file. Save the class names as text, one a line.")
    return text.rstrip("\x1a").rstrip()


def _parse_json(text: str, path: object) -> list[str] | dict[int, str]:
    """Return the names in a JSON list, or in a JSON object whose keys are the classes."""
    try:
        parsed = json.loads(text)
        names = dict(enumerate(parsed)) if isinstance(parsed, list) else {int(key): parsed[key] for key in parsed}
    except json.JSONDecodeError as error:
        raise Error(f"{path} is not valid JSON. {error}. Put that right, or give one name a line as .txt.") from error
    except (ValueError, TypeError):  # it is neither of the two
        names = {}
    if not names or not all(isinstance(name, str) for name in names.values()):
        raise Error(f'{path} holds no class names. Give JSON such as ["cat", "dog"] or {{"0": "cat", "1": "dog"}}.')
    return parsed if isinstance(parsed, list) else names


def _parse_lines(text: str, path: object) -> list[str]:
    lines = [line.strip() for line in text.splitlines()]
    if "" in lines:
        raise Error(f"Line {lines.index('') + 1} of {path} is empty, so a class has no name. Fill or remove it.")
    return lines
