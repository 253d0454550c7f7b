"""Read Matrix Market files.

SciPy's reader keeps the longest prefix of a value that it can parse and ignores the rest of the
line, so every line is validated and normalized before SciPy sees it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from corefit.errors import InvalidInput
from corefit.formats.arrays import array_table
from corefit.formats.lines import read_numbered_lines
from corefit.formats.reading import Reading, parsing
from corefit.formats.sparse import check_sparse_size
from corefit.formats.table import NoRows, Table, quoted

_BANNER = (
    r"(?i)^%* ?Matrix ?Market\s+matrix\s+(coordinate|array)\s+"
    r"(real|double|integer|unsigned-integer|pattern)\s+(general|symmetric|skew-symmetric)\b"
)
_EXAMPLE_BANNER = "%%MatrixMarket matrix coordinate real general"
_INDEX = r"[0-9]{1,15}"
_VALUE = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eEdD][+-]?[0-9]+)?|(?i:nan|inf|infinity))"


@dataclass(frozen=True)
class _Header:
    layout: str
    is_pattern: bool
    symmetry: str
    sizes: list[int]  # rows, columns and, for the coordinate layout, entries

    @property
    def entry_count(self) -> int:
        if self.layout == "coordinate":
            return self.sizes[2]
        row_count, column_count = self.sizes
        if self.symmetry == "general":
            return row_count * column_count
        return row_count * (row_count + (1 if self.symmetry == "symmetric" else -1)) // 2

    def format(self) -> str:
        """Integers are declared as real, since some files have fractions under `integer`."""
        field = "pattern" if self.is_pattern else "real"
        sizes = " ".join(map(str, self.sizes))
        return f"%%MatrixMarket matrix {self.layout} {field} {self.symmetry}\n{sizes}\n"


def read_matrix_market(reading: Reading) -> Table:
    from scipy.io import mmread

    reading.allow_options("a Matrix Market file", "encoding")
    blocks = read_numbered_lines(reading.path, reading.options.encoding)
    header, data_blocks = _split_header(blocks)
    check_sparse_size(reading, header.sizes[0], header.sizes[1], header.entry_count)
    normalized_path = reading.scratch / "matrix.mtx"
    entry_count = 0
    with normalized_path.open("wb") as file:
        file.write(header.format().encode())
        for lines in data_blocks:
            entries = _normalize_entries(lines, header)
            entries.write_csv(file, include_header=False, quote_style="never")
            entry_count += entries.height
    if entry_count != header.entry_count:
        raise InvalidInput(
            f"the Matrix Market file states {header.entry_count:,} entries, but holds "
            f"{entry_count:,}; it may be cut short",
            "bad_file",
        )
    with parsing("Matrix Market", reading):
        matrix = mmread(normalized_path, spmatrix=False)
    if isinstance(matrix, np.ndarray):
        return array_table(reading, matrix)
    table = Table.from_sparse(matrix)
    if header.symmetry != "general" and table.sparse.nnz < matrix.nnz:
        raise InvalidInput(
            f"the Matrix Market banner says {header.symmetry}, but an entry is given twice or in "
            'both triangles; if the file holds the whole matrix, change that word to "general"',
            "bad_file",
        )
    return table


def check_not_coordinate_list(table: Table, suffix: str) -> None:
    """Refuse a text table that is a Matrix Market file without its banner."""
    if table.names is not None or len(table.fields) != 3 or table.shape[1] != 3:
        return
    sizes = np.asarray(table.values[0], np.float64)
    is_entry_count = suffix == "mtx" or sizes[2] == table.shape[0] - 1 > 2
    if not (is_entry_count and (sizes[:2] == table.high[:2]).all()):
        return
    indices = np.asarray(table.values[:1000, :2])
    if (table.low[:2] >= 0).all() and (indices == np.floor(indices)).all():
        raise InvalidInput(
            "the first row gives the numbers of rows, columns and entries of a sparse matrix; add "
            f'a Matrix Market banner such as "{_EXAMPLE_BANNER}" above it, or set `header` to '
            "false if it is a point",
            "ambiguous_file",
        )


def _split_header(blocks: Iterator[pl.DataFrame]) -> tuple[_Header, Iterator[pl.DataFrame]]:
    """Return the header, and the blocks of lines after it, without comments."""
    first_block = next(blocks)
    is_banner = pl.col("text").str.contains(_BANNER)
    is_data = ~pl.col("text").str.contains("^[%#]") & ~is_banner
    banners = first_block.filter(is_banner)
    if banners.is_empty():
        raise InvalidInput(
            f'the Matrix Market file has no banner such as "{_EXAMPLE_BANNER}" for a real '
            "matrix; add one as its first line",
            "bad_file",
        )
    words = banners["text"].str.to_lowercase().str.extract_groups(_BANNER)[0]
    layout, field, symmetry = words.values()
    lines = first_block.filter(is_data)
    size_line = lines["text"][0] if lines.height else ""
    size_names = ["rows", "columns", "entries"][: 3 if layout == "coordinate" else 2]
    if not re.fullmatch(r"[ \t]+".join([_INDEX] * len(size_names)), size_line):
        raise InvalidInput(
            f"the Matrix Market size line is {quoted(size_line)}, but must give the numbers of "
            f"{', '.join(size_names)}",
            "bad_file",
        )
    sizes = list(map(int, size_line.split()))
    if 0 in sizes[:2]:
        raise NoRows("there are no points")
    if symmetry != "general" and sizes[0] != sizes[1]:
        detail = f"the Matrix Market banner says {symmetry}, but the matrix is not square"
        raise InvalidInput(detail, "bad_file")
    header = _Header(layout, field == "pattern", symmetry, sizes)
    return header, chain([lines[1:]], (block.filter(is_data) for block in blocks))


def _normalize_entries(lines: pl.DataFrame, header: _Header) -> pl.DataFrame:
    """Validate each line, and replace Fortran's exponents and plus signs, which SciPy lacks."""
    if header.layout == "array":
        patterns, expected = [_VALUE], "one number"
    elif header.is_pattern:
        patterns, expected = [_INDEX, _INDEX], "a row and a column"
    else:
        patterns, expected = [_INDEX, _INDEX, _VALUE], "a row, a column and a number"
    is_valid = pl.col("text").str.contains("^" + r"[ \t]+".join(patterns) + "$")
    if (invalid := lines.filter(~is_valid)).height:
        line_number, text = invalid.row(0)
        raise InvalidInput(f"line {line_number}: {quoted(text)} is not {expected}", "bad_cell")
    return lines.select(pl.col("text").str.replace_many(["d", "D", "+"], ["e", "e", ""]))
