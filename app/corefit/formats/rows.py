"""The first rows of a text file or a sheet as cells, and whether they form a table at all."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile

from corefit.errors import InvalidInput
from corefit.formats import numbers
from corefit.formats.table import quoted

_MIN_CONSECUTIVE_ROWS = 3


class NoTable(InvalidInput):
    """The text or the sheet is readable, but holds no table of numbers."""

    code = "no_points"


@dataclass(frozen=True)
class Row:
    """A row that is not empty. Its `number` counts from 1, as in an editor or a spreadsheet."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return max((at + 1 for at, cell in enumerate(self.cells) if cell), default=0)

    @property
    def has_number(self) -> bool:
        return any(map(numbers.is_number, self.cells))


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells among the later rows that hold a number, or 0."""
    with_numbers = [row for row in rows if row.has_number]
    widths = Counter(len(row.cells) for row in reversed(with_numbers[len(with_numbers) // 3 :]))
    overall = Counter(len(row.cells) for row in rows)  # a header settles a tie
    return max(widths, key=lambda width: (widths[width], overall[width]), default=0)


def check_is_table(rows: Sequence[Row], cell_count: int) -> None:
    """Raise NoTable for rows without numbers, and for prose that mentions some.

    In prose, few lines have `cell_count` cells, those with numbers do not follow each other, and
    most of their words are not numbers.
    """
    if not rows:
        raise NoTable("it is empty")
    if not cell_count:
        last_cell = quoted(rows[-1].filled[-1])
        raise NoTable(
            f"it has no rows of numbers; row {rows[-1].number}, for one, ends with {last_cell}"
        )
    matching = [row for row in rows if len(row.cells) == cell_count]
    data = [row for row in matching if row.has_number]
    is_majority = cell_count > 1 and len(data) > 1 and 2 * len(matching) > len(rows)
    if is_majority or len(matching) == len(rows):
        return
    runs = groupby(rows, lambda row: len(row.cells) == cell_count and row.has_number)
    if any(is_data and len(list(run)) >= _MIN_CONSECUTIVE_ROWS for is_data, run in runs):
        return
    # A short table under titles has a header, or consists mostly of numbers.
    words = " ".join(cell for row in data for cell in row.cells).split()
    is_numeric = 2 * sum(map(numbers.is_number, words)) > len(words)
    is_rare = 10 * len(matching) < len(rows)
    if is_rare or not (is_numeric or _ends_with_table(rows, cell_count)):
        raise NoTable("its lines are text, in which the numbers form no columns")


def _ends_with_table(rows: Sequence[Row], cell_count: int) -> bool:
    """Whether the last rows are a header and data, all with `cell_count` cells."""
    tail = list(takewhile(lambda row: len(row.cells) == cell_count, reversed(rows)))
    return len(tail) > 1 and tail[0].has_number and not tail[-1].has_number
