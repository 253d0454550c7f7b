"""Errors as problem+json (RFC 9457)."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import msgspec
from starlette.responses import Response

from corefit import errors

MEDIA_TYPE = "application/problem+json"
_STATUS = {kind: status for status, kind in errors.BY_STATUS.items()}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "1"},
}


def status_of(error: errors.CorefitError) -> int:
    return next((_STATUS[kind] for kind in type(error).__mro__ if kind in _STATUS), 500)


def details(error: errors.CorefitError, status: int | None = None) -> dict[str, Any]:
    status = status or status_of(error)
    return {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": error.code,
        "detail": error.detail.encode(errors="replace").decode(),
    }


def respond(problem: dict[str, Any], headers: Mapping[str, str] | None = None) -> Response:
    status = problem["status"]
    headers = {**_HEADERS.get(status, {}), **(headers or {})}
    return Response(msgspec.json.encode(problem), status, headers, MEDIA_TYPE)


def declared(*kinds: type[errors.CorefitError]) -> dict[int | str, dict[str, Any]]:
    """Describe errors for the OpenAPI file."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}}
    return {_STATUS[kind]: {"description": kind.__doc__, "content": content} for kind in kinds}


BODY_ERRORS = declared(
    errors.TimedOut, errors.Gone, errors.TooLarge, errors.UnsupportedType, errors.StorageFull
)
