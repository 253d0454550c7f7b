"""The `auto` coreset for sums: stratified importance sampling, then calibration of the weights.

One pass draws a pool many times the coreset's size by importance, and the strata are cut in
that. One point from each stratum removes most of the variance of independent draws, and
calibration the rest of it for shapes near the fit.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from corefit.engine.arrays import Floats, Labels, Matrix, Rows
from corefit.engine.core.sampling import Importance, draw_from, new_seed, spread_sample
from corefit.engine.core.source import Chunk, Sample, Source
from corefit.engine.coresets.coreset import Total
from corefit.engine.coresets.leverage import by_part
from corefit.engine.coresets.peeling import peel_lifts
from corefit.engine.coresets.sensitivity import Projection
from corefit.engine.kernels.calibration import calibrated
from corefit.engine.kernels.strata import draw_strata
from corefit.engine.rounding import TINY

_PEELING_SHARE = 0.4  # beside 1 each for cost and leverage


@dataclass(frozen=True)
class Pool:
    """A large sample, with what strata and calibration need. `sums` has a row for each part."""

    sample: Sample
    labels: Labels
    importance: Floats
    costs: Floats  # per unit of weight
    features: Matrix
    sums: Matrix  # of weight, cost and features, over the whole input
    sensitivity: Total


def draw_pools(
    source: Source,
    projection: Projection,
    sizes: list[int],
    coreset_size: int,
    rng: np.random.Generator,
) -> list[Pool]:
    """Draw independent pools of about these sizes in one pass. A small input is its own pool."""
    family, fit = projection.family, projection.fit
    expected = 2 if projection.per_cost > 0 else 1  # the total importance
    rates = [size / expected if 2 * size < source.extent.count else np.inf for size in sizes]
    spread = None
    if projection.needs_peeling and family.parts == 1:  # a quick stand-in for its leverage
        spread = Importance.of_spread(spread_sample(source, 1024, rng), source.extent.weight)
    step = partial(_draw, projection, spread, rates, new_seed(rng))
    totals, *drawn = zip(*source.map(step), strict=True)
    # Calibration leaves the features alone in a part with fewer points than they are.
    is_worth_a_pass = min(rates) < np.inf and 2 * coreset_size > fit.shape.size
    feature_sums = family.coresets.feature_sums(source, fit) if is_worth_a_pass else None
    pool = partial(_pool, projection, feature_sums, sum(totals))
    if min(rates) == np.inf:
        return [pool(Sample.join(drawn[0]))] * len(sizes)
    return source.each(pool, [Sample.join(pieces) for pieces in drawn])


def stratified(source: Source, pool: Pool, size: int, rng: np.random.Generator) -> Sample:
    """Pick at most `size` points from the pool."""
    sample, importance = pool.sample, pool.importance
    if len(sample) <= size:
        return sample
    is_kept = _outright(importance, size)
    rest = np.flatnonzero(~is_kept)
    slots = size - (len(sample) - len(rest))
    parts = [(part, rest[rows]) for part, rows in by_part(pool.labels[rest], len(pool.sums))]
    if slots < len(parts):  # too few to give each part one, so the parts are ignored
        rows, factors = draw_strata(sample.points, importance, rng.random(size))
        weights = sample.weights[rows] * factors
        return sample[rows].weighted(weights * (pool.sums[:, 0].sum() / weights.sum())).in_order()
    masses = np.cumsum([importance[rows].sum() for _, rows in parts])
    counts = 1 + np.diff(np.rint(masses / masses[-1] * (slots - len(parts))), prepend=0).astype(int)
    kept_sums = _sums(pool, np.flatnonzero(is_kept))

    def draw(job: tuple[tuple[int, Rows], Floats]) -> tuple[Rows, Floats]:
        (part, rows), uniforms = job
        picks, factors = draw_strata(pool.features.take(rows, axis=0), importance[rows], uniforms)
        rows, targets = rows[picks], pool.sums[part] - kept_sums[part]
        weights = sample.weights[rows] * factors
        # Beside points kept outright, the difference that is left may be mostly rounding or noise.
        if 0.5 < targets[0] / weights.sum() < 2 and targets[1] >= 1e-9 * pool.sums[part, 1]:
            weights = calibrated(weights, pool.costs[rows], pool.features[rows], targets)
        return rows, weights

    uniforms = np.split(rng.random(slots), np.cumsum(counts)[:-1])
    drawn = source.each(draw, list(zip(parts, uniforms, strict=True)))
    rows, weights = map(np.concatenate, zip(*drawn, strict=True))
    return Sample.join([sample[is_kept], sample[rows].weighted(weights)]).in_order()


def _balanced(projection: Projection, by_cost: Floats, projected: Floats) -> Floats:
    """Weigh the two terms of Algorithm 4 equally, which samples better than its constants."""
    return by_cost + projected / (projection.family.parts * projection.leverage.width)


def _draw(
    projection: Projection, spread: Importance | None, rates: list[float], seed: int, chunk: Chunk
) -> tuple[float, *tuple[Sample, ...]]:
    if spread is None:
        _, by_cost, projected = projection.terms(chunk.points, chunk.weights)
        total = float(np.minimum(projection.combined(by_cost, projected), 1).sum())
        importance = _balanced(projection, by_cost, projected)
    else:  # the pool then gives the total, by peeling
        total, importance = 0.0, projection.by_cost(chunk.points, chunk.weights)[1]
        importance += spread(chunk) / spread.total
    rng = chunk.rng(seed)
    return total, *(
        chunk.positive() if rate == np.inf else draw_from(chunk, importance, rate, rng)
        for rate in rates
    )


def _pool(
    projection: Projection, feature_sums: Matrix | None, total: float, sample: Sample
) -> Pool:
    family, fit = projection.family, projection.fit
    labels, by_cost, projected = projection.terms(sample.points, sample.weights)
    importance = _balanced(projection, by_cost, projected)
    if projection.needs_peeling:
        peeled = peel_lifts(family, fit.shape, sample.points, sample.weights, labels)
        importance += _PEELING_SHARE * peeled / peeled.sum()
        total = float(np.minimum(projection.combined(by_cost, np.fmax(projected, peeled)), 1).sum())
    costs = by_cost / sample.weights
    features = family.coresets.features(sample.points, fit.shape, labels)
    sums = np.zeros((family.parts, 2 + features.shape[1]))
    importance = np.maximum(importance, TINY)
    pool = Pool(
        sample, labels, importance, costs, features, sums, Total(total, projection.is_proved)
    )
    sums[:, 0], sums[:, 1] = fit.part_weights, fit.part_costs * projection.per_cost
    if feature_sums is None:
        own = _sums(pool, np.arange(len(sample)))
        feature_sums = own[:, 2:] * (fit.part_weights / np.maximum(own[:, 0], TINY))[:, None]
    sums[:, 2:] = feature_sums
    return pool


def _sums(pool: Pool, chosen: Rows) -> Matrix:
    sums = np.zeros_like(pool.sums)
    for part, rows in by_part(pool.labels[chosen], len(sums)):
        own = chosen[rows]
        weights = pool.sample.weights[own]
        sums[part, :2] = weights.sum(), weights @ pool.costs[own]
        sums[part, 2:] = weights @ pool.features.take(own, axis=0)
    return sums


def _outright(importance: Floats, size: int) -> np.ndarray:
    """Mark the points that would be drawn at least once, leaving at least one slot free."""
    is_kept = np.zeros(len(importance), np.bool_)
    for _ in range(8):
        wider = importance * (size - is_kept.sum()) >= importance.sum(where=~is_kept)
        if not is_kept.sum() < wider.sum() < size:
            break
        is_kept = wider
    return is_kept
