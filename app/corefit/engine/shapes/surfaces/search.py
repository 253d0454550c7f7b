"""Descend from a start to a local minimum: on a few points, then on more, then on all."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from corefit.engine.arrays import Floats, Rows
from corefit.engine.core.fit import NO_BOUND, Bound, Objective, Solution
from corefit.engine.core.magnitudes import Ordinary
from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.optimize.chebyshev import ChebyshevFit, chebyshev_fit, heights
from corefit.engine.optimize.constraint_generation import generate_constraints, last
from corefit.engine.optimize.levenberg_marquardt import (
    EXACT,
    LOW_POWER_PASSES,
    PASSES,
    QUICK,
    NormalEquations,
    levenberg_marquardt,
)
from corefit.engine.optimize.pose import Pose
from corefit.errors import InvalidInput

SAMPLE = 4096  # points; an input this small is solved whole
LOW_DIMENSION = 12  # above it, random subsets always hold outliers, and zones converge slowly
_GOLDEN = 0.6180339887  # its multiples fall the most evenly between 0 and 1
_FEW = 256  # points, on which starts are compared


@dataclass(frozen=True)
class Found(Solution):
    """A pose, and the sample that led to it.

    A sum has `equations`. For max, the sample holds the farthest points, and `zone` counts in it.
    """

    pose: Pose
    sample: Sample
    zone: ChebyshevFit | None = None
    equations: NormalEquations | None = None


def spanning_sample(source: Source, span: int, name: str, rng: np.random.Generator) -> Sample:
    """Draw a sample that spans `span` dimensions. Raises InvalidInput if the input does not."""
    sample = spread_sample(source, max(SAMPLE, 8 * source.d), rng)
    tolerance = source.extent.coarsest_resolution
    for _ in range(span + 1):
        local = thinned(sample, max(_FEW, 4 * source.d)).points - sample.points[0]
        directions = np.linalg.svd(local, full_matrices=len(local) < source.d)[2]
        normals = directions[span - 1 :]
        if np.abs(local @ normals.T).max() > 8 * tolerance:
            return sample
        # The few points are flat, so ask all of them for the one farthest from that flat.
        directions = np.linalg.svd(sample.points - sample.points[0], len(sample) < source.d)[2]
        step = partial(_farthest_from_flat, sample.points[0], directions[span - 1 :])
        height, farthest = max(source.map(step), key=lambda found: found[0])
        if height <= 2 * tolerance:
            break
        if farthest.rows[0] in sample.rows:
            return sample
        sample = Sample.join([farthest, sample])
    if (ordinary := Ordinary.of(source)) and ordinary.has_far_rows(source.extent):
        return sample  # beside a fill value, any points look flat
    flat = {2: "collinear", 3: "coplanar"}.get(span, f"in a flat of fewer than {span} dimensions")
    raise InvalidInput(f"the points are {flat}, so they define no {name}", "degenerate_points")


def thinned(sample: Sample, size: int) -> Sample:
    """Keep about `size` rows from all over a sample, in no rhythm that a scan pattern shares."""
    if len(sample) <= size:
        return sample
    return sample[_uneven_rows(len(sample), size)]


@lru_cache(maxsize=16)
def _uneven_rows(n: int, count: int) -> Rows:
    strata = np.arange(count)
    return ((strata + strata * _GOLDEN % 1) * (n / count)).astype(np.int64)


def few_of(sample: Sample) -> Sample:
    """Thin a sample for trying starts on, unless that would lose some heavy points."""
    if sample.weights.max() > 16 * sample.weights.mean():
        return sample
    return thinned(sample, max(_FEW, 4 * sample.points.shape[1]))


def mean_of(sample: Sample) -> Floats:
    first = sample.points[0]
    return np.asarray(first + sample.weights / sample.weights.sum() @ (sample.points - first))


def best_descent(sample: Sample, poses: list[Pose], objective: Objective) -> Pose:
    ends = [_descend(sample, pose, objective) for pose in poses]
    return min(ends, key=lambda end: credible_cost(sample, end[0], end[1], objective))[0]


def credible_cost(sample: Sample, pose: Pose, cost: float, objective: Objective) -> float:
    """Raise a cost to what the pose's rounding can hide, since a huge radius can round it to 0."""
    weight = 1.0 if objective.is_max else float(sample.weights.sum())
    return max(cost, weight * min(pose.resolution, pose.size) ** objective.power)


def polished(
    source: Source, sample: Sample, pose: Pose, objective: Objective, ceiling: float = np.inf
) -> Found:
    """Descend on all the points, to a local minimum.

    For max, it stops with an infinite cost as soon as the sample alone costs `ceiling`.
    """
    if objective.is_max:
        return narrowest(source, sample, pose, ceiling=ceiling)
    passes = PASSES if objective.power >= 1 else LOW_POWER_PASSES
    data, options = (sample, EXACT) if _is_small(source) else (source, passes)
    end = levenberg_marquardt(data, pose, objective.power, options)
    return Found(end.pose, sample, equations=end.equations, cost=end.cost, stop=end.stop)


def finished(source: Source, sample: Sample, pose: Pose, objective: Objective) -> Found:
    """Polish a start, by way of the sample where that saves long steps."""
    if not objective.is_max and (objective.power != 2 or len(sample) < source.extent.count):
        pose, _ = _descend(sample, pose, objective)
    return polished(source, sample, pose, objective)


def cost_of(source: Source, pose: Pose, objective: Objective) -> float:
    if objective.is_max:
        return float(np.abs(pose.scan(source).deviations).max())
    return NormalEquations.of(source, pose, objective.power).cost


def cost_on(sample: Sample, pose: Pose, objective: Objective) -> float:
    distances = np.abs(pose.deviations(sample.points))
    return float(
        distances.max() if objective.is_max else sample.weights @ distances**objective.power
    )


def narrowest(
    source: Source, sample: Sample, pose: Pose, side: int = 0, ceiling: float = np.inf
) -> Found:
    """Take the Chebyshev fit to all the points, by constraint generation."""
    if not _is_small(source) and len(sample) >= SAMPLE:  # scans bring back the points that matter
        sample = thinned(sample, max(SAMPLE // 4, 64 * source.d))

    def solve(witnesses: Sample, before: Found | None) -> tuple[Found, Bound]:
        zone = chebyshev_fit(witnesses.points, before.pose if before else pose, side=side)
        return Found(zone.pose, witnesses, zone, cost=zone.peak, stop=zone.stop), NO_BOUND

    def scan(trial: Found) -> tuple[Found, Sample]:
        if trial.cost >= ceiling:
            return replace(trial, cost=np.inf), sample[:0]
        extremes = trial.pose.scan(source)
        own = heights(extremes.deviations, side)
        found = replace(trial, cost=float(own.max()))
        if found.cost <= trial.cost + trial.pose.resolution:
            return found, sample[:0]
        # Points just inside the zone are likely to be outside the next one.
        return found, source.take(extremes.rows[own > trial.cost - 0.1 * abs(trial.cost)])

    if _is_small(source):
        return solve(sample, None)[0]
    rounds = 100 if source.d <= LOW_DIMENSION else 8
    return last(generate_constraints(sample, solve, scan, -np.inf, rounds))


def _is_small(source: Source) -> bool:
    return source.extent.count <= max(SAMPLE, 8 * source.d)


def _descend(sample: Sample, pose: Pose, objective: Objective) -> tuple[Pose, float]:
    if objective.is_max:
        if "axis" in pose.parameters:  # a smooth sum turns an axis in fewer steps
            pose = levenberg_marquardt(sample.weighted(np.ones(len(sample))), pose, 4.0, QUICK).pose
        zone = chebyshev_fit(sample.points, pose, 12)
        return zone.pose, zone.peak
    # High powers have steep walls. Low ones have many local minima, which a descent by way of
    # power 1 passes over, although it can also lose a shape in clutter.
    power = objective.power
    milder, poses = min(max(power, 1.0), 4.0), [pose] if power <= 4 else []
    if milder != power:
        poses.append(levenberg_marquardt(sample, pose, milder, QUICK).pose)
    ends = (levenberg_marquardt(sample, own, power, QUICK) for own in poses)
    best = min(ends, key=lambda end: end.cost)
    return best.pose, best.cost


def _farthest_from_flat(point: Floats, normals: Floats, chunk: Chunk) -> tuple[float, Sample]:
    rows = np.flatnonzero(chunk.weights)
    heights = np.abs((chunk.points[rows] - point) @ normals.T).max(axis=1)
    return float(heights.max(initial=0)), chunk.take(rows[np.argsort(heights)[-1:]])
