"""The data folder. Every name in it is an id that the service made, never a caller's text."""

import hashlib
import os
import secrets
import shutil
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from filelock import FileLock, Timeout

from corefit.disk import sync
from corefit.errors import CorefitError, StorageFull
from corefit.service.clock import DAY, Stillness

FORMAT_VERSION = "1"
MOST_INLINE_BYTES = 1 << 20
RESERVED_BYTES = 32 << 20  # for finishing accepted jobs, for reading, and for deleting
KERNEL_CACHE = "kernels"

_OWN_NAMES = ("corefit.db*", "files-*", "start.lock", "api-key", KERNEL_CACHE)
_MOST_RETRIED = 1000
_not_yet_removed: set[Path] = set()


@dataclass(frozen=True)
class Blob:
    """Some bytes: in memory when few, otherwise in a file."""

    sha256: str
    size: int
    content: bytes | Path

    def read(self) -> bytes:
        return read(self.content)

    def opening(self) -> bytes:
        if isinstance(self.content, bytes):
            return self.content[:64]
        with self.content.open("rb") as file:
            return file.read(64)

    @staticmethod
    def of(content: bytes) -> "Blob":
        return Blob(hashlib.sha256(content).hexdigest(), len(content), content)

    def move_to(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        if isinstance(self.content, Path):
            self.content.rename(path)
        else:
            path.write_bytes(self.content)


class Spool:
    """Collects a body and its hash. Whatever was not moved away is gone when the block ends."""

    def __init__(self, folder: Path) -> None:
        self.size = 0
        self._folder = folder
        self._hash = hashlib.sha256()
        self._pieces: list[bytes] = []
        self._file: BinaryIO | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file is not None:
            try:
                self._file.close()
            finally:
                Path(self._file.name).unlink(missing_ok=True)

    def write(self, piece: bytes) -> None:
        self._hash.update(piece)
        self.size += len(piece)
        self._pieces.append(piece)
        if self.size > MOST_INLINE_BYTES:
            if self.size // MOST_INLINE_BYTES != (self.size - len(piece)) // MOST_INLINE_BYTES:
                check_room(self._folder, max(len(piece), MOST_INLINE_BYTES))
            self._file = self._file or (self._folder / secrets.token_hex(8)).open("wb")
            self._file.writelines(self._pieces)
            self._pieces.clear()

    def finish(self) -> Blob:
        if self._file is None:
            return Blob(self._hash.hexdigest(), self.size, b"".join(self._pieces))
        self._file.close()
        return Blob(self._hash.hexdigest(), self.size, Path(self._file.name))


class DataFolder:
    """One database's files, as seen by one process, which is called a node.

    Each database has its own subfolder, so pointing the service at another database can never
    make these files look like orphans.
    """

    def __init__(
        self, data_dir: Path, database_id: str, several_hosts: bool, must_exist: bool
    ) -> None:
        self.root = root = data_dir.resolve() / f"files-{database_id}"
        if must_exist and not root.is_dir():
            raise CorefitError(
                f"the database has data, but its folder {root} is missing: restore it or correct "
                "--data-dir. To go on without its files, create that folder",
                "missing_files",
            )
        root.mkdir(mode=0o700, exist_ok=True)
        self._heartbeats: Stillness[Path] = Stillness()
        self.jobs, self.datasets, self.streams = root / "jobs", root / "datasets", root / "streams"
        self._nodes = root / "nodes"
        for folder in (self.jobs, self.datasets, self.streams, self._nodes):
            folder.mkdir(parents=True, exist_ok=True)
        host = socket.gethostname() if several_hosts else ""
        self._host = hashlib.sha256(host.encode()).hexdigest()[:8]
        self.node = f"{self._host}-{secrets.token_hex(8)}"
        self._alive = FileLock(self._nodes / f"{self.node}.lock", thread_local=False)
        self._alive.acquire()
        self.scratch = self._nodes / self.node
        self.scratch.mkdir()
        self._check_version(root / "FORMAT")

    def spool(self) -> Spool:
        return Spool(self.scratch)

    def temporary(self) -> Path:
        """Name a file or folder that goes with this node, unless it is moved away first."""
        return self.scratch / secrets.token_hex(8)

    def clear_dead_nodes(self) -> Iterator[str]:
        """Yield each node that has ended, then remove what it left.

        On one host the operating system tells at once, by releasing the node's lock. File locks
        are not trusted between hosts, where leases and a day's silence decide instead.
        """
        os.utime(self.scratch)
        others = [each for each in self._nodes.iterdir() if each.is_dir() and each != self.scratch]
        local = [each for each in others if each.name.startswith(self._host)]
        beats = {each: each.stat().st_mtime_ns for each in others if each not in local}
        for scratch in [*filter(_has_ended, local), *self._heartbeats.over(DAY, beats)]:
            yield scratch.name
            remove(scratch)
            remove(scratch.with_suffix(".lock"))

    def close(self) -> None:
        self._alive.release()
        remove(self.scratch)
        remove(self.scratch.with_suffix(".lock"))

    def _check_version(self, marker: Path) -> None:
        if not marker.exists():
            draft = self.temporary()
            draft.write_text(FORMAT_VERSION)
            sync(draft)
            draft.replace(marker)
            sync(marker.parent, marker.parent.parent)
        if (found := marker.read_text().strip()) != FORMAT_VERSION:
            self.close()
            raise CorefitError(
                f"the data folder has format {found}, and this version reads {FORMAT_VERSION}",
                "unsupported_version",
            )


def read(content: bytes | Path) -> bytes:
    return content.read_bytes() if isinstance(content, Path) else content


def make_private(data_dir: Path) -> None:
    """Make the data folder, or close one that exists to other users, with all that is ours in it.

    A folder that holds other things too, or that is not ours, keeps its own mode.
    """
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    own = {path for pattern in _OWN_NAMES for path in data_dir.glob(pattern)}
    others = [path for path in data_dir.iterdir() if path not in own and path.name != "lost+found"]
    for path in [*own, *([] if others else [data_dir])]:
        with suppress(OSError):
            path.chmod(path.stat().st_mode & stat.S_IRWXU)


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(path).free


def check_room(folder: Path, size: int) -> None:
    """Keep accepted work, and a body of unknown length, out of the last half of the reserve."""
    if size > free_bytes(folder) - RESERVED_BYTES // 2:
        raise StorageFull(f"the data folder has no room for {size:,} more bytes")


@contextmanager
def removed_on_failure(*paths: Path) -> Iterator[None]:
    """Undo writing files, unless a connection lost in a commit leaves it open who needs them."""
    try:
        yield
    except Exception as error:
        if not getattr(error.__cause__, "connection_invalidated", False):
            for path in paths:
                remove(path)
        raise


def remove(path: Path) -> None:
    """Remove a file or a folder. If it is open on Windows, say, `retry_removals` does so later."""
    try:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
        is_left = path.exists()
    except OSError:
        is_left = True
    if is_left and len(_not_yet_removed) < _MOST_RETRIED:
        _not_yet_removed.add(path)


def retry_removals() -> None:
    for path in _not_yet_removed.copy():
        _not_yet_removed.discard(path)
        remove(path)


def _has_ended(scratch: Path) -> bool:
    try:
        with FileLock(scratch.with_suffix(".lock"), blocking=False):
            return True
    except Timeout:
        return False
