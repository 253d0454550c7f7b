"""The queue and its storage, on both databases, with no worker running."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from corefit.errors import CorefitError, NotFound
from corefit.schemas.jobs import JobQuery
from corefit.schemas.requests import FitRequest, InspectionRequest
from corefit.service import tables
from corefit.service.callers import Caller
from corefit.service.core import Service
from corefit.service.queue import Lane
from corefit.service.settings import Settings

CALLER = Caller("line")


@pytest.fixture(params=["sqlite", "postgres"])
def node(request, tmp_path):
    """Open one more process's view of the same database and data folder."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            closing(Service(Settings(data_dir=tmp_path, database=url, **settings)))
        )


def submit(service, caller=CALLER, n=3, **options):
    request = FitRequest(
        points=np.arange(n)[:, None] / 3, problem={"shape": "centers", "k": 1}, **options
    )
    return service.submissions.submit(caller, "fit", request)


def finish(service):
    job = service.queue.claim(Lane.GENERAL)
    assert service.queue.change(job, service.queue.ending(job, "succeeded") | {"result": b"{}"})
    return service.jobs.get(job.owner, job.id)


@pytest.mark.quick_cases(1)
def test_the_migrations_build_the_tables_of_today(node):
    with node().database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_jobs_are_claimed_oldest_first_and_short_ones_have_their_own_lane(node):
    service = node()
    long, short, later = submit(service, time_limit=5), submit(service), submit(service)

    assert service.queue.claim(Lane.SHORT).id == short.id
    assert service.queue.claim(Lane.GENERAL).id == long.id
    assert service.queue.claim(Lane.GENERAL).id == later.id
    assert service.queue.claim(Lane.GENERAL) is None


def test_names_take_turns_and_the_one_with_the_least_running_goes_first(node):
    service = node()
    for name in "aaabbc":
        submit(service, Caller(name))

    assert "".join(service.queue.claim(Lane.GENERAL).owner for _ in range(6)) == "abcaba"


@pytest.mark.quick_cases(1)
def test_competing_nodes_claim_each_job_once(node):
    services = [node(), node()]
    submitted = [submit(services[0]).id for _ in range(40)]

    def drain(service):
        return [job.id for job in iter(lambda: service.queue.claim(Lane.GENERAL), None)]

    with ThreadPoolExecutor(4) as threads:
        claimed = [job_id for ids in threads.map(drain, services * 2) for job_id in ids]

    assert sorted(claimed) == submitted


def test_only_the_current_lease_can_finish_a_job(node, manual_clock):
    first, second = node(), node(lease_seconds=1)
    submit(first)
    stale = first.queue.claim(Lane.GENERAL)
    assert second.queue.recover_lapsed() == 0
    manual_clock.elapsed_seconds += 1.05
    first.queue.change(stale, {"renewed_at": time.time() - 3600})  # alive, with its clock set back
    assert second.queue.recover_lapsed() == 0
    manual_clock.elapsed_seconds += 1.05

    assert second.queue.recover_lapsed() == 1
    done = finish(second)

    assert not first.queue.change(stale, {"status": "succeeded", "result": b"stale"})
    assert (done.crashes, first.jobs.get("line", done.id).result) == (0, b"{}")


@pytest.mark.quick_cases(1)
def test_a_commit_whose_answer_was_lost_can_be_repeated_but_revives_nothing(node):
    service = node()
    service.submissions.submit(CALLER, "inspection", InspectionRequest(points=np.eye(3)))
    job = service.queue.claim(Lane.GENERAL)
    ending = service.queue.ending(job, "succeeded") | {"result": b"{}"}

    assert [service.queue.finish(job, ending) for _ in range(2)] == [True, True]
    service.jobs.delete("line", job.id)
    assert not service.queue.finish(job, ending)


def test_a_cancelled_job_stays_cancelled(node):
    service = node()
    submit(service)
    running = service.queue.claim(Lane.GENERAL)

    service.jobs.cancel("line", running.id)

    assert not service.queue.change(running, service.queue.ending(running, "succeeded"))
    service.queue.release(running)
    assert service.jobs.get("line", running.id).status == "cancelled"


@pytest.mark.quick_cases(1)
def test_copies_of_a_request_on_two_nodes_make_one_job(node):
    services = [node(), node()]
    caller = Caller("line", "key")

    with ThreadPoolExecutor(6) as threads:
        jobs = list(threads.map(lambda each: submit(each, caller, n=200_000), services * 3))

    assert len({job.id for job in jobs}) == 1
    assert [folder.name for folder in services[0].folder.jobs.iterdir()] == [jobs[0].id]


def test_retention_takes_only_finished_jobs_and_spares_records_and_fresh_keys(node):
    service = node(job_retention_days=1e-9)
    submit(service, n=200_000)
    submit(service, Caller("line", "key"))
    inspection = InspectionRequest(points=np.eye(3), part={"serial": "1"})
    service.submissions.submit(CALLER, "inspection", inspection)
    expired, keyed, record = finish(service), finish(service), finish(service)
    waiting = submit(service)

    service.jobs.sweep()

    kept, _ = service.jobs.page("line", JobQuery())
    assert [job.id for job in kept] == [waiting.id, record.id, keyed.id]
    assert [job.id for job in service.jobs.page("line", JobQuery(part=["serial:1"]))[0]] == [
        record.id
    ]
    assert list(service.folder.jobs.iterdir()) == []
    with pytest.raises(NotFound):
        service.jobs.get("line", expired.id)


def test_storage_of_a_later_version_is_refused(tmp_path):
    Service(Settings(data_dir=tmp_path)).close()

    next(tmp_path.glob("files-*/FORMAT")).write_text("2")
    with pytest.raises(CorefitError, match="data folder has format 2"):
        Service(Settings(data_dir=tmp_path))

    with closing(sqlite3.connect(tmp_path / "corefit.db", isolation_level=None)) as database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(CorefitError, match="database has format 9999"):
        Service(Settings(data_dir=tmp_path))
