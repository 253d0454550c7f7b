"""Draw a problem and awkward points around a planted shape, from a seed alone."""

from dataclasses import dataclass, field, replace

import numpy as np

from workbench.awkward.metrics import EUCLIDEAN, Metric, convert_to_cartesian
from workbench.awkward.shapes import anchors

FAMILIES = {
    "centers": 0.34,
    "flat": 0.12,
    "flats": 0.16,
    "circle": 0.1,
    "circle in space": 0.07,
    "sphere": 0.08,
    "cylinder": 0.13,
}
POWERS = {2.0: 0.4, 1.0: 0.18, None: 0.2, 0.5: 0.08, 0.25: 0.03, 0.1: 0.02, 3.0: 0.04, 4.0: 0.05}
TRAITS = {
    "rare groups": 0.35,
    "clumps": 0.35,
    "clutter": 0.25,
    "heavy tails": 0.25,
    "mixed scales": 0.15,
    "fill values": 0.1,
    "sorted": 0.35,
    "weights": 0.15,
    "offset": 0.15,
}
MOST_POINTS = 3_000_000
MOST_FILLED = 10_000  # beside a fill value, a surface's exact cost takes decimal arithmetic


@dataclass
class Case:
    """A problem and its input. `power` None is the max objective.

    `door` is "fit", "merge", "stream", "shards" or "estimator". `points` and `planted` are in the
    space where distances are measured. `given` has the points that corefit gets, if they differ.
    """

    seed: int
    family: str
    power: float | None
    traits: list[str]
    door: str
    points: np.ndarray
    weights: np.ndarray
    planted: dict
    metric: Metric = EUCLIDEAN
    options: dict = field(default_factory=dict)
    given: np.ndarray | None = None
    zero_weight_count: int = 0  # extra rows that corefit gets
    standardization: dict | None = None

    def standardize(self, standardization):
        """Return the case in the space of a result's `input.standardization`."""
        case = replace(self, given=self.points, standardization=standardization)
        planted = case.convert_shape(self.planted)
        for flat in planted.get("flats", ()):
            flat["basis"] = np.linalg.qr((flat["basis"] / standardization["scales"]).T)[0].T
        return replace(case, points=case.convert_points(self.points), planted=planted)

    def convert_points(self, points):
        """Move points from the input's units to the space where distances are measured."""
        if self.standardization:
            return (np.array(points) - self.standardization["means"]) / self.standardization[
                "scales"
            ]
        if self.metric.name == "great_circle":
            return convert_to_cartesian(points)
        return self.metric.project_rows(np.array(points))

    def convert_shape(self, shape):
        """Like `convert_points`. A cosine center is left as it is, since it has length 1."""
        if "centers" in shape and self.metric.name != "cosine":
            return {"type": "centers", "centers": self.convert_points(shape["centers"])}
        if "flats" in shape and self.standardization:
            flats = [
                dict(flat, point=self.convert_points(flat["point"])) for flat in shape["flats"]
            ]
            return {"type": "flats", "flats": flats}
        return shape

    @property
    def problem(self):
        shape = self.planted
        problem = {"shape": shape["type"]}
        if "centers" in shape:
            problem["k"] = len(shape["centers"])
        if "flats" in shape:
            problem |= {"k": len(shape["flats"]), "j": len(shape["flats"][0]["basis"])}
        if self.metric.name != "euclidean":
            problem["metric"] = self.metric.name
        if self.metric.cutoff < np.inf:
            problem["cutoff"] = self.metric.cutoff
        return problem | ({"power": self.power} if self.power else {"objective": "max"})

    def __str__(self):
        size = " × ".join(map(str, self.points.shape))
        options = {name: value for name, value in self.options.items() if name != "init"}
        traits = ", ".join(self.traits)
        return f"seed {self.seed}: {self.door} {self.problem | options}, {size}, {traits}"


def draw_case(seed, most_points=MOST_POINTS):
    rng = np.random.default_rng([2027, seed])
    family, power = draw_choice(FAMILIES, rng), draw_choice(POWERS, rng)
    door = draw_choice({"fit": 0.84, "merge": 0.08, "stream": 0.08}, rng)
    traits = [name for name, chance in TRAITS.items() if rng.random() < chance]
    low, high = draw_choice(
        {(10, 300): 0.2, (300, 2e4): 0.62, (2e4, 3e5): 0.14, (3e5, 3e6): 0.04}, rng
    )
    n = min(int(draw_log_uniform(low, high, rng)), most_points)
    if "fill values" in traits and family != "centers":
        n = min(n, MOST_FILLED)
    make = {"centers": _centers, "flat": _flats, "flats": _flats}.get(family, _round)
    points, planted = make(family, n, traits, rng)
    if family != "centers" and (own := np.random.default_rng([2028, seed])).random() < 0.15:
        traits.append("groups")
        points = _groups(n, anchors(planted)[0], traits, own)
    if "clutter" in traits:
        rows = rng.random(n) < draw_log_uniform(0.002, 0.25, rng)
        low, high = points.min(axis=0), points.max(axis=0)
        low, high = low - 0.1 * (high - low).max(), high + 0.1 * (high - low).max()
        points[rows] = rng.uniform(low, high, (rows.sum(), len(low)))
    points, planted = _in_other_units(points, planted, traits, rng)
    weights = draw_log_uniform(1e-2, 1e2, rng, n) if "weights" in traits else np.ones(n)
    if "fill values" in traits:
        _fill(points, weights, rng)
    order = np.argsort(points[:, 0]) if "sorted" in traits else rng.permutation(n)
    return Case(seed, family, power, traits, door, points[order], weights[order], planted)


def draw_choice(chances, rng):
    return list(chances)[rng.choice(len(chances), p=list(chances.values()))]


def draw_log_uniform(low, high, rng, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def _noise(n, d, traits, rng):
    noise = rng.normal(size=(n, d))
    if "heavy tails" in traits:
        freedom = rng.uniform(1.5, 4)
        noise /= np.sqrt(rng.chisquare(freedom, (n, 1)) / freedom)
    return noise


def draw_labels(n, k, traits, rng):
    """Give most points to a few groups of uneven size, and a handful to each rare one."""
    common = int(rng.integers(1, k + 1)) if "rare groups" in traits else k
    sizes = draw_log_uniform(1, rng.choice([2, 20, 300]), rng, common)
    labels = rng.choice(common, n, p=sizes / sizes.sum())
    rare = np.repeat(np.arange(common, k), rng.integers(1, 12, k - common))[: n // 2]
    labels[: len(rare)] = rare
    return labels


def _places(n, d, traits, rng):
    """Spread points over the cube from 0 to 1, evenly or in a few tight clumps."""
    if "clumps" not in traits:
        return rng.random((n, d))
    count = int(rng.integers(4, 9))
    middles = rng.random((count, d))[draw_labels(n, count, traits, rng)]
    return middles + draw_log_uniform(1e-3, 3e-2, rng) * rng.normal(size=(n, d))


def _centers(family, n, traits, rng):
    d = int(rng.choice([1, 2, 2, 3, 3, 5, 8, 16, 64] if n < 3e5 else [2, 3, 8]))
    k = min(int(draw_log_uniform(1, 101, rng)), n // 3)
    apart = (
        draw_log_uniform(20, 3000, rng)
        if "rare groups" in traits
        else draw_log_uniform(1, 100, rng)
    )
    centers, labels = apart * rng.normal(size=(k, d)), draw_labels(n, k, traits, rng)
    widths = draw_log_uniform(1e-3, 3, rng, k) if "clumps" in traits else np.ones(k)
    points = centers[labels] + widths[labels, None] * _noise(n, d, traits, rng)
    return points, {"type": "centers", "centers": centers}


def _groups(n, middle, traits, rng):
    """A few unit groups that lie on no shape, so that many shapes fit them about as well."""
    count, d = int(rng.integers(4, 9)), len(middle)
    middles = middle + draw_log_uniform(20, 300, rng) / np.sqrt(2 * d) * rng.normal(size=(count, d))
    return middles[draw_labels(n, count, traits, rng)] + _noise(n, d, traits, rng)


def _flats(family, n, traits, rng):
    d = int(rng.choice([2, 3, 3, 3, 5, 12] if n < 3e5 else [2, 3, 5]))
    j = int(rng.integers(1, min(d, 4)))
    k = 1 if family == "flat" else int(rng.integers(2, 5))
    labels, length = draw_labels(n, k, traits, rng), draw_log_uniform(10, 1000, rng)
    origins = length * rng.choice([0.1, 0.5, 2]) * rng.normal(size=(k, d))
    bases = np.linalg.qr(rng.normal(size=(k, d, j)))[0].mT
    along = length * (_places(n, j, traits, rng) - 0.5)
    points = origins[labels] + np.einsum("nj,njd->nd", along, bases[labels])
    flats = [{"point": point, "basis": basis} for point, basis in zip(origins, bases, strict=True)]
    return points + _noise(n, d, traits, rng), {"type": "flats", "flats": flats}


def _round(family, n, traits, rng):
    d = {"circle": 2, "sphere": int(rng.choice([3, 3, 4]))}.get(family, 3)
    radius, places = draw_log_uniform(10, 3000, rng), _places(n, d - 1, traits, rng)
    angles = 2 * np.pi * rng.choice([1, 1, 0.6, 0.25]) * places
    local = np.zeros((n, d))
    local[:, 0], local[:, 1] = np.cos(angles[:, 0]), np.sin(angles[:, 0])
    for axis in range(2, d if family == "sphere" else 0):
        local *= np.sin(angles[:, axis - 1, None] / 2)
        local[:, axis] = np.cos(angles[:, axis - 1] / 2)
    if family == "cylinder":
        local[:, 2] = draw_log_uniform(0.3, 10, rng) * places[:, 1]
        if rng.random() < 0.3:  # a helix
            angles = 2 * np.pi * draw_log_uniform(0.5, 4, rng) * places[:, 1]
            local[:, 0], local[:, 1] = np.cos(angles), np.sin(angles)
    turn, center = np.linalg.qr(rng.normal(size=(d, d)))[0], radius * rng.normal(size=d)
    shape = {"type": family.split()[0], "point" if family == "cylinder" else "center": center}
    if family in ("cylinder", "circle in space"):
        shape["axis" if family == "cylinder" else "normal"] = turn[2]
    return center + radius * local @ turn + _noise(n, d, traits, rng), shape | {"radius": radius}


def _in_other_units(points, shape, traits, rng):
    """Give columns their own scales and offsets. A round shape needs one scale for all."""
    d, is_round = points.shape[1], "radius" in shape
    scales, offsets = np.ones(d), np.zeros(d)
    if "offset" in traits:
        offsets += draw_log_uniform(1e4, 1e9, rng) * rng.normal(size=d)
    if "mixed scales" in traits:
        scales = np.resize(draw_log_uniform(1e-4, 1e4, rng, 1 if is_round else d), d)
        if not is_round and rng.random() < 0.5:  # a day of nanosecond timestamps
            scales[:], scales[0] = 1, 86400e9 / np.ptp(points[:, 0])
            offsets[0] = 1.7e18 / scales[0]

    def moved(name, value):
        if name == "flats":
            return [{field: moved(field, own) for field, own in flat.items()} for flat in value]
        if name in ("center", "centers", "point"):
            return (value + offsets) * scales
        if name == "basis":
            return np.linalg.qr((value * scales).T)[0].T
        return value * scales[0] if name == "radius" else value

    return (points + offsets) * scales, {name: moved(name, own) for name, own in shape.items()}


def _fill(points, weights, rng):
    """Write a marker for missing data into a few cells or rows, or into one weight."""
    rows = rng.integers(len(points), size=rng.choice([1, 1, 3]))
    marker, place = rng.choice([-9999, 1e20, 9.97e36]), rng.choice(["cell", "row", "weight"])
    if place == "weight":
        weights[rows[0]] = 1e20
    else:
        points[rows, rng.integers(points.shape[1]) if place == "cell" else slice(None)] = marker
