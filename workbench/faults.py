"""Trouble for a service of our own on loopback, for the soak and the tests. Linux only."""

import resource
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from workbench.service import Process


@contextmanager
def small_disk(megabytes: int) -> Iterator[Path]:
    """Mount a disk in memory. Raises PermissionError for a user who may not."""
    with tempfile.TemporaryDirectory(prefix="corefit-disk-") as folder:
        command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
        if subprocess.run(command, capture_output=True).returncode:
            raise PermissionError("a small disk needs the right to mount a tmpfs")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled_by_another_program(disk: Path) -> Iterator[None]:
    with tempfile.TemporaryFile(dir=disk, buffering=0) as file:
        with suppress(OSError):
            while file.write(bytes(1 << 16)):
                pass
        yield


@contextmanager
def silent_clients(server: Process, count: int) -> Iterator[list[socket.socket]]:
    """Open connections, of which every other sends half of a request's head."""
    with ExitStack() as stack:
        address, clients = ("127.0.0.1", int(server.settings["port"])), []
        for number in range(count):
            clients.append(stack.enter_context(socket.create_connection(address)))
            if number % 2:
                with suppress(ConnectionError):
                    clients[-1].sendall(b"GET /v1/jobs HTTP/1.1\r\nHost: local")
        yield clients


@contextmanager
def without_descriptors(server: Process) -> Iterator[None]:
    """Let the server open nothing more, as when the whole machine has run out."""
    process = psutil.Process(server.popen.pid)
    soft, hard = process.rlimit(resource.RLIMIT_NOFILE)
    process.rlimit(resource.RLIMIT_NOFILE, (3, hard))
    try:
        yield
    finally:
        process.rlimit(resource.RLIMIT_NOFILE, (soft, hard))


@contextmanager
def stepped_clock(offset_file: Path, seconds: float) -> Iterator[None]:
    """For a server that was started with this file as its STAND_IN_CLOCK."""
    offset_file.write_text(str(seconds))
    try:
        yield
    finally:
        offset_file.write_text("0")
