"""Read a sheet of an Excel workbook."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any
from zipfile import is_zipfile

import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from corefit.errors import InvalidInput
from corefit.formats import numbers
from corefit.formats.cells import series_of
from corefit.formats.dialect import COMMENT
from corefit.formats.ending import FOOTER_HINT, LAST_ROWS
from corefit.formats.frames import FrameCollector
from corefit.formats.layout import advised, find_layout
from corefit.formats.reading import Reading, parsing, pick
from corefit.formats.remarks import as_remarks
from corefit.formats.rows import NoTable, Row
from corefit.formats.sheet_xml import Place, unsaved_formulas
from corefit.formats.table import Table, quoted
from corefit.formats.units import units_in_cells, units_in_text, with_units

_HEAD_ROWS = 200
_COMMENT = re.compile(COMMENT)
_UNSAVED = math.inf  # no sheet can hold it, and it reads as a bad number
_UNSAVED_CAUSE = "the formula has no saved result; open the workbook in a spreadsheet and save it"

_Cells = tuple[int, list[Any]]


def read_workbook(reading: Reading) -> Table:
    """Take the chosen sheet, or the only visible one that has a table of numbers."""
    reading.allow_options("a workbook", "sheet", "header", "skip_rows", "skip_footer", "decimal")
    choice = reading.options.sheet
    with parsing("a workbook", reading), reading.path.open("rb") as file:
        unsaved = unsaved_formulas(reading) if is_zipfile(reading.path) else {}
        book = CalamineWorkbook.from_filelike(file)
        if choice is not None:
            name = book.sheet_names[pick(book.sheet_names, choice, "sheet", "sheets")]
            return _table(reading, _filled_rows(book, name, unsaved.get(name, [])))
        shown = [
            own.name for own in book.sheets_metadata if own.visible == SheetVisibleEnum.Visible
        ]
        sheets = {name: _filled_rows(book, name, unsaved.get(name, [])) for name in shown}
    counts = {name: _rows_of_numbers(_within(reading, rows)) for name, rows in sheets.items()}
    names = [name for name in sheets if counts[name] > 2] or [
        name for name in sheets if counts[name]
    ]
    table = _table(reading, sheets[names[pick(names, None, "sheet", "sheets of numbers")]])
    notes = [row for name in sheets if name not in names for row in sheets[name][:_HEAD_ROWS]]
    return _with_statements(table, notes)


def _filled_rows(book: CalamineWorkbook, name: str, unsaved: list[Place]) -> list[_Cells]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=not unsaved, preserve_errors=True)
    top, left = sheet.start or (0, 0)
    if unsaved:
        rows, columns = zip(*unsaved, strict=True)
        width = max([max(columns) + 1, *map(len, grid[:1])])
        grid += [[]] * (max(rows) + 1 - len(grid))
        grid = [row + [""] * (width - len(row)) for row in grid]
        for row, column in unsaved:
            grid[row][column] = _UNSAVED
        top, grid = 0, [row[min(left, *columns) :] for row in grid]
    return [(number, row) for number, row in enumerate(grid, top + 1) if row.count("") < len(row)]


def _within(reading: Reading, rows: list[_Cells]) -> list[_Cells]:
    first, skipped = reading.options.skip_rows or 0, reading.options.skip_footer or 0
    return [row for row in rows if first < row[0] <= rows[-1][0] - skipped]


def _table(reading: Reading, everything: list[_Cells]) -> Table:
    rows = _within(reading, everything)
    content = [row for row in rows if not _is_comment(row)]
    content = content if _rows_of_numbers(content) else rows
    comments = [_as_text(row) for row in rows[:_HEAD_ROWS] if _is_comment(row)]
    head = [text for text in map(_as_text, content[:_HEAD_ROWS]) if text.filled]
    try:
        layout = find_layout(head, reading.options.header, comments)
    except NoTable as error:
        detail = f"the sheet of {quoted(reading.filename)} holds no table: {error.detail}"
        raise InvalidInput(detail, error.code) from error
    if not reading.is_accepted:
        layout.check_unambiguous()
    header_numbers = {row.number for row in layout.header_rows if not row.has_number}
    headers = [cells for number, cells in content[:_HEAD_ROWS] if number in header_numbers]
    data = [
        row
        for row in content
        if row[0] >= layout.start and not _is_blank(row) and row[1] not in headers
    ]
    tail = list(map(_as_text, data[-LAST_ROWS:]))
    below = layout.below(tail)
    if reading.options.skip_footer is None and layout.is_footer(below, tail):
        data = data[: -len(below)]
    row_numbers = [number for number, _ in data]
    columns = list(zip(*(cells for _, cells in data), strict=True))
    width = len(layout.names)
    for column in columns[width:]:
        for number, cell in zip(row_numbers, column, strict=True):
            if str(cell).strip():
                raise InvalidInput(f"row {number}: {quoted(cell)} is in no column", "ragged_rows")
    collector = FrameCollector(reading, layout.names, layout.numeric)
    filled = ([None if cell == "" else cell for cell in cells] for cells in columns[:width])
    collector.add(
        pl.DataFrame([series_of(own, str(at)) for at, own in enumerate(filled)]), row_numbers
    )
    table = layout.checked(_with_formulas_named(collector.finish()))
    table = advised(table, [row.number for row in below], f"if it is in a footer, {FOOTER_HINT}")
    table = replace(table, blank_rows=_blank_rows(everything, row_numbers, layout.names[0]))
    around = [row for row in everything if not data[0][0] <= row[0] <= data[-1][0]]
    heading = max((row[0] for row in around if row[0] < data[0][0]), default=0)
    return _with_statements(table, around, heading if layout.names[0] is not None else 0)


def _blank_rows(rows: list[_Cells], data: list[int], heading: str | None) -> tuple[int, ...]:
    """Find the empty rows from the header to the last of the `data`, as rows of the table."""
    filled = [number for number, _ in rows]
    above = [number for number in filled if number < data[0]] if heading is not None else []
    blanks = np.setdiff1d(np.arange(max(above, default=data[0]), data[-1]), filled)
    return tuple(np.searchsorted(data, blanks).tolist())


def _with_statements(table: Table, rows: list[_Cells], heading: int = 0) -> Table:
    """Keep the rows around a table, less its `heading`, and any unit that they state."""
    lines = ("\t".join(map(_written, cells)) for number, cells in rows if number != heading)
    table = replace(table, remarks=as_remarks([*table.remarks, *lines]))
    texts = list(map(_as_text, rows))
    stated = units_in_text(" ".join(row.filled) for row in texts)
    return with_units(table, [*stated, *units_in_cells([row.cells for row in texts])])


def _with_formulas_named(table: Table) -> Table:
    def named(fault: str | None) -> str | None:
        return fault and re.sub('"inf" is not a (finite )?number', _UNSAVED_CAUSE, fault)

    fields = (replace(own, fault=named(own.fault), bad=named(own.bad)) for own in table.fields)
    return replace(table, fields=tuple(fields))


def _as_text(row: _Cells) -> Row:
    number, cells = row
    cells = [0 if cell == _UNSAVED else cell for cell in cells]
    return Row(number, [numbers.for_layout(_written(cell)) for cell in cells])


def _written(cell: Any) -> str:
    return repr(cell).removesuffix(".0") if type(cell) is float else str(cell).strip()


def _is_comment(row: _Cells) -> bool:
    return type(row[1][0]) is str and bool(_COMMENT.match(row[1][0]))


def _is_blank(row: _Cells) -> bool:
    return all(type(cell) is str and not cell.strip() for cell in row[1])


def _rows_of_numbers(rows: Sequence[_Cells]) -> int:
    texts = map(_as_text, islice(rows, _HEAD_ROWS))
    return sum(any(map(numbers.is_number, row.cells)) for row in texts)
