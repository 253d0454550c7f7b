"""Adaptive clusters, and workers that Dask pauses for lack of memory."""

import pytest

import corefit
from corefit.errors import Unavailable
from tests.shards.samples import bits, frame, sharded

distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
pytestmark = pytest.mark.slow
QUICK = {"k": 2, "method": "none"}


@pytest.fixture
def cluster(tmp_path_factory):
    with distributed.LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=tmp_path_factory.mktemp("dask"),
    ) as local_cluster:
        yield local_cluster


def pause_workers(cluster, worker_count, paused_count):
    """Start workers, and give some a pause threshold that any process exceeds."""
    cluster.scale(worker_count)
    cluster.wait_for_workers(worker_count)
    for worker in list(cluster.workers.values())[:paused_count]:
        worker.memory_manager.memory_pause_fraction = 1e-9
        cluster.sync(worker.memory_manager.memory_monitor, worker)


def test_adaptive_cluster_starts_from_zero_workers(cluster, tmp_path):
    cluster.adapt(minimum=0, maximum=1, interval="50ms")

    result = corefit.fit(sharded(frame(500), tmp_path), **QUICK, dask=cluster.scheduler_address)

    assert bits(result) == bits(corefit.fit(tmp_path, **QUICK))


def test_shards_of_a_paused_worker_are_reassigned(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("corefit.tasks.cluster.cluster.PATIENCE_SECONDS", 2.0)
    pause_workers(cluster, 2, 1)

    result = corefit.fit(sharded(frame(500), tmp_path), **QUICK, dask=cluster.scheduler_address)

    assert bits(result) == bits(corefit.fit(tmp_path, **QUICK))


def test_job_fails_with_the_cause_when_every_worker_is_paused(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("corefit.tasks.cluster.cluster.PATIENCE_SECONDS", 2.0)
    pause_workers(cluster, 1, 1)

    with pytest.raises(Unavailable, match="paused for lack of memory"):
        corefit.fit(sharded(frame(500), tmp_path), **QUICK, dask=cluster.scheduler_address)
