"""The tools, as the agent sandbox sees them: MCP's streamable HTTP, stateless, with plain JSON replies.

Four methods are written out here because importing the `mcp` package costs more than a whole analysis.
"""

import json
from collections.abc import Sequence
from typing import Literal

from pydantic import Field, ValidationError

from gateway import __version__
from gateway.analysis.registry import PREFIX, CallTool, Tool
from gateway.model import Json, Model

MAX_CALL_BYTES = 1024 * 1024

#: Claude's CLI swaps a result of over 50,000 characters for a file, which the model cannot read.
_WHOLE_RESULTS = {"anthropic/maxResultSizeChars": 500_000}


class _Params(Model):
    name: str = Field("", max_length=200)
    arguments: Json | None = None


class _Message(Model):
    jsonrpc: Literal["2.0"]
    id: int | str | None = None
    method: str
    params: _Params = Field(default_factory=_Params)


async def answer(body: bytes, tools: Sequence[Tool], call_tool: CallTool | None) -> tuple[int, bytes]:
    """The status and body that answer one message. `call_tool` is None between runs."""
    if len(body) > MAX_CALL_BYTES:
        return 413, _reply(None, error={"code": -32600, "message": "A tool call may be at most 1 MiB."})
    try:
        message = _Message.model_validate_json(body)
    except ValidationError:
        return 400, _reply(None, error={"code": -32600, "message": "That is not a valid JSON-RPC request."})
    if message.id is None:
        return 202, b""
    result: Json
    match message.method:
        case "initialize":
            server = {"name": "smartperfetto", "version": __version__}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}
        case "ping":
            result = {}
        case "tools/list":
            result = {"tools": [_listing(tool) for tool in tools]}
        case "tools/call" if call_tool:
            reply = await call_tool(PREFIX + message.params.name, message.params.arguments or {})
            result = {"content": [{"type": "text", "text": reply.text}], "isError": reply.is_error}
        case _:
            return 200, _reply(message.id, error={"code": -32601, "message": "Method not found"})
    return 200, _reply(message.id, result=result)


def _listing(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "inputSchema": tool.schema, "_meta": _WHOLE_RESULTS}


def _reply(id: int | str | None, **outcome: Json) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": id, **outcome}).encode()
