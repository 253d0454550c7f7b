"""Tell from a feature's points what it is, among the families that its plan allows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

import numpy as np

from corefit.engine.arrays import Matrix
from corefit.engine.inspection.cones import Cones
from corefit.engine.inspection.geometry import frame_of
from corefit.engine.inspection.readings import resolution
from corefit.engine.inspection.robust import sturdy_zone
from corefit.engine.inspection.round_forms import Circles, Cylinders, Spheres
from corefit.errors import InvalidInput

_Family = TypeVar("_Family", bound=str)

_GLANCE = 1000  # points
_THICKEST = 0.025  # of its breadth, for points in one plane, as for a single section
_NARROWEST = 0.005  # of its length, for a face
_NEAR, _MOST_POINTS = 0.01, 0.6  # a ring has that share of its points so near one radius
_MOST_STEPS, _FEW = 0.25, 15  # of a section's neighbours; among a few, one keyway makes as many
_ROUGHEST, _BETTER = 0.005, 3  # a cylinder's RMS, of its radius; and over a rival's
_FINEST_FORM = 1e-7  # of the size


@dataclass(frozen=True)
class Recognized(Generic[_Family]):
    """One ring of points may be a shaft's section or a circle on a face. `rival` is the other."""

    family: _Family
    is_planar: bool
    rival: _Family | None = None


def recognize(points: Matrix, families: Sequence[_Family]) -> Recognized[_Family]:
    if len(points) > _GLANCE:
        points = points[np.random.default_rng(0).integers(len(points), size=_GLANCE)]
    mean, axes = frame_of(points)
    local = (points - mean) @ axes.T
    length, breadth, thickness = np.ptp(local, axis=0)
    is_planar = bool(thickness <= _THICKEST * breadth)

    def among(*names: str, rival: str | None = None) -> Recognized[_Family]:
        family = next((own for own in names if own in families), families[0])
        return Recognized(cast(_Family, family), is_planar, cast(_Family | None, rival))

    if len(families) == 1:
        return among()
    if breadth <= _NARROWEST * length and "line" in families:
        return among("line")
    try:
        if not is_planar:
            return among(_curved(points, families))
        if not {"round", "flat"} <= {*families}:
            return among("round", "flat")
        ring = sturdy_zone(Circles(None, None), seen := local[:, :2].copy())
    except InvalidInput:
        return among("flat")
    # In order of angle, several circles on a face take turns, and one section is smooth.
    near = _NEAR * min(ring.radius or 0.0, length)
    deviations, angles = ring.deviations_of(seen), np.arctan2(*(seen - ring.origin).T)
    steps = np.abs(np.diff(deviations[np.argsort(angles)]))
    if np.mean(steps > near / 2) > _MOST_STEPS and len(steps) > _FEW:
        return among("flat")
    if np.mean(np.abs(deviations) < near) < _MOST_POINTS:
        return among("flat")
    # A probe's path is nominal in one direction, and has the surface's form in the other.
    rounding = max(_FINEST_FORM * length, math.sqrt(3) * resolution(points))
    radial, axial = float(np.ptp(deviations)), float(thickness)
    if (radial <= rounding) != (axial <= rounding):
        return among("flat" if radial <= rounding else "round")
    return among("round", rival="flat")


def _curved(points: Matrix, families: Sequence[str]) -> str:
    """Two sections also lie on a sphere and on a cone, so a cylinder that fits at all is taken."""
    others = {"sphere": Spheres(None), "cone": Cones(None)}
    for name in others.keys() & families:
        cylinder = Cylinders(None, None, None).estimate(points)
        is_rough = cylinder.rms > _ROUGHEST * (cylinder.radius or 0.0)
        if is_rough and _BETTER * others[name].estimate(points).rms < cylinder.rms:
            return name
    return "round"
