"""The service reads shards in a bucket or a folder, below its roots and nowhere else."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import corefit
from corefit.errors import CorefitError
from tests.serving import ok, problem
from tests.shards.conftest import SECRET
from tests.shards.samples import LARGE, bits, frame, sharded
from workbench.service import serving

POINTS = b"x,y\n0,0\n0,2\n9,9\n"


class Web(BaseHTTPRequestHandler):
    """Serves one file everywhere, and redirects what is called `moved`."""

    def do_HEAD(self):
        self.server.asked.append(self.path)
        self.send_response(307 if "moved" in self.path else 200)
        self.send_header("Location", "/private/points.csv")
        self.send_header("Content-Length", str(len(POINTS)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(POINTS)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def web():
    with ThreadingHTTPServer(("127.0.0.1", 0), Web) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disk")
    for name in ("open", "open-not", "private"):
        (folder / name).mkdir()
        (folder / name / "points.csv").write_bytes(POINTS)
    for name, target in (("file", "private/points.csv"), ("folder", "private")):
        (folder / "open" / name).mkdir()
        (folder / "open" / name / "link").symlink_to(folder / target)
    return folder / "open"


@pytest.fixture(scope="module")
def linking(root, store, web):
    roots = f"{root}, s3://data/open,{web.url}/open/"
    with serving(workers=1, data_roots=roots) as server, corefit.Client(server.url) as client:
        client.server = server
        yield client


def link(client, *urls, **options):
    return client.http.post("/v1/datasets/link", json={"urls": list(map(str, urls)), **options})


@pytest.mark.slow
def test_a_bucket_is_read_in_process_with_one_fetch_of_each_shard(store, tmp_path):
    url = store.put(sharded(frame(LARGE), tmp_path), "direct")

    assert bits(corefit.fit(url, k=5)) == bits(corefit.fit(tmp_path, k=5))
    assert store.fetches("direct") == 8
    assert corefit.fit(f"{url}part-0[02]*", k=1).input.n == int(0.301 * LARGE)
    store.files.pipe_file("data/odd/t=1:0/a@[1].csv", POINTS)
    assert corefit.fit("s3://data/odd/t=1:0/a@[1].csv", k=1).input.n == 3


@pytest.mark.slow
@pytest.mark.parametrize("n", [3000, LARGE])
def test_a_linked_dataset_serves_many_jobs_until_a_shard_changes(linking, store, tmp_path, n):
    url = store.put(sharded(frame(n), tmp_path), f"open/{n}")
    response = link(linking, url)
    dataset = ok(response, 201)

    found = linking.fit(dataset=dataset["id"], k=5)
    costed = linking.evaluate(dataset=dataset["id"], fit=found)

    assert (dataset["n"], dataset["columns"]) == (n, ["x", "y", "z"])
    assert ok(linking.http.get(response.headers["location"])) == dataset
    assert bits(found.shape) == bits(corefit.fit(tmp_path, k=5).shape)
    assert costed.cost == pytest.approx(found.bounds.upper)
    assert store.fetches(f"open/{n}") == 8

    changed = bytearray((tmp_path / "part-03.parquet").read_bytes())
    changed[100] ^= 1  # the size stays
    store.files.pipe(f"{url}part-03.parquet", bytes(changed))
    with pytest.raises(CorefitError, match=r"part-03\.parquet has changed") as failure:
        linking.fit(dataset=dataset["id"], k=5)
    assert failure.value.code == "dataset_changed"
    assert b"<svg" in linking.download(found, "plot.svg")
    kept = [path.read_bytes() for path in linking.server.data_dir.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in own for own in [*kept, linking.server.log.read_bytes()])


@pytest.mark.slow
def test_the_client_links_a_url_for_one_call(linking, root, web):
    before = len(list(linking.datasets()))

    for url in ((root / "points.csv").as_uri(), f"{web.url}/open/points.csv"):
        assert linking.fit(url, k=2, delimiter=",").bounds.upper == 2

    assert len(list(linking.datasets())) == before


@pytest.mark.slow
def test_a_file_that_becomes_a_link_is_not_followed(linking, root):
    (path := root / "swapped.csv").write_bytes(POINTS)
    dataset = linking.link(path)
    path.unlink()
    path.symlink_to(root.parent / "private/points.csv")

    with pytest.raises(CorefitError) as failure:
        linking.fit(dataset=dataset, k=1)

    assert failure.value.code in ("outside_data_roots", "dataset_changed")


def test_nothing_is_linked_by_default(client, root):
    assert "COREFIT_DATA_ROOTS" in problem(link(client, root / "points.csv"), 403)["detail"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "url",
    [
        "{root}/../private/points.csv",
        "{root}/../private/absent.csv",
        "file://{root}/%2e%2e/private/points.csv",
        "{root}-not/points.csv",
        "{root}*/points.csv",
        "{root}/*/../../private/points.csv",
        "{root}/file",
        "{root}/folder/link/points.csv",
        "{root}/fold*/*/absent*",
        "{root}/folder/**",
        "s3://data/open-not/",
        "s3://data/open*/",
        "s3://data/",
        "~nobody-at-all/points.csv",
        "http://[bad/points.csv",
        "{web}/private/points.csv",
        "{web}/open-not/points.csv",
    ],
)
def test_no_way_leads_outside_the_roots(linking, root, web, url):
    refusal = problem(link(linking, url.format(root=root, web=web.url)), 403)

    assert refusal["code"] == "outside_data_roots"
    assert all(path.startswith("/open/") for path in web.asked)


@pytest.mark.slow
@pytest.mark.parametrize(
    "url",
    [
        "s3://data/open/../private/",
        "{web}/open/%2E%2E/private/points.csv",
        "{web}/open/moved.csv",
        "file:///points%00.csv",
        f"s3://tester:{SECRET}@data/open/",
        f"s3://tester:a/{SECRET}@data/open/",
        f"{{web}}/open/points.csv?signature={SECRET}",
    ],
)
def test_urls_that_climb_redirect_or_hold_secrets_are_refused(linking, web, url):
    response = link(linking, url.format(web=web.url))

    assert problem(response, 422)["code"] == "bad_url"
    assert SECRET not in response.text + linking.server.log.read_text()
    assert all(path.startswith("/open/") for path in web.asked)


@pytest.mark.slow
def test_table_whose_log_is_above_the_roots_is_neither_linked_nor_uploaded(linking, root):
    (log_directory := root.parent / "_delta_log").mkdir()
    (log_directory / "0.json").touch()
    try:
        for submit in (linking.link, linking.upload):
            with pytest.raises(CorefitError, match="Delta Lake"):
                submit(root / "points.csv")
    finally:
        shutil.rmtree(log_directory)


@pytest.mark.slow
def test_large_linked_dataset_keeps_its_partition_columns(linking, root):
    for weight in (1, 20260103):  # float32 cannot represent the second
        (directory := root / "partitioned" / f"weight={weight}").mkdir(parents=True)
        frame(LARGE // 2).write_parquet(directory / "part.parquet")
    dataset = linking.link(root / "partitioned")

    result = linking.fit(dataset=dataset, k=1, weight_column="weight", method="none")

    assert dataset.columns == ["x", "y", "z", "weight"]
    assert result.input.total_weight == 20260104 * LARGE // 2
