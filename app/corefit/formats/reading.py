"""What the reader of every format is given, and the steps that several of them share."""

import errno
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from corefit.errors import CorefitError, InvalidInput
from corefit.formats.limits import Limits
from corefit.formats.table import quoted
from corefit.schemas.base import FileOptions

SCRATCH_PREFIX = "reading-"  # such a folder exists only while a file is being read
STORAGE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS, errno.EMFILE)


class NoSuchPart(InvalidInput):
    """The file has no such sheet, scan or point set."""


@dataclass(frozen=True)
class Reading:
    """One input being read. With a `folder`, its values go there instead of into memory.

    A file that a finished job was made from `is_accepted`: it is read again without suspicion.
    With `labelled`, columns of text are kept as labels, and so are those of these names.
    """

    options: FileOptions
    path: Path = field(default_factory=Path)
    suffix: str = ""
    limits: Limits = field(default_factory=Limits)
    folder: Path | None = None
    scratch: Path = field(default_factory=Path)  # removed afterwards
    is_accepted: bool = False
    labelled: Collection[str] | None = None
    filename: str = ""  # for messages

    def allow_options(self, kind: str, *allowed: str) -> None:
        """Refuse an option that this kind of file would ignore."""
        for name in FileOptions.model_fields:
            if name not in allowed and getattr(self.options, name) is not None:
                raise InvalidInput(f"`{name}` does not apply to {kind}", "invalid_request")


def pick_scans(names: Sequence[str], choice: str | int | None, what: str) -> list[int]:
    """As `pick`, where the parts share one frame, so that "all" makes one cloud of them."""
    if choice == "all" and names and choice not in names:
        return list(range(len(names)))
    return [pick(names, choice, "point_set", what, ', or all of them with "all"')]


def pick(
    names: Sequence[str], choice: str | int | None, option: str, what: str, otherwise: str = ""
) -> int:
    """Return the position of the part of a file that an option chooses, or of its only part."""
    if not names:
        raise InvalidInput(f"the file holds no {what}", "no_points")
    if choice is None and len(names) == 1:
        return 0
    if str(choice) in names and not (isinstance(choice, int) and choice < len(names)):
        return names.index(str(choice))
    if str(choice) in map(str, range(len(names))):
        return int(str(choice))
    listed = ", ".join(map(quoted, names[:30])) + (", …" if len(names) > 30 else "")
    if choice is None:
        raise InvalidInput(
            f"the file holds {len(names)} {what}: {listed}; choose one with `{option}`{otherwise}",
            "ambiguous_file",
        )
    detail = f"`{option}` is {quoted(choice)}, but the file's {what} are {listed}"
    raise NoSuchPart(detail)


@contextmanager
def parsing(kind: str, reading: Reading) -> Iterator[None]:
    """Translate whatever a parser raises on a damaged file, a native library's panic included."""
    try:
        yield
    except (CorefitError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        if isinstance(error, OSError) and error.errno in STORAGE_FAULTS:
            raise
        cause = str(error).partition("\n")[0] or type(error).__name__
        for path in (reading.path, reading.scratch):
            cause = cause.replace(str(path), "the file")
        raise InvalidInput(
            f"the file cannot be read as {kind}: {cause[:200]}", "bad_file"
        ) from error
