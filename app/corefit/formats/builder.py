"""Gather a table block by block, in memory or on disk, noting what later choices need."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from corefit.disk import mapped, sync_file
from corefit.errors import InvalidInput
from corefit.formats.numbering import Numbering
from corefit.formats.reading import Reading
from corefit.formats.store import VALUES
from corefit.formats.table import Aside, Field, NoRows, Table, bad_cell, narrowed, survey

BLOCK_VALUES = 1 << 21

# From a block's row and a column's position, to the row's number in the file and the cell there.
Locate = Callable[[int, int], tuple[int, object]]


class TableBuilder:
    """`names` lists every column, and `numeric` the positions of those that hold numbers.

    With `may_be_numbered`, it notes the columns that count rows.
    """

    def __init__(
        self,
        reading: Reading,
        names: Sequence[str | None],
        numeric: Sequence[int],
        may_be_numbered: bool = True,
    ) -> None:
        reading.limits.check_columns(len(names))
        if not numeric:
            raise InvalidInput("the input has no column of numbers", "no_columns")
        self.names, self.numeric = names, numeric
        self.n = 0
        self.asides: dict[int, Aside] = {}
        self.blanks: set[int] = set()
        self._faults: dict[int, str] = {}
        self._bads: dict[int, str] = {}
        self._limits = reading.limits
        self._low, self._high = np.full(len(numeric), np.nan), np.full(len(numeric), np.nan)
        self._numbering = Numbering(len(numeric) if may_be_numbered else 0)
        self._blocks: list[NDArray[Any]] = []
        self._file = reading.folder and _GrowingFile(reading.folder / VALUES, len(numeric))

    def add(self, block: NDArray[Any], locate: Locate | None = None) -> None:
        """Append rows, with NaN for a missing cell and infinity for a bad one."""
        if not len(block):
            return
        self._limits.check_bytes(8 * (self.n + len(block)) * len(self.numeric))
        block = narrowed(block)

        def describe(row: int, slot: int) -> str:
            at = self.numeric[slot]
            number, cell = locate(row, at) if locate else (self.n + row, block[row, slot])
            return bad_cell(number, at, self.names[at], cell)

        (low, high), faults, bads = survey(block, describe)
        for found, known in ((faults, self._faults), (bads, self._bads)):
            for slot, fault in found.items():
                known.setdefault(self.numeric[slot], fault)
        self._low, self._high = np.fmin(self._low, low), np.fmax(self._high, high)
        self._numbering.add(block, self.n, low, high)
        self.n += len(block)
        if self._file:
            self._file.append(block)
        else:
            self._blocks.append(block)

    def spoil(self, at: int, fault: str) -> None:
        """Make a column unusable, whatever is done about missing cells."""
        self._faults[at] = self._bads[at] = fault

    def finish(self) -> Table:
        if not self.n:
            raise NoRows("the input has no rows of numbers")
        if self._file:
            values = self._file.finish()
        else:
            values = np.concatenate(self._blocks) if len(self._blocks) > 1 else self._blocks[0]
        slots = {at: slot for slot, at in enumerate(self.numeric)}
        counting = {self.numeric[slot] for slot in self._numbering.slots(self.n)}
        faults, bads, asides = self._faults, self._bads, self.asides
        fields = tuple(
            Field(
                name,
                slots.get(at),
                faults.get(at),
                at in counting,
                bads.get(at),
                asides.get(at),
                at in self.blanks,
            )
            for at, name in enumerate(self.names)
        )
        path = self._file.path if self._file else None
        return Table(values, fields, self._low, self._high, path=path)


class _GrowingFile:
    """A .npy file that is float32 until a block needs float64. NumPy pads its header to grow."""

    def __init__(self, path: Path, width: int) -> None:
        self.path, self._width, self._n = path, width, 0
        self._dtype: np.dtype[Any] = np.dtype(np.float32)
        path.write_bytes(b"")
        self._start = self._write_header()

    def append(self, block: NDArray[Any]) -> None:
        if block.dtype.itemsize > self._dtype.itemsize:
            self._widen()
        with self.path.open("ab") as file:
            file.write(block.astype(self._dtype, copy=False).data)
        self._n += len(block)

    def finish(self) -> NDArray[Any]:
        self._write_header(durably=True)
        return mapped(self.path)

    def _widen(self) -> None:
        """Convert in place from the end, so that nothing is overwritten before it is read."""
        self._dtype = np.dtype(np.float64)
        count = self._n * self._width
        with self.path.open("r+b") as file:
            for first in reversed(range(0, count, BLOCK_VALUES)):
                file.seek(self._start + 4 * first)
                narrow = np.frombuffer(file.read(4 * min(BLOCK_VALUES, count - first)), np.float32)
                file.seek(self._start + 8 * first)
                file.write(narrow.astype(np.float64).data)

    def _write_header(self, durably: bool = False) -> int:
        shape = (self._n, self._width)
        with self.path.open("r+b") as file:
            header = {"descr": self._dtype.str, "fortran_order": False, "shape": shape}
            npy.write_array_header_1_0(file, header)
            if durably:
                sync_file(file)
            return file.tell()
