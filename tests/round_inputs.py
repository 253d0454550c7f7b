"""Seeded points near circles, spheres and cylinders, and awkward ones."""

import numpy as np

from corefit.engine.core.fit import MAX, Objective
from corefit.engine.core.source import Source
from corefit.engine.pipeline import Request, run
from corefit.engine.shapes.round.circle import circles
from corefit.engine.shapes.round.cylinder import Cylinder
from corefit.engine.shapes.round.sphere import Sphere

FAMILIES = {
    "circle": circles,
    "flat": circles,
    "ring": circles,
    "sphere": Sphere,
    "cylinder": Cylinder,
}


def part(kind, n, noise, rng, *, degrees=360, burrs=0.0, oval=0.0, length=3.0):
    """Points near a shape of radius 1, turned at random. "flat" and "ring" are circles in 3-D."""
    angles = np.radians(degrees) * rng.random(n)
    radii = 1 + noise * rng.normal(size=n) + oval * np.cos(2 * angles)
    radii += (rng.random(n) < burrs) * rng.uniform(0, 0.2, n)
    columns = [radii * np.cos(angles), radii * np.sin(angles)]
    if kind == "sphere":
        heights = rng.uniform(np.cos(np.radians(degrees / 2)), 1, n)
        turns, spans = rng.uniform(0, 2 * np.pi, n), radii * np.sqrt(1 - heights**2)
        columns = [spans * np.cos(turns), spans * np.sin(turns), radii * heights]
    elif kind != "circle":
        height = {"flat": 0, "ring": 3 * noise, "cylinder": length}[kind]
        columns.append(height * rng.random(n))
    return np.column_stack(columns) @ np.linalg.qr(rng.normal(size=(len(columns),) * 2))[0]


def awkward(kind, rng, most=14):
    """A few points: arcs, slivers, blobs or a lattice, with weights, duplicates and offsets."""
    n, style = rng.integers(7, most), rng.integers(6)
    degrees = rng.choice([360, 360, 170, 60, 10])
    length = rng.choice([0.1, 2, 20])
    points = part(kind, n, 10 ** rng.uniform(-6, -0.7), rng, degrees=degrees, length=length)
    if style < 3 and kind != "flat":
        points = rng.normal(size=points.shape)
        if style == 1:
            points[:, -1] *= 10 ** rng.uniform(-4, -1)
        if style == 2:
            points = np.round(2 * points)
            points[: points.shape[1] + 1] = np.eye(points.shape[1] + 1)[:, 1:]
    points = np.vstack([points, points[: rng.integers(3)]])
    weights = 10 ** rng.uniform(-2, 2, len(points)) if rng.random() < 0.5 else np.ones(len(points))
    if rng.random() < 0.3:
        points, weights = np.vstack([points, points[0] + 1e3]), np.append(weights, 0)
    return points * 10 ** rng.uniform(-2, 2) + rng.choice([0, 0, 1e3, 1e6]), weights


def family_of(kind, d, power, radius=None):
    return FAMILIES[kind](d, MAX if power == np.inf else Objective(float(power)), radius)


def answer(kind, points, power, weights=None, radius=None, **request):
    family = family_of(kind, points.shape[1], power, radius)
    return run(Source(points, weights), family, Request(**request))
