"""Dask workers with folders of their own give the same bits as one process."""

import os
import time

import numpy as np
import polars as pl
import pytest

import corefit
from corefit.errors import InvalidInput, Unavailable
from tests.shards.samples import LARGE, bits, frame, sharded
from workbench.inputs import centers, ring_with_burrs
from workbench.service import running_service

EVERYTHING = {"k": 5, "include": ["labels", "distances", "sensitivities"]}


@pytest.fixture
def two_workers(dask):
    while len(dask.workers) < 2:
        dask.add_worker()
    return dask


@pytest.mark.slow
def test_a_cluster_without_workers_is_reported(dask, monkeypatch, caplog):
    while dask.workers:
        dask.kill(dask.workers[0])
    monkeypatch.setattr("corefit.tasks.cluster.cluster.PATIENCE_SECONDS", 2.0)

    with pytest.raises(Unavailable, match="has no workers"):
        corefit.fit(frame(LARGE), k=2, dask=dask.address)

    assert "waiting up to 2 s" in caplog.text


@pytest.mark.slow
def test_each_worker_fetches_its_own_shards_once_for_all_jobs(two_workers, store, tmp_path):
    url = store.put(sharded(frame(LARGE), tmp_path), "once")
    before = np.array(two_workers.cached())

    found = corefit.fit(url, **EVERYTHING, dask=two_workers.address)
    with running_service(workers=1, dask=two_workers.address, data_roots=url) as client:
        served = client.fit(url, k=5)

    assert bits(found) == bits(corefit.fit(tmp_path, **EVERYTHING))
    assert bits(served.shape) == bits(found.shape)
    assert store.fetches("once") == 8
    assert sorted(two_workers.cached() - before)[-2:] == [3, 4]  # and one shard is empty


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["read", "coreset"])
def test_a_killed_worker_changes_nothing(two_workers, store, tmp_path, moment):
    url = store.put(sharded(frame(LARGE), tmp_path), moment)

    def kill_one(fraction, stage, gap):
        if stage == moment and fraction > 0 and len(two_workers.workers) == 2:
            two_workers.kill(two_workers.workers[0])

    found = corefit.fit(url, **EVERYTHING, dask=two_workers.address, progress=kill_one)

    assert len(two_workers.workers) == 1
    assert bits(found) == bits(corefit.fit(tmp_path, **EVERYTHING))


@pytest.mark.slow
@pytest.mark.parametrize(
    "problem",
    [
        centers(3, objective="max"),
        {"shape": "circle", "power": 1},
        {"shape": "circle", "objective": "max"},
        {"shape": "flats", "j": 1},
        {"shape": "flats", "j": 1, "k": 2},
        {"shape": "circle", "cutoff": 0.1},
        centers(3, metric="cosine"),
    ],
)
def test_every_kind_of_pass_travels_with_an_array_that_workers_are_sent(two_workers, problem):
    points = ring_with_burrs(1_500_000)
    options = {"problem": problem, "weights": np.arange(len(points)) % 3, "size": 100}

    found = corefit.fit(points, **options, dask=two_workers.address)

    assert bits(found) == bits(corefit.fit(points, **options))


@pytest.mark.slow
def test_rows_are_dropped_and_drawn_by_sensitivity_on_the_workers(two_workers, tmp_path):
    whole = frame(LARGE, y=pl.when(pl.int_range(pl.len()) % 97 > 0).then("y"))
    options = {**EVERYTHING, "missing": "drop", "method": "sensitivity", "size": 200}

    found = corefit.fit(sharded(whole, tmp_path), **options, dask=two_workers.address)

    assert bits(found) == bits(corefit.fit(tmp_path, **options))


@pytest.mark.slow
def test_a_workers_error_names_the_shard(two_workers, tmp_path):
    (sharded(frame(100), tmp_path) / "part-09.parquet").write_bytes(b"PAR1 cut short")

    with pytest.raises(InvalidInput, match=r"part-09\.parquet: the file cannot be read"):
        corefit.fit(tmp_path, k=2, dask=two_workers.address)


def test_a_worker_forgets_shards_that_no_job_has_used_for_a_day(tmp_path):
    worker = pytest.importorskip("corefit.tasks.cluster.worker")
    for name, hours in (("stale", 25), ("brief-array", 1), ("used", 0)):
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (time.time() - 3600 * hours,) * 2)

    worker.sweep(tmp_path)

    assert [path.name for path in tmp_path.iterdir()] == ["used"]
