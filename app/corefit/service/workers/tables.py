"""Turn a kept input back into what the tasks take."""

import io
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
from pydantic import TypeAdapter

from corefit.errors import InvalidInput, NotFound
from corefit.formats.names import AXES, split_heading
from corefit.formats.reader import read_table
from corefit.formats.store import DESCRIPTION, load_table
from corefit.formats.table import Table, profile_table
from corefit.schemas.base import FileOptions
from corefit.schemas.fits import Coreset
from corefit.schemas.streams import StreamSpec
from corefit.service.files import read
from corefit.service.settings import Settings
from corefit.service.workers.links import Links
from corefit.service.workers.orders import TABLE_FOLDER, KeptInput
from corefit.tasks.context import Context

_MOST_MAPPED = 16
_MOST_BYTES_READ_IN_MEMORY = 256 << 20  # a larger file's table goes to disk
_CORESETS = TypeAdapter(dict[str, list[Coreset]])


class Tables:
    def __init__(self, settings: Settings, scratch: Path, context: Context) -> None:
        self.links = Links(settings, context)
        self._settings = settings
        self._scratch = scratch
        self._mapped: dict[Path, Table] = {}

    @contextmanager
    def opened(
        self,
        input: KeptInput,
        options: FileOptions,
        is_accepted: bool = False,
        labelled: Collection[str] | None = None,
    ) -> Iterator[Table]:
        content = input.content
        if input.table is not None:
            yield input.table
        elif input.kind == "dataset":
            assert isinstance(content, Path)
            table = self._dataset(content.with_name(TABLE_FOLDER))
            yield self.links.opened(content.parent, table, is_accepted)
        elif input.kind == "profile":
            profile = msgspec.json.decode(read(content))["profile"]
            yield profile_table(profile["deviations"], profile.get("angles"))
        elif input.kind == "points":
            file = io.BytesIO(content) if isinstance(content, bytes) else content
            arrays = np.load(file, allow_pickle=False)
            if isinstance(arrays, np.ndarray):
                yield Table.from_array(arrays)
            else:
                with arrays:
                    yield Table.from_array(arrays["points"], arrays["weights"])
        else:
            with tempfile.TemporaryDirectory(
                dir=self._scratch, ignore_cleanup_errors=True
            ) as temporary:
                folder = Path(temporary)
                if isinstance(content, bytes):
                    (folder / "input").write_bytes(content)
                    content = folder / "input"
                large = content.stat().st_size > _MOST_BYTES_READ_IN_MEMORY
                target = folder / "t" if large else None
                yield self.read(content, input.filename, options, target, is_accepted, labelled)

    def read(
        self,
        path: Path,
        filename: str | None,
        options: FileOptions,
        folder: Path | None,
        is_accepted: bool = False,
        labelled: Collection[str] | None = None,
    ) -> Table:
        most_bytes, most_columns = self._settings.max_unpacked_bytes, self._settings.max_dimensions
        return read_table(
            path,
            filename,
            options,
            folder,
            max_bytes=most_bytes,
            max_columns=most_columns,
            is_accepted=is_accepted,
            labelled=labelled,
        )

    def forget_deleted(self) -> None:
        """A mapping would keep a deleted dataset's disk space in use."""
        self._mapped = {
            at: table for at, table in self._mapped.items() if (at / DESCRIPTION).exists()
        }

    def _dataset(self, folder: Path) -> Table:
        """Keep recent datasets mapped, since a fresh mapping faults on every page."""
        try:
            table = self._mapped.pop(folder, None) or load_table(folder)
        except FileNotFoundError as error:
            raise NotFound("the dataset has been deleted") from error
        self._mapped = dict([*self._mapped.items(), (folder, table)][-_MOST_MAPPED:])
        return table


def check_usable(table: Table) -> None:
    """Refuse a dataset now if a bad cell is in a column that hardly any job could leave out."""
    clean = sum(field.slot is not None and not field.bad for field in table.fields)
    for field in table.fields:
        if field.bad and (clean < 2 or split_heading(field.name)[0] in AXES):
            raise InvalidInput(field.bad, "bad_cell")


def coresets_of(input: KeptInput) -> list[Coreset]:
    return _CORESETS.validate_json(read(input.content))["coresets"]


def stream_of(input: KeptInput) -> tuple[StreamSpec, bytes]:
    spec, _, state = read(input.content).partition(b"\n")
    return StreamSpec.model_validate_json(spec), state
