"""The unit of length that a file states outside its headings."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from corefit.formats.names import unit_named
from corefit.formats.table import Note, Table

METRES = {
    **{"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9},
    **{"in": 0.0254, "uin": 2.54e-8, "mil": 2.54e-5, "ft": 0.3048},
}

_UNIT = (
    r"(?:(?:length|linear|coord\w*)[ _]?)?(?:units?|uom)|"
    r"\w*einheit(?:en)?|unit[éeà]s?|unidad(?:es)?"
)
_QUANTITY = r"dimensions?|values|coordinates|lengths|measurements|measured|points|data|maße|werte"
_FILLER = r"of|is|are|used|length|linear|measure\w*|decimal|us|survey|international|system"
_WORD = r'([^\W\d_]+|")'
_STATEMENTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\b(?:{_UNIT})\b(?:\W+(?:{_FILLER}))*[^\w\"]*(?:in )?{_WORD}",
        rf"\b(?:{_QUANTITY}|xyz|z)(?: are)?(?: given)? (?:in|en) {_WORD}",
        rf"\buses {_WORD} as units",
        rf"\b(?:{_QUANTITY}|xyz|report|export|scan) *[\[(](?:in )?{_WORD}[\])]",
        r"[\[(](in|inch|inches|ft|feet)[\])]\D*$",  # in a title; "(µm)" is often a result's
        r"^\W*([^\W\d_]{2,})\W*$",  # alone on its line
    )
]
_UNIT_HEADING = re.compile(_UNIT, re.IGNORECASE)
# "Probe units: mm" says nothing of the coordinates.
_SOMETHING_ELSE = re.compile(r"(?i)\b(?:probe|stylus|tip|tol\w*|dev\w*|form|rough\w*|filter)\W*$")
_SYSTEMS = {"imperial": "in", "english": "in", "ips": "in", "mmgs": "mm", "metric": "mm or m or um"}


def length_unit(word: str) -> str | None:
    unit = unit_named(word)
    return unit if unit in METRES else _SYSTEMS.get(word.strip().lower())


def unit_of(metres: float) -> str:
    """Name the unit of that length. The US survey foot counts as a foot."""
    named = (unit for unit, own in METRES.items() if math.isclose(own, metres, rel_tol=1e-5))
    return next(named, f"units of {metres:g} m")


def names_a_unit(heading: str | None) -> bool:
    return bool(heading and _UNIT_HEADING.fullmatch(heading.strip(" :.").rpartition(".")[2]))


def units_in_text(lines: Iterable[str]) -> Iterator[str]:
    """Find statements such as "Units: inch" and "all dimensions in mm"."""
    for line in lines:
        text = " ".join(re.sub(r'"([^"]+)"', r"\1", line[:1000]).split())
        for found in (own for pattern in _STATEMENTS for own in pattern.finditer(text)):
            unit = length_unit(found[1])
            if unit and not _SOMETHING_ELSE.search(text[: found.start()]):
                yield unit


def units_in_cells(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Find settings that are laid out as a small table, with "inch" under "Units"."""
    for upper, lower in pairwise(rows):
        for heading, cell in zip(upper, lower, strict=False):
            if names_a_unit(heading) and (unit := length_unit(cell)):
                yield unit


def with_units(table: Table, stated: Iterable[str]) -> Table:
    """Record what the file states. If it contradicts itself, any of them may hold, with a doubt."""
    units = sorted({*stated, *filter(None, [table.unit])})
    if len(exact := [unit for unit in units if " or " not in unit]) < 2:
        return replace(table, unit=next(iter(exact or units), None))
    note = Note("mixed_units", f"the input states several units: {' and '.join(exact)}", True)
    return replace(table, unit=" or ".join(exact), notes=(*table.notes, note))


def may_agree(first: str | None, second: str | None) -> bool:
    """Whether two stated units can be the same one."""
    return not (first and second) or bool(set(first.split(" or ")) & set(second.split(" or ")))
