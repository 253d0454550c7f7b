"""The proved gap of the default call, and within a time limit.

python -m benchmarks.gaps [SECONDS]
"""

import json
import sys

import numpy as np
from sklearn.datasets import load_digits

import corefit
from benchmarks.real_inputs import embeddings
from workbench.inputs import SHARED_DATA, noisy_flats, photograph, uneven_clusters

CLOSE_ENOUGH = 1e-4
CASES = [
    ("photograph, k-means, k = 8", photograph, {"k": 8}),
    ("photograph, k-median, k = 8", photograph, {"k": 8, "power": 1}),
    ("photograph, k-center, k = 8", photograph, {"k": 8, "objective": "max"}),
    ("2-D, 40 uneven clusters", lambda: uneven_clusters(100_000, 2, 40, 15), {"k": 40}),
    ("16-D, 20 uneven, separated", lambda: uneven_clusters(100_000, 16, 20, 6), {"k": 20}),
    ("16-D, 20 uneven, overlapping", lambda: uneven_clusters(100_000, 16, 20, 1), {"k": 20}),
    ("digits, k = 10", lambda: load_digits().data, {"k": 10}),
    ("text embeddings, 384-D, k = 20", embeddings, {"k": 20}),
    ("text embeddings, 384-D, k = 256", embeddings, {"k": 256}),
    ("4 lines in 2-D", lambda: noisy_flats(20_000, 2, 1, 4), {"j": 1, "k": 4}),
    ("3 planes in 3-D", lambda: noisy_flats(20_000, 3, 2, 3), {"j": 2, "k": 3}),
]


def gaps(points, seconds, **problem):
    default = corefit.fit(points, **problem)
    limited = corefit.fit(
        points, method="none", time_limit=seconds, max_gap=CLOSE_ENOUGH, **problem
    )
    return default.bounds.gap, limited.bounds.gap


def published_gaps(seconds):
    folder = SHARED_DATA / "clustering"
    for entry in json.loads((folder / "expected.json").read_text()):
        if (entry["objective"], entry["status"]) == ("kmeans", "optimal"):
            yield gaps(np.loadtxt(folder / entry["path"], delimiter=","), seconds, k=entry["k"])


def show(name, default, limited):
    print(f"| {name} | {default:.1%} | {limited:.2%} |", flush=True)


def main(seconds=20.0):
    print(f"| input | default call | `time_limit` {seconds:g} |\n|---|---|---|")
    for name, points, problem in CASES:
        show(name, *gaps(points(), seconds, **problem))
    if SHARED_DATA.is_dir():
        found = np.array(list(published_gaps(seconds / 4)))
        name = f"{len(found)} published k-means optima, {seconds / 4:g} s each"
        show(f"{name}: median", *np.median(found, axis=0))
        show(f"{name}: worst", *found.max(axis=0))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
