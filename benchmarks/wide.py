"""Time every kind of job at every door, on inputs that nothing was tuned on.

Each time stands beside that of one read pass over the same bytes. No peer is involved; this is
for finding outliers.

    python -m benchmarks.wide [problems] [inputs] [doors] [files] [--sizes 100,10000,1000000]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import corefit
from benchmarks.speed import shaft
from workbench.inputs import centers, noisy_flats, ring_with_burrs, uneven_clusters
from workbench.service import running_service

NONE = {"method": "none"}


def timed(call, *arguments, **options):
    """Return the best of a few runs in milliseconds, or one run if that is slow."""
    times = []
    while len(times) < 3 and sum(times) < 0.4:
        start = time.perf_counter()
        call(*arguments, **options)
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def row(name, points, *times):
    cells = [name, f"{len(points):,} × {points.shape[1]}", f"{timed(points.max):,.2f}"]
    print("|", " | ".join(cells + [f"{own:,.1f}" for own in times]), "|", flush=True)


def heading(*names):
    print(
        "\n| ms | points | read pass |", " | ".join(names), "|\n" + "|---" * (3 + len(names)) + "|"
    )


def ball_surface(n):
    points = np.random.default_rng(1).normal(size=(n, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True) + 0.002 * points[::-1]


SHAPES = {
    "centre": (centers(1), lambda n: uneven_clusters(n, 5, 3, seed=1)),
    "12 centres": (centers(12), lambda n: uneven_clusters(n, 5, 12, seed=1)),
    "plane": ({"shape": "flats", "j": 2}, lambda n: noisy_flats(n, 3, 2, 1, seed=1)),
    "3 lines": ({"shape": "flats", "j": 1, "k": 3}, lambda n: noisy_flats(n, 4, 1, 3, seed=1)),
    "circle": ({"shape": "circle"}, lambda n: ring_with_burrs(n, seed=1)),
    "circle in space": ({"shape": "circle"}, lambda n: shaft(n) * [1, 1, 0.02]),
    "sphere": ({"shape": "sphere"}, ball_surface),
    "cylinder": ({"shape": "cylinder"}, shaft),
}
OBJECTIVES = {"squares": {}, "L1": {"power": 1}, "max": {"objective": "max"}}


def problems(client, sizes):
    methods = ["sensitivity", "peeling", "uniform"]
    heading("none", "default", *methods)
    for n in sizes:
        for name, (problem, make) in SHAPES.items():
            points = make(n)
            dataset = client.upload(points)
            for label, objective in OBJECTIVES.items():
                coresets = [NONE, {}]
                if label == "L1":
                    coresets += [{"method": method, "size": 1000} for method in methods]
                spec = {"dataset": dataset, "problem": problem | objective}
                row(
                    f"{name}, {label}",
                    points,
                    *(timed(client.fit, coreset=c, **spec) for c in coresets),
                )
            client.delete_dataset(dataset)


def inputs(client, sizes):
    heading("k-means, none", "k-means, default", "k-center, none")
    rng = np.random.default_rng(2)
    for n in sizes:
        cases = [
            ("sorted", np.sort(rng.normal(size=(n, 4)), axis=0), 10),
            ("heavy-tailed", rng.standard_cauchy((n, 4)), 10),
            ("duplicates", rng.integers(3, size=(n, 3)).astype(float), 10),
            ("d = 1", rng.normal(size=(n, 1)), 10),
            ("d = 1,000", rng.standard_normal((max(n // 50, 100), 1000), np.float32), 10),
            ("k = 1,000", rng.random((n, 2)), min(1000, n // 2)),
        ]
        for name, points, k in cases:
            dataset = client.upload(points)
            calls = [{"coreset": NONE}, {}, {"coreset": NONE, "objective": "max"}]
            row(name, points, *(timed(client.fit, dataset=dataset, k=k, **call) for call in calls))
            client.delete_dataset(dataset)


def command(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def doors(client, sizes):
    heading("in process", "client, from an array", "HTTP, on a dataset", "command line")
    for n in sizes:
        with tempfile.TemporaryDirectory() as folder:
            points, path = ring_with_burrs(n, seed=2), Path(folder) / "points.npy"
            np.save(path, points)
            dataset = client.upload(points)
            for name, options in [("fit", {"shape": "circle"}), ("inspect", {"tolerance": 9})]:
                ((option, value),) = options.items()
                local, remote = getattr(corefit, name), getattr(client, name)
                row(
                    f"circle: {name}",
                    points,
                    timed(local, points, **options),
                    timed(remote, points, **options),
                    timed(remote, dataset=dataset, **options),
                    timed(command, "-m", "corefit", name, path, f"--{option}", value),
                )
            job = client.fit(dataset=dataset, k=8)
            print(f"| plot.svg | | | | | {timed(client.download, job, 'plot.svg'):,.1f} | |")
            client.delete_dataset(dataset)
    print(f"\nimport corefit: {timed(command, '-c', 'import corefit'):.0f} ms, with Python's start")


def files(client, sizes):
    import polars
    from sklearn.cluster import KMeans

    formats = {
        "csv": (polars.DataFrame.write_csv, lambda path: polars.read_csv(path).to_numpy()),
        "parquet": (polars.DataFrame.write_parquet, lambda p: polars.read_parquet(p).to_numpy()),
        "npy": (lambda frame, path: np.save(path, frame.to_numpy(order="c")), np.load),
    }
    heading("in process", "uploaded", "polars or NumPy, then scikit-learn")
    for n in sizes:
        points = uneven_clusters(n, 3, 16, seed=3).astype(float) * np.pi
        for suffix, (write, read) in formats.items():
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / f"points.{suffix}"
                write(polars.DataFrame(points, ["x", "y", "z"]), path)
                row(
                    f"{suffix} to k-means",
                    points,
                    timed(corefit.fit, path, k=16, coreset=NONE),
                    timed(client.fit, path, k=16, coreset=NONE),
                    timed(lambda read=read, path=path: KMeans(16, n_init=1).fit(read(path))),
                )


def main():
    parts = {part.__name__: part for part in (problems, inputs, doors, files)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--sizes", default="100,10000,1000000,10000000")
    options = parser.parse_args()
    with running_service() as client:
        for name in options.parts:
            parts[name](client, [int(size) for size in options.sizes.split(",")])


if __name__ == "__main__":
    main()
