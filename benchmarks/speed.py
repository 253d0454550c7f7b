"""Time corefit and its peers in one run, with the cost of each answer.

corefit is timed over HTTP on an uploaded dataset, its bounds included, with the coreset method
`none` and then for the default call. Small inputs are timed in process. A time is the median
over seeds after a warm-up, and a cost is the mean, on all the points.

    python -m benchmarks.speed [WORD ...] [--chart docs/speed.svg]
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

import corefit
from benchmarks import peers
from benchmarks.real_inputs import embeddings, patches
from workbench.inputs import centers, noisy_flats, photograph, ring_with_burrs, uneven_clusters
from workbench.service import running_service

OLDER_PYTHON = Path(".venv-peers/bin/python")
SEEDS, SLOW_SEEDS, WARM_UP_SECONDS = 15, 3, 0.3
MILLION, NONE = 1_000_000, {"method": "none"}


def in_process(peer):
    def run(points, problem, seed):
        start = time.perf_counter()
        shape = peer(points, problem, seed)
        return time.perf_counter() - start, shape

    return run


def older(name, batches=1):
    def run(points, problem, seed):
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            np.save(file, points)
            file.flush()
            script = Path(__file__).with_name("older_peers.py")
            command = [OLDER_PYTHON, script, name, file.name, problem["k"], batches, seed]
            found = json.loads(subprocess.check_output(list(map(str, command))))
        return found["seconds"], peers.centers(found["centers"])

    return run


@dataclass
class Job:
    name: str
    make: Callable[[], np.ndarray]
    problem: dict
    rivals: list[tuple[str, Callable, float]]  # each with the ratio to reach
    coreset: dict = field(default_factory=NONE.copy)
    batches: int = 0  # if any, the points are streamed
    effort: str = "normal"
    is_local: bool = False
    last: dict = field(default_factory=dict)  # what its latest answer said

    @property
    def has_default(self):
        return self.coreset == NONE and self.effort == "normal"


def gaussian(n, d):
    return np.random.default_rng(0).normal(size=(n, d))


def shaft(n):
    rng = np.random.default_rng(1)
    local = np.column_stack([ring_with_burrs(n), rng.uniform(0, 60, n)])
    return local @ np.linalg.qr(rng.normal(size=(3, 3)))[0]


def k_means():
    return [
        ("scikit-learn KMeans", in_process(peers.sklearn_kmeans), 10),
        ("faiss Kmeans", in_process(peers.faiss_kmeans), 1),
    ]


def vectors(name, make, k):
    """SuperKMeans is the faster at a higher cost, so `normal` may take three times its time."""
    peer = partial(in_process, peers.super_kmeans)
    name = f"k-means, {name}, k = {k:,}"
    return [
        Job(name, make, centers(k), [("SuperKMeans", peer(), 0.33)]),
        Job(f"{name}, quick", make, centers(k), [("SuperKMeans", peer(), 2)], effort="quick"),
    ]


def small(name, make, n, k):
    def some():
        return np.random.default_rng(0).permutation(make())[:n]

    name = f"k-means in process, {n:,} {name}, k = {k}, quick"
    rivals = [("scikit-learn KMeans", in_process(peers.sklearn_kmeans), 1)]
    return Job(name, some, centers(k), rivals, effort="quick", is_local=True)


ring, clusters = partial(ring_with_burrs, MILLION), partial(uneven_clusters, MILLION, 16, 50)
ball, circle = centers(1, objective="max"), {"shape": "circle"}
# fmt: off
JOBS = [
    *vectors("embeddings", embeddings, 256),
    *vectors("embeddings", embeddings, 1024),
    *vectors("patches", patches, 256),
    *vectors("patches", patches, 1024),
    Job("k-means, patches, k = 4,096", patches, centers(4096),
        [("faiss Kmeans", in_process(peers.faiss_kmeans), 10)]),
    Job("subspace, embeddings, j = 50", embeddings, {"shape": "flats", "j": 50},
        [("scikit-learn PCA", in_process(peers.sklearn_pca), 1)]),
    Job("k-means, photograph, k = 16", photograph, centers(16), k_means()[:1]),
    Job("k-means, photograph, k = 16, quick", photograph, centers(16), k_means()[1:],
        effort="quick"),
    small("pixels", photograph, 1000, 8),
    small("pixels", photograph, 10_000, 16),
    small("patches", patches, 3000, 10),
    small("embeddings", embeddings, 10_000, 20),
    Job("k-means, 1M × 16, k = 50", clusters, centers(50), k_means()),
    Job("k-means, 200,000 × 128, k = 100", partial(uneven_clusters, 200_000, 128, 100, 1),
        centers(100), k_means()),
    Job("k-median, photograph, k = 16", photograph, centers(16, power=1),
        [("FasterPAM on 5,000", in_process(peers.faster_pam), 10)]),
    Job("k-center, 1M × 3, k = 100", lambda: gaussian(MILLION, 3).astype(np.float32),
        centers(100, objective="max"), [("fpsample", in_process(peers.fpsample_kd_line), 2)]),
    Job("ball, 1M × 3", partial(gaussian, MILLION, 3), ball,
        [("cyminiball", older("cyminiball"), 2)]),
    Job("ball, 100,000 × 32", partial(gaussian, 100_000, 32), ball,
        [("cyminiball", older("cyminiball"), 20)]),
    Job("minimum zone, 1M", ring, circle | {"objective": "max"},
        [("active set on HiGHS", in_process(peers.active_set_zone), 3),
         ("SciPy SLSQP", in_process(peers.slsqp_zone), 20)]),
    Job("least-squares circle, 1M", ring, circle,
        [("SciPy least_squares", in_process(peers.scipy_circle), 10)]),
    Job("L1 circle, 1M", ring, circle | {"power": 1},
        [("SciPy least_squares", in_process(peers.scipy_circle), 10)]),
    Job("subspace, 1M × 64, j = 5", partial(noisy_flats, MILLION, 64, 5, 1),
        {"shape": "flats", "j": 5}, [("scikit-learn PCA", in_process(peers.sklearn_pca), 2)]),
    Job("plane, 1M × 3", partial(noisy_flats, MILLION, 3, 2, 1), {"shape": "flats", "j": 2},
        [("NumPy eigh", in_process(peers.numpy_plane), 2)]),
    Job("cylinder, 1M × 3", partial(shaft, MILLION), {"shape": "cylinder"},
        [("SciPy Levenberg-Marquardt", in_process(peers.scipy_cylinder), 5)]),
    Job("audited coreset of 2,000, 1M × 16, k = 50", clusters, centers(50),
        [("bico", older("bico"), 2)], {"size": 2000}),
    Job("stream of 10 batches, 1M × 16, k = 50", clusters, centers(50),
        [("bico", older("bico", 10), 2)], {"size": 2000}, 10),
    Job("stream of 100 batches, 1M × 16, k = 50", clusters, centers(50),
        [("bico", older("bico", 100), 1)], {"size": 2000}, 100),
]
# fmt: on


def over_http(client, dataset, job, points, problem, seed):
    spec = {"problem": problem, "coreset": job.coreset, "seed": seed}
    if job.batches:
        stream, start = client.create_stream(**spec), time.perf_counter()
        for batch in np.array_split(points, job.batches):
            client.add_points(stream, batch)
        return time.perf_counter() - start, client.fit(stream=stream).shape
    spec |= {} if job.effort == "normal" else {"effort": job.effort}
    start = time.perf_counter()
    response = client.http.post(
        "/v1/fits", headers={"Prefer": "wait=60"}, json=spec | {"dataset": dataset.id}
    )
    seconds = time.perf_counter() - start
    result = response.raise_for_status().json()["result"]
    job.last.update(gap=result["bounds"]["gap"], coreset=result["coreset"])
    return seconds, result["shape"]


def locally(job, points, problem, seed):
    return corefit.fit(points, problem, coreset=job.coreset, effort=job.effort, seed=seed).shape


def measure(run, points, problem):
    """Return the median seconds and the mean cost. A very slow run is made only once."""
    time.sleep(0.3)  # lets the last library's spinning threads go to sleep
    warm_until = time.perf_counter() + WARM_UP_SECONDS
    while (first := run(points, problem, 100))[0] and time.perf_counter() < warm_until:
        pass
    seeds = SEEDS if first[0] < 0.15 else SLOW_SEEDS if first[0] < 8 else 0
    times, shapes = zip(
        *([run(points, problem, seed) for seed in range(seeds)] or [first]), strict=True
    )
    costs = [corefit.evaluate(points, problem=problem, shape=shape).cost for shape in shapes]
    return float(np.median(times)), float(np.mean(costs))


def default_call(client, dataset, job, points, seconds_for_none):
    """Describe the default call. Its target is three times the method `none`, and 20 ms."""
    job = replace(job, coreset={})
    seconds = measure(partial(over_http, client, dataset, job), points, job.problem)[0]
    is_met, coreset = seconds <= 3 * seconds_for_none + 0.02, job.last["coreset"]
    return (
        f"{1000 * seconds:,.0f} ms{'' if is_met else ', missed'} | {job.last['gap']:.0%} "
        f"| {len(coreset['weights']):,}, {coreset['error']['value']:.2f}"
    )


def draw(rows, path):
    import matplotlib

    matplotlib.use("svg")
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "corefit", "font.size": 9})
    figure, axes = plt.subplots(figsize=(9, 5.6), layout="constrained")
    for number, (job, rival, ratio, excess) in enumerate(rows, 1):
        axes.plot(ratio, 100 * excess, "o", color="#3b6fb6", label=f"{number}  {rival}: {job}")
        offset = (3, 4) if number % 2 else (3, -11)
        axes.annotate(str(number), (ratio, 100 * excess), offset, textcoords="offset points")
    axes.plot(1, 0, "*", color="#d1495b", markersize=15)
    axes.annotate("corefit", (1, 0), (-8, 9), textcoords="offset points", color="#d1495b")
    axes.set(xscale="log", xlabel="the peer's time ÷ corefit's")
    axes.set(ylabel="the peer's cost above corefit's, %")
    axes.set_yscale("symlog", linthresh=1)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", fontsize=6.5, handlelength=0, markerscale=0)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the jobs whose names hold one of these")
    parser.add_argument("--chart", type=Path)
    options, rows = parser.parse_args(), []
    heading = "| job | corefit | peer | its time | ratio | target | its cost | default call | gap |"
    print(heading, "coreset, error |\n" + "|---" * 10 + "|")
    with running_service() as client:
        for job in JOBS:
            if options.words and not any(word in job.name for word in options.words):
                continue
            points = job.make()
            dataset = client.upload(points)
            own_run = partial(over_http, client, dataset, job)
            own_run = in_process(partial(locally, job)) if job.is_local else own_run
            own, own_cost = measure(own_run, points, job.problem)
            default = default_call(client, dataset, job, points, own) if job.has_default else "| |"
            client.delete_dataset(dataset)
            for name, run, target in job.rivals:
                seconds, cost = measure(run, points, job.problem)
                ratio, excess = seconds / own, cost / own_cost - 1
                rows.append((job.name, name, ratio, excess))
                print(
                    f"| {job.name} | {1000 * own:,.1f} ms | {name} | {1000 * seconds:,.1f} ms "
                    f"| {ratio:.1f}× | {target}×{'' if ratio >= target else ', missed'} "
                    f"| {'same' if abs(excess) < 5e-4 else f'{100 * excess:+.1f}%'} | {default} |",
                    flush=True,
                )
    if options.chart:
        draw(rows, options.chart)


if __name__ == "__main__":
    main()
