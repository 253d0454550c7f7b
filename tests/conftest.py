"""Real services for the tests, one of them shared, and the selection of quick cases."""

import time
from collections import defaultdict
from types import SimpleNamespace

import pytest

import corefit
from tests.serving import new_postgres_database, open_http_client
from workbench.service import Process, serving


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects
def pytest_collection_modifyitems(items):
    """Under `quick_cases(count)`, mark all but `count` evenly spaced cases of a test as slow."""
    cases_by_function = defaultdict(list)
    for item in items:
        if marker := item.get_closest_marker("quick_cases"):
            cases_by_function[item.function, *marker.args].append(item)
    for (_, count), cases in cases_by_function.items():
        quick_indices = {index * len(cases) // count for index in range(count)}
        for index, item in enumerate(cases):
            if index not in quick_indices:
                item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def server():
    with serving(workers=1) as process:
        yield process


@pytest.fixture(scope="session")
def http(server):
    with open_http_client(server) as session:
        yield session


@pytest.fixture(scope="session")
def client(server):
    with corefit.Client(server.url) as session:
        yield session


@pytest.fixture
def launch(tmp_path):
    """Start `corefit serve` or `worker` processes that share a data folder."""
    started = []

    def start(command="serve", **settings):
        started.append(Process(command, tmp_path, **settings))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture
def postgres_url():
    with new_postgres_database() as url:
        yield url


@pytest.fixture
def manual_clock(monkeypatch):
    """Stop `time.monotonic`. It then advances only by what the test adds to `elapsed_seconds`."""
    start = time.monotonic()
    clock = SimpleNamespace(elapsed_seconds=0.0)
    monkeypatch.setattr(time, "monotonic", lambda: start + clock.elapsed_seconds)
    return clock
