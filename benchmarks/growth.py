"""How time and memory grow: ten times the points or the dimension, and 100 million points.

python -m benchmarks.growth [--huge]
"""

import argparse
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import corefit
from benchmarks.wide import timed
from workbench.inputs import noisy_flats, uneven_clusters
from workbench.service import serving

CASES = {
    "4 flats of dimension 3": {"j": 3, "k": 4},
    "one L1 flat of dimension 3": {"j": 3, "k": 1, "power": 1},
    "4 lines, by peeling": {"j": 1, "k": 4, "method": "peeling", "size": 1000},
    "4 medians, by peeling": {"k": 4, "power": 1, "method": "peeling", "size": 1000},
}


def tenfold():
    print(
        "| job | 20,000 × 50 | ten times the points | ten times the dimension |\n"
        + "|---" * 4
        + "|"
    )
    for name, options in CASES.items():
        base, *larger = (
            timed(corefit.fit, noisy_flats(n, d, options.get("j", 0), options["k"]), **options)
            for n, d in [(20_000, 50), (200_000, 50), (20_000, 500)]
        )
        print(f"| {name} | {base:.0f} ms |", *(f"{own / base:.1f}× |" for own in larger))


def private_bytes(process):
    """Memory that no file backs: mapped datasets do not count."""
    with suppress(psutil.NoSuchProcess):
        memory = process.memory_info()
        return memory.rss - memory.shared
    return 0


def huge():
    print("\n| points | upload | default fit, k = 16 | most private memory |\n" + "|---" * 4 + "|")
    with serving() as server, corefit.Client(server.url) as client:
        peak, done = 0, threading.Event()

        def watch():
            nonlocal peak
            while not done.wait(0.05):
                peak = max(peak, *map(private_bytes, server.family()))

        threading.Thread(target=watch, daemon=True).start()
        for n in (10_000_000, 100_000_000):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "points.npy"
                points = np.lib.format.open_memmap(path, "w+", np.float32, (n, 3))
                block, rng = uneven_clusters(1_000_000, 3, 16), np.random.default_rng(0)
                for start in range(0, n, len(block)):
                    points[start : start + len(block)] = block + 0.1 * rng.random(block.shape)
                points.flush()
                start = time.perf_counter()
                dataset = client.upload(path)
                upload = time.perf_counter() - start
            fit = min(timed(client.fit, dataset=dataset, k=16) for _ in range(2))
            print(f"| {n:,} × 3 | {upload:.1f} s | {fit / 1000:.2f} s | {peak / 2**20:.0f} MiB |")
        done.set()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--huge", action="store_true", help="also fit 100M points (4 GB of disk)")
    wants_huge = parser.parse_args().huge
    tenfold()
    if wants_huge:
        huge()
