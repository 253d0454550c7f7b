"""Detect a first row of numbers that is probably a header, such as years or wavelengths.

Such a header is strictly monotonic. A data row can be so too, so it must also be either far from
all other rows, or more regular than chance explains.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_MIN_OTHER_ROWS = 3
_MAX_PROBABILITY = 1e-3  # that a data row is as regular
_FRACTIONS_PER_UNIT = 100  # assumed for a column that has decimal places


def may_be_numeric_header(rows: Sequence[Sequence[str]]) -> bool:
    """`rows` holds the cells in the numeric columns of a table's first rows."""
    values = np.array([[_parse_number(cell) for cell in row] for row in rows])
    others = values[1:][np.isfinite(values[1:]).all(axis=1)]
    if len(others) < _MIN_OTHER_ROWS or values.shape[1] < 2:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        first = values[0]
        if not _is_monotonic(first):
            return False
        spans = np.ptp(others, axis=0)
        distances = np.maximum(others.min(axis=0) - first, first - others.max(axis=0))
        is_integer_row = all(cell.isdecimal() for cell in rows[0])
        if is_integer_row and (distances > 3 * spans).all():
            return True
        return _estimate_log_probability(first, others, is_integer_row) < math.log(_MAX_PROBABILITY)


def _estimate_log_probability(
    first: NDArray[np.float64], others: NDArray[np.float64], is_integer_row: bool
) -> float:
    """Estimate how likely a row like `others` is to have the pattern of the monotonic `first`."""
    steps = np.diff(first)
    if not is_integer_row or np.ptp(steps):
        return 0.0 if _is_monotonic(others).any() else math.log(2) - math.lgamma(len(first) + 1)
    other_steps = np.diff(others)
    if (other_steps == steps[0]).all(axis=1).any():
        return 0.0
    step_value_count = 1 + np.ptp(other_steps[:, 0])
    if (others % 1).any(axis=1).mean() > 0.5:
        step_value_count *= _FRACTIONS_PER_UNIT
    constrained_step_count = len(steps) if steps[0] == 1 else len(steps) - 1
    return -constrained_step_count * math.log(step_value_count)


def _is_monotonic(rows: NDArray[np.float64]) -> NDArray[np.bool_]:
    steps = np.diff(rows)
    return np.asarray((steps > 0).all(axis=-1) | (steps < 0).all(axis=-1))


def _parse_number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan
