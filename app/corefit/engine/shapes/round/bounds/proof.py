"""Prove a fit: the quick bounds first, then branch and bound, which may also find a better one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from corefit.engine.core.fit import Bound, Objective
from corefit.engine.core.sampling import positive_points
from corefit.engine.core.source import Sample, Source
from corefit.engine.kernels.farthest import farthest_first
from corefit.engine.rounding import gamma, round_down
from corefit.engine.shapes.round.bounds import growth
from corefit.engine.shapes.round.bounds.boxes import MOST_POINTS, Boxes, Groups, ever_finer
from corefit.engine.shapes.round.bounds.moments import SublevelSet
from corefit.engine.shapes.round.pose import RoundPose
from corefit.engine.shapes.surfaces.family import ZONE_GAP, Effort
from corefit.engine.shapes.surfaces.search import SAMPLE, Found, polished

_MOST_SIDES = 6  # boxes with more would never get small
_LEAST_BOXES = 600  # fewer prove nothing


@dataclass(frozen=True)
class Proof:
    """For a sphere or a section. A cylinder brings its own sublevel set and boxes."""

    source: Source
    objective: Objective
    sublevel_set: ClassVar[type[SublevelSet]] = SublevelSet
    boxes: ClassVar[type[Boxes]] = Boxes

    def steps(self, found: Found, effort: Effort | None) -> Iterator[Found]:
        """Yield at least one fit. Its cost and its bound never get worse."""
        pose = _pose(found)
        effort = effort or self._default_effort(pose)
        if pose.across > _MOST_SIDES:
            effort = Effort(effort.gap, 0)
        return self._zones(found, effort) if self.objective.is_max else self._sums(found, effort)

    def _default_effort(self, pose: RoundPose) -> Effort:
        """Plane circles get all that they need. With more sides to a box, work grows too fast."""
        sides, count = len(pose.parameters) - 1, self.source.extent.count
        if self.objective.is_max:
            circles = 1e7 if pose.is_fixed else 1.5e8  # a fixed radius leaves rings of ties
            return Effort(ZONE_GAP, {2: circles, 3: 1e7, 4: 5e6}.get(sides, 0))
        circles = min(3e4 * (count + 100), 2e7 + 1500 * count, 3e8)
        return Effort(5e-4 if sides < 4 else 0.01, {2: circles, 3: 1e7, 4: 2e6}.get(sides, 0))

    def _sums(self, found: Found, effort: Effort) -> Iterator[Found]:
        source, power = self.source, self.objective.power
        weight, count = source.extent.weight, source.extent.count
        data = found.sample if count <= SAMPLE else source

        def quickly_bounded(found: Found) -> Found:
            assert found.equations is not None
            value = growth.sum_bound(self.sublevel_set, data, power, found.equations)
            return found.bounded(Bound(value, "moments"))

        def typical(cost: float) -> float:
            return math.pow(cost / weight, 1 / power)

        def enough(upper: float) -> float:
            return self._enough(upper, effort.gap / power)

        yield (found := quickly_bounded(found))
        if power < 1 or not found.cost < np.inf or effort.work < _LEAST_BOXES * count:
            return
        if typical(found.lower.value) >= enough(ceiling := typical(found.cost)):
            return
        boxes = self.boxes(source, _pose(found), power, ceiling)
        for groups in self._stages(effort):
            boxes.has_outgrown = False
            while not boxes.has_outgrown:
                rival, mean = boxes.refine(groups, enough(ceiling))
                mean += groups.spread  # about the most that the points themselves can cost
                if mean < (enough(ceiling) + ceiling) / 2:
                    other = polished(source, found.sample, rival, self.objective)
                    if other.cost < found.cost:
                        found = quickly_bounded(other.bounded(found.lower))
                    ceiling = min(ceiling if groups.spread else mean, typical(found.cost))
                # The weights were summed by chunks and divided out, and the power multiplies that.
                lower = weight * max(boxes.frontier.bound, 0.0) ** power
                lower = round_down(lower, 16 * power * (8 + source.chunk_count))
                yield (found := found.bounded(Bound(lower, "branch_and_bound")))
                is_proved = typical(found.lower.value) >= enough(ceiling)
                if is_proved or boxes.frontier.stop or boxes.work > effort.work:
                    return

    def _zones(self, found: Found, effort: Effort) -> Iterator[Found]:
        found, witnesses = self._bounded_by_contacts(found, effort)
        yield found
        ceiling, boxes = found.cost, None
        while found.lower.value < (enough := self._enough(ceiling, effort.gap)):
            if not effort.work or (boxes and (boxes.frontier.stop or boxes.work >= effort.work)):
                return
            boxes = boxes or self.boxes(self.source, _pose(found), np.inf, found.cost)
            rival, peak = boxes.refine(Groups.single(witnesses), enough)
            lower = max(boxes.frontier.bound, 0.0)
            found = found.bounded(Bound(lower, "witness", np.unique(witnesses.rows)))
            if peak < (enough + ceiling) / 2:
                # The witnesses prefer a rival. It leads to a better zone, or points refute it.
                other = polished(self.source, found.sample, rival, self.objective, found.cost)
                assert other.zone is not None
                deviations = rival.deviations(other.sample.points)
                rows = np.array([deviations.argmin(), deviations.argmax()])
                new = other.sample[rows[np.abs(deviations[rows]) > peak + 4 * rival.resolution]]
                boxes.work += 20 * (len(other.sample) + 1000)
                if other.cost < found.cost:
                    found, contacts = self._bounded_by_contacts(other.bounded(found.lower), effort)
                    new = Sample.join([new, contacts[: len(other.zone.contacts)]])
                new = new[~np.isin(new.rows, witnesses.rows)]
                witnesses = Sample.join([witnesses, new])
                # With nothing to refute it, the rival is a flat, which no radius quite reaches.
                ceiling = min(ceiling if len(new) else peak, found.cost)
            yield found

    def _bounded_by_contacts(self, found: Found, effort: Effort) -> tuple[Found, Sample]:
        """Bound a zone from its contacts and, if need be, a few well-spread points besides."""
        pose, zone, sample, kind = _pose(found), found.zone, found.sample, self.sublevel_set
        assert zone is not None
        contacts = sample[zone.contacts]
        if not (kind.has_free_axis or pose.is_fixed):
            value = growth.contact_bound(contacts.points, pose)
            found = found.bounded(Bound(value, "witness", np.unique(contacts.rows)))
        if found.lower.value >= self._enough(found.cost, effort.gap):
            return found, contacts
        spread, _ = farthest_first(sample.points, 48 if kind.has_free_axis else 4 * pose.across)
        witnesses = Sample.join([contacts, sample[np.setdiff1d(spread, zone.contacts)]])
        value = growth.peak_bound(kind, witnesses, pose, zone.multipliers)
        return found.bounded(Bound(value, "witness", np.unique(witnesses.rows))), witnesses

    def _enough(self, upper: float, gap: float) -> float:
        """Return the bound on a mean deviation that reaches the gap, or leaves only rounding."""
        extent = self.source.extent
        return upper - max(gap * upper, extent.coarsest_resolution / 2, gamma(24) * extent.diagonal)

    def _stages(self, effort: Effort) -> Iterator[Groups]:
        """Grouping takes long passes, so it pays only in a search with no set end."""
        if effort.work == np.inf:
            yield from ever_finer(self.source)
        if self.source.extent.count <= MOST_POINTS:
            yield Groups.single(positive_points(self.source))


def _pose(found: Found) -> RoundPose:
    assert isinstance(found.pose, RoundPose)
    return found.pose
