"""Read numbers as spreadsheets write them."""

import re
from collections.abc import Iterable

from lrp._base.errors import Error

GIVE_DECIMAL = "Give the decimal mark with --decimal , or --decimal ."

_MISSING_VALUE = re.compile(r'[-.?"\u2013\u2014]*|<?n[./]?a\.?>?|nan|null|none|missing|-?inf|#(n/a|[a-z/0]+[!?])')
# The typographer's minus, spaces and apostrophe, and the full-width digits and signs.
_TO_ASCII = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'", "\u200b": None})
_TO_ASCII |= {wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}
_ACCOUNTING_NEGATIVE = re.compile(r"\((?P<in_brackets>.+)\)|(?P<before_minus>.+)-")
_SIMPLE_NUMBER = re.compile(r"-?\d{1,99}([.,]\d{1,99})?([eE][+-]?\d{1,3})?")  # most cells, told quickly
_MAX_CHARACTERS = 400


def _number_pattern(decimal_mark: str, thousands_mark: str) -> re.Pattern[str]:
    plain = rf"(?:\d+[{decimal_mark}]?\d*|[{decimal_mark}]\d+)(?:[eE][+-]?\d+)?"
    in_thousands = rf"[1-9]\d{{0,2}}(?:[{thousands_mark} ']\d{{3}})+(?:[{decimal_mark}]\d*)?"
    return re.compile(rf"[+-]?(?:{plain}|{in_thousands})")


_NUMBER_BY_DECIMAL_MARK = {".": _number_pattern(".", thousands_mark=","), ",": _number_pattern(",", thousands_mark=".")}


def parse(cell: str, decimal_mark: str) -> float | None:
    """Return a cell's value with this decimal mark, or None if it is no number."""
    if len(cell) > _MAX_CHARACTERS:
        return None
    # A spreadsheet writes '007 or ="007" for a number that it is to leave as it is.
    text = cell.translate(_TO_ASCII).strip().removeprefix("'").removeprefix("=").strip('"')
    negative = _ACCOUNTING_NEGATIVE.fullmatch(text)
    if negative:
        text = "-" + (negative["in_brackets"] or negative["before_minus"])
    if not _NUMBER_BY_DECIMAL_MARK[decimal_mark].fullmatch(text):
        return None
    without_thousands_marks = re.sub(rf"[^\deE+\-{decimal_mark}]", "", text)
    return float(without_thousands_marks.replace(",", "."))


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number with either decimal mark."""
    return bool(_SIMPLE_NUMBER.fullmatch(cell)) or parse(cell, ".") is not None or parse(cell, ",") is not None


def is_text(cell: str) -> bool:
    """Tell whether a cell is neither a number nor a way of saying that one is missing."""
    if cell == "Na":  # sodium
        return True
    return not _MISSING_VALUE.fullmatch(cell.strip().lower()) and not is_number(cell)


def detect_decimal_mark(cells: Iterable[str], point_is_usual: bool) -> str:
    """Return the decimal mark with which these cells read as numbers.

    Numbers such as 1.234 read with both marks, and settle nothing. If there are no others, their point is taken for the
    decimal mark where `point_is_usual`.
    """
    # The first example of each kind.
    needs_point = ""
    needs_comma = ""
    ambiguous = ""
    for cell in cells:
        reads_with_point = parse(cell, ".") is not None
        reads_with_comma = parse(cell, ",") is not None
        if reads_with_point and reads_with_comma:
            ambiguous = ambiguous or cell
        elif reads_with_point:
            needs_point = needs_point or cell
        elif reads_with_comma:
            needs_comma = needs_comma or cell

    if needs_point and needs_comma:
        raise Error(
            f"The table has numbers with a decimal point ({needs_point}) and with a decimal comma "
            f"({needs_comma}). Write them all one way."
        )
    if needs_comma:
        return ","
    if needs_point or not ambiguous:
        return "."
    if point_is_usual and "," not in ambiguous:
        return "."
    raise Error(f"In {ambiguous}, the mark could separate decimals or thousands. {GIVE_DECIMAL}")
