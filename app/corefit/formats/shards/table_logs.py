"""Refuse the data files of tables whose transaction log decides which rows are current.

Such a table keeps the files of earlier versions and of failed writes. Even a current file may hold
rows that a deletion vector or a delete file removes, so no subset of the files is safe to read.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath

from corefit.engine.threads import in_parallel
from corefit.errors import InvalidInput
from corefit.formats.shards.places import Hierarchy, is_web_url, open_hierarchy, reaching, scheme_of

_REQUEST_THREAD_COUNT = 16  # for an object store


@dataclass(frozen=True)
class _TableFormat:
    """A table's root has `log_directory`, with an entry that matches `entry_pattern`.

    `known_entries` are looked up by name where the credentials do not allow listing.
    """

    description: str
    log_directory: str
    entry_pattern: str
    known_entries: tuple[str, ...]
    reader: str


_FORMATS = (
    _TableFormat(
        "a Delta Lake table",
        "_delta_log",
        r".+",
        (f"{0:020}.json", "_last_checkpoint"),
        "polars.read_delta",
    ),
    _TableFormat(
        "an Iceberg table",
        "metadata",
        r"(v\d+|\d+-[-0-9a-f]+)(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text",
        ("version-hint.text",),
        "polars.scan_iceberg",
    ),
    _TableFormat("a Hudi table", ".hoodie", r".+", ("hoodie.properties",), "Hudi"),
    _TableFormat(
        "the output of a Spark streaming query", "_spark_metadata", r".+", ("0",), "Spark"
    ),
)
_LOG_DIRECTORIES = {table_format.log_directory for table_format in _FORMATS}


def reject_table_files(urls: Iterable[str], ruled_out: Collection[str] = ()) -> None:
    """Raise InvalidInput if a directory above one of the files is the root of a table.

    `urls` are absolute paths or URLs. The directories in `ruled_out` are not inspected.
    """
    names = set[str]()
    for url in urls:
        names |= {url} if scheme_of(url) else {os.path.normpath(url), os.path.realpath(url)}
    directories = sorted(
        {parent for name in names for parent in _list_parents(name)} - {*ruled_out}
    )
    thread_count = _REQUEST_THREAD_COUNT if any(map(scheme_of, directories)) else 1
    formats = in_parallel(_detect_format, directories, thread_count)
    for directory, table_format in zip(directories, formats, strict=True):
        if table_format:
            raise InvalidInput(
                f"{directory} is {table_format.description}, whose files may hold deleted or "
                f"uncommitted rows; read its current rows with {table_format.reader}, then pass "
                "that data frame or export it to another directory",
                "bad_file",
            )


def find_directories_without_log(prefix: str, names: Collection[str]) -> set[str]:
    """Return the directories at or below `prefix` that its complete listing shows no log in."""
    directories = {parent for name in names for parent in _list_parents(name)}
    splits = (directory.rpartition("/") for directory in directories)
    candidates = {parent for parent, _, child in splits if child in _LOG_DIRECTORIES}
    start = f"{prefix.rstrip('/')}/"
    return {path for path in directories - candidates if f"{path}/".startswith(start)}


def _list_parents(url: str) -> Iterator[str]:
    if not scheme_of(url):
        yield from map(str, PurePath(url).parents)
    elif not is_web_url(url):  # a web server has no directories
        while (url := url.rpartition("/")[0]).count("/") >= 2:
            yield url


def _detect_format(directory: str) -> _TableFormat | None:
    with reaching(directory):
        store = open_hierarchy(directory)
        return next((each for each in _FORMATS if _has_log(store, directory, each)), None)


def _has_log(store: Hierarchy, directory: str, table_format: _TableFormat) -> bool:
    log_url = f"{directory.rstrip('/')}/{table_format.log_directory}"
    try:
        entries = store.list_entries(log_url)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except PermissionError:
        for entry in table_format.known_entries:
            with suppress(FileNotFoundError, PermissionError):
                if store.is_file(f"{log_url}/{entry}"):
                    return True
        return False
    return any(re.fullmatch(table_format.entry_pattern, entry) for entry in entries)
