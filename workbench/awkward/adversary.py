"""Search for the shape on which a coreset is most wrong. It shares no code with the audit."""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from workbench.awkward.metrics import EUCLIDEAN
from workbench.awkward.shapes import Model, exact_cost, total
from workbench.awkward.textbook import local_fit

_LOCAL_MINIMA, _SHAKES, _CLIMBS, _CLIMB_STEPS = 16, 12, 3, 50
_CANDIDATES = 300  # coreset points that centers are put on
_MAX_GREEDY_POINTS = 30_000
_MOST_CLIMBED = 300_000  # points times parts; beyond it the starts are only tried


@np.errstate(all="ignore")
def worst_error(points, weights, coreset, shapes, power, rng, metric=EUCLIDEAN):
    """Return the largest relative error found, from `shapes`, rival minima and refits."""
    model = Model(shapes[0], metric)
    sets = [(coreset["points"], coreset["weights"]), (points, weights)]
    known = [model.packed(shape) for shape in shapes]
    can_climb = len(points) * model.k <= _MOST_CLIMBED
    starts = known + _starts(model, *sets[0], known[0], power, rng)[:: 1 if can_climb else 4]
    if power:
        starts += _overfit(model, sets, known[0], power, rng)

    def log_ratio(packed):
        own, true = (total(model.nearest(some, packed)[1], masses, power) for some, masses in sets)
        return np.nan_to_num(np.log(np.divide(own, true)), nan=0.0)

    ratios, worst = np.array([log_ratio(start) for start in starts]), 0.0
    for sign in (1, -1) if power else (-1,):
        found = [starts[index] for index in np.argsort(-sign * ratios)[:_CLIMBS]]
        if can_climb:
            found += [_climb(model, sets, start, power or 30.0, sign) for start in found]
        shape = model.fields(max(found, key=lambda packed: sign * log_ratio(packed)))
        own, true = (exact_cost(*each, shape, power, metric) for each in sets)
        worst = max(worst, abs(own / true - 1) if true else 0.0)
    return worst


def _starts(model, points, weights, fitted, power, rng):
    typical = np.median(model.nearest(points, fitted)[1])
    starts = []
    for _ in range(_SHAKES):
        strides = _strides(model, points, fitted, typical * 10 ** rng.uniform(-0.5, 1.5))
        starts.append(fitted + strides * rng.normal(size=fitted.shape) / np.sqrt(model.d))
    for _ in range(_LOCAL_MINIMA):
        start = np.array([_through(model, points, len(row), rng) for row in fitted])
        if model.k > 1 and rng.random() < 0.5:
            start = np.where(rng.random((model.k, 1)) < 0.5, start, fitted)
        rows = rng.permutation(len(points))[:300]
        starts.append(local_fit(model, points[rows], weights[rows], start, power, 12))
    return starts


def _overfit(model, sets, fitted, power, rng):
    """Return the fit refitted to the coreset, and shapes on the points that it overweights."""
    (points, weights), (all_points, all_weights) = sets
    refitted = local_fit(model, points, weights, fitted, power, 12)
    starts = [refitted]
    heaviest = np.argsort(-weights)[:_CANDIDATES]
    if model.kind != "centers":
        for _ in range(_SHAKES):
            some = points[heaviest[: int(len(heaviest) ** rng.random()) + 8]]
            starts.append(np.array([_through(model, some, len(row), rng) for row in fitted]))
        return starts
    starts += [fitted + stretch * (refitted - fitted) for stretch in (2, 4, 8)]
    starts.append(np.resize(points[heaviest], fitted.shape))
    # In high dimension, centers at equal distances from the mean share the points evenly.
    mean = np.average(points, axis=0, weights=weights)
    spread = np.sqrt(np.average(np.square(points - mean).sum(axis=1), weights=weights))
    directions = (refitted - mean) / (np.linalg.norm(refitted - mean, axis=1)[:, None] + 1e-100)
    starts += [mean + radius * spread * directions for radius in (0.3, 0.6, 1)]
    if model.metric.cutoff < np.inf and len(all_points) <= _MAX_GREEDY_POINTS:
        union = np.vstack([points, all_points])
        distances = model.metric.transform_distances(cdist(points[heaviest], union))
        savings = model.metric.cutoff**power - distances**power
        starts.append(
            points[heaviest][_choose_greedily(savings, np.r_[weights, -all_weights], model.k)]
        )
    return starts


def _choose_greedily(savings, signed_weights, count):
    """Choose `count` rows of `savings` in turn, each for its gain on the unreached columns."""
    scores = savings @ signed_weights
    is_open = np.ones(len(signed_weights), bool)
    chosen = []
    for _ in range(count):
        chosen.append(scores.argmax())
        reached = np.flatnonzero(is_open & (savings[chosen[-1]] > 0))
        scores -= savings[:, reached] @ signed_weights[reached]
        is_open[reached] = False
    return chosen


def _through(model, points, width, rng):
    """Return a part near a few random points."""
    d, some = model.d, points[rng.integers(len(points), size=model.d + 3)]
    if model.kind in ("centers", "flats"):
        return np.r_[some[0], np.linalg.qr((some[1:] - some[0]).T)[0].T.ravel()][:width]
    offsets = some - some.mean(axis=0)
    axis = np.linalg.svd(offsets)[2][rng.integers(d)] if model.has_axis else np.zeros(d)
    offsets -= np.outer(offsets @ axis, axis)
    squares = np.square(offsets).sum(axis=1)
    center = np.linalg.lstsq(2 * offsets, squares - squares.mean(), 1e-9)[0]
    radius = np.linalg.norm(offsets - center, axis=1).mean()
    return np.r_[some.mean(axis=0) + center, axis if model.has_axis else [], radius]


def _strides(model, points, packed, reach):
    """Return the change in each parameter that moves its part by about `reach`."""
    strides, d = np.full(packed.shape, reach), model.d
    for row, own in zip(packed, strides, strict=True):
        if model.kind == "flats":
            levers = np.abs((points - row[:d]) @ row[d:].reshape(-1, d).T).mean(axis=0)
            own[d:] /= np.repeat(levers, d) + reach
        elif model.has_axis:
            own[3:6] /= np.abs(points - row[:d]).mean() + reach
    return strides


def _climb(model, sets, start, power, sign):
    """Climb the log of the ratio of the two costs with L-BFGS, on all the points."""
    points, weights = sets[0]
    typical = np.average(model.nearest(points, start)[1], weights=weights)
    strides = _strides(model, points, start, typical + 1e-100)

    def objective(steps):
        packed = start + steps.reshape(start.shape) * strides
        try:
            (own, own_slope), (true, true_slope) = (
                model.cost_and_gradient(*each, packed, power) for each in sets
            )
        except np.linalg.LinAlgError:
            return 0.0, 0 * steps
        value, slope = np.log(own / true), (own_slope / own - true_slope / true) * strides
        if not (np.isfinite(value) and np.isfinite(slope).all()):
            return 0.0, 0 * steps
        return -100 * sign * value, -100 * sign * slope.ravel()

    options = {"maxfun": _CLIMB_STEPS}
    steps = minimize(objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options)
    return start + steps.x.reshape(start.shape) * strides
