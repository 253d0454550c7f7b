"""The stated error of each method at 1,000 points, and the size that each epsilon takes.

python -m benchmarks.errors
"""

import numpy as np

import corefit
from workbench.inputs import noisy_flats, photograph, ring_with_burrs, uneven_clusters

METHODS = ["auto", "sensitivity", "peeling", "uniform"]
EPSILONS = [0.1, 0.02]
CASES = [
    ("photograph, k-means, k = 10", photograph(), {"k": 10}),
    ("photograph, k-median, k = 10", photograph(), {"k": 10, "power": 1}),
    ("uneven 16-D clusters, k = 20", uneven_clusters(100_000, 16, 20), {"k": 20}),
    ("ring with burrs, L1 circle", ring_with_burrs(100_000), {"shape": "circle", "power": 1}),
    ("L1 plane in 3-D", noisy_flats(50_000, 3, 2, 1), {"j": 2, "power": 1}),
    ("3 lines in 3-D", noisy_flats(50_000, 3, 1, 3), {"j": 1, "k": 3}),
]


def coresets(points, **options):
    return [corefit.fit(points, seed=seed, **options).coreset for seed in range(5)]


def main():
    names = ["input", *METHODS, *(f"points for ε = {epsilon}" for epsilon in EPSILONS)]
    print("|", " | ".join(names), "|\n" + "|---" * len(names) + "|")
    for name, points, problem in CASES:
        cells = [name]
        for method in METHODS:
            found = coresets(points, size=1000, method=method, **problem)
            cells.append(f"{np.mean([own.error.value for own in found]):.3f}")
        for epsilon in EPSILONS:
            found = coresets(points, epsilon=epsilon, **problem)
            cells.append(f"{np.median([len(own.points) for own in found]):,.0f}")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
