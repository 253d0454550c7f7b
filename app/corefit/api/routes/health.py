"""What an operator's tools ask."""

import asyncio

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from corefit.api.call import Call
from corefit.api.openapi import gives
from corefit.api.problems import declared
from corefit.errors import Forbidden, Unauthorized, Unavailable
from corefit.schemas.base import Result
from corefit.service import metrics as gauges
from corefit.version import VERSION

_DATABASE_SECONDS = 2.0

router = APIRouter(tags=["operations"], responses=declared(Forbidden))


class Health(Result):
    status: str
    version: str


@router.get("/health/live")
async def live() -> Health:
    """Answer as long as the process serves requests."""
    return Health(status="live", version=VERSION)


@router.get("/health/ready", responses=declared(Unavailable))
async def ready(call: Call) -> Health:
    """Answer 200 while a new job would be accepted and run."""
    await call.quickly(call.service.check_ready)
    return Health(status="ready", version=VERSION)


@router.get(
    "/metrics",
    response_class=Response,
    responses=gives("text/plain") | declared(Unauthorized),
)
async def metrics(call: Call) -> Response:
    """Report requests, jobs and workers in Prometheus' format."""
    call.service.update_gauges()
    try:  # they are needed most when the database is away, so it is not waited for
        asking = call.service.quickly(":metrics", call.service.update_shared_gauges)
        await asyncio.wait_for(asking, _DATABASE_SECONDS)
    except (Unavailable, TimeoutError):
        gauges.ready.set(0)
        gauges.open_jobs.clear()
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
