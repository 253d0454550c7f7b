"""Serve HTTP until a signal comes, then drain."""

import asyncio
import gc
import os
import socket
import sys
from contextlib import closing
from functools import partial

import uvicorn

from corefit.api.app import create_app
from corefit.api.connections import Connection, Lobby, most_connections
from corefit.errors import CorefitError, Unavailable
from corefit.machine import take_all_descriptors
from corefit.service import logs
from corefit.service.core import Service
from corefit.service.settings import Settings


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service, url: str) -> None:
        super().__init__(config)
        self._service = service
        self._url = url

    async def main_loop(self) -> None:
        announcing = asyncio.create_task(self._announce())
        await super().main_loop()
        announcing.cancel()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        logs.info("draining")
        service = self._service
        asyncio.get_running_loop().call_later(service.settings.drain_seconds, service.errands.close)
        draining = asyncio.to_thread(service.runner.drain)
        await asyncio.gather(super().shutdown(sockets), draining)

    def handle_exit(self, sig: int, frame: object) -> None:
        """Leave out uvicorn's raising of the signal again: a drained service has ended well."""
        if self.should_exit:
            self._service.runner.stopping.set()
            self.force_exit = True
        self.should_exit = True

    async def _announce(self) -> None:
        while True:
            try:
                await self._service.quickly("", self._service.check_ready)
            except Unavailable:
                await asyncio.sleep(0.05)
            else:
                logs.info("ready", docs=f"{self._url}/docs")
                return


def serve(settings: Settings) -> None:
    lobby = Lobby(most_connections(take_all_descriptors()), settings.max_silence_seconds)
    with _listener(settings) as listener, closing(Service(settings)) as service:
        config = uvicorn.Config(
            create_app(service, lobby.most),
            http=partial(Connection, lobby),  # type: ignore[arg-type]
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than clients keep an idle connection, so they close it
            timeout_graceful_shutdown=int(settings.drain_seconds) + 4,
        )
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        service.start(serves_requests=True)
        logs.info("listening", url=url, data_dir=str(settings.data_dir.resolve()))
        sys.setswitchinterval(0.001)  # a request waits this long, many times, beside a large body
        gc.freeze()  # keeps full collections, and so the slowest requests, short
        _Server(config, service, url).run([listener])


def _listener(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise CorefitError(f"cannot listen on {settings.host}:{settings.port}: {cause}") from error
