"""The space in which a problem is solved, and the way there and back from the input's columns."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from corefit.engine.arrays import Flags, Floats, Matrix, Points, Rows
from corefit.engine.core.family import Family
from corefit.engine.core.fit import Shape
from corefit.engine.core.source import Chunk, Source
from corefit.errors import InvalidInput
from corefit.formats.names import split_heading
from corefit.schemas.base import Standardization
from corefit.schemas.shapes import Metric, Problem, metric_of, with_metric
from corefit.tasks.problems import EARTH_RADIUS, family_for

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LATITUDE, _LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}
_FLOAT64_NOISE = 128 * 2.0**-52  # relative; it covers a spreadsheet's 15 digits too
_FLOAT32_NOISE = 8 * 2.0**-23
_RESIDUE_BITS = 6
_MAX_RESIDUE = 1e-9


def default_metric(names: list[str] | None) -> Metric:
    return "euclidean" if latitude_among(names) is None else "great_circle"


def latitude_among(names: list[str] | None) -> int | None:
    """Return which of two columns is the latitude, if the other is named as a longitude."""
    pair = find_latitude_longitude(names)
    return pair[0] if pair and len(names or ()) == 2 else None


def find_latitude_longitude(names: list[str] | None) -> tuple[int, int] | None:
    """Return the indices of the latitude and the longitude, if `names` has exactly one of each."""
    words = [{word.lower() for word in _WORD.findall(name)} for name in names or ()]
    latitudes = [index for index, parts in enumerate(words) if parts & _LATITUDE]
    longitudes = [index for index, parts in enumerate(words) if parts & _LONGITUDE]
    if len(latitudes) == len(longitudes) == 1 and latitudes != longitudes:
        return latitudes[0], longitudes[0]
    return None


@dataclass(frozen=True)
class Space:
    """`problem` has its metric filled in, and `d` counts the input's columns."""

    problem: Problem
    d: int
    standardization: Standardization | None = None
    latitude: int = 0  # its column

    @staticmethod
    def of(
        problem: Problem,
        d: int,
        names: list[str] | None,
        standardization: Standardization | None = None,
    ) -> "Space":
        problem = with_metric(problem, None if standardization else default_metric(names))
        if standardization and {len(standardization.means), len(standardization.scales)} != {d}:
            raise InvalidInput(f"the standardization is not for {d} columns", "shape_mismatch")
        if metric_of(problem) == "great_circle":
            if d != 2:
                raise InvalidInput(
                    f"great_circle needs a latitude and a longitude, not {d} columns; "
                    "choose them with `columns`"
                )
            if any(split_heading(name)[1] == "rad" for name in names or ()):
                raise InvalidInput("latitudes and longitudes must be in degrees", "unit_mismatch")
        return Space(problem, d, standardization, latitude_among(names) or 0)

    @property
    def metric(self) -> Metric | None:
        return metric_of(self.problem)

    @property
    def is_plain(self) -> bool:
        return self.metric == "euclidean" and self.standardization is None

    def family(self) -> Family:
        return family_for(self.problem, 3 if self.metric == "great_circle" else self.d)

    def source(self, given: Source, rows: Rows | None = None) -> Source:
        """Raises InvalidInput for points that have no place here. `rows` are their input rows."""
        if self.is_plain:
            return given
        given.extent.check_range()
        if self.metric == "great_circle":
            self._check_degrees(np.array([given.extent.low, given.extent.high]))
        if self.metric == "cosine" and len(zeros := np.concatenate(given.map(self._zero_rows))):
            raise no_direction(int(zeros[0] if rows is None else rows[zeros[0]]))
        return given.transformed(self.forward, self.family().d)

    def forward(self, points: Points) -> Matrix:
        found = self._standardized(points)
        if self.metric == "great_circle":
            latitudes, longitudes = np.radians(found[:, [self.latitude, 1 - self.latitude]]).T
            across = np.cos(latitudes)
            parts = across * np.cos(longitudes), across * np.sin(longitudes), np.sin(latitudes)
            return np.asarray(EARTH_RADIUS * np.column_stack(parts))
        if self.metric == "cosine":
            with np.errstate(all="ignore"):
                lengths = np.sqrt(np.vecdot(found, found))
                if len(odd := np.flatnonzero(~((lengths > 1e-140) & (lengths < 1e140)))):
                    lengths[odd] = np.hypot.reduce(found[odd], axis=1, initial=0)
            return np.asarray(found / np.where(lengths > 0, lengths, 1)[:, None])
        return found

    def backward(self, points: Matrix) -> Matrix:
        if self.metric == "great_circle":
            x, y, z = points.T
            angles = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
            return np.ascontiguousarray(angles[[self.latitude, 1 - self.latitude]].T)
        if own := self.standardization:
            return np.asarray(points * own.scales + own.means)
        return points

    def shape_from(self, family: Family, fields: dict[str, Any]) -> Shape:
        """Read a caller's shape. A flat's basis is in the standardized space already."""
        if not self.is_plain:
            fields = _moved(fields, self._checked_forward)
        return family.from_fields(fields)

    def fields_of(self, family: Family, shape: Shape) -> dict[str, Any]:
        fields = family.to_fields(shape)
        return (
            fields if self.is_plain else _moved(fields, lambda rows: self.backward(np.array(rows)))
        )

    def _standardized(self, points: Points) -> Matrix:
        if own := self.standardization:
            with np.errstate(over="ignore"):  # only a point of no weight can be that far
                return np.asarray(
                    np.clip((points - np.array(own.means)) / own.scales, -1e150, 1e150)
                )
        return points.astype(np.float64, copy=False)

    def _zero_rows(self, chunk: Chunk) -> Rows:
        is_zero = ~self._standardized(chunk.points).any(axis=1) & (chunk.weights > 0)
        return chunk.start + np.flatnonzero(is_zero)[:1]

    def _checked_forward(self, rows: list[list[float]]) -> Matrix:
        if any(len(row) != self.d for row in rows):
            raise InvalidInput(
                f"the points have {self.d} coordinates, but the shape has not", "shape_mismatch"
            )
        points = np.array(rows, np.float64)
        if self.metric == "great_circle":
            self._check_degrees(points)
        if self.metric == "cosine" and not self._standardized(points).any(axis=1).all():
            raise InvalidInput("a centre of length 0 has no direction", "shape_mismatch")
        # The family scales a cosine center itself, and leaves one of length 1 unchanged.
        return self._standardized(points) if self.metric == "cosine" else self.forward(points)

    def _check_degrees(self, points: Matrix) -> None:
        for name, at, most in (
            ("latitude", self.latitude, 90),
            ("longitude", 1 - self.latitude, 360),
        ):
            if abs(worst := max(points[:, at], key=abs)) > most:
                raise InvalidInput(
                    f"the {name} in column {at} reaches {worst:g}, beyond ±{most}°; without names "
                    'the latitude goes first, and for other units set `metric` to "euclidean"',
                    "out_of_range",
                )


def no_direction(row: int) -> InvalidInput:
    return InvalidInput(
        f"row {row} has length 0, so it has no direction for the metric cosine; set `missing` to "
        '"drop" to leave out such rows, or give it the weight 0',
        "bad_cell",
    )


def standardization_of(source: Source) -> Standardization:
    """Find each column's weighted mean and deviation. A constant column has the scale 1."""
    extent = source.extent
    extent.check_range()
    spans = np.where(extent.high > extent.low, extent.high - extent.low, 1.0)
    means = extent.middle
    for _ in range(2):  # the second pass is about the mean, so nothing cancels
        shift, squares = np.sum(source.map(partial(_moments, means, spans, extent.weight)), axis=0)
        means = means + spans * shift
    scales = spans * np.sqrt(np.maximum(squares - shift**2, 0))
    scales[(scales == 0) | _is_rounding_noise(source)] = 1
    return Standardization(means=means.tolist(), scales=scales.tolist())


def _is_rounding_noise(source: Source) -> Flags:
    """Mark the columns whose range is only the rounding of one value."""
    bounds = np.array([source.extent.low, source.extent.high])
    magnitudes = np.abs(bounds).max(axis=0)
    spans = np.where(
        (bounds % 1 == 0).all(axis=0), np.inf, bounds[1] - bounds[0]
    )  # counts are exact
    is_noise = spans <= _FLOAT64_NOISE * magnitudes
    if len(columns := np.flatnonzero(~is_noise & (spans <= _FLOAT32_NOISE * magnitudes))):
        is_noise[columns] = np.all(source.map(partial(_is_float32, columns)), axis=0)
    # The difference of two numbers that should be equal is tiny, and has few significant bits.
    has_few_bits = (np.ldexp(np.frexp(bounds)[0], _RESIDUE_BITS) % 1 == 0).all(axis=0)
    is_residue = has_few_bits & (magnitudes < _MAX_RESIDUE)
    return np.asarray(is_noise | is_residue)


def _is_float32(columns: Rows, chunk: Chunk) -> Flags:
    values = chunk.points[:, columns][chunk.weights > 0]
    return np.asarray((values.astype(np.float32) == values).all(axis=0))


def _moments(origin: Floats, spans: Floats, weight: float, chunk: Chunk) -> Matrix:
    kept = slice(None) if chunk.weights.all() else chunk.weights > 0
    local, shares = (chunk.points[kept] - origin) / spans, chunk.weights[kept] / weight
    return np.array([shares @ local, shares @ np.square(local)])


def _moved(fields: dict[str, Any], move: Callable[[list[list[float]]], Matrix]) -> dict[str, Any]:
    if "centers" in fields:
        return fields | {"centers": move(fields["centers"]).tolist()}
    points = move([flat["point"] for flat in fields["flats"]]).tolist()
    flats = [flat | {"point": point} for flat, point in zip(fields["flats"], points, strict=True)]
    return fields | {"flats": flats}
