"""The failures that a caller can act on. The HTTP door and its client share their statuses."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_MOST_FAULTS = 5


class CorefitError(Exception):
    """A failure with a stable `code`, and a `detail` that names the cause and the place."""

    code = "error"

    def __init__(self, detail: str, code: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code


class InvalidInput(CorefitError, ValueError):
    """The points or the options cannot be used as they are."""

    code = "invalid_input"


class TooLarge(CorefitError):
    """A body or a file is past a stated limit."""

    code = "too_large"


class UnsupportedType(CorefitError):
    """The route does not take a body of this content type."""

    code = "unsupported_media_type"


class NotFound(CorefitError, LookupError):
    """The caller has no such job, dataset, stream or file."""

    code = "not_found"


class Gone(NotFound):
    """What this idempotency key made has been deleted."""

    code = "gone"


class TimedOut(CorefitError):
    """The body stopped arriving."""

    code = "request_timeout"


class Conflict(CorefitError):
    """The resource is not in a state that allows this, such as a job that has not finished."""

    code = "conflict"


class Unauthorized(CorefitError):
    """The key is missing or wrong."""

    code = "unauthorized"


class Forbidden(CorefitError):
    """The key's role does not allow this, or with no keys, the request comes from elsewhere."""

    code = "forbidden"


class Busy(CorefitError):
    """The queue, the memory or this name's share is used up. Try again later."""

    code = "queue_full"


class Unavailable(CorefitError):
    """The service or its database cannot be reached just now."""

    code = "unavailable"


class StorageFull(CorefitError):
    """The data folder has no room."""

    code = "storage_full"


class JobFailed(CorefitError):
    """The job was cancelled, or failed for a reason other than its input."""

    code = "job_failed"


class CorefitWarning(UserWarning):
    """One of a result's `warnings`, raised in Python."""

    def __init__(self, detail: str, code: str = "warning") -> None:
        super().__init__(detail)
        self.detail, self.code = detail, code


class BoundDisproved(RuntimeWarning):
    """A lower bound exceeded the cost of a real shape, which is a fault in corefit."""


BY_STATUS: dict[int, type[CorefitError]] = {
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    408: TimedOut,
    409: Conflict,
    410: Gone,
    413: TooLarge,
    415: UnsupportedType,
    422: InvalidInput,
    429: Busy,
    503: Unavailable,
    507: StorageFull,
}
NESTED_FIELDS = {
    "problem": ("shape", "k", "j", "objective", "power", "through_origin", "metric", "cutoff"),
    "coreset": ("epsilon", "size", "method"),
}
_INSPECTION_FIELDS = {
    "part": r"serial.*|sn|(part|lot|batch|order)_?(id|no|number|name)|lot|batch|operator|station",
    "filter": r"(max|min)_upr|cutoff",
    "diameter": r"(max|min)_diameter|envelope",
    "angle": r"(max|min)_angle",
    "outliers": r"sigma|outlier_sigma|max_fraction",
}
_WRONG_FORM = (
    *("missing", "model_type", "model_attributes_type", "string_pattern_mismatch"),
    *("list_type", "dict_type"),
)
_EXAMPLES = {
    "problem": 'what to fit, such as {"shape": "centers", "k": 5} or {"shape": "circle"}',
    "uncertainty": 'an object such as {"value": 0.001, "k": 2}',
    "diameter": 'an object such as {"min": 19.98, "max": 20.02}',
    "angle": 'an object such as {"min": 89.5, "max": 90.5}',
    "filter": 'an object such as {"max_upr": 50}, or {"cutoff": 2.5} for a line or a plane',
    "expect": 'an object such as {"points": 3600, "sections": 5}',
    "interruptions": 'an object such as {"count": 1, "min_depth": 0.2}',
    "harmonic_limits": 'a list such as [{"from_upr": 2, "to_upr": 15, "max": 0.001}]',
    "accept": 'a list such as ["too_few_sections"]',
    "outliers": 'an object such as {"sigma": 4}',
    "coreset": 'an object such as {"epsilon": 0.05} or {"size": 1000}',
    "exclude": 'a list such as [{"from_degrees": 350, "to_degrees": 10}]',
    "part": 'an object such as {"serial": "A-1042"}',
    "fit": "a finished fit's id, or its result",
    "plan": "a stored plan's id or name, or a plan with `name`, `features` and `checks`",
    "dataset": "the id that POST /v1/datasets returned",
    "query.part": "a field and a value, such as serial:A-1042",
}


def describe_faults(faults: Sequence[Mapping[str, Any]]) -> str:
    """Put pydantic's findings into one line, each after the field that it concerns."""
    lines = []
    for fault in faults[:_MOST_FAULTS]:
        steps = [str(step)[:60] for step in fault["loc"]]
        if steps[:1] in (
            ["problem"],
            ["shape"],
            ["fit"],
            ["plan"],
        ):  # then pydantic names the union's member next
            del steps[1:2]
        lines.append(": ".join(filter(None, [".".join(steps), _cause(fault, steps)])))
    if len(faults) > _MOST_FAULTS:
        lines.append(f"and {len(faults) - _MOST_FAULTS} more")
    return "; ".join(lines)


def _cause(fault: Mapping[str, Any], steps: list[str]) -> str:
    """Say what to do about the usual slips, in place of pydantic's account of its own types."""
    kind, field = fault["type"], ".".join(step for step in steps if not step.isdigit())
    if kind == "extra_forbidden":
        home = next((home for home, names in NESTED_FIELDS.items() if field in names), None)
        for other, pattern in _INSPECTION_FIELDS.items():
            if re.fullmatch(pattern, field, re.IGNORECASE):
                return f"unknown field; an inspection takes it in `{other}`, {_EXAMPLES[other]}"
        return "unknown field" + (f"; a fit takes it inside `{home}`" if home else "")
    if kind == "union_tag_not_found":
        tag = fault["ctx"]["discriminator"].strip("'")
        return f'`{tag}` is required, such as "centers" or "circle"'
    if field in _EXAMPLES and kind in _WRONG_FORM:
        return f"give {_EXAMPLES[field]}"
    if kind == "model_type":
        return "give an object with named fields"
    return str(fault["msg"].removeprefix("Value error, ")[:300])
