"""Keep room on the disk, so that a service which has filled it can still be read and emptied."""

import os
from contextlib import suppress

from corefit.disk import sync_file
from corefit.errors import StorageFull
from corefit.service import logs
from corefit.service.database import Database
from corefit.service.files import MOST_INLINE_BYTES, RESERVED_BYTES, DataFolder, free_bytes

_BALLAST_BYTES = 8 << 20


class Storage:
    """New work stops at a reserve, and accepted work at half of it.

    Another program can take even that, so a ballast file holds a last part of it, for deletes.
    """

    def __init__(self, folder: DataFolder, database: Database) -> None:
        self._database, self._root = database, folder.root
        self._ballast = folder.root / "ballast"
        self._was_full = False

    @property
    def free(self) -> int:
        return free_bytes(self._root) + (_BALLAST_BYTES if self._ballast.exists() else 0)

    def check_room(self, size: int = 0) -> None:
        """Raise unless new work of this size leaves the reserve whole."""
        if (free := self.free) - size >= RESERVED_BYTES:
            return
        is_for_the_database = size <= MOST_INLINE_BYTES and free >= RESERVED_BYTES / 2
        if not (is_for_the_database and self._database.unused_bytes() >= RESERVED_BYTES / 4):
            raise StorageFull(
                f"the data folder's disk has {free:,} bytes left, and {RESERVED_BYTES:,} are kept "
                "in reserve; delete jobs, datasets or streams"
            )

    def can_store_results(self) -> bool:
        return self.free >= RESERVED_BYTES / 2

    def make_way(self) -> None:
        """Call before something that frees space, or that needs it only for a moment."""
        if not self.can_store_results():
            self._ballast.unlink(missing_ok=True)

    def maintain(self) -> None:
        with suppress(StorageFull):
            self._database.shrink(free_bytes(self._root), self.free < RESERVED_BYTES)
        is_full = self.free < RESERVED_BYTES
        if is_full != self._was_full:
            event = "the disk is full, so new work is refused" if is_full else "the disk has room"
            logs.warning(event, free_bytes=self.free)
        self._was_full = is_full
        if not is_full and not self._ballast.exists():
            with self._ballast.open("wb") as file:
                file.write(os.urandom(_BALLAST_BYTES))  # so that no file system compresses it
                sync_file(file)
