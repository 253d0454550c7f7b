"""A part of 15 sections of 3,600 points and 30 checks, beside its features inspected one by one.

python -m benchmarks.parts
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import corefit
from workbench.service import running_service
from workbench.shafts import Flange, Journal, export, plan_for

JOURNALS = {
    name: Journal(60 * at, offset=0.002 * (at in (1, 2)), ovality=0.001, taper=0.0005)
    for at, name in enumerate(["main1", "main2", "main3", "main4"])
}
FEATURES = JOURNALS | {"flange": Flange(210, tilt=1e-4)}
ON_AXIS = {"datum": "A-B", "tolerance": 0.03}
ROUNDNESS, SIZE = {"tolerance": 0.005, "filter": {"max_upr": 50}}, {"min": 49.98, "max": 50.02}
CHECKS = [
    *((name, "roundness", ROUNDNESS) for name in JOURNALS),
    *((name, "diameter", SIZE) for name in JOURNALS),
    *((name, "cylindricity", {"tolerance": 0.01}) for name in JOURNALS),
    *(
        (name, kind, ON_AXIS)
        for name in JOURNALS
        for kind in ("runout", "total_runout", "coaxiality")
    ),
    *((name, "parallelism", ON_AXIS) for name in ("main2", "main3")),
    *(("flange", kind, ON_AXIS) for kind in ("runout", "total_runout", "perpendicularity")),
    ("flange", "flatness", {"tolerance": 0.01}),
]


def one_by_one(frame):
    """Return the single inspections that give the part's form and size, from arrays in memory."""
    points = {name: frame.filter(pl.col("Feature") == name)[:, 1:].to_numpy() for name in FEATURES}

    def inspect():
        for name in JOURNALS:
            for section in np.split(points[name], 3):
                corefit.inspect(section, **ROUNDNESS)
            corefit.inspect(
                points[name], characteristic="cylindricity", tolerance=0.01, diameter=SIZE
            )
        corefit.inspect(points["flange"], characteristic="flatness", tolerance=0.01)

    return inspect


def main():
    plan = plan_for(FEATURES, CHECKS, {"A-B": ["main1", "main4"]})
    with tempfile.TemporaryDirectory() as folder, running_service() as client:
        client.create_plan(plan)
        times, path = {}, Path(folder, "part.csv")
        for seed in range(21):
            frame = export(FEATURES, 3600, np.random.default_rng(seed), 2e-4, is_posed=True)
            frame.write_csv(path, float_precision=6)
            calls = {
                "uploaded as CSV": lambda: client.inspect_part(path, "shaft"),
                "in process, from the CSV": lambda: corefit.inspect_part(path, plan),
                "its features one by one, in process": one_by_one(frame),
            }
            for name, call in calls.items():
                start = time.perf_counter()
                result = call()
                times.setdefault(name, []).append(time.perf_counter() - start)
                assert result is None or (result.verdict, len(result.checks)) == ("pass", 30)
    print("| a part | median |\n|---|---|")
    for name, own in times.items():
        print(f"| {name} | {1000 * statistics.median(own):.0f} ms |")


if __name__ == "__main__":
    main()
