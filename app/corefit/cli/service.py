"""The commands that run the service."""

import json
import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from corefit.errors import InvalidInput

if TYPE_CHECKING:
    from corefit.service.settings import Settings

_DataDir = Annotated[Path | None, Option(help="Where data is kept.", show_default="corefit-data")]
_Workers = Annotated[
    int | None,
    Option(help="Jobs to run at once, beside the lanes for short ones.", show_default="2+"),
]
_Database = Annotated[
    str | None,
    Option(help="The database: give postgresql://… to share one queue.", show_default="SQLite"),
]
_Dask = Annotated[str | None, Option(help="A Dask scheduler's address, for large jobs.")]


def serve(
    host: Annotated[
        str | None,
        Option(
            help="The address to listen on. Any but loopback needs keys.", show_default="127.0.0.1"
        ),
    ] = None,
    port: Annotated[
        int | None, Option(help="The port to listen on; 0 picks a free one.", show_default="8000")
    ] = None,
    data_dir: _DataDir = None,
    workers: _Workers = None,
    database: _Database = None,
    dask: _Dask = None,
) -> None:
    """Run the service. Each flag is also a variable, such as COREFIT_DATA_DIR."""
    settings = _prepared(
        host=host, port=port, data_dir=data_dir, workers=workers, database=database, dask=dask
    )
    from corefit.api import server

    server.serve(settings)


def worker(
    data_dir: _DataDir = None,
    workers: _Workers = None,
    database: _Database = None,
    dask: _Dask = None,
) -> None:
    """Run more jobs from a service's database and data folder."""
    settings = _prepared(data_dir=data_dir, workers=workers, database=database, dask=dask)
    if not settings.workers:
        raise InvalidInput("a worker needs --workers of at least 1")
    from corefit.service.core import Service

    with closing(Service(settings)) as service:
        service.work()


def compile_kernels(data_dir: _DataDir = None) -> None:
    """Compile the kernels now, on several cores, so that no later start has to."""
    from corefit.service.workers import launcher

    launcher.choose_cache(_settings(data_dir=data_dir).data_dir)
    launcher.compile_kernels()


def openapi() -> None:
    """Print the service's OpenAPI file."""
    from corefit.api.app import describe

    print(json.dumps(describe().openapi(), indent=1))


def _settings(**flags: Any) -> "Settings":
    from corefit.schemas.base import checking
    from corefit.service.settings import Settings

    with checking():
        return Settings(**{name: value for name, value in flags.items() if value is not None})


def _prepared(**flags: Any) -> "Settings":
    """Read the settings, and let the workers load while the rest is imported."""
    from corefit.service import logs
    from corefit.service.settings import unknown_variables
    from corefit.service.workers import launcher

    settings = _settings(**flags)
    logs.configure(settings.log_level)
    if unknown := unknown_variables():
        logs.warning("these variables are no settings, and are ignored", variables=unknown)
    os.umask(0o077)  # for the workers too
    launcher.prepare(settings.data_dir)
    return settings
