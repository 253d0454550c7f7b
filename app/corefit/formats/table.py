"""A table of numbers, with what was learnt about its columns while it was read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from corefit.errors import InvalidInput

if TYPE_CHECKING:
    from corefit.formats.shards.stacked import Stacked

_LANES, _BLOCK_VALUES = 4096, 1 << 17

# Why a column is left out by default. These numbers are used only when asked for: a scan's
# colours, true and false, a record's fields, the partition values in the directory names of shards,
# a data frame's index, and the codes of categories.
# The last two kinds are not read as numbers: text such as "17.2S", and Arrow's decimal256.
Aside = Literal[
    "attribute", "flag", "member", "partition", "index", "category", "quantity", "wide_decimal"
]
Bounds = tuple[NDArray[np.float64], NDArray[np.float64]]

MOST_LABELS = 2000  # distinct ones in a column


class NoRows(InvalidInput):
    """The input is sound, but holds no row. `heading` is the one line that a text has, if any."""

    code = "no_points"

    def __init__(self, detail: str, heading: str = "") -> None:
        super().__init__(detail)
        self.heading = heading


@dataclass(frozen=True)
class Field:
    """One column of the input. Only a column of numbers has a `slot` in the table's values."""

    name: str | None
    slot: int | None
    fault: str | None = None  # its first missing or bad cell, which matters only if it is used
    counts: bool = False  # it runs 0, 1, 2, … or 1, 2, 3, …, perhaps with gaps
    bad: str | None = None  # its first cell that is neither a number nor missing
    aside: Aside | None = None
    is_blank: bool = False  # every cell is missing
    fault_code: str = "bad_cell"  # the error code of `fault` and `bad`


@dataclass(frozen=True)
class Note:
    """Something to tell the caller about the input. A doubt also stops a part from passing."""

    code: str
    detail: str
    is_doubt: bool = False
    slot: int | None = None  # if it concerns only that column


@dataclass(frozen=True)
class Probe:
    """What a file says of the ball that touched the part. `radius` is in the file's unit."""

    is_compensated: bool
    radius: float | None = None
    side: Literal["inner", "outer"] | None = None


@dataclass(frozen=True)
class Labels:
    """A column of a few distinct texts: row i has `texts[codes[i]]`. A blank cell has ""."""

    codes: NDArray[np.uint16]
    texts: list[str]


@dataclass(frozen=True)
class Table:
    """`values` is C-ordered, and float32 where that loses nothing, otherwise float64.

    A missing cell is NaN and a bad one is infinite. `low` and `high` bound each column's numbers.
    `fields` lists all the input's columns, text included. `unit` is the unit of length that the
    file states, and `flagged` counts the points that it marks as invalid, which are not here.
    `blank_rows` has, for each row of empty cells that was passed over, the row that follows it.

    The values and weights of many shards are `Stacked`, and are read only as they are indexed.
    """

    values: "NDArray[Any] | Stacked"
    fields: tuple[Field, ...]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    weights: "NDArray[np.float64] | Stacked | None" = None
    unit: str | None = None
    path: Path | None = None
    notes: tuple[Note, ...] = ()
    flagged: int = 0
    probe: Probe | None = None
    blank_rows: tuple[int, ...] = ()
    sparse: Any = None  # SciPy's compressed rows, in which case `values` and `fields` are empty
    first_index: int | None = None  # for a libsvm file, which does not state its width
    shards: tuple[tuple[str, int], ...] = ()  # each one's name and first row
    decimal: str | None = None  # the mark that numbers in text were read with
    blank_rows_after: int = 0  # which end the table, and so count only if another shard follows
    remarks: tuple[str, ...] = ()  # the lines above the table
    labels: Mapping[int, Labels] = field(default_factory=dict)  # by position, if asked for

    @property
    def shape(self) -> tuple[int, int]:
        n, d = (self.values if self.sparse is None else self.sparse).shape
        return int(n), int(d)

    @property
    def names(self) -> list[str] | None:
        """The names of the columns of `values`, or None where the input had no header."""
        if all(own.name is None or own.aside == "partition" for own in self.fields):
            return None
        return [own.name or "" for own in self.fields if own.slot is not None]

    @classmethod
    def from_array(
        cls, points: ArrayLike, weights: ArrayLike | None = None, names: list[str] | None = None
    ) -> Self:
        """Check rows of numbers, copying them only to change their type or layout."""
        if hasattr(points, "tocsr"):
            return cls.from_sparse(points, weights)
        values = narrowed(as_rows(points))
        if names is not None and len(names) != values.shape[1]:
            raise InvalidInput(f"there are {len(names)} names for {values.shape[1]} columns")

        def describe(row: int, slot: int) -> str:
            is_masked = isinstance(points, np.ma.MaskedArray) and np.isnan(values[row, slot])
            cell = np.ma.masked if is_masked else values[row, slot]
            return bad_cell(row, slot, names[slot] if names else None, cell)

        (low, high), faults, bads = survey(values, describe)
        fields = tuple(
            Field(names[slot] if names else None, slot, faults.get(slot), bad=bads.get(slot))
            for slot in range(len(low))
        )
        checked = None if weights is None else checked_weights(weights, len(values))
        return cls(values, fields, low, high, checked)

    @classmethod
    def from_sparse(cls, matrix: Any, weights: ArrayLike | None = None) -> Self:
        """Check any of SciPy's sparse matrices. Entries in one place add up."""
        from scipy.sparse import csr_array

        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
            raise InvalidInput("a sparse matrix must be rows of real numbers", "bad_cell")
        if 0 in matrix.shape:
            raise NoRows("there are no points")
        rows = csr_array(matrix, dtype=np.float64)
        if not rows.has_canonical_format:
            rows = rows.copy()  # the caller's own stays as it is
            rows.sum_duplicates()
        if not np.isfinite(rows.data).all():
            at = int(np.isfinite(rows.data).argmin())
            row = int(np.searchsorted(rows.indptr, at, "right")) - 1
            raise InvalidInput(
                bad_cell(row, int(rows.indices[at]), None, rows.data[at]), "bad_cell"
            )
        checked = None if weights is None else checked_weights(weights, rows.shape[0])
        return cls(np.empty((0, 0)), (), np.empty(0), np.empty(0), checked, sparse=rows)


def profile_table(deviations: Sequence[float], angles: Sequence[float] | None) -> Table:
    """Lay out a roundness instrument's trace as a polar file would hold it."""
    if angles is None:
        return Table.from_array(deviations, names=["deviation"])
    if len(angles) != len(deviations):
        raise InvalidInput(f"the profile has {len(angles)} angles for {len(deviations)} deviations")
    return Table.from_array(np.column_stack([angles, deviations]), names=["angle", "deviation"])


def as_rows(points: ArrayLike) -> NDArray[Any]:
    """View numbers as a matrix. A flat list is one column."""
    try:
        array = np.asarray(_unmasked(points))
    except ValueError as error:
        raise InvalidInput(_ragged(points), "ragged_rows") from error
    if array.dtype.kind == "O":  # such as huge integers, or None
        try:
            array = array.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidInput(f"the points must be numbers: {error}", "bad_cell") from error
    if array.dtype.kind not in "biuf":
        raise InvalidInput(f"the points must be real numbers, not {array.dtype.name}", "bad_cell")
    if not array.size:
        raise NoRows("there are no points")
    if array.ndim not in (1, 2):
        raise InvalidInput(f"the points must be rows of numbers, but have the shape {array.shape}")
    return array.reshape(len(array), -1)


def narrowed(array: NDArray[Any]) -> NDArray[Any]:
    """Return a native, C-ordered array: float32 if that keeps every value, otherwise float64."""
    if np.can_cast(array.dtype, np.float32):
        return np.ascontiguousarray(array, np.float32)
    with np.errstate(over="ignore"):
        head = array[:16]  # most data fails at once
        if np.array_equal(head.astype(np.float32), head, equal_nan=True):
            narrow = np.ascontiguousarray(array, np.float32)
            if np.array_equal(narrow, array) or np.array_equal(narrow, array, equal_nan=True):
                return narrow
        return np.ascontiguousarray(array, np.float64)


def survey(
    values: NDArray[Any], describe: Callable[[int, int], str]
) -> tuple[Bounds, dict[int, str], dict[int, str]]:
    """Bound the columns. Also describe each one's first fault, and its first bad cell."""
    low, high = box(values)
    faults, bads = {}, {}
    if len(faulty := np.flatnonzero(~(np.isfinite(low) & np.isfinite(high)))):
        low, high = box(values, (np.fmin, np.fmax))
    for slot in faulty.tolist():
        faults[slot] = describe(int(np.isfinite(values[:, slot]).argmin()), slot)
        if np.isinf(low[slot]) or np.isinf(high[slot]):
            bads[slot] = describe(int(np.isinf(values[:, slot]).argmax()), slot)
    return (low, high), faults, bads


def box(values: NDArray[Any], extremes: Sequence[np.ufunc] = (np.minimum, np.maximum)) -> Bounds:
    """Return each column's least and greatest value."""
    n, d = values.shape
    # NumPy is slow on short rows, so lay many of them side by side first.
    group = max(1, min(n, _LANES // d))
    whole = n - n % group
    wide = values[:whole].reshape(-1, group * d)
    # Both extremes are taken while a block is in the cache.
    blocks = np.array_split(wide, -(-wide.size // _BLOCK_VALUES))
    found = zip(*([extreme.reduce(block) for extreme in extremes] for block in blocks), strict=True)
    low, high = (
        extreme.reduce(np.vstack([extreme.reduce(own).reshape(group, d), values[whole:]]).T, 1)
        for extreme, own in zip(extremes, found, strict=True)
    )
    return low.astype(np.float64), high.astype(np.float64)


def checked_weights(weights: ArrayLike, n: int) -> NDArray[np.float64]:
    """Return one finite weight ≥ 0 for each of n points, not all of them 0."""
    try:
        array = np.ascontiguousarray(_unmasked(weights), np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidInput("the weights must be a list of numbers", "bad_weights") from error
    if array.shape != (n,):
        raise InvalidInput(f"there are {array.size} weights for {n} points", "bad_weights")
    low, high = array.min(), array.max()
    if not (low >= 0 and high < np.inf):
        row = int(np.argmin((array >= 0) & np.isfinite(array)))
        cause = "negative" if array[row] < 0 else "not a finite number"
        raise InvalidInput(f"row {row}: the weight {array[row]:g} is {cause}", "bad_weights")
    if high == 0:
        raise InvalidInput("every weight is 0", "bad_weights")
    return array


def quoted(text: object) -> str:
    """Show a user's text in a message: short, and on one line."""
    plain = "".join(letter if letter.isprintable() else "?" for letter in str(text)[:61])
    return f'"{plain}"' if len(plain) <= 60 else f'"{plain[:59]}…"'


def column_label(position: int, name: str | None) -> str:
    return f"column {quoted(name) if name else position}"


def bad_cell(row: int, position: int, name: str | None, cell: object) -> str:
    """Say where a cell is, and why it is no number."""
    if cell is np.ma.masked:
        cause = "the value is masked"
    elif cell is None or cell == "":
        cause = "the cell is empty"
    else:
        cause = f"{quoted(cell)} is not a {'' if isinstance(cell, str) else 'finite '}number"
    return f"row {row}, {column_label(position, name)}: {cause}"


def _unmasked(values: Any) -> Any:
    """NumPy would hand over the values under a mask as if they were data."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.where(values.mask, np.float32("nan"), values.data)
    return values


def _ragged(rows: Any) -> str:
    widths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    for row, width in enumerate(widths):
        if width != widths[0]:
            return f"row {row} has {width} values, but row 0 has {widths[0]}"
    return "the points must be rows of numbers, all of one length"
