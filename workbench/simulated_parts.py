"""Seeded parts whose true form and size are known, and ways to measure them.

The truth comes from the part's own formula on a fine grid, by a linear program that shares no
code with corefit. Lengths are in mm.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog
from scipy.spatial.transform import Rotation

TURN = 2 * np.pi
NOISE = 0.02  # of the form tolerance, as a standard deviation

Form = Callable[[np.ndarray], np.ndarray]  # from places to deviations


@dataclass(frozen=True, eq=False)
class Surface:
    """Places are (angle, height from −1 to 1), unit vectors, or (x, y) from −1 to 1."""

    characteristic: str
    grid: np.ndarray
    errors: tuple[str, ...]
    patterns: tuple[str, ...]

    @property
    def is_round(self) -> bool:
        return self.characteristic not in ("flatness", "straightness")

    def jacobian(self, places: np.ndarray) -> np.ndarray:
        ones, (first, *_, last) = np.ones(len(places)), places.T
        if self.characteristic in ("roundness", "cylindricity"):
            shifts = [np.cos(first), np.sin(first)]
            return np.column_stack([ones, *shifts, *(last * shift for shift in shifts)])
        return np.column_stack([ones, places])

    def opposite(self, places: np.ndarray) -> np.ndarray:
        return -places if self.characteristic == "sphericity" else places + np.array([np.pi, 0])


@dataclass(frozen=True)
class Part:
    """`excess` is the worst true error in tolerances, and `shown` the same at the points."""

    points: np.ndarray
    spec: dict
    expect: dict
    error: str
    pattern: str
    is_cut_short: bool
    excess: float
    shown: float
    is_out_of_reach: bool  # the error lies wholly between the points, or past the last of them


def _mesh(first, second) -> np.ndarray:
    """Row by row, in the order of a scan."""
    return np.array(np.meshgrid(first, second)).reshape(2, -1).T


def _turn(count: int) -> np.ndarray:
    return np.arange(count) * TURN / count


def _spiral(count: int, lowest: float = -1.0, highest: float = 1.0) -> np.ndarray:
    z = np.linspace(highest, lowest, count)
    angles, radii = np.arange(count) * np.pi * (3 - 5**0.5), np.sqrt(1 - z**2)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), z])


_SPAN = np.linspace(-1, 1, 21)
CIRCLE = Surface("roundness", _mesh(_turn(720), [0]), ("lobes", "dent"), ("circle", "touch"))
CYLINDER = Surface(
    "cylindricity",
    _mesh(_turn(144), _SPAN),
    ("lobes", "taper", "barrel", "bend", "dent"),
    ("circles", "helix", "cage", "touch"),
)
SPHERE = Surface("sphericity", _spiral(3000), ("lobes", "dent"), ("scan", "touch"))
PLANE = Surface("flatness", _mesh(_SPAN, _SPAN), ("bow", "twist", "dent"), ("lines", "touch"))
LINE = Surface(
    "straightness", _mesh(np.linspace(-1, 1, 401), [0]), ("bow", "dent"), ("scan", "touch")
)
SURFACES = [CIRCLE] * 3 + [CYLINDER] * 4 + [SPHERE, PLANE, LINE]


def zone_width(surface: Surface, places: np.ndarray, deviations: np.ndarray) -> float:
    """Solve on the extremes, and add the points that lie outside that zone until there are none."""
    slopes, rows = surface.jacobian(places), np.arange(0, len(places), 1 + len(places) // 60)
    cost = np.eye(slopes.shape[1] + 1)[-1]
    while True:
        terms = np.column_stack([np.vstack([slopes[rows], -slopes[rows]]), -np.ones(2 * len(rows))])
        best = linprog(cost, terms, np.r_[deviations[rows], -deviations[rows]], bounds=(-99, 99)).x
        misses = np.abs(deviations - slopes @ best[:-1])
        if misses.max() <= best[-1] + 1e-4:
            return 2 * best[-1]
        rows = np.union1d(rows, np.argsort(misses)[-20:])


def form_of(surface: Surface, error: str, rng: np.random.Generator) -> Form:
    phase, spot = rng.uniform(0, TURN), surface.grid[rng.integers(len(surface.grid))]
    lobes = int(rng.choice([2, 2, 2, 3, 3, 4, 5, 7, 9] if surface is not SPHERE else [2, 3]))
    width, pose = rng.uniform(0.1, 0.25), Rotation.random(rng=rng).as_matrix()

    def form(places: np.ndarray) -> np.ndarray:
        first, last = places[:, 0], places[:, -1]
        if error == "dent":
            offsets = places - spot
            if surface in (CIRCLE, CYLINDER):
                offsets[:, 0] = (offsets[:, 0] + np.pi) % TURN - np.pi
            return -np.exp(-0.5 * np.square(offsets / width).sum(axis=1))
        if surface is SPHERE:
            x, y, z = pose @ places.T
            return np.cos(phase) * np.real((x + 1j * y) ** lobes) + np.sin(phase) * z**lobes
        return {
            "lobes": np.cos(lobes * first + phase),
            "taper": last,
            "barrel": last**2,
            "bend": last**2 * np.cos(first + phase),
            "bow": np.cos(phase) * first**2 + np.sin(phase) * last**2,
            "twist": first * last,
        }[error]

    return form


def places_of(surface: Surface, pattern: str, rng: np.random.Generator) -> np.ndarray:
    """Measure in a usual way. Touch points stray by up to a tenth of their spacing."""

    def pick(*choices: int) -> int:
        return int(rng.choice(choices))

    def span(count: int) -> np.ndarray:
        return np.linspace(-1, 1, count)

    if surface is SPHERE:  # a whole ball, or a stud with a neck and a flat top
        ends = (-0.75, 0.9) if rng.random() < 0.5 else (-1.0, 1.0)
        return _spiral(pick(25, 50) if pattern == "touch" else pick(500, 3000), *ends)
    if not surface.is_round:
        count = pick(3, 5, 7) if pattern == "touch" else pick(200, 500)
        return _mesh(span(count), [0] if surface is LINE else span(pick(3, 5, 7)))
    heights = [0] if surface is CIRCLE else span(pick(3, 4, 5, 9))
    if pattern == "helix":
        along = span(pick(1000, 3000))
        places = np.column_stack([along * np.pi * pick(3, 4, 5, 8), along])
    elif pattern == "touch":
        places = _mesh(_turn(count := pick(12, 13, 16, 24, 37)), heights)
        places[:, 0] += rng.uniform(-0.1, 0.1, len(places)) * TURN / count * pick(0, 1)
    else:
        places = _mesh(_turn(pick(360, 721, 1500)), heights)
        if pattern == "cage":
            places = np.vstack([places, _mesh(span(100), _turn(4))[:, ::-1]])
    return places + np.array([rng.uniform(0, TURN), 0])


def part(seed: int) -> Part:
    """Even seeds are within half of each tolerance, and odd ones past twice one of them."""
    rng = np.random.default_rng(seed)
    surface = SURFACES[rng.integers(len(SURFACES))]
    error, pattern = str(rng.choice(surface.errors)), str(rng.choice(surface.patterns))
    main, other = form_of(surface, error, rng), form_of(surface, surface.errors[0], rng)
    share, radius = rng.uniform(0, 0.2), np.exp(rng.uniform(np.log(4), np.log(80)))
    tolerance = radius * np.exp(rng.uniform(np.log(1e-4), np.log(2e-3)))
    half_range = rng.uniform(1, 3)  # of the size, in form tolerances
    is_bad = seed % 2 == 1
    is_bad_size = is_bad and surface.is_round and error != "bend" and rng.random() < 0.4

    def shape(places: np.ndarray) -> np.ndarray:
        return main(places) + share * other(places)

    def sizes(places: np.ndarray) -> np.ndarray:
        return shape(places) + shape(surface.opposite(places))

    wanted = rng.uniform(2, 3) if is_bad else rng.uniform(0.1, 0.5)
    width, every_size = zone_width(surface, surface.grid, shape(surface.grid)), sizes(surface.grid)
    middle, spread = (every_size.max() + every_size.min()) / 2, np.ptp(every_size) / 2
    scale, offset = wanted / width, 0.0  # in form tolerances
    if is_bad_size:  # the form makes up most of the error, where it changes the size at all
        scale = min(rng.uniform(0.6, 1) * wanted * half_range / max(spread, 1e-9), 10 / width)
        offset = rng.choice([-1, 1]) * (wanted * half_range - scale * spread)
    elif not is_bad:
        offset = rng.uniform(-1, 1) * (half_range / 2 - scale * spread)
    offset -= scale * middle

    whole = places_of(surface, pattern, rng)
    is_cut_short = rng.random() < 0.25
    places = whole[: max(int(len(whole) * rng.uniform(0.15, 0.9)), 6)] if is_cut_short else whole
    is_cut_short = len(places) < len(whole)

    def excess_at(where: np.ndarray) -> float:
        if is_bad_size:
            return float(np.abs(scale * sizes(where) + offset).max() / half_range)
        return scale * zone_width(surface, where, shape(where))

    readings = scale * shape(places) + offset / 2 * surface.is_round
    readings += rng.normal(0, NOISE, len(places))
    spec = {"characteristic": surface.characteristic}
    if not is_bad_size:
        spec["tolerance"] = tolerance
    if surface.is_round and (is_bad_size or not is_bad):
        reach = half_range * tolerance
        spec["diameter"] = {"min": 2 * radius - reach, "max": 2 * radius + reach}
    if len(places) >= 500 and rng.random() < 0.3:  # dust, which the station asks to drop
        readings[rng.choice(len(places), 2, replace=False)] += rng.uniform(1, 5, 2)
        spec["outliers"] = {}
    length = radius * rng.uniform(0.5, 4)
    points = _in_any_pose(_points(surface, places, readings * tolerance, radius, length), rng)

    # A dent can lie between any points. A surface that ends early is just a smaller one.
    seen = surface.grid
    if surface is CYLINDER or not surface.is_round:
        axis = 0 if surface is LINE else 1
        seen = seen[seen[:, axis] <= places[:, axis].max() + 1e-9]
    if is_bad_size and error == "dent":  # a size needs the point in the dent, not its opposite
        shown = float(np.abs(offset + scale * shape(places)).max() / half_range)
    else:
        shown = excess_at(places)
    is_out_of_reach = shown < 1.2 and (error == "dent" or excess_at(seen) < 2)
    expect = {"points": len(whole)}
    return Part(points, spec, expect, error, pattern, is_cut_short, wanted, shown, is_out_of_reach)


def _points(surface: Surface, places, deviations, radius: float, length: float) -> np.ndarray:
    first, last = places[:, 0], places[:, -1]
    if surface is SPHERE:
        return places * (radius + deviations)[:, None]
    if not surface.is_round:
        return np.column_stack([2 * radius * first, length * last, deviations])
    radii = radius + deviations
    return np.column_stack([radii * np.cos(first), radii * np.sin(first), length / 2 * last])


def _in_any_pose(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (Rotation.random(rng=rng).apply(points) + rng.uniform(-500, 500, 3)).round(6)
