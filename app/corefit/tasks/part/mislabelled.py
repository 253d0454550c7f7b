"""Find rows that a feature's `where` misses although they seem to be its points.

Such a row has most likely lost its label, and may be the feature's worst point.
"""

import re
from collections.abc import Iterator

import numpy as np

from corefit.engine.arrays import Flags, Matrix, Rows
from corefit.formats.columns import ColumnIndex
from corefit.formats.table import Note, Table
from corefit.schemas.plans import Plan
from corefit.tasks.part.export import rows_of

_MAX_GAP_ROWS = 2
_MAX_MISLABELLED_FRACTION = 0.1
# A row continues a feature within this multiple of its usual step, or this fraction of its size.
_STEP_FACTOR = 1.25
_SIZE_FRACTION = 0.05


def check_labels(plan: Plan, name: str, table: Table, rows: Rows, slots: list[int]) -> list[Note]:
    """Return a doubt if the feature `name` lacks a row. `slots` are its coordinate columns."""
    steps = np.diff(rows)
    gaps = np.flatnonzero((steps > 1) & (steps <= _MAX_GAP_ROWS + 1))
    if 0 < len(gaps) <= _MAX_MISLABELLED_FRACTION * len(rows):
        return [_build_doubt(rows[gaps[0]] + 1, "lies amid the feature's points")]
    planned = plan.features[name]
    if not planned.where or planned.rows:
        return []
    is_misspelled = _match_labels_loosely(plan, name, table)
    is_misspelled[rows] = False
    suspects = {
        "has the feature's label but for letter case or spacing": np.flatnonzero(is_misspelled),
        "continues the feature's points": np.fromiter(_find_continuations(table, rows, slots), int),
    }
    for cause, suspect_rows in suspects.items():
        for other in plan.features.values():
            if len(suspect_rows) and other.point_set == planned.point_set:
                suspect_rows = np.setdiff1d(suspect_rows, rows_of(other, table))
        if len(suspect_rows):
            return [_build_doubt(suspect_rows[0], cause)]
    return []


def _build_doubt(row: int, cause: str) -> Note:
    detail = f"point {row:,} {cause}, but `where` does not select it; correct its label"
    return Note("dropped_rows", detail, is_doubt=True)


def _match_labels_loosely(plan: Plan, name: str, table: Table) -> Flags:
    def normalize(label: str | float) -> str:
        return re.sub(r"[\s_]", "", str(label)).casefold()

    is_match = np.ones(len(table.values), np.bool_)
    planned = plan.features[name]
    for column, expected in (planned.where or {}).items():
        labels = table.labels.get(ColumnIndex(table).find_one(column))
        if labels is not None and isinstance(expected, str):
            matches = np.array([normalize(text) == normalize(expected) for text in labels.texts])
            is_match &= matches[labels.codes]
        else:
            is_exact = np.zeros_like(is_match)
            is_exact[rows_of(planned.model_copy(update={"where": {column: expected}}), table)] = (
                True
            )
            is_match &= is_exact
    return is_match


def _find_continuations(table: Table, rows: Rows, slots: list[int]) -> Iterator[int]:
    """Yield the rows beside the feature's runs that continue its path for a short distance.

    A longer continuation is another feature, which starts where this one ends.
    """

    def read_points(indices: Rows) -> Matrix:
        return np.asarray(table.values[indices][:, slots], np.float64)

    points = read_points(rows)
    is_consecutive = np.diff(rows) == 1
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)[is_consecutive]
    steps = steps[np.isfinite(steps)]
    if len(steps) < len(rows) / 2:  # the rows are interleaved with others, and form no path
        return
    size = np.linalg.norm(np.nanmax(points, axis=0) - np.nanmin(points, axis=0))
    max_step = max(_STEP_FACTOR * np.quantile(steps, 0.9), _SIZE_FRACTION * size)
    max_length = max(_MAX_GAP_ROWS, int(_MAX_MISLABELLED_FRACTION * len(rows)))
    is_foreign = np.ones(len(table.values) + 1, np.bool_)
    is_foreign[rows] = False
    is_foreign[-1] = False  # one past either end of the table
    run_starts = rows[np.append(True, ~is_consecutive)]
    run_ends = rows[np.append(~is_consecutive, True)]
    for direction, edges in ((-1, run_starts), (1, run_ends)):
        for edge in edges:
            path = [edge]
            while len(path) <= max_length + 1 and is_foreign[path[-1] + direction]:
                path.append(path[-1] + direction)
            is_near = (
                np.linalg.norm(np.diff(read_points(np.array(path)), axis=0), axis=1) <= max_step
            )
            if 0 < np.append(is_near, False).argmin() <= max_length:
                yield edge + direction
