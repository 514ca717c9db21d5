"""All that an agent sandbox can reach: the tools, the model proxy and, for Qoder alone, a tunnel."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.agents import tool_server
from gateway.agents.connection import Connection, Request
from gateway.agents.reported import ReportedAnswer
from gateway.analysis.registry import CallTool, Tool

if TYPE_CHECKING:
    from gateway.providers.proxy import ModelProxy

CONNECT_S = 10

_NO_RUN = b'{"type": "error", "error": {"type": "invalid_request_error", "message": "No run is under way."}}'


@dataclass
class App:
    """One run's. Between runs, tools can be listed and nothing else."""

    tools: Sequence[Tool] = ()
    call_tool: CallTool | None = None
    model: "ModelProxy | ReportedAnswer | None" = None
    #: While an SDK warms up, its first model request gets the canned reply of this protocol, and its next a refusal.
    rehearsal: str | None = None

    async def answer(self, request: Request, connection: Connection, *, crowded: bool) -> None:
        if request.method != "POST":
            await connection.reply(405)
        elif request.target == "/mcp":
            status, body = await tool_server.answer(request.body, self.tools, self.call_tool)
            await connection.reply(status, body, last=crowded)
        elif self.rehearsal:
            canned, self.rehearsal = Path(__file__).with_name("rehearsal") / f"{self.rehearsal}.sse", None
            await connection.reply(200, canned.read_bytes(), content_type="text/event-stream")
        elif self.model is None:
            await connection.reply(400, _NO_RUN)
        elif isinstance(self.model, ReportedAnswer):
            await self.model.accept(request.target, request.body)
            await connection.reply(200, b"{}")
        else:
            reply = await self.model.handle(request.target, request.headers, request.body)
            try:
                await connection.stream(reply.status, reply.content_type, reply.body)
            finally:
                if isinstance(reply.body, AsyncGenerator):
                    await reply.body.aclose()

    async def tunnel(self, target: str, connection: Connection) -> None:
        address = await self.model.permit(target) if isinstance(self.model, ReportedAnswer) else None
        if address is None:
            return await connection.reply(403, last=True)
        try:
            reader, writer = await asyncio.wait_for(asyncio.open_connection(*address), CONNECT_S)
        except OSError:
            return await connection.reply(502, last=True)
        with closing(writer):
            await connection.splice(reader, writer)
