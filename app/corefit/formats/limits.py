"""How much a file may unpack to, and the copy that enforces it."""

from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import IO

from corefit.errors import InvalidInput, TooLarge

_BLOCK_BYTES = 1 << 20
_SMALL_BYTES = 256 << 20
_MOST_EXPANSION = 1000  # beyond any table's, and just under what deflate can reach
_MOST_BYTES_IN_MEMORY = 2 << 30


@dataclass(frozen=True)
class Limits:
    """`size` bounds a file's unpacked size, and that of its table at 8 bytes a number."""

    size: int = 64 << 30
    columns: int = 100_000

    def for_file(self, size: int) -> "Limits":
        """Refuse early what a small file could only reach by repeating itself."""
        return Limits(min(self.size, max(_SMALL_BYTES, _MOST_EXPANSION * size)), self.columns)

    def check_bytes(self, size: int) -> None:
        if size > self.size:
            raise TooLarge(f"the file unpacks to more than its limit of {self.size:,} bytes")

    def check_in_memory(self, size: int, kind: str) -> None:
        """For the formats whose libraries load a whole file."""
        self.check_bytes(size)
        if size > _MOST_BYTES_IN_MEMORY:
            raise TooLarge(
                f"{kind} is read in memory, up to {_MOST_BYTES_IN_MEMORY:,} bytes unpacked; "
                "save larger data as CSV, .npy or Parquet"
            )

    def check_columns(self, count: int) -> None:
        if count > self.columns:
            raise InvalidInput(
                f"the table has {count:,} columns, and the limit is {self.columns:,}",
                "too_many_columns",
            )

    def unpack(self, packed: IO[bytes] | BufferedIOBase, target: Path) -> Path:
        """Copy a decompressing stream to a file, stopping at the limit."""
        with target.open("wb") as file:
            while block := packed.read(_BLOCK_BYTES):
                self.check_bytes(file.tell() + len(block))
                file.write(block)
        return target
