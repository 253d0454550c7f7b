"""Choose the header among the rows of text above a table, and combine it with a row of units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from corefit.formats import numbers
from corefit.formats.names import AXES, is_identifier, split_heading, unit_named
from corefit.formats.rows import Row

# An export writes an apostrophe before text that a spreadsheet would run as a formula.
_FORMULA_ESCAPE = re.compile(r"""(^|[;\t ])'(?=[ "]*[=+\-@])""")
_UNIT_SEPARATOR = re.compile(r"[_/^²³]|(?<=°)")


@dataclass(frozen=True)
class Header:
    """`rows` are the row of names and any rows under it that describe the columns.

    `ambiguity` is an error message, if another row could be the header just as well.
    """

    names: list[str]
    rows: Sequence[Row] = ()
    ambiguity: str | None = None


@dataclass(frozen=True)
class HeaderFinder:
    """For a table of `width` columns, of which those at the indices `numeric` hold numbers.

    In text that `is_space_separated`, any title has many cells.
    """

    numeric: list[int]
    width: int
    is_space_separated: bool

    def find_header(self, above: Sequence[Row]) -> Header | None:
        """Take the last row that can name the columns, unless another names more of the axes."""
        candidates = [index for index, row in enumerate(above) if self._can_name_columns(row)]
        with_names = [index for index in candidates if not self._is_unit_row(above, index)]
        if not candidates:
            return None
        index = max(with_names or candidates, key=lambda index: (count_axes(above[index]), index))
        if index + 1 < len(above) and self._is_unit_row(above, index + 1):
            rows = above[index : index + 2]
        else:
            rows = above[index : index + 1]
        is_ambiguous = index - 1 in with_names and self._may_be_second_header_row(above, index)
        ambiguity = None
        if is_ambiguous:
            upper = above[index - 1].number
            ambiguity = (
                f"row {upper} or row {above[index].number} may be the header; if the first is a "
                f"title, set `skip_rows` to {upper}; if the second holds units or descriptions, "
                "set `header` to true"
            )
        return Header(self._build_names(rows), rows, ambiguity)

    def take_first_row(self, rows: Sequence[Row]) -> Header:
        """Take the first row of full width, with the rows of text directly under it."""
        index = next((index for index, row in enumerate(rows) if row.width >= self.width), 0)
        taken = [rows[index], *takewhile(self._can_name_columns, rows[index + 1 :])]
        return Header(self._build_names(taken), taken)

    def find_commented_header(self, comments: Sequence[Row], first_data_row: Row) -> Header | None:
        """Take a header such as NumPy's "# x y z", but no remark that happens to fit."""
        earlier = [row for row in comments if row.number < first_data_row.number]
        for row in reversed(earlier):
            if row.width == self.width and self._can_name_columns(row):
                harmless = not any(
                    is_identifier(cell, index) for index, cell in enumerate(row.cells)
                )
                one_word = all(" " not in split_heading(cell)[0] for cell in row.cells)
                if count_axes(row) > 1 or (row is earlier[-1] and harmless and one_word):
                    return Header(row.cells)
        return None

    def _can_name_columns(self, row: Row) -> bool:
        is_short = len(row.cells) < self.width or len(row.filled) < 2
        if row.width != self.width and (self.is_space_separated or is_short):
            return False
        cells = [row.cells[index] for index in self.numeric]
        if any(numbers.is_number_like(cell) and not _FORMULA_ESCAPE.match(cell) for cell in cells):
            return False
        return not all(map(numbers.is_missing, cells)) and 2 * sum(map(bool, cells)) >= len(cells)

    def _is_unit_row(self, rows: Sequence[Row], index: int) -> bool:
        """Every cell is a unit, or under a row of names, most cells start with one."""
        row = rows[index]
        if all(map(_is_unit, row.filled)):
            return set(row.filled) != {"-"}
        if not index or not all(map(self._can_name_columns, rows[index - 1 : index + 1])):
            return False
        cells = [row.cells[column] for column in self.numeric if row.cells[column]]
        unit_count = sum(_is_unit(cell) or _starts_with_unit(cell) for cell in cells)
        return 2 * unit_count > len(cells)

    def _may_be_second_header_row(self, rows: Sequence[Row], index: int) -> bool:
        """Whether nothing shows that the row above `rows[index]` is a title or a setting."""
        upper = rows[index - 1]
        lower = rows[index]
        if self.width < 2 or upper.number + 1 != lower.number or upper.width != self.width:
            return False
        if count_axes(lower) > 1 or any(split_heading(cell)[1] for cell in lower.cells):
            return False
        # Settings are pairs of a key and a value, so a list of them has the width of two columns.
        is_setting = upper.filled[0].endswith((":", "=")) or (
            self.width == 2 and index > 1 and rows[index - 2].number + 1 == upper.number
        )
        return not is_setting and len(set(upper.filled)) >= len(lower.filled)

    def _build_names(self, rows: Sequence[Row]) -> list[str]:
        names = [_FORMULA_ESCAPE.sub(r"\1", cell) for cell in rows[0].cells]
        for row in rows[1:]:
            units = [cell.strip("[]()") if _is_unit(cell) else "" for cell in row.cells]
            if self.is_space_separated:
                units = [""] * (self.width - len(units)) + units
            pairs = zip(names, units + [""] * len(names), strict=False)
            names = [f"{name} [{unit}]" if unit else name for name, unit in pairs]
        return names


def count_axes(row: Row) -> int:
    return len({split_heading(cell)[0] for cell in row.cells[:50]} & set(AXES))


def _is_unit(cell: str) -> bool:
    return cell == "-" or cell[:1] + cell[-1:] in ("[]", "()") or bool(unit_named(cell))


def _starts_with_unit(cell: str) -> bool:
    """As do "degrees_north", "m/s" and "°C"."""
    return bool(unit_named(_UNIT_SEPARATOR.split(cell)[0]))
