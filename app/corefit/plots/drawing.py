"""What an inspection's chart shows, as its record keeps it."""

from dataclasses import dataclass, field
from typing import Self

import msgspec
import numpy as np

from corefit.errors import CorefitError
from corefit.plots.svg import Array

FORMAT_VERSION = 1

_BINS = 1440
_MOST_POINTS = 6000
_FLOAT = "<f4"  # far finer than any chart


class _Stored(msgspec.Struct):
    version: int
    values: bytes
    contacts: list[int]
    angles: bytes | None
    places: bytes | None
    corner: list[float]  # that places are measured from, so that a far part keeps its digits
    place_names: list[str]
    dropped: bytes | None = None


class Chart(msgspec.Struct):
    """What is drawn around the deviations. `sectors` were left out, from and to in degrees."""

    peak: float
    valley: float
    tolerance: float | None
    units: str
    form_units: str
    sectors: list[tuple[float, float]] = []
    harmonics: list[float] = []
    highest_upr: float = 0  # that a filter passes or a limit holds


class CheckChart(msgspec.Struct):
    """One of a part's checks. On a target, the drawing's places are centres seen along an axis."""

    drawing: bytes
    chart: Chart
    is_target: bool = False


@dataclass(frozen=True)
class Drawing:
    """Each point's deviation in form units, and where it is. `contacts` index these arrays.

    `places` has one column along a line or an axis, or two across a plane or a sphere.
    """

    values: Array
    contacts: Array
    angles: Array | None = None
    places: Array | None = None
    place_names: list[str] = field(default_factory=list)
    dropped: "Drawing | None" = None  # the outliers

    def thinned(self, most: int = _MOST_POINTS) -> "Drawing":
        """Of many points keep the extremes of each stretch, and on a surface some from all over."""
        if (n := len(self.values)) <= most:
            return self
        ways = [] if self.angles is None else [self.angles]
        ways += [] if self.places is None else [self.places[:, 0]]
        is_surface = self.places is not None and len(ways) + self.places.shape[1] > 2
        # A map of mostly extremes would show two skins.
        count = most // 200 if is_surface else min(most // 4, _BINS)
        kept = [self.contacts, *(envelope(way, self.values, count) for way in ways)]
        if is_surface:
            kept.append(np.random.default_rng(0).integers(n, size=most))
        rows = np.unique(np.concatenate(kept))
        angles, places = (
            None if each is None else each[rows] for each in (self.angles, self.places)
        )
        contacts = np.searchsorted(rows, self.contacts)
        return Drawing(self.values[rows], contacts, angles, places, self.place_names, self.dropped)

    def encoded(self) -> bytes:
        corner = [] if self.places is None else self.places[0].tolist()
        stored = _Stored(
            FORMAT_VERSION,
            self.values.astype(_FLOAT).tobytes(),
            self.contacts.tolist(),
            None if self.angles is None else self.angles.astype(_FLOAT).tobytes(),
            None if self.places is None else (self.places - corner).astype(_FLOAT).tobytes(),
            corner,
            self.place_names,
            self.dropped.encoded() if self.dropped else None,
        )
        return msgspec.msgpack.encode(stored)

    @classmethod
    def decoded(cls, data: bytes) -> Self:
        stored = msgspec.msgpack.decode(data, type=_Stored)
        if stored.version > FORMAT_VERSION:
            raise CorefitError("a later version of corefit drew this chart", "unsupported_version")
        values = _floats(stored.values)
        places = None if stored.places is None else _floats(stored.places).reshape(len(values), -1)
        return cls(
            values,
            np.array(stored.contacts, np.int64),
            None if stored.angles is None else _floats(stored.angles),
            None if places is None else places + stored.corner,
            stored.place_names,
            cls.decoded(stored.dropped) if stored.dropped else None,
        )


def envelope(places: Array, values: Array, count: int = _BINS) -> Array:
    """Return rows in order of place. Of many, keep each stretch's extremes, so a burr shows."""
    rows = np.arange(len(places))
    if len(places) > 4 * count:
        bins = ((places - places.min()) * ((count - 1) / (np.ptp(places) or 1.0))).astype(np.intp)
        highs, lows = np.full(count, -np.inf), np.full(count, np.inf)
        values = values.view(highs.dtype)  # NumPy is quick only if the types are one object
        np.maximum.at(highs, bins, values)
        np.minimum.at(lows, bins, values)
        found = [np.flatnonzero(values == extremes[bins]) for extremes in (highs, lows)]
        rows = np.concatenate([each[np.unique(bins[each], return_index=True)[1]] for each in found])
    return rows[np.argsort(places[rows], kind="stable")]


def _floats(data: bytes) -> Array:
    return np.frombuffer(data, _FLOAT).astype(np.float64)
