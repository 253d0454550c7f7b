"""Look beyond the nearest local minimum, wherever a better shape may be hiding.

This is multistart with successive halving. Many starts race each other: all take a few steps, and
only the leaders go on. Clutter, clumps and one turn of a helix need this.
"""

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from corefit.engine.core.fit import Objective
from corefit.engine.core.sampling import Importance, importance_sample
from corefit.engine.core.source import Sample, Source
from corefit.engine.kernels.farthest import farthest_first
from corefit.engine.optimize.levenberg_marquardt import Options, levenberg_marquardt
from corefit.engine.optimize.pose import Pose
from corefit.engine.shapes.surfaces import search
from corefit.engine.shapes.surfaces.search import LOW_DIMENSION, SAMPLE, Found

if TYPE_CHECKING:
    from corefit.engine.shapes.surfaces.family import Surface

_FEW = 320  # points, on which the starts race
_FINALISTS = 3  # that descend on the whole sample
_MOST_RACES = 4  # each begins where the last one ended
_WORTH_ANOTHER = 0.99  # of the cost before a race
_POWER_FOR_MAX = 6.0  # a sum that is smooth enough to race on, and minds far points
_TO_THE_END = Options(1e-6, 2000, 0.0, 0.0)  # for long curved valleys
# Each heat's effort, and the share of its runners that go on.
_HEATS = ((Options(1e-2, 3, 0.3, 0.3), 1 / 3), (Options(1e-3, 15, 0.3, 0.1), 1.0))


def best_pose(surface: "Surface", sample: Sample, size: float, rng: np.random.Generator) -> Pose:
    """Return the best of the surface's starts or, if it may have rivals, of many local minima."""
    poses, objective = surface.starts(sample, size), surface.objective
    pose = (
        poses[0]
        if len(poses) == 1
        else search.best_descent(search.few_of(sample), poses, objective)
    )
    # Below power 1, each shape through a few of the points is a minimum, and few points rank them.
    has_rivals = objective.power < 1 and len(sample) <= _FEW and surface.d <= LOW_DIMENSION
    if has_rivals or surface.may_have_rivals(sample, pose):
        return escaped(surface, sample, pose, rng)
    return pose


def confirmed(surface: "Surface", source: Source, found: Found, rng: np.random.Generator) -> Found:
    """Search again on points drawn by their cost, since a plain sample misses the rare ones."""
    objective, sample = surface.objective, found.sample  # for max, it holds the farthest points
    mean = found.cost if objective.is_max else found.cost / source.extent.weight
    typical = mean ** (1 / objective.power)
    if source.extent.count <= SAMPLE or not surface.may_have_rivals(sample, found.pose, typical):
        return found
    if not objective.is_max:
        sample = _rich_sample(surface, source, sample, found.pose, found.cost, SAMPLE, rng)
    pose = escaped(surface, sample, found.pose, rng)
    own, other = (search.cost_on(sample, each, objective) for each in (found.pose, pose))
    if other > 0.998 * own:
        return found
    return found.or_better(search.polished(source, sample, pose, objective))


def escaped(surface: "Surface", sample: Sample, pose: Pose, rng: np.random.Generator) -> Pose:
    """Race many starts against `pose`, again and again while that finds a better shape."""
    cost, objective = np.inf, surface.objective
    for _ in range(_MOST_RACES):
        finalists = _raced(surface, _telling_points(surface, sample, pose, rng), pose, rng)
        pose = search.best_descent(sample, [pose, *finalists], objective)
        cost, before = search.cost_on(sample, pose, objective), cost
        if not cost < _WORTH_ANOTHER * before or not surface.may_have_rivals(sample, pose):
            break
    if objective.power >= 2:  # far points bend the valley, and steps on all the points are dear
        pose = levenberg_marquardt(sample, pose, objective.power, _TO_THE_END).pose
    return pose


def _raced(surface: "Surface", few: Sample, pose: Pose, rng: np.random.Generator) -> list[Pose]:
    objective = surface.objective
    power = _POWER_FOR_MAX if objective.is_max else min(objective.power, _POWER_FOR_MAX)
    poses = surface.rival_starts(few, pose, power, rng)
    for options, share in _HEATS:
        found = (levenberg_marquardt(few, own, power, options) for own in poses)
        ends = [
            (end.pose, search.credible_cost(few, end.pose, end.cost, Objective(power)))
            for end in found
        ]
        ends.sort(key=lambda end: end[1])
        # Equal costs are one minimum, reached twice.
        ends = ends[:1] + [b for a, b in pairwise(ends) if b[1] > 1.001 * a[1]]
        poses = [end[0] for end in ends[: max(int(share * len(poses)), _FINALISTS)]]
    return poses[:_FINALISTS]


def _telling_points(
    surface: "Surface", sample: Sample, pose: Pose, rng: np.random.Generator
) -> Sample:
    if not surface.objective.is_max:
        cost = search.cost_on(sample, pose, surface.objective)
        source = Source(sample.points, sample.weights)
        return _rich_sample(surface, source, sample, pose, cost, _FEW, rng)
    farthest = np.argsort(-np.abs(pose.deviations(sample.points)))[: _FEW // 4]
    few = sample[np.union1d(farthest, farthest_first(sample.points, _FEW)[0])]
    return few.weighted(np.ones(len(few)))


def _rich_sample(
    surface: "Surface",
    source: Source,
    sample: Sample,
    pose: Pose,
    cost: float,
    size: int,
    rng: np.random.Generator,
) -> Sample:
    """Draw by cost and by spread, which keeps a small far group that a rival would miss."""
    nearest = partial(surface.nearest, shape=surface.shape_of(pose))
    by_cost = Importance(nearest, surface.objective.power, cost)
    by_spread = Importance.of_spread(sample, source.extent.weight)
    return importance_sample(source, [by_cost, by_spread], size, rng)
