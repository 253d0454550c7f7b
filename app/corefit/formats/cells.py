"""Make a column from Python's values: a sheet's cells, a JSON file's, or those of pandas."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from corefit.formats.numbers import is_number

_MOST_DEPTH = 3


def series_of(cells: Sequence[Any], name: str, depth: int = 0) -> pl.Series:
    """Return numbers, flags, vectors or records if all the cells are such, and otherwise text."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(name, cells, pl.String)
    if kinds <= {bool, np.bool_}:
        return pl.Series(name, [None if cell is None else bool(cell) for cell in cells], pl.Boolean)
    with suppress(OverflowError, TypeError, ValueError):  # then the text shows the bad cell
        if all(map(_is_number, kinds)):
            return pl.Series(name, np.array(cells, np.float64), nan_to_null=True)
        if kinds <= {list, tuple, np.ndarray}:
            return _vectors(cells, name)
    if all(issubclass(kind, Mapping) for kind in kinds) and depth < _MOST_DEPTH:
        members = [
            series_of([cell.get(key) if cell else None for cell in cells], str(key), depth + 1)
            for key in next(filter(None, cells), {})
        ]
        if members:
            return pl.DataFrame(members).to_struct(name)
    return pl.Series(name, list(map(_text, cells)), pl.String)


def _vectors(cells: Sequence[Any], name: str) -> pl.Series:
    """Numbers may be in quotes, or in a matrix such as a model's batch of one."""
    first = next((cell for cell in cells if cell is not None and len(cell)), [None])
    is_quoted = all(type(own) is str and "." in own and is_number(own) for own in first[:3])
    if not (is_quoted or _is_number(type(first[0])) or np.asarray(first[0]).dtype.kind == "f"):
        raise TypeError("a list of text is text")
    with suppress(ValueError):
        return pl.Series(name, np.array(cells, np.float64).reshape(len(cells), -1))
    lists = [
        None if cell is None else np.asarray(cell, np.float64).ravel().tolist() for cell in cells
    ]
    return pl.Series(name, lists, pl.List(pl.Float64))


def _is_number(kind: type) -> bool:
    return kind is not bool and issubclass(kind, Real | Decimal)


def _text(cell: Any) -> str | None:
    """A true number is written with no decimal mark, since the text beside it may use commas."""
    if isinstance(cell, float) and math.isfinite(cell):
        digits, _, exponent = f"{cell:.16e}".partition("e")
        return f"{digits.replace('.', '')}e{int(exponent) - 16}"
    return None if cell is None else str(cell)
