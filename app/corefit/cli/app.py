"""Register the commands, and turn every failure into a message and exit status 2."""

import io
import sys
import traceback
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from corefit.cli import evaluate, fit, inspect, service
from corefit.errors import CorefitError
from corefit.version import VERSION

ERROR_STATUS = 2

app = typer.Typer(
    help="Fit shapes to point sets through coresets, with proved cost bounds.",
    no_args_is_help=True,
    add_completion=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(VERSION)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _reporting(command: Callable[..., int | None]) -> Callable[..., None]:
    """Python's own status for a crash is 1, which a station would read as a failed part."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a console's code page may lack a letter
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            status = command(**arguments) or 0
            sys.stdout.flush()
        except KeyboardInterrupt:
            status = 130
        except (CorefitError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            status = ERROR_STATUS
        except Exception:
            traceback.print_exc()
            status = ERROR_STATUS
        raise typer.Exit(status)

    return run


for _command in (
    service.serve,
    service.worker,
    fit.fit,
    evaluate.evaluate,
    inspect.inspect,
    service.openapi,
):
    app.command()(_reporting(_command))
app.command("compile")(_reporting(service.compile_kernels))
