"""Read a text table in blocks: straight into numbers where a block is clean, else cell by cell."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, pairwise, takewhile
from typing import Any, NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from corefit.errors import InvalidInput
from corefit.formats import numbers
from corefit.formats.dialect import COMMENT, SPACES, Dialect, find_dialect
from corefit.formats.ending import FOOTER_HINT, LAST_ROWS, checked_for_a_cut
from corefit.formats.footers import Blocks, End
from corefit.formats.frames import FrameCollector
from corefit.formats.labels import is_among
from corefit.formats.layout import advised
from corefit.formats.matrix_market import check_not_coordinate_list
from corefit.formats.reading import Reading
from corefit.formats.remarks import as_remarks
from corefit.formats.rows import NoTable, Row
from corefit.formats.table import NoRows, Table, column_label, quoted
from corefit.formats.text import text_blocks
from corefit.formats.units import units_in_text, with_units

_COMMENTS = re.compile(f"\n{COMMENT}".encode())
_LINE_FEED, _SPACE = ord("\n"), ord(" ")
_JOINT = "\x1e\uffff"  # polars is quicker to split a string than to take a list
# polars would try to decompress a block that starts like zlib, gzip or zstd.
_LOOKS_PACKED = (b"x\x01", b"x^", b"x\x9c", b"x\xda", b"\x1f\x8b", b"(\xb5/\xfd")
_USUAL_DECIMAL = {";": ","}
_OPTIONS = ("delimiter", "decimal", "header", "skip_rows", "skip_footer", "encoding")
_SCAN_SUFFIXES = ("pts", "xyz", "xyzi", "xyzn", "xyzrgb")
_COUNT = re.compile(rb"\n[ \t]*([0-9]{1,15})[ \t\r]*(?=\n)")
_IF_FOOTER = f"if that row is part of a footer, {FOOTER_HINT}"


def read_delimited(reading: Reading) -> Table:
    options = reading.options
    reading.allow_options("a text table", *_OPTIONS)
    blocks = Blocks(text_blocks(reading.path, options.encoding), options.skip_footer)
    dialect = _dialect(blocks.head, reading)
    if not reading.is_accepted:
        dialect.layout.check_unambiguous()
    dialect = _with_labels(dialect, reading)
    layout, usual = dialect.layout, _USUAL_DECIMAL.get(dialect.delimiter)
    collector = FrameCollector(reading, layout.names, layout.numeric, usual)
    if collector.decimal is None:
        with suppress(InvalidInput):  # the whole block may settle what its first rows cannot
            sure = [cell for cell in dialect.sample if not re.fullmatch(numbers.EITHER_WAY, cell)]
            collector.decimal = numbers.decimal_mark(sure, usual)
    first, more_stated, end = layout.start, 0, End()
    done, blank_rows = 0, [0] * _blanks_under_header(blocks.head, dialect)
    has_numeric_header = any(row.has_number for row in layout.header_rows)
    for text, is_last in blocks.from_row(first):
        if reading.suffix == "pts" and layout.stated and len(layout.names) > 1:
            more_stated += sum(map(int, _COUNT.findall(b"\n" + text)))  # each scan has its own
            text = _COUNT.sub(b"\n", b"\n" + text)[1:]
        count = int(np.count_nonzero(np.frombuffer(text, np.uint8) == _LINE_FEED))
        if is_last:
            end = End.of(text, first + count, dialect, options.skip_footer is None)
            text, count = text[: len(text) - end.footer_bytes], count - end.footer_lines
        block = _tidied(text, dialect)
        parsed = _numbers(block, count, dialect, collector.decimal)
        # A repeated header of text always fails that parse, so a clean block is not searched.
        if (parsed is None or has_numeric_header) and (
            cleared := _clear_repeated_headers(text, dialect)
        ):
            block = _tidied(cleared, dialect)
            parsed = _numbers(block, count, dialect, collector.decimal)
        frame, rows = parsed or _cells(block, first, dialect, end.doubtful)
        if collector.decimal is None and frame.dtypes[layout.numeric[0]] != pl.String:
            collector.decimal = "." if b"." in block else None
        collector.add(frame, rows + first)
        if len(rows) < count:
            blank_rows += (done + np.searchsorted(rows, _blank_lines(block, dialect))).tolist()
        first, done = first + count, done + len(rows)
    table = advised(layout.checked(collector.finish(), more_stated), end.doubtful, _IF_FOOTER)
    if dialect.delimiter == SPACES and options.header is None and not reading.is_accepted:
        check_not_coordinate_list(table, reading.suffix)
    inside = tuple(row for row in blank_rows if row < done)
    table = replace(table, blank_rows=inside, blank_rows_after=len(blank_rows) - len(inside))
    table = replace(table, remarks=as_remarks([*dialect.remarks, *end.remarks]))
    if blocks.lacks_line_end and not end.footer_lines:
        table = checked_for_a_cut(table, end.last_cells, table.fields[-1].slot)
    table = with_units(table, [*dialect.units, *units_in_text([*end.remarks, *blocks.skipped])])
    return _with_attributes(table) if reading.suffix in _SCAN_SUFFIXES else table


def _dialect(head: bytes, reading: Reading) -> Dialect:
    try:
        return find_dialect(head, reading.options)
    except NoTable as error:
        detail = f"the file {quoted(reading.filename)} holds no table: {error.detail}"
        if b"\n" not in (line := head.strip()):
            raise NoRows(detail, line.decode(errors="replace")) from error
        raise InvalidInput(detail, error.code) from error


def _clear_repeated_headers(text: bytes, dialect: Dialect) -> bytes | None:
    """Empty each line that repeats the header, keeping line numbers. None if there is none."""
    if not (lines := [line for line in dialect.header_lines if line in text]):
        return None
    pattern = rb"\n(?:\xef\xbb\xbf)?(?:%b)[ \t\r]*(?=\n)" % b"|".join(map(re.escape, lines))
    cleared, count = re.subn(pattern, b"\n", b"\n" + text)
    return cleared[1:] if count else None


def _with_labels(dialect: Dialect, reading: Reading) -> Dialect:
    """A serial number is text, with its leading zeros."""
    layout = dialect.layout
    numeric = [at for at in layout.numeric if not is_among(layout.names[at], reading.labelled)]
    return replace(dialect, layout=replace(layout, numeric=numeric or layout.numeric))


def _with_attributes(table: Table) -> Table:
    """In a scan with no header, what follows x, y and z is intensity, colour or a normal."""
    numeric = [field for field in table.fields if field.slot is not None]
    if table.names is not None or numeric[0].counts:
        return table
    fields = (
        replace(own, aside="attribute") if (own.slot or 0) > 2 else own for own in table.fields
    )
    return replace(table, fields=tuple(fields))


def _blank_lines(block: bytes, dialect: Dialect) -> list[int]:
    """Find the lines, from 0, that hold only empty cells, as a row of missing values does."""
    if dialect.delimiter == SPACES:
        return []
    mark, text = re.escape(dialect.delimiter).encode(), b"\n" + block
    starts = [own.start() for own in re.finditer(rb'\n[%b"][%b" ]*\r?(?=\n)' % (mark, mark), text)]
    counts = (text.count(b"\n", start, end) for start, end in pairwise([0, *starts]))
    return list(accumulate(counts))


def _blanks_under_header(head: bytes, dialect: Dialect) -> int:
    above = head.split(b"\n", dialect.layout.start - 1)[:-1][-LAST_ROWS:]
    blanks = set(_blank_lines(b"\n".join([*above, b""]), dialect))
    count = sum(1 for _ in takewhile(blanks.__contains__, reversed(range(len(above)))))
    return 0 if dialect.layout.names[0] is None else count


def _tidied(block: bytes, dialect: Dialect) -> bytes:
    """Blank the comments, and make each run of spaces one separator. Lines keep their numbers."""
    if dialect.has_comments and any(mark in block for mark in (b"#", b"/", b"%", b"`")):
        block = _COMMENTS.sub(b"\n", b"\n" + block)[1:]
    if b"\x1a" in block[-4:]:  # DOS marks the end of a file
        block = block.rstrip(b"\x1a\r\n") + b"\n"
    if dialect.delimiter != SPACES:
        return block
    is_blank = np.frombuffer(block, np.uint8) <= _SPACE
    if not (b"\t" in block or is_blank[:1].any() or (is_blank[1:] & is_blank[:-1]).any()):
        return block
    letters = np.frombuffer(block.replace(b"\t", b" ").replace(b"\r", b" "), np.uint8)
    spare = letters == _SPACE
    spare[1:] &= spare[:-1] | (letters[:-1] == _LINE_FEED)
    letters = letters[~spare] if spare.any() else letters
    trailing = np.flatnonzero((letters[:-1] == _SPACE) & (letters[1:] == _LINE_FEED))
    return (np.delete(letters, trailing) if len(trailing) else letters).tobytes()


def _numbers(
    block: bytes, count: int, dialect: Dialect, decimal: str | None
) -> tuple[pl.DataFrame, NDArray[Any]] | None:
    """Parse a block whose every line is empty or a whole row of plain numbers, or return None."""
    layout, width = dialect.layout, len(dialect.layout.names)
    if decimal == "," and (dialect.delimiter == "," or b"." in block):
        return None  # polars would read 1.234 as a fraction
    numeric = set(layout.numeric)
    schema = {
        str(at): pl.Float64 if at in numeric else pl.String for at in range(dialect.cell_count)
    }
    text = block.lstrip(b"\r\n")
    if text.startswith(_LOOKS_PACKED):
        return None
    try:
        frame = pl.read_csv(
            text,
            has_header=False,
            separator=dialect.delimiter,
            schema=schema,
            decimal_comma=decimal == ",",
            encoding="utf8-lossy",
            raise_if_empty=False,
        )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None
    rows = np.arange(block.count(b"\n", 0, len(block) - len(text)), count)
    if frame.height != len(rows) or not frame.height:
        return None
    if all(nulls := frame.null_count().row(0)):
        filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        frame, rows = frame.filter(filled), rows[filled.to_numpy()]
        nulls = frame.null_count().row(0)
    if min(nulls[width:], default=frame.height) < frame.height:
        return None
    if nulls[width - 1]:  # polars pads a short row, which must not pass for an empty cell
        letters = np.frombuffer(block, np.uint8)
        marks = letters[(letters == ord(dialect.delimiter)) | (letters == _LINE_FEED)]
        cell_counts = np.diff(np.flatnonzero(marks == _LINE_FEED), prepend=-1)
        if b'"' in block or (cell_counts[rows] != dialect.cell_count).any():
            return None
    return frame[:, :width], rows


def _cells(
    block: bytes, first: int, dialect: Dialect, doubtful: Sequence[int]
) -> tuple[pl.DataFrame, NDArray[Any]]:
    """Split a block into text cells, skipping empty rows and refusing ragged ones."""
    text, width = block.decode(errors="replace"), len(dialect.layout.names)
    if '"' in text:
        lines = _quoted_lines(text, first, dialect.delimiter)
    else:
        split = pl.Series("cells", [text]).str.split("\n").explode().str.split(dialect.delimiter)
        lines = split.to_frame().with_row_index("row")
    cells = pl.col("cells")
    lines = lines.filter(cells.list.join("").str.strip_chars() != "")
    surplus = cells.list.slice(width).list.join("").str.strip_chars() != ""
    ragged = lines.filter((cells.list.len() < width) | surplus)
    if ragged.height:
        _refuse_ragged(
            Row(first + ragged["row"][0], ragged["cells"][0].to_list()), dialect, doubtful
        )
    frame = lines.select(cells.list.get(at).alias(str(at)) for at in range(width))
    return frame, lines["row"].to_numpy().astype(np.int64)


def _quoted_lines(text: str, first: int, delimiter: str) -> pl.DataFrame:
    # Strictly, since a quote that is never closed would swallow the rows after it.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    starts, records = [0], []
    try:
        for record in reader:
            records.append(_JOINT.join(record))
            starts.append(reader.line_num)
    except csv.Error as error:
        raise InvalidInput(
            f"row {first + starts[-1]} has a misplaced or unclosed quote", "bad_file"
        ) from error
    lines = pl.DataFrame({"row": starts[:-1], "cells": records})
    return lines.with_columns(pl.col("cells").str.split(_JOINT))


def _refuse_ragged(row: Row, dialect: Dialect, doubtful: Sequence[int]) -> NoReturn:
    names, count = dialect.layout.names, len(row.cells)
    if count < len(names):
        cause = f"{column_label(count, names[count])} is missing"
    else:
        cause = f"{quoted(row.filled[-1])} is in no column"
    if row.number == dialect.layout.start and names[0] is not None:
        cause += "; if the row above is a title, not a header, pass over it with `skip_rows`"
    if row.number in doubtful:
        cause += f"; {_IF_FOOTER}"
    raise InvalidInput(
        f"row {row.number} has {count} cell{'s' * (count != 1)}, but the table has {len(names)}: "
        f"{cause}",
        "ragged_rows",
    )
