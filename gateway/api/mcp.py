"""MCP over streamable HTTP. It is stateless, so any replica can answer, and each request is authenticated anew."""

import asyncio
from importlib import import_module

from fastapi import APIRouter, Request, Response
from starlette.types import Message

from gateway import logs
from gateway.api.access import Analyst, Gateway
from gateway.api.bodies import while_connected
from gateway.errors import internal
from gateway.model import Json
from gateway.sessions.visitor import Visitor

router = APIRouter()


@router.post("/mcp", include_in_schema=False)
async def mcp(request: Request, service: Gateway, caller: Analyst) -> Response:
    await asyncio.to_thread(import_module, "gateway.mcp_server")
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from gateway.mcp_server import tool_server

    visitor = Visitor(service.sessions.equipment, caller)
    body, response = asyncio.Queue[Message](), Response()
    body.put_nowait({"type": "http.request", "body": await request.body()})

    async def listing() -> list[Json]:
        return visitor.listing()

    async def call(name: str, args: Json) -> tuple[str, bool]:
        request.state.audited = name
        try:
            reply = await visitor.call(name, args)
        except Exception as error:  # the library would log the exception's text
            logs.fault(error, request=request.state.request_id)
            return internal().message, True
        return reply.text, reply.is_error

    async def collect(message: Message) -> None:
        """The reply is held back, since the audit entry must be written before it begins."""
        if message["type"] == "http.response.start":
            response.status_code, response.raw_headers = message["status"], list(message["headers"])
        else:
            response.body = bytes(response.body) + message.get("body", b"")

    async def serve() -> None:
        transport = StreamableHTTPSessionManager(tool_server(listing, call), stateless=True, json_response=True)
        async with transport.run():
            await transport.handle_request(request.scope, body.get, collect)

    await while_connected(request, serve())
    return response
