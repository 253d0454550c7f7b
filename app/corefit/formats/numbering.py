"""Notice, block by block, the columns that only number the rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MIN_ROWS = 3
# A column with gaps needs more evidence, and more again if it is not the first or is thinned much.
_MIN_ROWS_WITH_GAPS = 8
_MIN_ROWS_FOR_ANY_COLUMN = 30
_MAX_THINNING = 10  # the largest row number, over the rows that are left
_MAX_START_IN_STEPS = 10  # the first row number, over the mean step


class Numbering:
    """Any column may count from 0 or 1, and may skip numbers, as after rows were filtered."""

    def __init__(self, width: int) -> None:
        self._rising = np.arange(width)  # the slots that hold strictly increasing integers so far
        self._first = np.zeros(width)
        self._last = np.full(width, -1.0)
        self._has_unit_step = np.zeros(width, np.bool_)

    def add(
        self, block: NDArray[Any], done: int, low: NDArray[np.float64], high: NDArray[np.float64]
    ) -> None:
        """`done` rows came before the block, whose columns lie between `low` and `high`."""
        slots = self._rising
        if not done:
            self._first = low
        has_sorted_ends = (block[0, slots] == low[slots]) & (block[-1, slots] == high[slots])
        is_in_range = (low[slots] >= 0) & (high[slots] < 2**53)
        slots = slots[has_sorted_ends & is_in_range & (high[slots] == np.floor(high[slots]))]
        steps = np.diff(block[:, slots], axis=0, prepend=self._last[None, slots])
        self._has_unit_step[slots] |= (steps[0 if done else 1 :] == 1).any(axis=0)
        self._last[slots] = high[slots]
        self._rising = slots[((steps >= 1) & (steps == np.floor(steps))).all(axis=0)]

    def slots(self, n: int) -> set[int]:
        slots = self._rising
        first = self._first[slots]
        last = self._last[slots]
        is_counter = (first <= 1) & (last - first == n - 1) & (n >= _MIN_ROWS)
        is_dense = last <= _MAX_THINNING * n
        if n >= _MIN_ROWS_FOR_ANY_COLUMN:
            is_filtered = is_dense | (first * n <= _MAX_START_IN_STEPS * (last - first))
        else:
            is_filtered = is_dense & (slots == 0) & (n >= _MIN_ROWS_WITH_GAPS)
        return set(slots[is_counter | (is_filtered & self._has_unit_step[slots])].tolist())
