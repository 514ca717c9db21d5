"""Serves the application on a socket."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn

from gateway.api.app import create_app
from gateway.service import Service

#: How long replies under way may take once the gateway stops.
GRACE_S = 0.5


@asynccontextmanager
async def serving(service: Service, listener: socket.socket, analysis_only: bool) -> AsyncIterator[None]:
    # uvicorn's own log would hold URLs and the text of exceptions.
    config = uvicorn.Config(
        create_app(service, analysis_only),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="critical",
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    await server.startup([listener])
    try:
        yield
    finally:
        await service.runner.drain(0)  # first, so that each stream carries its terminal event
        for each in server.servers:
            each.close()
        requests = server.server_state.tasks
        if requests:
            await asyncio.wait(requests, timeout=GRACE_S)
        for request in requests:
            request.cancel()
        await asyncio.gather(*requests, return_exceptions=True)
        for connection in list(server.server_state.connections):
            connection.transport.close()
        await asyncio.sleep(0)
