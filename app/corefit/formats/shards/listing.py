"""From folders, patterns and URLs to the shards that they name."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from urllib.parse import unquote
from urllib.request import url2pathname

from corefit.errors import Conflict, Forbidden, InvalidInput, TooLarge
from corefit.formats.limits import Limits
from corefit.formats.reader import read_table
from corefit.formats.shards.places import (
    AZURE_AUTHORITY,
    NoSuchFile,
    Stamp,
    is_marker,
    is_web_url,
    place_of,
    reaching,
    scheme_of,
    split_pattern,
)
from corefit.formats.shards.table_logs import find_directories_without_log, reject_table_files
from corefit.formats.store import save_table
from corefit.formats.table import NoRows
from corefit.schemas.base import FileOptions
from corefit.schemas.datasets import MOST_SHARDS

HEADING = "heading.txt"
_MOST_BYTES_READ_IN_MEMORY = 64 << 20  # every thread may be reading one
# A user before the host, where a password may have a slash in it; or a query.
_SECRETS = re.compile(r"^[^/]*@|^[^/]*:(?!\d+/)[^@]*@|[?&][\w-]+=")


@dataclass(frozen=True)
class Shard:
    """One file of an input. `url` is its `name` with any links resolved."""

    name: str
    url: str
    stamp: Stamp
    options: FileOptions
    limits: Limits

    @cached_property
    def key(self) -> str:
        facts = self.name, self.url, vars(self.stamp), self.options.model_dump(exclude_none=True)
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]

    @property
    def size(self) -> int:
        return self.stamp.size

    def is_within_reach(self) -> bool:
        """Whether this machine sees the very file. A store is the same from everywhere."""
        return bool(scheme_of(self.url)) or self._is_unchanged()

    def check_unchanged(self) -> None:
        if not self._is_unchanged():
            raise Conflict(
                f"{self.name} has changed or gone since the shards were listed; link them again",
                "dataset_changed",
            )

    def store(self, folder: Path, is_durable: bool) -> None:
        """Store the shard's table in an empty folder, or only its heading if it has no rows."""
        copy = folder / "fetched"
        try:
            with reaching(self.name):
                path = place_of(self.url).fetch(self.url, copy)
            self._read(path, folder, is_durable)
        finally:
            copy.unlink(missing_ok=True)
            self.check_unchanged()  # afterwards, so that no read of two versions is kept

    def _read(self, path: Path, folder: Path, is_durable: bool) -> None:
        is_large = path.stat().st_size > _MOST_BYTES_READ_IN_MEMORY
        try:
            table = read_table(
                path,
                PurePath(self.name).name,
                self.options,
                folder if is_large else None,
                max_bytes=self.limits.size,
                max_columns=self.limits.columns,
            )
        except NoRows as error:
            (folder / HEADING).write_text(error.heading, encoding="utf-8")
        except (InvalidInput, TooLarge) as error:
            raise type(error)(f"{self.name}: {error.detail}", error.code) from error
        else:
            if not is_large:
                save_table(table, folder, is_durable)

    def _is_unchanged(self) -> bool:
        with suppress(NoSuchFile), reaching(self.name):
            return place_of(self.url).stamp(self.url) == self.stamp
        return False


@dataclass(frozen=True)
class Roots:
    """The prefixes that may be read below. None allows everything."""

    prefixes: Sequence[str] | None = None

    def check(self, url: str) -> None:
        if self.prefixes is not None and not any(_is_below(url, own) for own in self.prefixes):
            raise Forbidden(
                "a URL, or a link below it, leads outside COREFIT_DATA_ROOTS", "outside_data_roots"
            )


def list_shards(
    urls: Sequence[str], options: FileOptions, limits: Limits, roots: Roots
) -> list[Shard]:
    """Return the files in order of name, each once. Every URL must name at least one."""
    urls = list(map(normalized, urls))
    for url in urls:
        roots.check(url)
    reading = FileOptions(**{name: getattr(options, name) for name in FileOptions.model_fields})
    found: dict[tuple[str, str], Shard] = {}
    file_names = set[str]()
    directories_without_log = set[str]()
    for url in urls:
        listed_names = []
        is_empty = True
        with reaching(url):
            prefix, pattern = split_pattern(url)
            literal_depth = len(PurePath(prefix).parts)
            for name, stamp in place_of(url).files(url, roots.check):
                listed_names.append(name)
                if any(map(is_marker, PurePath(name).parts[literal_depth:])):
                    continue
                is_empty = False
                file_names.add(name)
                shard = Shard(name, _resolved(name), stamp, reading, limits)
                # One directory may have two names, while two links to one file are two shards.
                directory, filename = os.path.split(name)
                identity = (_resolved(directory), filename)
                found[identity] = min(found.get(identity, shard), shard, key=_by_name)
                if len(found) > MOST_SHARDS:
                    raise TooLarge(f"there are more than {MOST_SHARDS:,} shards")
        if is_empty:
            hint = "names that start with . or _ are passed over"
            raise NoSuchFile(f"there is no file of points at {url}; {hint}")
        if scheme_of(url) and not pattern:  # a store lists hidden names too, which saves requests
            directories_without_log |= find_directories_without_log(url, listed_names)
    shards = sorted(found.values(), key=_by_name)
    for shard in shards:
        roots.check(shard.url)
    reject_table_files(file_names, directories_without_log)
    return shards


def normalized(url: str) -> str:
    """Return an absolute path, or a URL with nothing secret in it and no way upward."""
    scheme = scheme_of(url)
    if scheme == "file":
        url = url2pathname(url[len("file://") :].removeprefix("localhost"))
    if not url or re.search("[\x00-\x1f]", url):
        raise InvalidInput("a path or URL is empty, or holds a control character", "bad_url")
    if scheme in ("", "file"):
        return str(Path(os.path.expanduser(url)).absolute())  # noqa: PTH111  # Path's may raise
    rest = url.partition("://")[2]
    url = f"{scheme}://{rest}"
    has_secret = _SECRETS.search(rest.partition("@")[2] if AZURE_AUTHORITY.match(url) else rest)
    if has_secret or (is_web_url(url) and re.search("[?#]", rest)):
        raise InvalidInput(
            "a URL may hold neither credentials nor a query, since it is recorded; the store's "
            "usual environment variables give credentials",
            "bad_url",
        )
    if re.search(r"(^|[/\\])\.\.([/\\;]|$)", unquote(unquote(rest))):
        raise InvalidInput("a URL may not hold `..`", "bad_url")
    return url


def _by_name(shard: Shard) -> str:
    return shard.name


def _resolved(url: str) -> str:
    return url if scheme_of(url) else os.path.realpath(url)


def _is_below(url: str, prefix: str) -> bool:
    url, prefix = _resolved(url), _resolved(normalized(prefix))
    if scheme_of(url) or scheme_of(prefix):
        return f"{url}/".startswith(f"{prefix.rstrip('/')}/")
    return PurePath(url).is_relative_to(prefix)
