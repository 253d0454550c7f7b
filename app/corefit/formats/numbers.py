"""How numbers are spelled in cells, and which decimal mark a set of cells uses."""

import re
from collections.abc import Iterable

from corefit.errors import InvalidInput
from corefit.formats.table import quoted

# These patterns also run in polars, whose expressions have no look-around.
SPACING = "[ '’\u00a0\u202f\u2009]"
MINUS = "[−–‐]"
ABSENT = r"(?i:[+-]?nan|n/?a|n\.a\.|<na>|null|none|[-–—?.]+|#[A-Z/0]{3,5}[!?]?)"
MISSING = f"(?:{ABSENT}|(?i:[+-]?(?:inf|infinity)))"  # no number, but no label either
# Meant as a number, whether or not it is one: 1.2.3, 12 mm, 45%, $5, (1.5), <0.01.
NUMBER_LIKE = (
    r"[(<>≤≥~=$€£¥'\" +\-−–]*[.,]?[0-9][0-9.,'’ \u00a0\u202f]*(?:[eEdD][+-]?[0-9]+)?"
    r"(?:[)\"%$€£°\- ]*|[ \u00a0][^ 0-9]{1,4}|[mcnuµμ]?m|in)"
)
DATE = r"[0-9]{1,2}\.[0-9]{2}\.(?:[0-9]{2}){1,2}|[0-9]{4}\.[0-9]{2}\.[0-9]{2}"
# A mark before exactly three digits may be a decimal mark or a thousands separator.
EITHER_WAY = "[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_ELEMENT = r"(?:[+-]?[0-9.]+(?:[eE][+-]?[0-9]+)?|(?i:nan|null|none))"
# In round brackets a comma needs its space, since (1,5) is also a negative amount.
VECTOR = rf"[\[{{]\s*{_ELEMENT}(?:[\s,;]+{_ELEMENT})+[\s,]*[\]}}]|\({_ELEMENT}(?:, +{_ELEMENT})+\)"
# Text around a fraction, a pair of them, or degrees: 17.2S, 4.5kg, POINT (1.5 2.5), 17°12'36"S.
_FRACTION = r"[0-9]+[.,][0-9]+"
QUANTITY = (
    rf"[^0-9]{{0,3}}{_FRACTION}[^0-9]{{0,5}}|[^0-9]{{0,3}}[0-9]+ ?°.*"
    rf"|[^0-9]{{0,9}}{_FRACTION}[^0-9.]{{1,5}}{_FRACTION}[^0-9]{{0,5}}"
)
OTHER_MARK = {".": ",", ",": "."}

_LONGEST = 400


def spelling(decimal: str) -> str:
    """The pattern of a number, its thousands perhaps grouped in the Western or Indian way."""
    group = f"(?:[{OTHER_MARK[decimal]}]|{SPACING})"
    grouped = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    fraction = "[.][0-9]*" if decimal == "." else ",[0-9]+"
    digits = f"(?:(?:[0-9]+|{grouped})(?:{fraction})?|[{decimal}][0-9]+)"
    return f"(?:[+-]|{MINUS})?{digits}(?:[eEdD](?:[+-]|{MINUS})?[0-9]+)?"


_NUMBERS = {mark: re.compile(spelling(mark)) for mark in OTHER_MARK}
_NUMBER_LIKE, _MISSING, _DATE, _VECTOR = map(re.compile, (NUMBER_LIKE, MISSING, DATE, VECTOR))


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return len(cell) <= _LONGEST and bool(
        _NUMBERS["."].fullmatch(cell) or _NUMBERS[","].fullmatch(cell)
    )


def for_layout(cell: str) -> str:
    """A printed vector, such as "[0.1, 0.2]", counts as one number while the table is sought."""
    return "0" if cell.startswith(("[", "(", "{")) and _VECTOR.fullmatch(cell) else cell


def is_missing(cell: str) -> bool:
    return not cell or bool(_MISSING.fullmatch(cell))


def is_number_like(cell: str) -> bool:
    if is_number(cell):
        return True
    return len(cell) <= _LONGEST and bool(
        _NUMBER_LIKE.fullmatch(cell) and not _DATE.fullmatch(cell)
    )


def is_mostly_text(number_like: int, filled: int) -> bool:
    """A few numbers among labels leave a column text. Any more, and the labels are bad cells."""
    return 5 * number_like < filled or not number_like


def decimal_mark(cells: Iterable[str], usual: str | None) -> str | None:
    """Return the mark that most cells need, or None if they have none.

    Where every mark could also separate thousands, a point is a decimal point. A comma is
    ambiguous, unless the file's separator says what is `usual`.
    """
    votes = dict.fromkeys(OTHER_MARK, 0)
    unsure: dict[str, str] = {}
    for cell in cells:
        if ("." in cell or "," in cell) and len(cell) <= _LONGEST:
            marks = [mark for mark, number in _NUMBERS.items() if number.fullmatch(cell)]
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks:
                unsure.setdefault("," if "," in cell else ".", cell)
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if "," not in unsure:
        return "." if unsure else None
    if usual:
        return usual
    raise InvalidInput(
        f"the comma in {quoted(unsure[','])} may be a decimal mark or a thousands separator; "
        'set `decimal` to "," or "."',
        "ambiguous_file",
    )
