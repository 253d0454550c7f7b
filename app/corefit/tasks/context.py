"""What a task is given besides its spec and input, and what it hands back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray

from corefit.engine.progress import Report, unwatched
from corefit.machine import usable_cores

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Context:
    """Where a task runs. Nothing here changes its result."""

    report: Report = unwatched
    threads: int = field(default_factory=usable_cores)
    scratch: Path | None = None  # a folder for large per-point state
    dask: str | None = None  # a scheduler's address, for the passes of large jobs


@dataclass(frozen=True)
class Outcome(Generic[_Result]):
    """A result, and the included per-row values by name, which may be memory maps.

    An inspection also has the `drawing` that its chart is made from.
    """

    result: _Result
    rows: dict[str, NDArray[Any]] = field(default_factory=dict)
    drawing: bytes | None = None
