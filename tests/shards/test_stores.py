"""Stores with restricted permissions, other URL forms and transient faults, all mocked."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import corefit
from corefit.errors import InvalidInput, Unavailable

POINTS = b"x,y\n0,0\n0,2\n"
QUICK = {"k": 1, "method": "none"}
AZURE_ROOT = "abfss://scans@plant1.dfs.core.windows.net"


class ScriptedHandler(BaseHTTPRequestHandler):
    """Answers each GET with the next of `server.faults`, and then with the points."""

    def do_HEAD(self):
        self.send_headers(self.server.head_status)

    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        self.send_headers(fault if isinstance(fault, int) else 200)
        self.wfile.write(POINTS[:8] if fault == "truncated" else POINTS)

    def send_headers(self, status):
        self.send_response(status)
        self.send_header("Content-Length", str(len(POINTS)))
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def web_server(monkeypatch):
    monkeypatch.setattr("corefit.formats.shards.web.RETRY_DELAYS_SECONDS", (0, 0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/points.csv"
        server.head_status = 200
        server.faults = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("head_status", [403, 405, 501])
@pytest.mark.quick_cases(1)
def test_web_server_needs_no_head(web_server, head_status):
    web_server.head_status = head_status

    assert corefit.fit(web_server.url, **QUICK).input.n == 2


def test_transient_web_faults_are_retried(web_server):
    web_server.faults = [503, "truncated", 429]

    assert corefit.fit(web_server.url, **QUICK).input.n == 2


@pytest.mark.parametrize(
    ("faults", "message"), [([503] * 4, r"4 attempts \(HTTP 503\)"), ([400], "HTTP 400")]
)
def test_persistent_web_fault_is_reported(web_server, faults, message):
    web_server.faults = faults

    with pytest.raises(Unavailable, match=message):
        corefit.fit(web_server.url, **QUICK)


class StubAzureFileSystem(MemoryFileSystem):
    """Like adlfs, it names files without a leading slash."""

    root_marker = ""

    @classmethod
    def _strip_protocol(cls, path):
        return path.strip("/")


@pytest.fixture
def azure_accounts(monkeypatch):
    """Replace every fsspec file system with the stub, and return the accounts that were opened."""
    accounts = set()
    files = StubAzureFileSystem(skip_instance_cache=True)
    files.store = {}
    files.pseudo_dirs = [""]
    for name in ("a.csv", "b.csv"):
        files.pipe_file(f"scans/points/{name}", POINTS)

    def open_file_system(protocol, account_name, use_listings_cache):
        accounts.add((protocol, account_name))
        return files

    monkeypatch.setattr(fsspec, "filesystem", open_file_system)
    return accounts


@pytest.mark.parametrize(
    ("path", "row_count"), [("", 4), ("/points/", 4), ("/points/*.csv", 4), ("/points/a.csv", 2)]
)
def test_azure_url_names_its_container_and_account(azure_accounts, path, row_count):
    assert corefit.fit(AZURE_ROOT + path, **QUICK).input.n == row_count
    assert azure_accounts == {("abfs", "plant1")}


@pytest.mark.parametrize(
    "url", [AZURE_ROOT.replace("scans", "scans:secret"), f"{AZURE_ROOT}/a.csv?sig=secret"]
)
def test_azure_url_with_a_secret_is_rejected(azure_accounts, url):
    with pytest.raises(InvalidInput, match="neither credentials nor a query"):
        corefit.fit(url, **QUICK)
    assert not azure_accounts


@pytest.mark.slow
def test_s3_object_needs_no_permission_to_list(store, monkeypatch):
    for name in ("single/a[1].csv", "delta/a.csv", "delta/_delta_log/_last_checkpoint"):
        store.files.pipe_file(f"data/{name}", POINTS)
    call_s3 = type(store.files)._call_s3

    async def deny_listing(self, method, *arguments, **options):
        if method.startswith("list_"):
            raise PermissionError
        return await call_s3(self, method, *arguments, **options)

    async def deny_pagination(self, *arguments, **options):
        raise PermissionError

    monkeypatch.setattr(type(store.files), "_call_s3", deny_listing)
    monkeypatch.setattr(type(store.files), "_lsdir", deny_pagination)

    assert corefit.fit("s3://data/single/a[1].csv", **QUICK).input.n == 2
    with pytest.raises(InvalidInput, match="Delta Lake"):
        corefit.fit("s3://data/delta/a.csv", **QUICK)
    with pytest.raises(InvalidInput, match="may not be read"):
        corefit.fit("s3://data/single/", **QUICK)


@pytest.mark.slow
def test_wildcards_in_an_existing_s3_prefix_are_literal(store):
    store.files.pipe_file("data/run[1]/a.csv", POINTS)
    store.files.pipe_file("data/run1/a.csv", POINTS + b"9,9\n")

    assert corefit.fit("s3://data/run[1]/*.csv", **QUICK).input.n == 2
