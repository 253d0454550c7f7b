"""A stream's state as bytes: an .npz archive of its sketch, and one more for each waiting batch.

So a small batch is stored without writing all that came before it again. Every archive has the
stream's counts as of then, and a batch's is followed by its length and a mark.
"""

import io
import json
import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corefit.engine.core.source import Extent
from corefit.errors import CorefitError
from corefit.schemas.shapes import Metric

FORMAT_VERSION = 2  # version 1 is the same, with no waiting batches
_TRAILER, _MARK = struct.Struct("<Q4s"), b"WAIT"  # no archive ends with this mark
_EXTENT = ("count", "weight", "lightest")

Arrays = dict[str, NDArray[Any]]


@dataclass
class Header:
    """What is known of all the batches so far."""

    n: int = 0
    names: list[str] | None = None
    extent: Extent | None = None  # None until the first batch
    unit: str | None = None
    dropped_rows: int = 0
    flagged_points: int = 0
    warnings: dict[str, str] = field(default_factory=dict)  # the batches' first of each code
    metric: Metric | None = None  # settled by the first batch; format 1 has none
    held: int = 0  # points, those that wait included
    waiting: list[int] = field(default_factory=list)  # the points of each waiting batch


def packed(header: Header, arrays: Arrays) -> bytes:
    """Write a sketch's arrays or, if the header has waiting batches, the last of those."""
    fields: dict[str, Any] = vars(header) | {"format_version": FORMAT_VERSION}
    members: dict[str, Any] = dict(arrays)
    if extent := fields.pop("extent"):
        fields |= {name: getattr(extent, name) for name in _EXTENT}
        members |= {"low": extent.low, "high": extent.high}
    data = io.BytesIO()
    np.savez(data, header=json.dumps(fields), **members)
    if header.waiting:
        data.write(_TRAILER.pack(data.tell(), _MARK))
    return data.getvalue()


def header_of(state: bytes) -> Header:
    """Read the latest header, for which the state's last archive is enough."""
    with np.load(io.BytesIO(_archives(state)[-1])) as archive:
        fields = json.loads(str(archive["header"]))
        if (version := fields.pop("format_version")) > FORMAT_VERSION:
            raise CorefitError(
                f"the stream was stored in format {version} by a newer corefit", "unknown_format"
            )
        if "low" in archive:
            sums = [fields.pop(name) for name in _EXTENT]
            fields["extent"] = Extent(archive["low"], archive["high"], *sums)
            fields["held"] = fields.get("held") or len(archive["rows"])
    return Header(**fields)


def arrays_of(state: bytes) -> list[Arrays]:
    """Read the sketch's arrays, and then each waiting batch's."""
    found = []
    for data in _archives(state):
        with np.load(io.BytesIO(data)) as archive:
            found.append({name: archive[name] for name in set(archive) - {"header", "low", "high"}})
    return found


def _archives(state: bytes) -> list[memoryview]:
    rest, found = memoryview(state), []
    while rest[-len(_MARK) :] == _MARK:
        start = len(rest) - _TRAILER.size - _TRAILER.unpack(rest[-_TRAILER.size :])[0]
        found.append(rest[start : -_TRAILER.size])
        rest = rest[:start]
    return [rest, *reversed(found)] if len(rest) else found[::-1]
