"""The references of form measurement, from the same solvers that fits use."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from corefit.engine.arrays import Matrix, Rows
from corefit.engine.core.fit import MAX, SQUARES, Objective
from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.scaling import Scaling
from corefit.engine.core.source import Source
from corefit.engine.inspection.geometry import (
    ESTIMATE,
    LEAST_SQUARES,
    MIN_ZONE,
    SIDES,
    Geometry,
    Zone,
)
from corefit.engine.optimize.constraint_generation import last
from corefit.engine.optimize.pose import Pose
from corefit.engine.shapes.round.pose import RoundPose
from corefit.engine.shapes.surfaces import search
from corefit.engine.shapes.surfaces.family import Effort, Surface
from corefit.engine.shapes.surfaces.search import Found

_ZONE_EFFORT = Effort(1e-9, 4e7)  # more than a fit in 3-D gets, since this bound decides a verdict


class Curved(Geometry):
    """A geometry whose references are the poses of a `Surface`."""

    quickest = ESTIMATE
    radius: float | None = None  # if fixed, it leaves only least squares and the minimum zone

    @abstractmethod
    def surface(self, objective: Objective, radius: float | None) -> Surface:
        """Return the family to fit."""

    def placement(self, pose: Pose) -> dict[str, Any]:
        """Return a zone's fields for where its reference lies."""
        assert isinstance(pose, RoundPose)
        return {"origin": pose.center, "radius": pose.radius}

    def zones(
        self, points: Matrix, names: Sequence[str], threads: int = 1, near: Zone | None = None
    ) -> dict[str, Zone]:
        original, rng = Source(points, threads=threads), np.random.default_rng(0)
        scaling = Scaling.of(original, self.surface(SQUARES, None))
        source, factor = scaling.source(original), 2.0**scaling.lengths
        surface = self.surface(SQUARES, self.radius and self.radius * factor)

        def zone(pose: Pose, contacts: Rows | None = None, lower: float | None = None) -> Zone:
            pose = pose if factor == 1 else pose.scaled(1 / factor)
            fields = self.placement(pose) | {"pose": pose, "lower": lower and 2 * lower / factor}
            return Zone.of(points, pose.deviations, threads, lower is not None, contacts, **fields)

        if ESTIMATE in names:
            sample = surface.spanning_sample(source, rng)
            starts = surface.starts(sample, source.extent.diagonal / 2)
            return {ESTIMATE: zone(search.best_descent(sample, starts, SQUARES))}
        if near and near.pose:
            sample = spread_sample(source, search.SAMPLE, rng)
            fitted = search.polished(source, sample, near.pose.scaled(factor), SQUARES)
        else:
            fitted = surface.find(source, rng)
            if surface.may_have_rivals(fitted.sample, fitted.pose, (fitted.cost / source.n) ** 0.5):
                fitted = last(surface.prove(source, fitted))  # which comes across any better fit
        zones = {LEAST_SQUARES: zone(fitted.pose)}
        if MIN_ZONE in names:
            found = self._narrowest(
                self.surface(MAX, self.radius and self.radius * factor), source, fitted
            )
            zones[MIN_ZONE] = zone(found.pose, _contacts(found), found.lower.value)
        for name, side in SIDES.items():
            if (
                name in names
                and not self.radius
                and (touching := self._touching(source, fitted, side))
            ):
                zones[name] = zone(*touching)
        return zones

    def _narrowest(self, surface: Surface, source: Source, fitted: Found) -> Found:
        found = search.narrowest(source, fitted.sample, fitted.pose)
        proved = last(surface.prove(source, found, _ZONE_EFFORT if source.d == 3 else None))
        return proved if self._is_the_same(found.pose, proved.pose) else found.bounded(proved.lower)

    def _is_the_same(self, pose: Pose, other: Pose) -> bool:
        """Whether a narrower zone that the proof came across is still of the intended feature."""
        return True

    def _touching(self, source: Source, fitted: Found, side: int) -> tuple[Pose, Rows] | None:
        """Lower the highest point or raise the lowest, near least squares.

        The radius is taken from the points themselves, so the shape is a true envelope of them.
        """
        found = search.narrowest(
            source, fitted.sample, replace(fitted.pose, held=("radius",)), side
        )
        pose = found.pose
        assert isinstance(pose, RoundPose)
        return replace(pose, radius=pose.radius + side * found.cost), _contacts(found)


def _contacts(found: Found) -> Rows:
    assert found.zone is not None
    return found.sample.rows[found.zone.contacts]
