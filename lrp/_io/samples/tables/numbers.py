"""Numbers as spreadsheets write them."""

import re
from collections.abc import Iterable

from lrp._base.errors import Error

GIVE_DECIMAL = "Give the decimal mark with --decimal , or --decimal ."

_MISSING = re.compile(r'[-.?"\u2013\u2014]*|<?n[./]?a\.?>?|nan|null|none|missing|-?inf|#(n/a|[a-z/0]+[!?])')
_PLAIN = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'", "\u200b": None})
_PLAIN |= {wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}  # full-width digits and signs
_ACCOUNTING = re.compile(r"\((.+)\)|(.+)-")  # negative numbers
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][+-]?\d+)?"
        rf"|[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+(?:[{mark}]\d*)?)"  # in groups of thousands
    )
    for mark, other in (".,", ",.")
}
_SIMPLE = re.compile(r"-?\d{1,99}([.,]\d{1,99})?([eE][+-]?\d{1,3})?")  # most cells, told quickly
_LONGEST = 400  # characters


def parse(cell: str, mark: str) -> float | None:
    """The cell's value with this decimal mark, or None if it is no number."""
    if len(cell) > _LONGEST:
        return None
    text = cell.translate(_PLAIN).strip().removeprefix("'").removeprefix("=").strip('"')
    if negative := _ACCOUNTING.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    if not _PATTERNS[mark].fullmatch(text):
        return None
    return float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(",", "."))


def is_number(cell: str) -> bool:
    return bool(_SIMPLE.fullmatch(cell)) or parse(cell, ".") is not None or parse(cell, ",") is not None


def is_text(cell: str) -> bool:
    """Neither a number nor a way of saying that one is missing."""
    return cell == "Na" or not (_MISSING.fullmatch(cell.strip().lower()) or is_number(cell))  # Na is sodium


def decimal_mark(cells: Iterable[str], point_is_usual: bool) -> str:
    """The mark with which these cells read. Numbers such as 1.234 read with both, and settle nothing."""
    examples: dict[str, str] = {}
    for cell in cells:
        with_point, with_comma = parse(cell, "."), parse(cell, ",")
        if with_point is not None and with_comma is not None:
            examples.setdefault("either", cell)
        elif with_point != with_comma:
            examples.setdefault("." if with_comma is None else ",", cell)
    if "." in examples and "," in examples:
        raise Error(
            f"The table has numbers with a decimal point ({examples['.']}) and with a decimal comma "
            f"({examples[',']}). Write them all one way."
        )
    if examples.keys() == {"either"} and ("," in examples["either"] or not point_is_usual):
        raise Error(f"In {examples['either']}, the mark could separate decimals or thousands. {GIVE_DECIMAL}")
    return "," if "," in examples else "."
