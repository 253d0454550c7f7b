"""The end of a table: a footer, rows that sum up the others, and a last number cut short."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from corefit.errors import InvalidInput
from corefit.formats import numbers
from corefit.formats.table import Note, Table, quoted

LAST_ROWS = 200
FOOTER_HINT = "set `skip_footer` to the number of lines below the table"

_TOTAL = r"(?:grand |sub)?totals?|sum|summe|gesamt"
_STATISTIC = (
    r"min|max|minimum|maximum|mean|average|avg|median|mittel(?:wert)?|moyenne|range|spannweite|"
    r"count|sigma|variance|std|sd|st(?:an)?d?(?:ard)?[. _]*(?:dev(?:iation)?|abw(?:eichung)?)|cpk?|"
    r"cent(?:er|re|roid)|mittelpunkt|diameter|durchmesser|radius|roundness|flatness|cylindricity"
)
SUMMARY_LABEL = rf"(?i)^\s*(?:{_TOTAL}|{_STATISTIC})\.?(?: values?)?\s*[:=]?\s*$"
_MOST_SUMMARY_ROWS = 12


def check_no_summary(table: Table, labels: Sequence[str | None], rows: Sequence[int]) -> None:
    """`labels` has, for each of the table's last `rows`, its cell that names a statistic.

    A label that recurs is a category, and a lone "Max" is a name unless its row is the maximum.
    """
    found = [(at, label.strip()) for at, label in enumerate(labels) if label]
    if not found or len(table.values) == len(labels) - found[0][0]:  # no point comes before
        return
    words = [label.lower().strip(".:= ") for _, label in found]
    from_end = found[0][0] - len(labels)
    if labels[-1] and re.fullmatch(_TOTAL, words[-1]) and words.count(words[-1]) > 1:
        found = found[-1:]  # after subtotals
    elif len(set(words)) < len(words) or from_end < -_MOST_SUMMARY_ROWS:
        return
    if words == ["max"] and np.mean(table.values[from_end] == table.high) <= 0.5:
        return
    places = " and ".join(f"row {rows[at]} is labelled {quoted(label)}" for at, label in found[:3])
    raise InvalidInput(
        f"{places}, so the last rows seem to be no points; remove them or {FOOTER_HINT}, "
        "or to 0 if they are points",
        "ambiguous_file",
    )


def checked_for_a_cut(table: Table, cells: Sequence[str], slot: int | None) -> Table:
    """`cells` end the last rows of a file that has no final line end. `slot` is their column."""
    *others, last = [cell for cell in cells if numbers.is_number(cell)] or [""]
    if slot is None or len(others) < 2 or last != cells[-1]:
        return table
    has_fractions = all("." in cell or "," in cell for cell in others)

    def digits(cell: str) -> int:
        return len(re.sub("^[^.,]*" if has_fractions else "^[+-]", "", cell))

    if digits(last) >= min(map(digits, others)):
        return table
    detail = (
        f"the file ends in {quoted(last)} with no line end, and every other row has more digits "
        "there, so it may have been cut short; if it is whole, end its last line"
    )
    return replace(table, notes=(*table.notes, Note("cut_short", detail, True, slot)))
