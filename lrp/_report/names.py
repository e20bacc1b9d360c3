"""What the report calls each class."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from lrp._base.errors import Error
from lrp.plot._panels import UNITS


def names_of(classes: Sequence[int], given: object, attributes: Mapping[str, Any]) -> dict[int, str]:
    """A name for each of these classes: the user's, or else the export's own, or else the class's number."""
    if given is None:
        stored = dict(enumerate(attributes.get("class_names") or ()))
        unit = UNITS.get(attributes.get("head"), "class")
        return {index: stored.get(index, f"{unit} {index}") for index in classes}
    count = attributes.get("classes")  # of the model; older exports and regressions do not say
    if isinstance(given, str | os.PathLike):
        path = given
        if Path(path).suffix.lower() == ".json":
            given = _from_json(_text(path), path)
        else:
            given = _lines(_text(path), path)
            if count is None and classes and len(given) > classes[-1] + 1:
                raise Error(
                    f"{path} has {len(given)} names, and the export's classes go from 0 to {classes[-1]}, so it is not "
                    f"clear whether '{given[0]}' is class 0 or a heading. Give the names as a list in a .json file."
                )
    if not isinstance(given, Iterable):
        raise Error(f"The class names are {given!r}. Give a list, a dict by class, or a file with one name a line.")
    names = given if isinstance(given, Mapping) else dict(enumerate(given))
    if missing := [index for index in classes if index not in names]:
        raise Error(f"None of the {len(names)} class names is for class {missing[0]}. Name every class, from 0 on.")
    if not isinstance(given, Mapping) and count not in (None, len(names)):
        raise Error(
            f"There are {len(names)} class names, and the model has {count} classes, so they may be out of step. "
            "Give one name for each class and no heading, or a dict (in a .json file, an object) by class."
        )
    return {index: str(names[index]) for index in classes}


def _text(path: str | os.PathLike) -> str:
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise Error(f"The class names in {path} cannot be read: {error.strerror}. Give a text file.") from error
    text = UnicodeDammit(content or b" ", user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""
    if "\0" in text:
        raise Error(f"{path} is not a text file. Save the class names as text, one a line.")
    return text.rstrip("\x1a").rstrip()


def _from_json(text: str, path: object) -> list[str] | dict[int, str]:
    try:
        found = json.loads(text)
        names = dict(enumerate(found)) if isinstance(found, list) else {int(key): found[key] for key in found}
    except json.JSONDecodeError as error:
        raise Error(f"{path} is not valid JSON. {error}. Put that right, or give one name a line as .txt.") from error
    except (ValueError, TypeError):
        names = {}
    if not names or not all(isinstance(name, str) for name in names.values()):
        raise Error(f'{path} holds no class names. Give JSON such as ["cat", "dog"] or {{"0": "cat", "1": "dog"}}.')
    return found if isinstance(found, list) else names


def _lines(text: str, path: object) -> list[str]:
    lines = [line.strip() for line in text.splitlines()]
    if "" in lines:
        raise Error(f"Line {lines.index('') + 1} of {path} is empty, so a class has no name. Fill or remove it.")
    return lines
