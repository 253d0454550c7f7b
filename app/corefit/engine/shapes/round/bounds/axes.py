"""What a cylinder's free axis adds to the bounds of a sphere.

A cylinder is a circle once its axis is known. So its axes are cut into cells, and `moments.py`
bounds the circles of each cell. Boxes get two more sides, for the angles that turn the axis.
"""

import math
from functools import cache

import numpy as np

from corefit.engine.arrays import Cube, Floats, Matrix
from corefit.engine.core.linalg import frames_around, spectral_norm, understated
from corefit.engine.rounding import EPS, FORMULA, LONG_SUM, SMALL_LENGTH, gamma
from corefit.engine.shapes.round.bounds.boxes import Boxes
from corefit.engine.shapes.round.bounds.moments import Region, Spheres, SublevelSet, covariances
from corefit.engine.shapes.round.bounds.proof import Proof

_MOST_CELLS = 1 << 14  # at once; a well determined axis leaves a few dozen
_ROWS, _COLUMNS = np.tril_indices(3)


class AxisSublevelSet(SublevelSet):
    has_free_axis = True

    def remainders(self, region: Region, whitening: Matrix, ends: Floats) -> tuple[Floats, Floats]:
        """Tilting an axis by τ also shrinks a distance, by a factor no less than 1 − τ² / 2."""
        lifted, shift, tilt = self.lifted, whitening[:, :2], whitening[:, 2:4]
        tilts = np.minimum(spectral_norm(tilt) * ends, region.tilt)
        moves = super().remainders(region, whitening, ends)[0] + tilts * lifted.highest
        # Few points move as far as those at the ends. The heights' variance cancels.
        mean, square = lifted.matrix[3, 0], lifted.matrix[3, 3]
        spread = math.sqrt(max(square - mean**2, 0)) + math.sqrt(lifted.rounding) * lifted.highest
        usual = spectral_norm(
            np.hstack([shift + (mean - self.pose.offset[2]) * tilt, spread * tilt])
        )
        share = np.minimum(usual * ends / moves, 1) ** (2 / self.power)
        curvature = np.minimum(self._curvature, share / (lifted.nearest + SMALL_LENGTH))
        return moves, moves**2 * curvature + (lifted.farthest + moves) * tilts**2

    def _locate(self) -> tuple[Region, float]:
        return self.locate_axes(_MOST_CELLS)

    def locate_axes(self, most_cells: int) -> tuple[Region, float]:
        """Cut the faces of a cube of axes ever finer, dropping the cells that hold no rival.

        Returns the region, and a bound on the root mean square deviation.
        """
        lifted, offset = self.lifted, self.pose.offset
        moments = covariances(understated(lifted.matrix, lifted.rounding))
        seconds = lifted.matrix[1:4, 1:4]
        spread = math.sqrt(seconds.trace())
        faces, places, half = np.arange(3), np.zeros((3, 2)), 1.0
        region, bound, cuts = Region(np.inf), 0.0, 8
        while half > 1e-13:
            faces, half = faces.repeat(cuts * cuts), half / cuts
            places = (places[:, None] + half * _grid(cuts)).reshape(-1, 2)
            axes = np.column_stack([places, np.ones(len(faces))])
            frames = frames_around(np.take_along_axis(axes, _ORDERS[faces], axis=1))
            axes, angle = frames[:, 2], math.sqrt(2) * half
            maps = _views(frames, offset)
            circles = Spheres.of(maps @ moments @ maps.mT, self._spans(axes, moments[:3, :3]))
            # Turning the axis within a cell moves the projected points by at most this much.
            heights = np.sqrt(
                np.maximum(((axes @ seconds) * axes).sum(axis=1), 0) + gamma(FORMULA) * spread**2
            )
            moves = angle * heights + angle**2 / 2 * spread
            level, bounds = self._level(region), circles.bounds - moves
            live = bounds <= level
            if not live.any():  # only rounding beyond the allowance could drop the fit itself
                return Region(np.inf), 0.0
            bound = max(bound, float(bounds[live].min()))
            widest = math.asin(min(np.hypot(*axes[live, :2].T).max(), 1)) + angle
            swings = angle * np.abs(axes @ offset) + angle**2 / 2 * self.pose.distance
            shift = float((circles.shifts(level + moves) + swings)[live].max())
            if widest < 1.5 and shift < np.inf:
                region = Region(shift / math.cos(widest), math.tan(widest))
            faces, places, count = faces[live], places[live], int(live.sum())
            if moves[live].max() <= self._level(region) / 3 or 4 * count > most_cells:
                break
            cuts = 8 if count <= 4 else 4 if count <= 32 else 2
        return region, bound

    def _spans(self, axes: Matrix, covariance: Matrix) -> Floats:
        """Bound the mean of the largest and the usual ρ about the centre, seen along each axis."""
        lifted, sines = self.lifted, np.hypot(axes[:, 0], axes[:, 1])
        largest = np.minimum(
            lifted.farthest + lifted.highest * sines, math.hypot(lifted.farthest, lifted.highest)
        )
        height = math.sqrt(lifted.matrix[3, 3]) + abs(self.pose.offset[2])
        squares = (self._usual_radius**2 + height**2) * (1 + gamma(LONG_SUM)) - (
            axes @ covariance * axes
        ).sum(axis=1)
        spans: Floats = (largest + np.minimum(np.sqrt(squares), largest)) / 2
        return spans


class AxisBoxes(Boxes):
    angles = (math.pi / 2 * (1 + EPS),) * 2

    @property
    def _view(self) -> Matrix:
        return self.pose.frame

    def _placed(self, center: Floats, angles: Floats) -> tuple[Floats, Floats]:
        (ca, cb), (sa, sb) = np.cos(angles), np.sin(angles)
        turn = np.array([[cb, 0, -sb], [-sa * sb, ca, -sa * cb], [ca * sb, sa, ca * cb]])
        return center @ turn[:2] @ self.pose.frame, turn[2] @ self.pose.frame


class CylinderProof(Proof):
    sublevel_set, boxes = AxisSublevelSet, AxisBoxes


def _views(frames: Cube, offset: Floats) -> Cube:
    """Map a cylinder's lifts to the two coordinates across each axis, and ρ² about the old centre.

    With y a point from the anchor, v the centre and a the new axis, the new ρ² is the old one
    plus z² − (a·y)² + 2(a·v)(a·y) − 2·v_z·z, up to a constant.
    """
    axes, maps = frames[:, 2], np.zeros((len(frames), 3, 10))
    maps[:, :2, :3] = frames[:, :2]
    maps[:, 2, :3] = 2 * (axes @ offset)[:, None] * axes
    maps[:, 2, 2] -= 2 * offset[2]
    maps[:, 2, 3:9] = -axes[:, _ROWS] * axes[:, _COLUMNS] * np.where(_ROWS == _COLUMNS, 1, 2)
    maps[:, 2, 8], maps[:, 2, 9] = axes[:, 0] ** 2 + axes[:, 1] ** 2, 1
    return maps


_ORDERS = np.array([[0, 1, 2], [2, 0, 1], [1, 2, 0]])  # where each face has its coordinate of 1


@cache
def _grid(cuts: int) -> Matrix:
    """The middles of a square's cells, in halves of a cell."""
    steps = np.arange(1.0 - cuts, cuts, 2)
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
