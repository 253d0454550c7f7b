"""Which directions around an axis were measured. Angles are in radians."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corefit.engine.arrays import Flags, Floats, Matrix
from corefit.engine.shapes.centers.ball import smallest_ball

TURN = 2 * math.pi
SAME_ANGLE = 1e-9
Sector = tuple[float, float]  # counter-clockwise, from and to

_NEVER_A_BREAK = math.radians(5)
_MOST_DIRECTIONS, _CELLS_PER_RADIUS = 4096, 32


def within(angles: Floats, sectors: Sequence[Sector]) -> Flags:
    """Mark the angles in any of the sectors, their ends included."""
    inside = np.zeros(len(angles), np.bool_)
    for start, end in sectors:
        inside |= (angles - start + SAME_ANGLE) % TURN <= (end - start) % TURN + 2 * SAME_ANGLE
    return inside


@dataclass(frozen=True)
class Coverage:
    """The arc that was seen, and the widest stretch without a point that was not excluded."""

    arc: float
    largest_gap: float


class Ring:
    """The distinct directions of some points, in order. `gaps[i]` follows `angles[i]`."""

    def __init__(self, angles: Floats, excluded: Sequence[Sector] = ()) -> None:
        turned = angles - TURN * np.floor((angles + SAME_ANGLE) / TURN)
        self._order = np.argsort(turned, kind="stable")  # quick on a scan's nearly sorted angles
        self.angles: Floats = turned[self._order]
        self.excluded = excluded
        self.gaps: Floats = _gaps(self.angles)
        self._groups = None
        if (repeats := self.gaps[:-1] <= SAME_ANGLE).any():
            is_new = np.concatenate([[True], ~repeats])
            self._groups = np.cumsum(is_new) - 1
            self.angles = self.angles[is_new]
            self.gaps = _gaps(self.angles)

    def gather(self, values: Floats) -> Floats:
        """Order the points' values by direction, averaging those that share one."""
        if self._groups is None:
            return values[self._order]
        return np.bincount(self._groups, values[self._order]) / np.bincount(self._groups)

    def greatest(self, values: Floats) -> Floats:
        """Order the points' values by direction, keeping the greatest of those that share one."""
        if self._groups is None:
            return values[self._order]
        starts = np.flatnonzero(np.diff(self._groups, prepend=-1))
        return np.maximum.reduceat(values[self._order], starts)

    def scatter(self, values: Floats) -> Floats:
        """Give each point the value of its direction."""
        result = np.empty(len(self._order))
        result[self._order] = values if self._groups is None else values[self._groups]
        return result

    @cached_property
    def widest(self) -> float:
        return float(self.gaps.max())

    @cached_property
    def spacing(self) -> float:
        """The median gap."""
        middle = (len(self.gaps) - 1) // 2
        return float(np.partition(self.gaps, middle)[middle])

    @cached_property
    def usual_gap(self) -> float:
        """The gap that a direction typically lies in, the widest and the excluded ones apart.

        Unlike the median gap, it stays the same when each spot is probed several times.
        """
        gaps = np.sort(self.gaps[~self.breaks(TURN)])[:-1]
        totals = np.cumsum(gaps)
        return float(gaps[np.searchsorted(totals, totals[-1] / 2)]) if len(gaps) else 0.0

    @cached_property
    def unevenness(self) -> float:
        """How far apart the directions' offsets from an even grid are."""
        count = len(self.angles)
        offsets = self.angles - np.arange(count) * (TURN / count)
        return float(offsets.max() - offsets.min())

    @cached_property
    def openings(self) -> Flags:
        """Mark the gaps that are no part of the arc: the excluded ones, and an arc's far side."""
        marks = self.breaks(TURN)
        if self.widest > _NEVER_A_BREAK:
            marks[self.gaps.argmax()] |= self.widest > min(2 * self.spacing, 0.999 * math.pi)
        return marks

    def breaks(self, wider_than: float) -> Flags:
        """Mark the gaps that are wider than that, or that hold an excluded sector."""
        marks = self.gaps > wider_than
        for start, end in self.excluded:
            middle = (start + (end - start) % TURN / 2) % TURN
            marks[np.searchsorted(self.angles, middle) - 1] = True
        return marks

    def coverage(self) -> Coverage:
        arc = TURN - float(self.gaps[self.openings].sum())
        if not self.excluded:
            return Coverage(arc, self.widest)
        marks = np.sort(np.concatenate([self.angles, np.ravel(self.excluded) % TURN]))
        gaps = _gaps(marks)
        return Coverage(arc, float(gaps[~within(marks + gaps / 2, self.excluded)].max(initial=0)))


def widest_empty_cap(directions: Matrix) -> float:
    """Return the angle across the widest cap of the unit sphere that holds none of the directions.

    Under a hemisphere, it lies over a face of their hull. Many directions are first thinned,
    which can only widen it, and by a few degrees at most.
    """
    from scipy.spatial import ConvexHull, QhullError

    if (depth := math.hypot(*smallest_ball(directions).center)) > 1e-6:
        return 2 * math.acos(-min(depth, 1))
    if len(directions) > _MOST_DIRECTIONS:
        cells = ((directions + 1) * _CELLS_PER_RADIUS).astype(np.int64)
        keys = cells @ (2 * _CELLS_PER_RADIUS + 1) ** np.arange(3)
        directions = directions[np.unique(keys, return_index=True)[1]]
    try:
        return 2 * math.acos(-ConvexHull(directions).equations[:, -1].max())
    except QhullError:  # they lie on one great circle
        return math.pi


def radius_sensitivity(angles: Floats) -> float:
    """How far a least-squares radius can move, to first order, per unit of RMS form error.

    It is 1 on a full turn, and grows as an arc shortens: a shift of the centre then looks the
    same as a change of radius.
    """
    shifts = np.column_stack([np.cos(angles), np.sin(angles)])
    ones = np.ones(len(angles))
    unexplained = ones - shifts @ np.linalg.lstsq(shifts, ones)[0]
    return 1 / max(math.sqrt(unexplained @ unexplained / len(angles)), 1e-15)


def _gaps(angles: Floats) -> Floats:
    gaps = np.empty(len(angles))
    np.subtract(angles[1:], angles[:-1], out=gaps[:-1])
    gaps[-1] = angles[0] + TURN - angles[-1]
    return gaps
