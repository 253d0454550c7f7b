"""The default k-means call on Parquet shards: in process, on Dask, and beside polars and Spark.

python -m benchmarks.shards FOLDER [--shards 200] [--spark PYTHON]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from distributed import Client, get_task_stream

import corefit
from benchmarks.growth import private_bytes
from workbench.cluster import Dask

K, ROWS = 16, 1_000_000

POLARS = """
import sys, time, polars
start = time.perf_counter()
polars.read_parquet(sys.argv[1] + "/*.parquet")
print(time.perf_counter() - start)
"""
SPARK = """
import json, sys, time
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession
options = {"spark.driver.memory": "16g", "spark.driver.host": "127.0.0.1"}
options |= {"spark.ui.enabled": False}
spark = SparkSession.builder.master("local[*]").config(map=options).getOrCreate()
start = time.perf_counter()
rows = VectorAssembler(inputCols=list("xyz"), outputCol="features")
model = KMeans(k=int(sys.argv[2]), seed=0).fit(rows.transform(spark.read.parquet(sys.argv[1])))
print(json.dumps([time.perf_counter() - start, model.summary.trainingCost]))
"""


def write_shards(folder, count):
    """Sixteen overlapping Gaussians of uneven sizes, as float32."""
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    means, shares = 4 * rng.standard_normal((K, 3), np.float32), rng.dirichlet(np.full(K, 0.7))
    for at in range(count):
        if not (path := folder / f"part-{at:04}.parquet").exists():
            own = np.random.default_rng([1, at])
            points = means[own.choice(K, ROWS, p=shares)] + own.standard_normal((ROWS, 3), "f4")
            pl.DataFrame(points, schema=list("xyz")).write_parquet(path)


def cold(folder):
    """Put the shards out of the page cache."""
    os.sync()
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return folder


@contextmanager
def measured(name):
    """Print the time, and the most private memory of this process or any that it started."""
    own, peak, done = psutil.Process(), 0, threading.Event()
    family = [own, *own.children()]

    def watch():
        nonlocal peak
        while not done.wait(0.1):
            peak = max(peak, *map(private_bytes, family))

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    yield
    done.set()
    print(f"| {name} | {time.perf_counter() - start:.1f} s | {peak / 2**20:.0f} MiB |", flush=True)


def peer(python, script, *arguments):
    command = [python, "-c", script, *map(str, arguments)]
    found = subprocess.run(command, capture_output=True, check=True, text=True)
    return json.loads(found.stdout.splitlines()[-1])


def answer(result):
    return result.to_json().partition('"timings"')[0]


def busy_seconds(tasks):
    """Return how long at least one worker was computing."""
    spans = [span for task in tasks for span in task["startstops"] if span["action"] == "compute"]
    total = reached = 0.0
    for span in sorted(spans, key=lambda span: span["start"]):
        total += max(span["stop"] - max(span["start"], reached), 0)
        reached = max(reached, span["stop"])
    return total


@contextmanager
def two_workers():
    with tempfile.TemporaryDirectory() as folder, closing(Dask(Path(folder))) as dask:
        dask.add_worker()
        dask.add_worker()
        corefit.fit(np.random.default_rng(0).random((ROWS, 3)), k=K, dask=dask.address)
        yield dask


def on_dask(folder, wanted):
    with two_workers() as dask, Client(dask.address, set_as_default=False) as client:
        for name in ("on two Dask workers", "again, from their caches"):
            cold(folder)
            with get_task_stream(client) as tasks, measured(name):
                start = time.perf_counter()
                assert answer(corefit.fit(folder, k=K, dask=dask.address)) == wanted
                seconds = time.perf_counter() - start
            print(f"| of which no worker computes | {seconds - busy_seconds(tasks.data):.2f} s | |")
    with two_workers() as dask:

        def kill_one(fraction, stage, gap):
            if stage == "fit" and fraction > 0.1 and len(dask.workers) == 2:
                dask.kill(dask.workers[0])

        cold(folder)
        with measured("one of the two killed during the fit"):
            assert answer(corefit.fit(folder, k=K, dask=dask.address, progress=kill_one)) == wanted
        assert len(dask.workers) == 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the shards are written, 11 MB each")
    parser.add_argument("--shards", type=int, default=200, help="of a million rows")
    parser.add_argument("--spark", help="a Python that has pyspark")
    arguments = parser.parse_args()
    write_shards(folder := arguments.folder, arguments.shards)
    corefit.fit(folder / "part-0000.parquet", k=K)  # loads the kernels
    print("| from cold shards | time | most private memory |\n|---|---|---|")
    print(f"| polars, reading only | {peer(sys.executable, POLARS, cold(folder)):.1f} s | |")
    cold(folder)
    with measured("corefit, in process"):
        result = corefit.fit(folder, k=K)
    print(f"| of which the fit and its coreset | {result.timings['total']:.1f} s | |")
    on_dask(folder, answer(result))
    if arguments.spark:
        seconds, cost = peer(arguments.spark, SPARK, cold(folder), K)
        print(f"| Spark MLlib, at {cost / result.bounds.upper - 1:+.1%} cost | {seconds:.0f} s | |")


if __name__ == "__main__":
    main()
