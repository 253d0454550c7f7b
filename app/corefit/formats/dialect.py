"""Decide how a text table separates its cells, by which reading gives a table of numbers."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from corefit.errors import InvalidInput
from corefit.formats import numbers
from corefit.formats.layout import Layout, find_layout
from corefit.formats.names import split_heading, unit_named
from corefit.formats.rows import Row, usual_width
from corefit.formats.table import quoted
from corefit.formats.text import LONGEST_CELL
from corefit.formats.units import units_in_cells, units_in_text
from corefit.schemas.base import FileOptions

SPACES = " "  # any run of spaces and tabs
NO_DELIMITER = "\x1f"  # a single column
# A spreadsheet's #N/A, #DIV/0! or ##### at the start of a row is a bad cell, not a comment.
_TOO_WIDE = r'#{3,}"?(?:[,;\t|]"?[-+]?[0-9#]| +[-+]?[0-9])'
COMMENT = rf"[ \t]*(?:\"?#(?![A-Z/0]{{3,5}}[!?]|N/A|{_TOO_WIDE})|//|%[ %]|```)[^\n]*"

_COMMENT = re.compile(COMMENT)
_DELIMITERS = ("\t", ";", "|", ",")
_HEAD_LINES, _TRIAL_LINES, _TRIAL_CHARACTERS = 1000, 40, 20_000
_OPEN_CELL = re.compile(rb'(?:^|[,;\t|])"(?:[^"]|"")*+$')
_CELL_END = re.compile(rb'(?:[^"]|"")*+"(?:[,;\t|\r][^\n]*)?\n')
_DIGIT = re.compile("[0-9]")


@dataclass(frozen=True)
class Dialect:
    """`cell_count` is how many cells a line has, which a trailing separator makes one more."""

    delimiter: str
    layout: Layout
    cell_count: int
    has_comments: bool
    sample: list[str]  # cells of numeric columns
    units: list[str]  # stated above the table
    remarks: list[str]  # the lines there
    header_lines: list[bytes]  # which recur in files that were concatenated


def find_dialect(block: bytes, options: FileOptions) -> Dialect:
    """Read the first block of a file, down to a few dozen rows of its table."""
    lines = _head(block, options.skip_rows or 0)
    remarks = [(number, line) for number, line in lines if _COMMENT.match(line)]
    content = [(number, line) for number, line in lines if not _COMMENT.match(line)]
    has_comments = any(_DIGIT.search(line) for _, line in content)  # or labels such as #1, #2
    if not has_comments:
        content, remarks = lines, []
    delimiter = options.delimiter or _delimiter(content)
    if delimiter == "," and not options.delimiter and _is_one_column(content, options):
        delimiter = NO_DELIMITER
    rows = _rows(content, delimiter)
    comments = list(_comment_rows(remarks, delimiter))
    if delimiter == SPACES:
        width = usual_width(rows)
        by_number = dict(content)
        rows = [_as_heading(row, by_number[row.number], width) for row in rows]
        comments = [_as_heading(row, "", width) for row in comments]
    rows = _with_row_names(rows)
    layout = find_layout(rows, options.header, comments, delimiter in (SPACES, NO_DELIMITER))
    data = [row for row in rows if row.number >= layout.start]
    sample = [row.cells[at] for row in data for at in layout.numeric if at < len(row.cells)]
    cell_count = max(usual_width(data), len(layout.names))
    above = block.split(b"\n", layout.start - 1)[:-1][-_HEAD_LINES:]
    texts = [line.decode(errors="replace").strip() for line in above]
    cells = [split_line(text[:1000], delimiter) for text in texts]
    units = [*units_in_text(texts), *units_in_cells(cells)]
    return Dialect(
        delimiter,
        layout,
        cell_count,
        has_comments,
        sample,
        units,
        texts[: -1 if layout.names[0] is not None else None],
        _get_header_lines(block, layout, sample),
    )


def _get_header_lines(block: bytes, layout: Layout, sample: list[str]) -> list[bytes]:
    """Omit a header such as "0,1,2" above integers, since an equal line may be a point."""
    lines = block.split(b"\n", layout.start - 1)
    has_integers = any(map(str.isdecimal, sample))
    return [
        lines[row.number - 1].removeprefix(codecs.BOM_UTF8).rstrip()
        for row in layout.header_rows
        if not (has_integers and all(map(numbers.is_number, row.filled)))
    ]


def split_line(line: str, delimiter: str) -> list[str]:
    """Split one line on its own, forgiving stray quotes."""
    if delimiter == SPACES:
        line = line.replace("\t", " ").strip(" ")
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        cells = line.split(delimiter)
    return [numbers.for_layout(cell.strip()) for cell in cells]


def _head(block: bytes, skipped: int) -> list[tuple[int, str]]:
    """Number the lines, and stop once enough of them are rich in digits."""
    lines: list[tuple[int, str]] = []
    start = number = rich = characters = 0
    while start < len(block) and len(lines) < _HEAD_LINES:
        end = block.index(b"\n", start)
        number += 1
        if number > skipped:
            end = _record_end(block, start, end)
            line = block[start:end].decode(errors="replace").replace("\r", "")
            if line.strip(" \t,;|\x1a"):
                lines.append((number, line.replace("\n", " ")))
            number += line.count("\n")
            digits = sum(map(line.count, "0123456789"))
            if digits > sum(map(str.isalpha, line[:1000])) and not _COMMENT.match(line):
                rich, characters = rich + 1, characters + len(line)
            if rich >= len(lines) - rich + _TRIAL_LINES or (
                rich > 5 and characters > _TRIAL_CHARACTERS
            ):
                break
        start = end + 1
    return lines


def _record_end(block: bytes, start: int, end: int) -> int:
    """Carry a line on to the end of its quoted cells that have line breaks in them."""
    while block.count(b'"', start, end) % 2 and block[start : start + 1] != b"#":
        is_open = _OPEN_CELL.search(block[max(start, end - LONGEST_CELL) : end])
        if not is_open or not (closing := _CELL_END.match(block, end, end + LONGEST_CELL)):
            break
        end = closing.end() - 1
    return end


def _rows(lines: Iterable[tuple[int, str]], delimiter: str) -> list[Row]:
    rows = (Row(number, split_line(line, delimiter)) for number, line in lines)
    return [row for row in rows if any(row.cells)]


def _delimiter(lines: list[tuple[int, str]]) -> str:
    """Take the separator under which the most digits are in numbers."""
    trial = lines[-_TRIAL_LINES:]
    text = "\n".join(line for _, line in trial[len(trial) // 3 :])
    readings = {mark: _rows(trial, mark) for mark in _DELIMITERS if mark in text}
    scores = {mark: _score(rows) for mark, rows in readings.items() if usual_width(rows) > 1}
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None:
        return SPACES
    # Labels may hold spaces. Only numbers or quotes on both sides of one show that it separates.
    cells = [cell for row in readings[best] for cell in row.cells if not numbers.is_number(cell)]
    joined = '" "' in text or any(sum(map(numbers.is_number, cell.split())) > 1 for cell in cells)
    if joined and _score(_rows(trial, SPACES)) > scores[best]:
        return SPACES
    if best == "\t" and len({len(row.cells) for row in readings[best] if row.cells[-1]}) > 1:
        spaced = _rows(trial, SPACES)  # several tabs in a row, to align the columns
        if len({len(row.cells) for row in spaced}) == 1:
            return SPACES
    return best


def _score(rows: list[Row]) -> int:
    width = usual_width(rows)
    cells = (cell for row in rows if len(row.cells) == width for cell in row.cells)
    return sum(len(_DIGIT.findall(cell)) for cell in cells if numbers.is_number(cell))


def _is_one_column(lines: list[tuple[int, str]], options: FileOptions) -> bool:
    """Tell a column of decimal commas from two columns of whole numbers."""
    texts = [line.strip() for _, line in lines]
    first = next((at for at, text in enumerate(texts) if re.match(r"[+-]?[0-9]+,", text)), 0)
    data = texts[first:]
    if options.decimal == "." or not all(
        re.fullmatch(r"[+-]?[0-9]+(,[0-9]+)?([eE][+-]?[0-9]+)?", text) for text in data
    ):
        return False
    heading = texts[first - 1] if first else ""
    if options.decimal == "," or any(re.search(r"^-0,|,0[0-9]", text) for text in data):
        return "," not in heading
    if re.fullmatch(r"[^ ,0-9][^ ,]*", split_heading(heading)[0]):
        raise InvalidInput(
            f"{quoted(data[0])} under {quoted(heading)} may be one number or two; "
            'set `decimal` to "," for one, or `delimiter` to "," for two',
            "ambiguous_file",
        )
    return False


def _comment_rows(remarks: list[tuple[int, str]], delimiter: str) -> Iterator[Row]:
    """Offer each comment with its mark as a cell, as in "#,x,y", and then without it."""
    for number, line in remarks:
        marked = split_line(line, delimiter)
        if marked[:1] == ["#"]:
            yield Row(number, marked)
        yield Row(number, split_line(line.lstrip("#/% \t"), delimiter))


def _as_heading(row: Row, line: str, width: int) -> Row:
    """Mend a header that spaces have cut up, as in "X [mm]  Y [mm]"."""
    if len(row.cells) == width or any(map(numbers.is_number, row.cells)):
        return row
    cells: list[str] = []
    for cell in row.cells:
        if cells and (cell.startswith(("[", "(")) or unit_named(cell)):
            cells[-1] += f" {cell}"
        else:
            cells.append(cell)
    for reading in (cells, re.split(r"\s\s+|\t", line.strip())):
        if len(reading) == width:
            return replace(row, cells=reading)
    return row


def _with_row_names(rows: list[Row]) -> list[Row]:
    """Complete a header that has no cell over the row numbers, as R writes it."""
    if len(rows) < 3 or len(rows[0].cells) != len(rows[1].cells) - 1:
        return rows
    starts = [row.cells[0] for row in rows[1:]]
    counts = any(starts == [str(first + at) for at in range(len(starts))] for first in (0, 1))
    if counts and len(rows[0].cells) > 1 and not any(map(numbers.is_number, rows[0].cells)):
        return [replace(rows[0], cells=["", *rows[0].cells]), *rows[1:]]
    return rows
