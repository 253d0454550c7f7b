"""Find where a text table ends, while its file is read a block at a time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from corefit.formats.dialect import COMMENT, SPACES, Dialect, split_line
from corefit.formats.ending import LAST_ROWS
from corefit.formats.rows import Row

_REMARK = re.compile(COMMENT)
_FOOTER_BYTES, _TAIL_BYTES = 1 << 20, 1 << 14


class Blocks:
    """A file's blocks without the lines of `skip_footer`. The last holds any other footer."""

    def __init__(self, blocks: Iterator[bytes], skip_footer: int | None) -> None:
        self.lacks_line_end = False
        self.skipped: list[str] = []
        self._blocks = self._marked(blocks, skip_footer)
        self.head, self._is_only = next(self._blocks)

    def from_row(self, row: int) -> Iterator[tuple[bytes, bool]]:
        """Yield each block, and whether it is the last."""
        return chain([(self.head.split(b"\n", row - 1)[-1], self._is_only)], self._blocks)

    def _marked(self, blocks: Iterator[bytes], skipped: int | None) -> Iterator[tuple[bytes, bool]]:
        held = next(blocks)
        for block in blocks:
            if len(block) < _FOOTER_BYTES:
                held += block
            else:
                yield held, False
                held = block
        if skipped:
            held, *lines = (b"\n" + held.rstrip(b"\x1a\r\n\t ")).rsplit(b"\n", skipped)
            held, self.skipped = held[1:] + b"\n", [own.decode(errors="replace") for own in lines]
        self.lacks_line_end = held[-1:].isalnum() or held[-1:] in (b".", b",")
        yield held if held.endswith(b"\n") else held + b"\n", True


@dataclass(frozen=True)
class End:
    """What the last lines hold. `doubtful` rows are no points, but no clear footer either."""

    footer_lines: int = 0
    footer_bytes: int = 0
    doubtful: Sequence[int] = ()
    remarks: Sequence[str] = ()
    last_cells: Sequence[str] = ()

    @classmethod
    def of(cls, text: bytes, after: int, dialect: Dialect, may_have_footer: bool) -> "End":
        """`after` is the number of the line that would follow the text."""
        lines = text[-_TAIL_BYTES:].split(b"\n")[len(text) > _TAIL_BYTES : -1][-LAST_ROWS:]
        numbered = list(
            enumerate((own.decode(errors="replace") for own in lines), after - len(lines))
        )
        is_remark = _REMARK.match if dialect.has_comments else lambda _: False
        rows = [
            Row(number, split_line(line.strip("\r\x1a"), dialect.delimiter))
            for number, line in numbered
            if not is_remark(line)
        ]
        rows = [row for row in rows if row.filled]
        below = dialect.layout.below(rows, dialect.delimiter == SPACES)
        remarks = [line for _, line in numbered if is_remark(line)]
        count = after - below[0].number if below else 0
        ends_a_cell = b"".join(lines[len(lines) - count :]).count(b'"') % 2  # one of several lines
        if may_have_footer and not ends_a_cell and dialect.layout.is_footer(below, rows):
            remarks += [line for _, line in numbered[-count:]]
            return cls(count, sum(map(len, lines[-count:])) + count, remarks=remarks)
        is_row = bool(rows) and rows[-1].number == after - 1
        cells = [row.cells[-1] for row in rows] if is_row else []
        return cls(0, 0, [row.number for row in below], remarks, cells)
