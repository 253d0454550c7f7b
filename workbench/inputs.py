"""Generated inputs, and a short way to fit them."""

from pathlib import Path

import numpy as np

from corefit.formats.table import Table
from corefit.schemas.fits import FitSpec
from corefit.tasks.context import Context
from corefit.tasks.fit import run_fit

# Public reference data, which lives beside the checkout and is not part of it.
SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def fit(points, problem, weights=None, threads=2, **options):
    spec = FitSpec(problem=problem, **options)
    return run_fit(spec, Table.from_array(points, weights), Context(threads=threads)).result


def centers(k, **fields):
    return {"shape": "centers", "k": k, **fields}


def photograph():
    """The 273,280 pixels of scikit-learn's china.jpg."""
    from sklearn.datasets import load_sample_image

    return load_sample_image("china.jpg").reshape(-1, 3).astype(np.float32)


def uneven_clusters(n, d, k, spread=4.0, seed=0):
    """Unit Gaussians of very different sizes, with centres `spread` apart along each axis."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(k, n, p=rng.dirichlet(np.full(k, 0.7)))
    means = (spread * rng.normal(size=(k, d))).astype(np.float32)
    return means[labels] + rng.standard_normal((n, d), np.float32)


def ring_with_burrs(n, seed=0):
    """A three-lobed ring of radius 10, with one point in 500 on a burr."""
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi, n)
    radii = 10 + 0.01 * np.cos(3 * angles) + 0.005 * rng.normal(size=n)
    radii += (rng.random(n) < 0.002) * rng.exponential(0.2, n)
    return np.column_stack([3 + radii * np.cos(angles), radii * np.sin(angles) - 4])


def noisy_flats(n, d, j, k, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(k, size=n)
    bases, origins = rng.normal(size=(k, j, d)), 3 * rng.normal(size=(k, d))
    along = np.einsum("nj,njd->nd", rng.normal(size=(n, j)), bases[labels])
    return origins[labels] + along + noise * rng.standard_t(5, size=(n, d))


def cone(n, half_angle, rng, *, arc=360, slant=1.0, noise=1e-4, oval=0.0):
    """Points on a cone of radius 1 at its wide end, in a random pose, and that cone's fields.

    They reach `slant` along the surface, or to the apex. Deviations are in units of that length.
    """
    sine, cosine = np.sin(np.radians(half_angle)), np.cos(np.radians(half_angle))
    slant, angles = min(slant, 1 / sine), np.radians(arc) * rng.random(n)
    along = 1 / sine - slant * rng.random(n)
    out = min(slant, 1) * (noise * rng.normal(size=n) + oval * np.cos(2 * angles))
    radii, heights = along * sine + out * cosine, along * cosine - out * sine
    frame, apex = np.linalg.qr(rng.normal(size=(3, 3)))[0], 3 * rng.normal(size=3)
    points = (
        apex + np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights]) @ frame
    )
    return points, {
        "type": "cone",
        "apex": apex,
        "axis": frame[2],
        "half_angle_degrees": half_angle,
    }


def documents(n, d, topics, length=12, seed=0):
    """Unit rows of word counts, with Zipf's law overall and a vocabulary for each topic."""
    from scipy.sparse import csr_array

    rng = np.random.default_rng(seed)
    ranks = (d ** rng.random((n, length))).astype(np.int32) - 1
    shifts = rng.integers(d, size=topics)[rng.integers(topics, size=(n, 1))]
    words = ((ranks + shifts * (rng.random((n, length)) < 0.5)) % d).astype(np.int32)
    starts = np.arange(0, words.size + 1, length, dtype=np.int32)
    counts = csr_array((np.ones(words.size), words.ravel(), starts), (n, d))
    counts.sum_duplicates()
    counts.data /= np.repeat(np.sqrt(counts.power(2).sum(axis=1)), np.diff(counts.indptr))
    return counts


def in_clutter(shape, n, share, seed):
    """Points within 0.002 of a surface of radius 1, a `share` of clutter, and which are which."""
    rng, d = np.random.default_rng(seed), 2 if shape == "circle" else 3
    points = rng.normal(size=(n, d))
    across = 3 if shape == "sphere" else 2
    points[:, :across] /= np.linalg.norm(points[:, :across], axis=1, keepdims=True)
    if shape in ("cylinder", "cone"):
        points[:, 2] = rng.uniform(-1.5, 1.5, n)
        points[:, :2] *= 1 + (shape == "cone") * 0.4 * points[:, 2:]
    points = points @ np.linalg.qr(rng.normal(size=(d, d)))[0] + rng.uniform(-0.5, 0.5, d)
    is_clutter = rng.random(n) < share
    points += rng.normal(0, 0.002, (n, d))
    points[is_clutter] = rng.uniform(-2.5, 2.5, (is_clutter.sum(), d))
    return points, ~is_clutter
