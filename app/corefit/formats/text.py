"""A text file as blocks of whole lines, in UTF-8, each line ending in LF or CRLF."""

import codecs
from collections.abc import Iterator
from pathlib import Path

import chardet
import numpy as np

from corefit.errors import InvalidInput, TooLarge

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SAMPLE_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 22  # larger blocks lose more to page faults than they save
_LONGEST_LINE = 1 << 24
LONGEST_CELL = 1 << 16


def text_blocks(
    path: Path, encoding: str | None, block_bytes: int = _BLOCK_BYTES
) -> Iterator[bytes]:
    """Yield blocks of whole lines and whole quoted cells. Only the last may lack a line end."""
    text = b""
    for piece in utf8_pieces(path, encoding, block_bytes):
        if end := _last_record_end(text):
            yield _with_line_feeds(text[:end])
        elif len(text) > _LONGEST_LINE:
            raise TooLarge(f"a line of the file is longer than {_LONGEST_LINE:,} bytes")
        text = text[end:] + piece
    yield _with_line_feeds(text)


def utf8_pieces(
    path: Path, encoding: str | None, block_bytes: int = _BLOCK_BYTES
) -> Iterator[bytes]:
    """Yield a text file in UTF-8, a piece at a time."""
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
        encoding = encoding or chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise InvalidInput("the file is neither text nor in a known format", "bad_file")
        file.seek(0)
        pieces = iter(lambda: file.read(block_bytes), b"")
        if encoding == "utf-8":
            yield from pieces
        else:
            yield from map(str.encode, codecs.iterdecode(pieces, encoding, "replace"))


def _last_record_end(text: bytes) -> int:
    end = _line_start(text, len(text))
    if b'"' in text and text.count(b'"', 0, end) % 2:
        quote = text.rfind(b'"', 0, end)
        if end - quote < LONGEST_CELL:  # farther back, it is a stray one
            return _line_start(text, quote)
    return end


def _line_start(text: bytes, before: int) -> int:
    """A carriage return at the very end does not count, since a line feed may follow it."""
    feed = text.rfind(b"\n", 0, before)
    return max(feed, text.rfind(b"\r", feed + 1, min(before, len(text) - 1))) + 1


def _with_line_feeds(text: bytes) -> bytes:
    """Replace each lone carriage return. Removing the others costs more than parsing does."""
    if b"\r" not in text:
        return text
    letters = np.frombuffer(text, np.uint8)
    has_lone = ((letters[:-1] == ord("\r")) & (letters[1:] != ord("\n"))).any()
    if has_lone or text.endswith(b"\r"):
        return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text
