"""Cones, such as valve seats and tapers, as an inspection sees them."""

import math
from typing import Any

import numpy as np

from corefit.engine.arrays import Floats, Matrix
from corefit.engine.core.fit import Objective
from corefit.engine.inspection.geometry import Zone
from corefit.engine.inspection.hidden_form import POSITION
from corefit.engine.inspection.layouts.base import USUAL_GAP, Gaps, Layout
from corefit.engine.inspection.layouts.cylinder import CylinderLayout
from corefit.engine.inspection.references import Curved
from corefit.engine.inspection.round_forms import Circles, Turned, if_one_section, if_shapeless
from corefit.engine.inspection.verdict import Remark
from corefit.engine.optimize.pose import Pose
from corefit.engine.rounding import TINY
from corefit.engine.shapes.cone.family import Cone
from corefit.engine.shapes.cone.pose import ConePose
from corefit.engine.shapes.surfaces.family import Surface

_NARROWEST = 0.01  # of the radius: more than any one section is out of round


class Cones(Turned, Curved):
    """The axis points into the opening, and deviations are along the surface's outward normal."""

    unknowns = 6
    same_spot = 0.0  # a whole section of a needle is small beside its length

    def __init__(self, zero: Floats | None) -> None:
        self.zero = zero

    def axis(self, zone: Zone) -> Floats:
        assert zone.axis is not None
        return zone.axis

    def surface(self, objective: Objective, radius: float | None) -> Surface:
        return Cone(3, objective)

    def placement(self, pose: Pose) -> dict[str, Any]:
        """The origin is level with the points, and the radius is the cone's own there."""
        assert isinstance(pose, ConePose)
        radius = abs(pose.distance) / max(math.cos(pose.angle), TINY)
        angle = {"half_angle": pose.angle, "apex": pose.apex}
        return {"origin": pose.center, "axis": pose.frame[2] + 0.0, "radius": radius, **angle}

    def layout(self, zone: Zone, points: Matrix, gaps: Gaps) -> Layout:
        heights, across, (sine, cosine) = self._polar(zone, points)
        radii = np.linalg.norm(across, axis=1)
        return ConeLayout(
            self.angles(zone, points), radii * sine + heights * cosine, radii.mean(), gaps
        )

    def moved(self, zone: Zone, points: Matrix, outward: Floats) -> Matrix:
        _, across, (sine, cosine) = self._polar(zone, points)
        across /= np.linalg.norm(across, axis=1, keepdims=True) + TINY
        return np.asarray(points + outward[:, None] * (cosine * across - sine * self.axis(zone)))

    def doubts(self, zone: Zone, points: Matrix) -> list[Remark]:
        if doubts := if_one_section(points):  # a flat seat's sections differ in radius instead
            ring = Circles(None, None).estimate(points)
            doubts = doubts if ring.width < _NARROWEST * (ring.radius or 0.0) else []
        return doubts + if_shapeless(zone)

    def _polar(self, zone: Zone, points: Matrix) -> tuple[Floats, Matrix, tuple[float, float]]:
        """Return the heights, the offsets from the axis, and the half angle's sine and cosine."""
        assert zone.half_angle is not None
        offsets, axis = points - zone.origin, self.axis(zone)
        heights, angle = offsets @ axis, zone.half_angle
        return heights, offsets - np.outer(heights, axis), (math.sin(angle), math.cos(angle))


class ConeLayout(CylinderLayout):
    """Its heights are along the slant. A taper is no form error here, but part of the fit."""

    def modes(self, places: Matrix) -> dict[str, Matrix]:
        modes = super().modes(places)
        modes[POSITION] = np.hstack([modes[POSITION], modes.pop("taper")])
        return modes

    def tilt_gain(self) -> float:
        """How far form of amplitude 1 can raise one end of the fitted profile, on an arc.

        The fitted taper is a weighted sum of the deviations. Its weights differ from those of the
        plain profile where the axis can tilt instead, and that difference is the error.
        """
        if self.widest_gap <= USUAL_GAP / 2:
            return 0.0
        modes = self.modes(self.places)[POSITION]
        fitted, plain = (np.linalg.pinv(own)[-1] for own in (modes, modes[:, [0, -1]]))
        return float(np.abs(fitted - plain).sum())
