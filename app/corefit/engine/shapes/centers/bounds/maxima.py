"""Lower bounds for k-center, each from a few witnesses.

No k balls cover the input more tightly than they cover a subset of it. A subset is bounded by
packing (Gonzalez 1985), by set cover at a trial radius (Chen and Chen 2009), or by its k-means
cost. With at most k distinct points the bound is 0, and so is the optimum.
"""

from collections.abc import Iterator

import numpy as np

from corefit.engine.core.fit import NO_BOUND, Bound, Fit, Shape
from corefit.engine.core.magnitudes import column_resolution
from corefit.engine.core.sampling import spread_sample
from corefit.engine.core.source import Sample, Source
from corefit.engine.kernels.farthest import farthest_first
from corefit.engine.kernels.nearest import nearest_centers
from corefit.engine.optimize.constraint_generation import Scan
from corefit.engine.rounding import TINY, gamma, round_down
from corefit.engine.shapes.centers.ball import recentred
from corefit.engine.shapes.centers.bounds.packing import distinct_points, separated_points
from corefit.engine.shapes.centers.bounds.semidefinite import Relaxation
from corefit.engine.shapes.centers.bounds.set_cover import decide

Step = tuple[Bound, Shape | None]

_MOST_DIMENSIONS = 6  # for listing the sets that a ball can cover
_MOST_WITNESSES = 1500  # more make too many sets to list
_MOST_SETBACKS = 6  # trial radii that settle nothing


def quick_bound(source: Source, fit: Fit, rng: np.random.Generator) -> Bound:
    """Return the fit's own bound or, if it has none, one that is 0 only when the optimum is."""
    k = len(fit.shape)
    return (
        fit.lower
        if fit.lower.value > 0
        else packing_bound(distinct_points(source, k + 1, rng)[0], k)
    )


def packing_bound(witnesses: Sample, k: int) -> Bound:
    """Of k + 1 points, two share a centre, and one of those is half their distance from it."""
    # The newest witnesses are the most outlying, which is where to start.
    apart, distance = separated_points(witnesses[::-1], k + 1)
    return Bound(distance / 2, "witness", np.sort(apart.rows)) if distance else NO_BOUND


def tightening(source: Source, fit: Fit, scan: Scan, rng: np.random.Generator) -> Iterator[Step]:
    """Yield bounds, some with better centres, until nothing would help."""
    if fit.cost <= 1e3 * column_resolution(source).min():
        return
    far = scan(fit.shape)[1]
    pool = spread_sample(source, max(4096, 30 * len(fit.shape)), rng)
    pool = Sample.join([far, pool[~np.isin(pool.rows, far.rows)]])
    if source.d > 3:
        yield from ((bound, None) for bound in _mean_squares(pool, fit.shape))
    if source.d <= _MOST_DIMENSIONS:
        yield from _set_covers(pool, fit, scan, rng)


def _set_covers(pool: Sample, fit: Fit, scan: Scan, rng: np.random.Generator) -> Iterator[Step]:
    """Aim at a radius, and add uncovered points until the witnesses or the input settle it."""
    k, origin = len(fit.shape), fit.shape[0]
    witnesses = pool[farthest_first(pool.points, 3 * k + 8)[0]]
    best, centers, setbacks, share = fit.lower, fit.shape, 0, 0.6
    # Moving the points to the origin and scaling them rounds them by at most this.
    displacement = gamma(4) * float(
        np.linalg.norm(pool.points - origin, axis=1).max() + 2 * fit.cost
    )
    while setbacks < _MOST_SETBACKS and len(witnesses) <= _MOST_WITNESSES:
        gap = fit.cost - best.value
        if gap <= max(1e-7 * fit.cost, 100 * displacement):
            return
        radius = best.value + share * gap
        tolerance = min(0.2 * (fit.cost / radius - 1), 0.01)
        scaled = (witnesses.points - origin) / radius
        decision = decide(scaled, (centers - origin) / radius, tolerance, rng)
        better = None
        if decision.needed is not None:
            best = Bound(
                radius - displacement, "set_cover", np.sort(witnesses.rows[decision.needed])
            )
            share = min(1.3 * share, 0.6)
        elif decision.centers is None:
            share, setbacks = share / 2, setbacks + (2 if decision.is_hopeless else 1)
        else:
            centers = origin + radius * decision.centers
            for _ in range(3):
                labels = nearest_centers(witnesses.points, centers)[0]
                centers = recentred(witnesses.points, centers, labels, labels)
            found, far = scan(centers)
            if found.cost < fit.cost:
                fit, better = found, centers
            new = _uncovered(far, centers, radius * (1 + 1.01 * tolerance))
            witnesses = Sample.join([witnesses, new[~np.isin(new.rows, witnesses.rows)]])
            if better is None and not len(new):
                setbacks += 1
        yield best, better


def _uncovered(far: Sample, centers: Shape, radius: float) -> Sample:
    """Pick the farthest uncovered points that are not near each other."""
    squares = nearest_centers(far.points, centers)[1]
    far = far[np.argsort(-squares)[: np.count_nonzero(squares > radius**2)]]
    if not len(far):
        return far
    rows, spacings = farthest_first(far.points, len(centers) + 2)
    return far[rows[spacings[: len(rows)] > 0.5 * radius]]


def _mean_squares(pool: Sample, centers: Shape) -> Iterator[Bound]:
    """The radius is at least the root of the witnesses' k-means cost, under any shares of them."""
    k = len(centers)
    for size in sorted({min(multiple * k + 8, len(pool), 800) for multiple in (2, 6, 20)}):
        witnesses = pool[farthest_first(pool.points, size)[0]]
        if len(witnesses) <= k:
            continue
        shares = np.ones(len(witnesses))
        for _ in range(10):
            shares /= shares.sum()
            relaxation = Relaxation(witnesses.weighted(shares), centers, 2.0)
            relaxation.advance(15)
            relaxation.raise_penalty(3.0)
            relaxation.advance(15)
            yield Bound(
                round_down(np.sqrt(relaxation.proved())), "pairwise", np.sort(witnesses.rows)
            )
            squares = relaxation.squares(witnesses.points)
            shares = shares * np.clip(squares / (shares @ squares + TINY), 0.5, 2.0) + 1e-9
