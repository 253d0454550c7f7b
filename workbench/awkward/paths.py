"""Draw a case for each way to reach the engine: each metric, option and kind of input."""

from dataclasses import replace

import numpy as np

from workbench.awkward.inputs import MOST_POINTS, draw_case, draw_log_uniform
from workbench.awkward.metrics import Metric, convert_to_cartesian, convert_to_degrees
from workbench.awkward.shapes import Model
from workbench.awkward.sparse import draw_sparse_case

_MAX_SWEEP_CENTERS = 30
_MAX_VARIANT_POINTS = 300_000  # larger inputs differ only in sampling, which "dense" covers


def draw_path_case(path, seed, max_points=MOST_POINTS):
    """Return the case of `path` for `seed`, with at most `max_points` points."""
    if path == "dense":
        return draw_case(seed, max_points)
    if path == "sparse":
        return draw_sparse_case(seed, max_points)
    is_suitable, make_variant = _VARIANTS[path]
    rng = np.random.default_rng([2030, seed, *path.encode()])
    while True:
        case = draw_case(int(rng.integers(1 << 31)), min(max_points, _MAX_VARIANT_POINTS))
        if is_suitable(case):
            return make_variant(replace(case, seed=seed), rng)


def _is_centers(case):
    return case.family == "centers"


def _has_directions(case):
    return _is_centers(case) and case.points.shape[1] > 1


def _is_in_space(case):
    return _is_centers(case) and case.points.shape[1] == 3


def _use_cosine(case, rng):
    # A shift narrows the range of directions.
    shift = rng.choice([0, 0, 1, 10]) * np.median(np.abs(case.points))
    metric = Metric("cosine")
    planted = {"type": "centers", "centers": metric.project_rows(case.planted["centers"] + shift)}
    given = (case.points + shift) * draw_log_uniform(0.1, 10, rng, (len(case.points), 1))
    points = metric.project_rows(given)
    return replace(case, points=points, planted=planted, metric=metric, given=given)


def _use_great_circle(case, rng):
    """Project the points on the Earth, where they cover anything from a town to all of it."""
    middle = np.median(case.points, axis=0)
    distance = rng.choice([0, 0, 1, 10, 1000]) * np.median(np.abs(case.points - middle))
    shift = distance * rng.normal(size=3) - middle
    metric = Metric("great_circle")
    planted = {"type": "centers", "centers": metric.project_rows(case.planted["centers"] + shift)}
    given = convert_to_degrees(case.points + shift)
    points = convert_to_cartesian(given)
    return replace(case, points=points, planted=planted, metric=metric, given=given)


def _use_cutoff(case, rng):
    if _is_in_space(case) and rng.random() < 0.5:
        case = _use_great_circle(case, rng)
    model = Model(case.planted, case.metric)
    distances = model.nearest(case.points, model.packed(case.planted))[1]
    # From a cutoff that leaves most points out, to one that only far groups are beyond.
    cutoff = float(np.median(distances) * draw_log_uniform(0.1, 100, rng))
    if rng.random() < 0.4:
        case = _use_weights(case, rng)
    options = {}
    if rng.random() < 0.3:
        options["size"] = int(draw_log_uniform(100, 2000, rng))
    return replace(case, metric=replace(case.metric, cutoff=cutoff or 1.0), options=options)


def _use_weights(case, rng):
    weights = case.weights * rng.lognormal(0, rng.uniform(1, 4), len(case.weights))
    return replace(case, weights=weights)


def _use_zero_weights(case, rng):
    """Give heavy-tailed weights, and add rows of weight 0 that must change nothing."""
    return replace(_use_weights(case, rng), zero_weight_count=int(rng.integers(20)))


def _use_standardize(case, rng):
    # The reference works in the space that the result states. See `Case.standardize`.
    return replace(case, door="fit", options={"standardize": True})


def _use_sweep(case, rng):
    if _has_directions(case) and rng.random() < 0.3:
        case = (_use_great_circle if _is_in_space(case) else _use_cosine)(case, rng)
    elif case.power and rng.random() < 0.15:
        case = _use_cutoff(case, rng)
    return replace(case, door="fit", options={"sweep": True})


def _use_init(case, rng):
    return replace(case, door="fit", options={"init": case.planted})


_VARIANTS = {
    "weights": (lambda case: True, _use_zero_weights),
    "cosine": (_has_directions, _use_cosine),
    "great_circle": (_is_in_space, _use_great_circle),
    "cutoff": (lambda case: case.power is not None, _use_cutoff),
    "standardize": (lambda case: case.planted["type"] in ("centers", "flats"), _use_standardize),
    "sweep": (
        lambda case: 1 < case.problem.get("k", 1) <= _MAX_SWEEP_CENTERS and _is_centers(case),
        _use_sweep,
    ),
    "init": (lambda case: True, _use_init),
    "shards": (lambda case: True, lambda case, rng: replace(case, door="shards")),
    "estimators": (
        lambda case: (
            case.power in (2, 1, None)
            if _is_centers(case)
            else "flats" in case.planted and case.power == 2
        ),
        lambda case, rng: replace(case, door="estimator"),
    ),
}
PATHS = ["dense", "sparse", *_VARIANTS]
