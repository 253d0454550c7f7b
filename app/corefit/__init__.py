"""Fit shapes to point sets through coresets, with proved cost bounds."""

import importlib
from typing import TYPE_CHECKING, Any

from corefit.errors import CorefitError, CorefitWarning, InvalidInput
from corefit.version import VERSION

if TYPE_CHECKING:
    from corefit.client.local import evaluate, fit, inspect, inspect_part
    from corefit.client.record import Record
    from corefit.client.remote import Client
    from corefit.client.stream import Stream
    from corefit.client.types import EvaluationResult, FitResult, InspectionResult, PartResult

__version__ = VERSION
__all__ = [
    "Client",
    "CorefitError",
    "CorefitWarning",
    "EvaluationResult",
    "FitResult",
    "InspectionResult",
    "InvalidInput",
    "PartResult",
    "Record",
    "Stream",
    "evaluate",
    "fit",
    "inspect",
    "inspect_part",
]

# Loaded on first use, so that a client never imports the engine.
_MODULES = {
    "Client": "remote",
    "EvaluationResult": "types",
    "FitResult": "types",
    "InspectionResult": "types",
    "PartResult": "types",
    "Record": "record",
    "Stream": "stream",
    "evaluate": "local",
    "fit": "local",
    "inspect": "local",
    "inspect_part": "local",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'corefit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"corefit.client.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
