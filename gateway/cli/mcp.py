"""`smp mcp`: the gateway's MCP tools on stdio, and one more that opens a file on this machine."""

import os
from typing import TYPE_CHECKING, Any

import typer

from gateway.cli.terminal import connect
from gateway.errors import BadInput, GatewayError

if TYPE_CHECKING:
    from gateway.client import Client

OPEN_TRACE = {
    "name": "open_trace",
    "description": "Load a trace file from this machine, and get its id for the other tools.",
    "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}

app = typer.Typer()


@app.command()
def mcp() -> None:
    """Offer the trace tools to an editor's assistant, over MCP on stdio."""
    import anyio

    with connect("engine") as client:
        anyio.run(_serve, client)


async def _serve(client: "Client") -> None:
    from anyio import to_thread
    from mcp.server.stdio import stdio_server

    from gateway.mcp_server import tool_server

    async def listing() -> list[dict[str, Any]]:
        return [OPEN_TRACE, *(await to_thread.run_sync(_forward, client, "tools/list", {}))["tools"]]

    async def call(name: str, args: dict[str, Any]) -> tuple[str, bool]:
        try:
            return await to_thread.run_sync(_call, client, name, args, abandon_on_cancel=True)
        except GatewayError as error:
            return error.for_agent, True

    await listing()  # a wrong URL or key should stop the start, where the editor shows it
    server = tool_server(listing, call)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _call(client: "Client", name: str, args: dict[str, Any]) -> tuple[str, bool]:
    if name != OPEN_TRACE["name"]:
        result = _forward(client, "tools/call", {"name": name, "arguments": args})
        return result["content"][0]["text"], result["isError"]
    path = os.path.expanduser(str(args.get("path")))  # noqa: PTH111 - pathlib raises on odd names
    if not os.path.isfile(path):  # noqa: PTH113
        raise BadInput("FILE_UNREADABLE", f"{path} is not a file.", "Give the trace's absolute path.")
    return f"traceId: {client.upload(path)}", False


def _forward(client: "Client", method: str, params: dict[str, Any]) -> dict[str, Any]:
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    reply = client.request("POST", "/mcp", json=message, headers={"Accept": "application/json, text/event-stream"})
    if "error" in reply:
        raise BadInput("INVALID_REQUEST", reply["error"]["message"])
    return dict(reply["result"])
