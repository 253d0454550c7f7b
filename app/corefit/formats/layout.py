"""Find the table among the first rows of a text file or a sheet: its header, and its start."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from corefit.errors import InvalidInput
from corefit.formats import numbers
from corefit.formats.headers import Header, HeaderFinder, count_axes
from corefit.formats.names import split_heading
from corefit.formats.numeric_header import may_be_numeric_header
from corefit.formats.rows import NoTable, Row, check_is_table, usual_width
from corefit.formats.table import Table, quoted

_RULER = re.compile(r"[+|: ]*[-=_*~]{3}[-=_*~+|: ]*")
_CLOSING = re.compile(r"(?i)\W*(?:end|ende|eof|fin|endfil)(?![a-z0-9])|[+|: ]*[-=_*~]{3}")
_HINT = "set `skip_rows` to the number of lines above the table"


@dataclass(frozen=True)
class Layout:
    """The data starts at row `start`. `stated` is a row above it that gives the point count.

    `ambiguity` is an error message, if the header could also be another row.
    """

    names: Sequence[str | None]
    numeric: list[int]
    start: int
    stated: Row | None = None
    header_rows: Sequence[Row] = ()
    ambiguity: str | None = None

    def check_unambiguous(self) -> None:
        if self.ambiguity:
            raise InvalidInput(self.ambiguity, "ambiguous_file")

    def checked(self, table: Table, more_stated: int = 0) -> Table:
        """Catch a file that was cut short. `more_stated` adds the counts of later scans.

        A bad cell in the very first row may mean that the row is no data, so say how to settle it.
        """
        n = len(table.values)
        if self.stated and (stated := int(self.stated.cells[0]) + more_stated) != n:
            raise InvalidInput(
                f"row {self.stated.number} holds only {stated}, which is not the "
                f"count of the {n} rows below it; if no row is missing, {_HINT}",
                "ragged_rows",
            )
        if self.names[0] is not None:
            return table
        hint = f"if that row is a header, set `header` to true, and if a title, {_HINT}"
        return advised(table, [self.start], hint)

    def below(self, tail: Sequence[Row], by_spaces: bool = False) -> list[Row]:
        """Return those of the last rows that follow the last one that could be a point."""
        for at in reversed(range(len(tail))):
            if tail[at].number <= self.start or self._may_be_a_point(tail[at], by_spaces):
                return list(tail[at + 1 :])
        return []

    def _may_be_a_point(self, row: Row, by_spaces: bool) -> bool:
        found = [
            numbers.is_number_like(row.cells[at]) for at in self.numeric if at < len(row.cells)
        ]
        if numbers.is_number_like(row.cells[0]) or 2 * sum(found) > len(self.numeric):
            return not row.filled[0].endswith((":", "="))
        return not by_spaces and all(map(numbers.is_missing, row.cells)) and row.width > 1

    def is_footer(self, below: Sequence[Row], tail: Sequence[Row]) -> bool:
        """Text is a footer after an empty line or a ruler, or if it says that the table ends."""
        if not below or any(map(self._may_be_damaged, below)):
            return False
        is_apart = below[0].number > tail[-len(below) - 1].number + 1
        return is_apart or bool(_CLOSING.match(" ".join(below[0].filled)))

    def _may_be_damaged(self, row: Row) -> bool:
        """It has a number in a column of numbers, and a point's width or a label such as P17."""
        cells = [row.cells[at] for at in self.numeric if at < len(row.cells)]
        if not any(map(numbers.is_number, cells)) or row.filled[0].endswith((":", "=")):
            return False
        return len(row.cells) == len(self.names) or row.cells[0][-1:].isdigit()


def advised(table: Table, rows: Sequence[int], advice: str) -> Table:
    """Add advice to the faults that lie in these rows."""
    places = tuple(f"row {row}," for row in rows)

    def extended(fault: str | None) -> str | None:
        return f"{fault}; {advice}" if fault and fault.startswith(places) else fault

    fields = (
        replace(own, fault=extended(own.fault), bad=extended(own.bad)) for own in table.fields
    )
    return replace(table, fields=tuple(fields))


def find_layout(
    rows: Sequence[Row], header: bool | None, comments: Sequence[Row] = (), by_spaces: bool = False
) -> Layout:
    """Skip titles, but take anything that may be a damaged row as data, to be reported later.

    A header may also be among the `comments`. In text split `by_spaces`, any title has many cells.
    """
    cell_count = usual_width(rows)
    check_is_table(rows, cell_count)
    body = [row for row in rows if len(row.cells) == cell_count and row.has_number]
    body = body[len(body) // 3 :]
    width = max(row.width for row in body)
    numeric = _numeric(body, width)
    finder = HeaderFinder(numeric, width, by_spaces)
    if header:
        return _build_layout(finder.take_first_row(rows), rows, width)
    first = _first_data_row(rows, numeric, width)
    above = [row for row in rows[:first] if not _RULER.fullmatch(" ".join(row.cells))]
    if header is None and (found := finder.find_header(above)):
        return _build_layout(found, [*above, *rows[first:]], width)
    if header is None and first < 2 and _is_numbered_header(rows, width):
        return _build_layout(Header(rows[0].cells, rows[:1]), rows, width)
    damaged = [
        at for at, row in enumerate(above) if _looks_like_data(row, numeric, width, by_spaces)
    ]
    data = [*above[damaged[0] if damaged else len(above) :], *rows[first:]]
    titles = above[: damaged[0]] if damaged else above
    if header is None and titles and not by_spaces:
        _check_not_a_header(titles[-1], data[0], width)
    found = None if header is False else finder.find_commented_header(comments, data[0])
    layout = _build_layout(found, data, width)
    if header is None and found is None:
        layout = replace(layout, ambiguity=_describe_numeric_header(data, numeric, width))
    return replace(layout, stated=titles[-1] if titles and _is_count(titles[-1]) else None)


def _build_layout(header: Header | None, rows: Sequence[Row], width: int) -> Layout:
    """The data consists of those `rows` that follow the header."""
    header_end = header.rows[-1].number if header and header.rows else 0
    data = [row for row in rows if row.number > header_end]
    if not data:
        raise NoTable("it has a header, but no rows of numbers")
    if header is not None:
        width = max(width, Row(0, header.names).width)
    if not (numeric := _numeric(data, width)):
        raise NoTable(f"from row {data[0].number} on, every column holds mostly text")
    if header is None:
        return Layout([None] * width, numeric, data[0].number)
    names = [*(name[:200] for name in header.names), *[""] * width][:width]
    return Layout(names, numeric, data[0].number, None, header.rows, header.ambiguity)


def _describe_numeric_header(data: Sequence[Row], numeric: list[int], width: int) -> str | None:
    cells = [[row.cells[index] for index in numeric] for row in data if len(row.cells) >= width]
    if len(data[0].cells) < width or not may_be_numeric_header(cells):
        return None
    return (
        f"row {data[0].number}, {quoted(', '.join(data[0].filled))}, may be a point, or a header "
        "of numbers such as years; set `header` to true or false"
    )


def _numeric(rows: Sequence[Row], width: int) -> list[int]:
    found = []
    for at in range(width):
        cells = [row.cells[at] for row in rows if at < len(row.cells)]
        filled = [cell for cell in cells if not numbers.is_missing(cell)]
        if not numbers.is_mostly_text(sum(map(numbers.is_number_like, filled)), len(filled)):
            found.append(at)
    return found


def _first_data_row(rows: Sequence[Row], numeric: list[int], width: int) -> int:
    """Find the first row with the most numbers in the table's columns."""
    scores = [
        sum(at < len(row.cells) and numbers.is_number(row.cells[at]) for at in numeric)
        for row in rows
    ]
    first = scores.index(max(scores))
    # A heading that names the axes overrules such rows above it as "Centre,1.5,2.5".
    for at in range(first + 1, len(rows) - 1):
        is_heading = not scores[at] and count_axes(rows[at]) > 1
        if is_heading and not any(count_axes(row) > 1 for row in rows[:at]):
            labelled = all(not numbers.is_number(row.cells[0]) for row in rows[:at])
            if labelled and 3 * at < len(rows):
                return at + 1 + scores[at + 1 :].index(max(scores[at + 1 :]))
    return 1 if first == 0 and width == 1 and _counts_the_rest(rows) else first


def _counts_the_rest(rows: Sequence[Row]) -> bool:
    """In a single column, a count is a lone whole number above fractions."""
    rest = [row.cells[0] for row in rows[1:]]
    fractions = all(("." in cell or "," in cell) for cell in rest)
    return _is_count(rows[0]) and fractions and int(rows[0].cells[0]) >= len(rest) > 2


def _is_numbered_header(rows: Sequence[Row], width: int) -> bool:
    """Whether the first row is the 0, 1, 2, … that pandas writes over unnamed columns."""
    top = rows[0]
    if len(rows) < 2 or width < 2 or top.filled != [str(at) for at in range(len(top.filled))]:
        return False
    if top.width != width or len(top.filled) < width:
        return top.width == width == len(top.filled) + 1 and not top.cells[0] and width > 2
    whole = any(cell.lstrip("+-").isdigit() for row in rows[1:] for cell in row.cells)
    if whole == (width > 2):
        raise InvalidInput(
            f"row {top.number} may be a point, or number the columns; set `header` to say which",
            "ambiguous_file",
        )
    return not whole


def _check_not_a_header(title: Row, first: Row, width: int) -> None:
    """A header of another width means that the cells were split wrongly."""
    words = title.filled
    is_prose = any(" " in split_heading(cell)[0] for cell in words) and width != 2 * len(words)
    if len(words) > 1 and not is_prose and not any(map(numbers.is_number_like, words)):
        raise InvalidInput(
            f"row {first.number} has {width} cells, but the header in row {title.number} has "
            f"{title.width}; if that row is a title, {_HINT}",
            "ragged_rows",
        )


def _looks_like_data(row: Row, numeric: list[int], width: int, by_spaces: bool) -> bool:
    def count(cells: list[str]) -> int:
        return sum(numbers.is_number_like(cell) or numbers.is_missing(cell) for cell in cells)

    if _is_count(row) or row.filled[0].endswith((":", "=")):
        return False
    if 2 * count(row.filled) > len(row.filled):
        return True
    if len(row.cells) < width or row.width > width:
        return False
    found = count([row.cells[at] for at in numeric if row.cells[at]])
    return 2 * found >= len(numeric) if by_spaces else found > 0


def _is_count(row: Row) -> bool:
    return row.width == 1 and bool(re.fullmatch("[0-9]{1,15}", row.cells[0]))
