"""A dataset is a file or a list of shards that was read once and can be used by many jobs."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from corefit.schemas.base import FileOptions, Items, Query, Result

MOST_SHARDS = 100_000


class DatasetOptions(FileOptions, Query):
    model_config = Query.model_config

    filename: str | None = None
    """The file's name, kept as a label."""


class DatasetLink(FileOptions):
    """Shards that the service reads where they are."""

    urls: Annotated[
        Items[Annotated[str, Field(max_length=4096)]], Field(min_length=1, max_length=MOST_SHARDS)
    ]
    """Files, folders or patterns below COREFIT_DATA_ROOTS, such as s3://bucket/prefix/. Their
    files, in order of name, are the shards of one table."""


class Dataset(Result):
    id: str
    n: int
    d: int
    """The number of numeric columns."""
    columns: list[str] | None = None
    filename: str | None = None
    """For linked shards, the first URL."""
    size_bytes: int
    sha256: str
    """Of the file, or of the list of shards with their sizes and versions."""
    created_at: datetime
    expires_at: datetime | None = None


class DatasetPage(Result):
    items: list[Dataset]
    next: str | None = None
    """Pass this as `cursor` for the next page."""
