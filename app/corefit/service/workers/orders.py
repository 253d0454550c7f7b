"""What travels through a worker's pipe. The parent imports this, so it loads no engine code."""

import errno
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, Self, TypeVar

from corefit import errors
from corefit.formats.table import Table
from corefit.schemas.base import FileOptions
from corefit.schemas.datasets import DatasetLink
from corefit.schemas.jobs import Kind
from corefit.schemas.requests import BatchFileOptions
from corefit.schemas.streams import StreamSpec

Reply = TypeVar("Reply")
InputKind = Literal["points", "file", "dataset", "profile", "coresets", "stream"]
RESULT_FILE, TABLE_FOLDER = "result.json", "table"


class Order(Generic[Reply]):
    """Work for a worker, and the type of its reply."""


@dataclass(frozen=True)
class KeptInput:
    """Points as they are stored. A dataset's `content` is its file, with its table beside it.

    `points` are .npy or .npz, a `profile` and `coresets` are JSON, and a `stream` is its spec on
    one line and then its state. A `table` is what the content would be read as, where that is at
    hand: a few new points reach their worker so, before they have any content.
    """

    kind: InputKind
    content: bytes | Path
    filename: str | None = None
    table: Table | None = None


@dataclass(frozen=True)
class Finished:
    """A job's columns of the same names."""

    result: bytes | None
    outputs: str
    verdict: str | None = None
    summary: str | None = None
    drawing: bytes | None = None


@dataclass(frozen=True)
class RunJob(Order[Finished]):
    kind: Kind
    spec: str
    input: KeptInput
    output_folder: Path


@dataclass(frozen=True)
class Described:
    """A dataset's columns of the same names."""

    n: int
    d: int
    names: list[str] | None
    size_bytes: int


@dataclass(frozen=True)
class ReadDataset(Order[Described]):
    """Store the table of `folder`'s input beside it."""

    folder: Path
    filename: str | None
    options: FileOptions


@dataclass(frozen=True)
class LinkDataset(Order[Described]):
    """Write the list of shards as `folder`'s input, and what they hold beside it."""

    folder: Path
    link: DatasetLink


@dataclass(frozen=True)
class Counts:
    """A stream's columns of the same names, and whether the new file goes after the others."""

    n: int
    held: int
    is_appended: bool


@dataclass(frozen=True)
class StartStream(Order[Counts]):
    spec: StreamSpec
    target: Path


@dataclass(frozen=True)
class AddBatch(Order[Counts | None]):
    """Write the next state, or its end, to `target`. The reply is None if `state` was replaced."""

    spec: str
    state: list[Path]
    target: Path
    input: KeptInput
    options: BatchFileOptions


@dataclass(frozen=True)
class Render(Order[None]):
    """Write one of a finished job's downloads to `target`."""

    name: str
    job: dict[str, Any]  # its record's fields
    input: KeptInput | None
    output_folder: Path
    target: Path


@dataclass(frozen=True)
class Progress:
    fraction: float
    stage: str
    gap: float | None


@dataclass(frozen=True)
class Failure:
    """An error as plain data, for a pipe or a job's row."""

    kind: str
    code: str
    detail: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        """Describe an error. Unless it is a known kind, its text is not for callers."""
        known = explained(error) or errors.JobFailed(
            "the job failed unexpectedly; the service's log has the cause", "internal_error"
        )
        kind = next(each for each in type(known).__mro__ if each.__module__ == errors.__name__)
        return cls(kind.__name__, known.code, known.detail)

    def error(self) -> errors.CorefitError:
        kind: type[errors.CorefitError] = getattr(errors, self.kind)
        return kind(self.detail, self.code)


def explained(error: BaseException) -> errors.CorefitError | None:
    """Return the error as one that a caller can act on, if it is."""
    if isinstance(error, MemoryError):
        return errors.InvalidInput("this needs more memory than there is", "memory_limit_exceeded")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return errors.StorageFull("the data folder is full")
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return errors.Unavailable(
            "the service has too many files open; try again", "too_many_files"
        )
    return error if isinstance(error, errors.CorefitError) else None
