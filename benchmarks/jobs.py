"""Text, places, cluttered scans and sweeps, in process and beside their peers.

python -m benchmarks.jobs [text] [growth] [world] [table] [clutter] [sweep]
"""

import subprocess
import sys
import time
import warnings

import numpy as np
from scipy import sparse

import corefit
from benchmarks.real_inputs import places, tf_idf
from benchmarks.speed import OLDER_PYTHON
from workbench.inputs import SHARED_DATA, documents, in_clutter, uneven_clusters

PEAK = """
import resource, corefit
from benchmarks.real_inputs import tf_idf
corefit.fit(tf_idf(), j=100, through_origin=True)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
"""
OPEN3D = """
import sys, time, numpy, open3d
cloud = open3d.io.read_point_cloud(sys.argv[1], remove_nan_points=True)
runs = []
for _ in range(21):
    start = time.perf_counter()
    inliers = cloud.segment_plane(0.01, 3, 100)[1]
    runs.append((time.perf_counter() - start, len(inliers)))
print(*numpy.median(runs, axis=0))
"""


def timed(call, *arguments, repeats=3, **options):
    """Return the median seconds and the last result. A slow call is made only once."""
    times = []
    while len(times) < repeats and sum(times) < 4:
        start = time.perf_counter()
        result = call(*arguments, **options)
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def show(job, *cells):
    print("|", " | ".join([job, *cells]), "|", flush=True)


def described(seconds, result):
    words = f"{seconds:.2f} s, gap {result.bounds.gap:.1%}"
    if coreset := result.coreset:
        words += f", {len(coreset.weights):,} points, error {coreset.error.value:.2f}"
    return words


def text():
    from sklearn.cluster import KMeans
    from sklearn.decomposition import TruncatedSVD

    matrix, flat = tf_idf(), {"j": 100, "through_origin": True}
    for problem in (flat, {"k": 100}, {"k": 100, "metric": "cosine"}):
        corefit.fit(matrix[:3000], problem, method="none")
        seconds, result = timed(corefit.fit, matrix, problem, method="none")
        default = timed(corefit.fit, matrix, problem, repeats=1)
        show(f"TF-IDF, {problem}", described(seconds, result), f"default: {described(*default)}")
        peers = {"KMeans": KMeans(100, random_state=0)} if "metric" not in problem else {}
        if problem is flat:
            peers = {name: TruncatedSVD(100, algorithm=name) for name in ("arpack", "randomized")}
        for name, peer in peers.items():
            theirs, model = timed(peer.fit, matrix, repeats=1)
            cost = getattr(model, "inertia_", None)
            cost = cost or matrix.power(2).sum() - np.square(model.transform(matrix)).sum()
            excess = cost / result.bounds.upper - 1
            show(
                f"beside {name}",
                f"{theirs:.2f} s: {theirs / seconds:.1f}×",
                f"its cost {excess:+.3%}",
            )
    peak = subprocess.check_output([sys.executable, "-W", "ignore", "-c", PEAK], text=True)
    show("the whole process of the default subspace", f"{int(peak)} MiB")


def growth():
    base = documents(50_000, 10_000, 50)
    more = {"entries": sparse.vstack([documents(50_000, 10_000, 50, seed=at) for at in range(10)])}
    more["columns"] = documents(50_000, 100_000, 50)
    for problem in ({"j": 50}, {"k": 50}):
        first = timed(corefit.fit, base, problem, method="none")[0]
        for name, matrix in more.items():
            seconds = timed(corefit.fit, matrix, problem, method="none", repeats=1)[0]
            show(f"{problem}, ten times the {name}", f"{seconds / first:.1f}× of {first:.2f} s")


def world(k=20):
    points, people = np.hsplit(places(), [2])
    latitudes, longitudes = np.radians(points).T
    across = np.cos(latitudes)
    space = np.column_stack(
        [across * np.cos(longitudes), across * np.sin(longitudes), np.sin(latitudes)]
    )
    for objective in ({"power": 1}, {"objective": "max"}):
        options = {"weights": people[:, 0], "method": "none", "k": k, **objective}
        seconds, result = timed(corefit.fit, points, metric="great_circle", **options)
        x, y, z = corefit.fit(space, **options).shape.centers.T
        centers = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).T
        shape = {"type": "centers", "centers": centers}
        cost = corefit.evaluate(
            points, weights=people[:, 0], problem=result.problem, shape=shape
        ).cost
        limits = {"max_gap": 0.02, "time_limit": 20}
        proved = timed(corefit.fit, points, metric="great_circle", repeats=1, **options, **limits)
        excess = f"a fit in 3-D costs {cost / result.bounds.upper - 1:+.3%}"
        show(
            f"{len(points):,} places, {objective}",
            described(seconds, result),
            excess,
            described(*proved),
        )


def table():
    from corefit.formats.reader import read_table

    path = SHARED_DATA / "scans/table_scene_mug_stereo_textured.pcd"
    points, problem = read_table(path).values, {"j": 2, "cutoff": 0.01}
    for options in ({"method": "none"}, {"method": "none", "effort": "quick"}, {}):
        seconds, result = timed(corefit.fit, points, problem, repeats=21, **options)
        show(
            f"the table, {options}",
            f"{1000 * seconds:.1f} ms",
            f"{result.sizes[0]:,} inliers",
            f"gap {result.bounds.gap:.0%}",
        )
    seconds, count = map(float, subprocess.check_output([OLDER_PYTHON, "-c", OPEN3D, path]).split())
    show("Open3D's segment_plane", f"{1000 * seconds:.1f} ms", f"{count:,.0f} inliers")


def clutter(first=1000):
    for shape in ("circle", "sphere", "cylinder"):
        found, start = 0, time.perf_counter()
        for seed in range(first, first + 100):
            points, is_on = in_clutter(shape, 5000, 0.7, seed)
            result = corefit.fit(
                points, shape=shape, cutoff=0.01, method="none", include=["labels"]
            )
            found += np.mean(result.labels[is_on] == 0) > 0.99
        show(
            f"a {shape} in 70% clutter",
            f"{found} of 100",
            f"{10 * (time.perf_counter() - start):.0f} ms each",
        )


def sweep():
    for d in (3, 16):
        points = uneven_clusters(1_000_000, d, 12, seed=5)
        one, swept = (
            timed(corefit.fit, points, k=20, sweep=own, repeats=5)[0] for own in (False, True)
        )
        show(
            f"a sweep to k = 20, 1M × {d}", f"{swept:.2f} s", f"{swept / one:.1f}× one default fit"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", corefit.CorefitWarning)
    for part in (text, growth, world, table, clutter, sweep):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
