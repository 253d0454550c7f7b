"""Start a real `corefit serve` on a free loopback port, for benchmarks and tests."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

import corefit

# Detects a hang only. No wait that can succeed comes near it, even on an overloaded machine.
HANG_TIMEOUT_SECONDS = 180


class Process:
    """One `corefit serve` or `corefit worker`. Other keywords become COREFIT_* variables.

    `stand_ins` are the variables of stand_ins/sitecustomize.py. `descriptors` limits open files.
    """

    def __init__(
        self,
        command: str,
        folder: Path,
        stand_ins: dict[str, str] | None = None,
        descriptors: int | None = None,
        **settings: object,
    ) -> None:
        self._prefix = ["prlimit", f"--nofile={descriptors}"] if descriptors else []
        self._stand_ins = stand_ins or {}
        self.command, self.url = command, ""
        self.settings = {"data_dir": folder / "data", "port": 0} | settings
        self.data_dir = Path(str(self.settings["data_dir"]))
        folder.mkdir(parents=True, exist_ok=True)
        self.log = Path(tempfile.mkdtemp(dir=folder)) / f"{command}.log"
        self.start()

    def start(self) -> None:
        """Start it, on the same port as before if it has run already."""
        environment = {name: value for name, value in os.environ.items() if "COREFIT" not in name}
        environment |= {f"COREFIT_{name.upper()}": str(v) for name, v in self.settings.items()}
        if self._stand_ins:
            paths = [str(Path(__file__).with_name("stand_ins")), os.environ.get("PYTHONPATH")]
            environment |= self._stand_ins | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            arguments = [*self._prefix, sys.executable, "-m", "corefit", self.command]
            self.popen = subprocess.Popen(arguments, env=environment, stdout=log, stderr=log)

    def events(self) -> list[dict]:
        """Return what it has logged since its latest start."""
        lines = self.log.read_bytes()[self._log_start :].split(b"\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith(b"{")]

    def wait_for(self, event: str, seconds: float = 600) -> dict:
        deadline = time.monotonic() + seconds
        while self.popen.poll() is None and time.monotonic() < deadline:
            for entry in self.events():
                if entry["event"] == event:
                    return entry
            time.sleep(0.02)
        raise RuntimeError(f"corefit {self.command} never logged {event}:\n{self.log.read_text()}")

    def wait_until_ready(self) -> "Process":
        port = self.wait_for("listening")["url"].rpartition(":")[2]
        self.url, self.settings["port"] = f"http://127.0.0.1:{port}", port
        self.wait_for("ready")
        return self

    def family(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self.popen.pid)
            return [parent, *parent.children(recursive=True)]
        return []

    def workers(self) -> list[psutil.Process]:
        """Return the worker processes, which are the children of the warm template."""
        found = []
        for process in self.family()[1:]:
            with suppress(psutil.NoSuchProcess):
                found += process.children()
        return found

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()

    def stop(self) -> int:
        self.popen.terminate()
        try:
            return self.popen.wait(HANG_TIMEOUT_SECONDS)
        finally:
            self.kill()


@contextmanager
def serving(**settings: object) -> Iterator[Process]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="corefit-")))
        server = Process("serve", folder, **settings)
        stack.callback(server.stop)
        yield server.wait_until_ready()


@contextmanager
def running_service(**settings: object) -> Iterator[corefit.Client]:
    """Yield a client of a warm service. Its `http` is a plain httpx client of the same service."""
    with serving(**settings) as server, corefit.Client(server.url) as client:
        yield client
