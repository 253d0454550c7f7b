"""What the readers of scans share: points in blocks, without those that the file flags."""

import importlib
import os
import platform
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from corefit.errors import InvalidInput
from corefit.formats.builder import BLOCK_VALUES, TableBuilder
from corefit.formats.ending import checked_for_a_cut
from corefit.formats.names import AXES
from corefit.formats.reading import Reading
from corefit.formats.table import Note, Table
from corefit.formats.units import with_units

BLOCK_POINTS = BLOCK_VALUES // 8
POINT_BYTES = 24
CUT_HEADER = "the file may be cut short, or its lines end in a carriage return alone"
_TAIL_BYTES = 1 << 13


class Cloud:
    """`flag` says how the file marks a point that is none, as in "are withheld".

    Such a point is a failed measurement, which stops a part from passing, unless it
    `is_deliberate`: then the file's author has excluded it.
    """

    def __init__(
        self,
        reading: Reading,
        flag: str = "are NaN, where the sensor saw nothing",
        is_deliberate: bool = False,
    ) -> None:
        self._is_deliberate = is_deliberate
        self.seen = 0
        self._flag = flag
        self._builder = TableBuilder(reading, AXES, range(3), may_be_numbered=False)

    def add(self, points: NDArray[Any], is_flagged: Any = None) -> None:
        """By default, the points that are wholly NaN are flagged."""
        self.seen += len(points)
        if is_flagged is None and np.isnan(points[:, 0]).any():
            is_flagged = np.isnan(points).all(axis=1)
        if is_flagged is not None and is_flagged.any():
            points = points[~is_flagged]
        self._builder.add(points)

    def finish(self, stated: int, units: Iterable[str] = ()) -> Table:
        """`stated` is how many points the file's header promises."""
        if self.seen != stated:
            raise InvalidInput(
                f"the file states {stated} points, but holds {self.seen}; it may be cut short",
                "bad_file",
            )
        flagged = self.seen - self._builder.n
        if flagged and not self._builder.n:
            raise InvalidInput(f"all the file's points {self._flag}", "no_points")
        table = with_units(self._builder.finish(), units)
        if not flagged:
            return table
        detail = f"{flagged:,} of the file's {self.seen:,} points {self._flag}, and were left out"
        note = Note("flagged_points", detail, is_doubt=not self._is_deliberate)
        return replace(table, flagged=flagged, notes=(*table.notes, note))


def text_points(file: BinaryIO, count: int, columns: Sequence[int]) -> Iterator[NDArray[Any]]:
    """Read `count` lines with every digit, whatever type the header gives their numbers."""
    lines = islice(filter(bytes.strip, file), count)
    while block := list(islice(lines, BLOCK_POINTS)):
        yield np.loadtxt(block, usecols=list(columns), comments=None, ndmin=2, encoding="latin-1")


def binary_points(
    file: BinaryIO, count: int, record: np.dtype[Any], names: Sequence[str]
) -> Iterator[NDArray[Any]]:
    """Read up to `count` whole records, and yield their three named fields."""
    step = max(1, 8 * BLOCK_VALUES // record.itemsize)
    for start in range(0, count, step):
        data = file.read(min(step, count - start) * record.itemsize)
        if len(data) < record.itemsize:
            return
        records = np.frombuffer(data, record, len(data) // record.itemsize)
        yield np.column_stack([records[name] for name in names])


def axis_positions(names: Sequence[str], kind: str) -> list[int]:
    lowered = [name.lower() for name in names]
    if not set(AXES) <= set(lowered):
        found = " ".join(names)[:200] or "none"
        raise InvalidInput(f"the {kind} file has no x, y and z; its fields are {found}", "bad_file")
    return [lowered.index(axis) for axis in AXES]


def checked_ending(table: Table, reading: Reading, width: int) -> Table:
    """Doubt a text file that stops inside a z, the last of the `width` words on its line."""
    with reading.path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        tail = file.read().decode("latin-1")
    lines = [line.split() for line in tail.splitlines()[1:]]
    if tail[-1].isspace() or not lines or len(lines[-1]) != width:
        return table
    return checked_for_a_cut(table, [words[-1] for words in lines if len(words) == width], 2)


def library(name: str, kind: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        detail = f"reading {kind} needs the scans extra: pip install 'corefit[scans]'"
        if name == "pye57" and platform.machine() == "aarch64":
            detail = "on ARM, reading E57 needs pye57 built from source: pip install pye57"
        raise InvalidInput(detail, "missing_extra") from error
