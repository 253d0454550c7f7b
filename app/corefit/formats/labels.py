"""Columns of text that a table keeps beside its numbers, to tell its features apart."""

from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from corefit.formats.names import split_heading
from corefit.formats.table import MOST_LABELS, Labels

_MOST_ROWS = 50_000_000


class LabelCollector:
    """Numbers the distinct texts of one column, until they are too many."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._blocks: list[NDArray[np.uint16]] | None = []

    def add(self, column: pl.Series) -> None:
        if self._blocks is None or column.dtype.is_nested() or column.dtype == pl.Binary:
            self._blocks = None
            return
        runs = column.rle().struct.unnest()  # an export's labels change seldom
        texts = runs["value"].cast(pl.String).str.strip_chars().fill_null("")
        if column.dtype.is_float():
            texts = texts.str.strip_suffix(".0")
        for text in texts.unique(maintain_order=True).head(MOST_LABELS + 1):
            self._codes.setdefault(text, len(self._codes))
        if len(self._codes) > MOST_LABELS or sum(map(len, self._blocks)) > _MOST_ROWS:
            self._blocks = None
        else:
            codes = np.array(texts.cast(pl.Enum(list(self._codes))).to_physical(), np.uint16)
            self._blocks.append(np.repeat(codes, runs["len"].to_numpy()))

    def finish(self) -> Labels | None:
        return Labels(np.concatenate(self._blocks), list(self._codes)) if self._blocks else None


def is_among(heading: str | None, names: Collection[str] | None) -> bool:
    """Match a heading as loosely as the choice of columns does."""
    return bool(names) and split_heading(heading)[0] in {
        split_heading(own)[0] for own in names or ()
    }
