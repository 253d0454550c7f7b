"""A real S3 server and a real Dask cluster, both on loopback."""

import os
import subprocess
import sys

import pytest

from tests.serving import eventually
from workbench.cluster import Dask, free_port

SECRET = "s3cr3t-of-the-bucket"


class Store:
    """A bucket named `data`, and the server's log of requests."""

    def __init__(self, files, log):
        self.files, self._log = files, log

    def put(self, folder, prefix):
        for path in folder.iterdir():
            self.files.pipe(f"data/{prefix}/{path.name}", path.read_bytes())
        return f"s3://data/{prefix}/"

    def fetches(self, prefix):
        return self._log.read_text().count(f"GET /data/{prefix}/")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    s3fs = pytest.importorskip("s3fs", reason="the cloud extra is not installed")
    port, log = free_port(), tmp_path_factory.mktemp("s3") / "log"
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with (
        log.open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_ACCESS_KEY_ID", "tester")
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        try:
            eventually(lambda: "Running on" in log.read_text())
            s3fs.S3FileSystem.clear_instance_cache()
            files = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
            files.mkdir("data")
            yield Store(files, log)
        finally:
            server.kill()


@pytest.fixture(scope="module")
def dask(tmp_path_factory, store):
    pytest.importorskip("distributed", reason="the dask extra is not installed")
    cluster = Dask(tmp_path_factory.mktemp("dask"))
    yield cluster
    cluster.close()
