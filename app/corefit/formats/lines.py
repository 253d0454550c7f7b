"""A text file as data frames of numbered lines, for formats that have one record on each line."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from corefit.formats.text import text_blocks


def read_numbered_lines(path: Path, encoding: str | None) -> Iterator[pl.DataFrame]:
    """Yield at least one block of the non-empty lines: `line`, from 1, and the stripped `text`."""
    first_line = 1
    for block in text_blocks(path, encoding):
        texts = pl.Series("text", [block.decode(errors="replace")]).str.split("\n").explode()
        lines = texts.str.strip_chars().to_frame().with_row_index("line", first_line)
        yield lines.filter(pl.col("text") != "")
        first_line += len(texts) - 1
