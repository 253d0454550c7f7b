"""Start a real Dask cluster on loopback, for benchmarks and tests."""

import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Dask:
    """The documented commands. Each worker has a folder of its own."""

    def __init__(self, folder):
        self.folder, self.workers = folder, []
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self._started = []
        self._start("scheduler", "--port", port, "--dashboard-address", "127.0.0.1:0")

    def add_worker(self):
        own = self.folder / f"worker-{len(self._started)}"
        options = "--nthreads", 1, "--no-nanny", "--local-directory", own
        self.workers.append(self._start("worker", self.address, *options))

    def kill(self, worker):
        worker.send_signal(signal.SIGKILL)
        self.workers.remove(worker)

    def cached(self):
        """Count the shards that each worker has stored."""
        folders = sorted(self.folder.glob("worker-*/"))
        return [len(list(folder.rglob("table.json"))) for folder in folders]

    def close(self):
        for process in self._started:
            with suppress(ProcessLookupError):
                process.kill()
            process.wait()

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *map(str, arguments), "--no-dashboard"]
        log = self.folder / f"{len(self._started)}.log"
        with log.open("w") as file:
            process = subprocess.Popen([*command, "--host", "127.0.0.1"], stderr=file)
        self._started.append(process)
        while not re.search("Scheduler at|Registered", log.read_text()):
            if process.poll() is not None:
                raise RuntimeError(f"dask {arguments[0]} ended:\n{log.read_text()}")
            time.sleep(0.02)
        return process
