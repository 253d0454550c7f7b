"""The examples on the page about shards run as written."""

import pytest

from tests.docs_examples import run_page
from tests.serving import ROOT
from tests.shards.samples import frame


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::corefit.CorefitWarning")
def test_the_examples_succeed(store, dask, launch, tmp_path, monkeypatch):
    points, month = frame(2000), tmp_path / "points" / "2026-01"
    month.mkdir(parents=True)
    points.write_parquet(month / "part.parquet")
    for name in ("a.csv", "b.csv"):
        points.write_csv(tmp_path / name)
    store.put(month, "points/2026")
    dask.add_worker()
    server = launch(workers=1, data_roots="s3://data/points/").wait_until_ready()
    monkeypatch.chdir(tmp_path)

    real = {"s3://bucket": "s3://data", "tcp://scheduler:8786": dask.address}
    run_page(ROOT / "docs" / "shards.md", tmp_path, server.url, **real)
