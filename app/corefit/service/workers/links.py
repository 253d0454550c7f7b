"""Datasets whose shards stay where they are.

Such a dataset's input is the list of its shards. Its stored table describes them as a whole, and
has their rows only if they are few or sparse.
"""

from dataclasses import replace
from pathlib import Path

import msgspec

from corefit.engine.threads import in_parallel
from corefit.errors import CorefitError
from corefit.formats.limits import Limits
from corefit.formats.shards.joining import read_shards
from corefit.formats.shards.listing import Roots, Shard, list_shards
from corefit.formats.shards.places import Stamp
from corefit.formats.shards.stacked import Piece, Stacked, with_rows
from corefit.formats.store import save_table
from corefit.formats.table import Table
from corefit.schemas.base import FileOptions
from corefit.schemas.datasets import DatasetLink
from corefit.service.files import check_room, remove
from corefit.service.settings import Settings
from corefit.service.workers.orders import TABLE_FOLDER
from corefit.tasks.context import Context
from corefit.tasks.sources import keeper_for

_FORMAT_VERSION, _CACHE_FOLDER = 1, "shards"


class _Listed(msgspec.Struct, omit_defaults=True):
    """`n`, `slots` and `constants` are its `Piece`'s, unless the stored table has the rows."""

    name: str
    url: str
    size: int
    version: str
    n: int = 0
    slots: tuple[int, ...] = ()
    constants: tuple[float, ...] = ()


class _Manifest(msgspec.Struct):
    format_version: int
    options: dict[str, object]
    is_weighted: bool
    shards: list[_Listed]


class Links:
    def __init__(self, settings: Settings, context: Context) -> None:
        self._roots = Roots(settings.roots)
        self._limits = Limits(settings.max_unpacked_bytes, settings.max_dimensions)
        self._context = context

    def create(self, folder: Path, link: DatasetLink) -> tuple[Table, int]:
        """Read every shard once. Returns their table, and their size in bytes."""
        shards = list_shards(link.urls, link, self._limits, self._roots)
        size = sum(shard.size for shard in shards)
        folder.mkdir(exist_ok=True)
        check_room(folder, 0 if self._context.dask else size)
        keeper = keeper_for(self._context, folder / _CACHE_FOLDER, is_durable=True)
        stored = table = read_shards(shards, keeper)
        listed = {own.key: _Listed(own.name, own.url, **vars(own.stamp)) for own in shards}
        if isinstance(table.values, Stacked):
            no_rows = table.values[:0].astype(table.values.stored_dtype)
            stored = replace(table, values=no_rows, weights=None)
            for piece in table.values.pieces:
                entry = listed[piece.origin.key]
                entry.n = piece.n
                entry.slots = piece.slots
                entry.constants = piece.constants
        else:
            remove(folder / _CACHE_FOLDER)
        save_table(stored, folder / TABLE_FOLDER)
        options = shards[0].options.model_dump(exclude_none=True)
        manifest = _Manifest(
            _FORMAT_VERSION, options, table.weights is not None, [*listed.values()]
        )
        (folder / "input").write_bytes(msgspec.json.encode(manifest))
        return table, size

    def opened(self, folder: Path, stored: Table, is_accepted: bool) -> Table:
        """Give a dataset's stored table its shards, if it has any and they are as they were.

        A finished job's input `is_accepted`: it is drawn from the copies, while there are some.
        """
        if not stored.shards:
            return stored
        manifest = msgspec.json.decode((folder / "input").read_bytes(), type=_Manifest)
        if manifest.format_version != _FORMAT_VERSION:
            raise CorefitError("the dataset was linked by a later version", "unsupported_version")
        options, shards, pieces = FileOptions.model_validate(manifest.options), [], []
        for own in manifest.shards:
            self._roots.check(own.url)
            shard = Shard(own.name, own.url, Stamp(own.size, own.version), options, self._limits)
            shards.append(shard)
            pieces += [Piece(shard, own.n, own.slots, constants=own.constants)] if own.n else []
        if not is_accepted:
            in_parallel(Shard.check_unchanged, shards, self._context.threads)
        if not pieces:
            return stored
        keeper = keeper_for(self._context, folder / _CACHE_FOLDER, is_durable=True)
        return with_rows(stored, keeper, pieces, manifest.is_weighted)
