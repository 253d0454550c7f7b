"""Files on a web server. It lists no directories, so each URL is one file."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import httpx

from corefit.engine.interruption import checkpoint
from corefit.errors import InvalidInput, Unavailable
from corefit.formats.shards.places import Stamp

_Result = TypeVar("_Result")

_TIMEOUT_SECONDS = 60.0
RETRY_DELAYS_SECONDS = (0.25, 1.0, 4.0)
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


class WebServer:
    def files(self, url: str, check: Callable[[str], None]) -> Iterator[tuple[str, Stamp]]:
        yield url, self.stamp(url)

    def stamp(self, url: str) -> Stamp:
        """Where HEAD fails, use the headers of a GET whose body is not read."""

        def read_stamp(response: httpx.Response) -> Stamp:
            _check_status(url, response)
            version = response.headers.get("etag") or response.headers.get("last-modified", "")
            return Stamp(int(response.headers.get("content-length", 0)), version)

        def read_head(response: httpx.Response) -> Stamp | None:
            return None if response.is_error else read_stamp(response)

        return _send_request("HEAD", url, read_head) or _send_request("GET", url, read_stamp)

    def fetch(self, url: str, target: Path) -> Path:
        def write_body(response: httpx.Response) -> Path:
            _check_status(url, response)
            with target.open("wb") as file:
                file.writelines(response.iter_bytes())
            return target

        return _send_request("GET", url, write_body)


def _send_request(method: str, url: str, handle: Callable[[httpx.Response], _Result]) -> _Result:
    """Retry after a transient status, or a connection that fails even within the body."""
    headers = {"accept-encoding": "identity"}
    for delay in (0.0, *RETRY_DELAYS_SECONDS):
        time.sleep(delay)
        checkpoint()
        try:
            with httpx.stream(method, url, headers=headers, timeout=_TIMEOUT_SECONDS) as response:
                if method == "HEAD" or response.status_code not in _TRANSIENT_STATUSES:
                    return handle(response)
                cause = f"HTTP {response.status_code}"
        except httpx.TransportError as error:
            cause = type(error).__name__
    attempt_count = 1 + len(RETRY_DELAYS_SECONDS)
    detail = f"{url} cannot be reached after {attempt_count} attempts ({cause})"
    raise Unavailable(detail, "store_unreachable")


def _check_status(url: str, response: httpx.Response) -> None:
    if response.status_code in (404, 410):
        raise FileNotFoundError
    if response.status_code in (401, 403):
        raise PermissionError
    if response.is_redirect:
        raise InvalidInput(f"{url} redirects, and no redirect is followed", "bad_url")
    if not response.is_success:
        raise Unavailable(f"{url} answers HTTP {response.status_code}", "store_unreachable")
