"""Find keyways, holes and tooth spaces: the sectors where points lie well below the lands."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from corefit.engine.arrays import Flags, Floats, Matrix
from corefit.engine.inspection.arcs import TURN, Ring, within
from corefit.engine.inspection.geometry import Zone
from corefit.engine.inspection.robust import MEDIAN_TO_SIGMA, robust_zone
from corefit.engine.inspection.round_forms import Turned
from corefit.errors import InvalidInput

_ROUNDS = 6
_TOP_SHARE = 0.02  # of the points, that may stand above the lands as dust does
_ON_THE_LANDS = 0.1  # of the least depth
_SIGMAS = 4.0
_LEAST_SLOPE = 0.03  # of a flank; anything gentler is the surface, however low it lies
_DENSE = np.radians(2)  # with closer points than this, a lone deep one is a speck


@dataclass(frozen=True)
class Interruptions:
    """What to look for. `outward` is 1 in a bore, −1 on a shaft, and None where it is not known."""

    count: int
    min_depth: float
    outward: int | None = None


@dataclass(frozen=True)
class Interruption:
    """Counter-clockwise from `start` to `end`, in radians, with its flanks."""

    start: float
    end: float
    depth: float


def find_interruptions(
    geometry: Turned, points: Matrix, wanted: Interruptions
) -> tuple[list[Interruption], Flags]:
    """Return the interruptions, and mark the points in them.

    Where both the tips and the roots of teeth give the count, the lands are the longer.
    """
    candidates: list[tuple[bool, float, list[Interruption], Flags]] = []
    for start in _starts(geometry, points):
        for outward in (1, -1) if wanted.outward is None else (wanted.outward,):
            with suppress(InvalidInput):  # what stands highest may define no shape
                zone = _lands(geometry, points, start, outward, wanted.min_depth)
                depths = outward * zone.deviations_of(points)
                found, is_inside = _below(geometry, zone, points, depths, wanted.min_depth)
                level = float(np.mean(np.abs(depths) < _ON_THE_LANDS * wanted.min_depth))
                has_level_lands = level > np.mean(depths < wanted.min_depth) / 2
                if all((each.end - each.start) % TURN < TURN / 2 for each in found):  # else a lump
                    is_right = len(found) == wanted.count and bool(has_level_lands)
                    candidates.append((is_right, level, found, is_inside))
        if any(is_right and level > 0.5 for is_right, level, *_ in candidates):
            break
    if not candidates:
        return [], np.zeros(len(points), np.bool_)
    return max(candidates, key=lambda candidate: candidate[:2])[2:]


def _below(
    geometry: Turned, zone: Zone, points: Matrix, depths: Floats, min_depth: float
) -> tuple[list[Interruption], Flags]:
    """On a cylinder, a sector reaches only half its width along the axis past its deep points."""
    angles, radius = geometry.angles(zone, points), geometry.size(zone, points) / 2
    found = _sectors(angles, depths, min_depth, radius, zone.axis is not None)
    is_inside = np.zeros(len(points), np.bool_)
    for each in found:
        rows = np.flatnonzero(within(angles, [(each.start, each.end)]))
        if zone.axis is not None:
            heights = points[rows] @ zone.axis
            margin = radius * ((each.end - each.start) % TURN) / 2
            deep = heights[depths[rows] >= min_depth]
            rows = rows[(heights >= deep.min() - margin) & (heights <= deep.max() + margin)]
        is_inside[rows] = True
    return found, is_inside


def _starts(geometry: Turned, points: Matrix) -> Iterator[Zone]:
    """Evenly spaced teeth leave the plain fit centred. One wide keyway does not."""
    yield geometry.estimate(points)
    yield robust_zone(geometry, points)


def _lands(geometry: Turned, points: Matrix, zone: Zone, outward: int, min_depth: float) -> Zone:
    """Fit the points nearest to the top, in a band that narrows to leave out the flanks."""
    for step in range(_ROUNDS):
        depths = outward * zone.deviations_of(points)
        depths -= np.quantile(depths, _TOP_SHARE)
        is_land = np.abs(depths) < min_depth
        if step >= _ROUNDS // 2:
            middle = np.median(depths[is_land])
            spread = MEDIAN_TO_SIGMA * np.median(np.abs(depths[is_land] - middle))
            is_land &= np.abs(depths - middle) <= _SIGMAS * spread
        zone = geometry.estimate(points[is_land])
    return zone


def _sectors(
    angles: Floats, depths: Floats, min_depth: float, radius: float, is_cylinder: bool
) -> list[Interruption]:
    ring = Ring(angles)
    deepest = ring.greatest(depths)
    is_deep = deepest >= min_depth
    if not is_deep.any():
        return []
    if is_cylinder:
        is_deep = _closed(is_deep, ring)
    if is_deep.all():
        return []
    count, noise = len(deepest), _SIGMAS * np.median(np.abs(np.diff(deepest[~is_deep])))
    rise = _LEAST_SLOPE * radius * max(ring.spacing, min(ring.usual_gap, _DENSE))
    stride = min(max(math.ceil(noise / rise), 1), count // 200 + 1)  # so a rise shows above noise
    if is_cylinder:  # and reaches past the other sections' points at the same angle
        stride = max(stride, round(count * ring.usual_gap / TURN))

    def edge(at: int, way: int, most: int) -> float:
        """Walk up a flank until the profile is level, and return the angle just beyond."""
        for _ in range(most):
            ahead = deepest[(at + way * np.arange(1, 2 * stride + 1)) % count]
            if ahead[:stride].max() - ahead[stride:].max() <= max(noise, rise * stride):
                break
            at += way
        gap = ring.gaps[(at + min(way, 0)) % count]
        return float(ring.angles[at % count] + way * gap / 2) % TURN

    found = []
    for first in np.flatnonzero(is_deep & ~np.roll(is_deep, 1)).tolist():
        length = int(np.roll(is_deep, -first).argmin())
        if length > 1 or ring.spacing > _DENSE:
            depth = float(np.roll(deepest, -first)[:length].max())
            found.append(
                Interruption(edge(first, -1, length), edge(first + length - 1, 1, length), depth)
            )
    return found


def _closed(is_deep: Flags, ring: Ring) -> Flags:
    """Join the directions of one hole, between which lie those of points at other heights."""
    deep = Ring(ring.angles[is_deep])
    reach = max(2.5 * ring.usual_gap, min(12 * deep.spacing, _DENSE))
    closed: Flags = is_deep | (deep.gaps[np.searchsorted(deep.angles, ring.angles) - 1] <= reach)
    return closed
