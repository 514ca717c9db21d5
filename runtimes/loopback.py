"""JSON over HTTP to a loopback port: the relay's, or OpenCode's."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from typing import Any

#: The default pool is sized by cores, which would make parallel tool calls take turns.
_threads = ThreadPoolExecutor(16)


async def ask(port: int, path: str, body: object = None) -> Any:
    """POST `body`, or GET if there is none."""

    def exchange() -> Any:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            data = None if body is None else json.dumps(body).encode()
            connection.request("POST" if data else "GET", path, data, {"content-type": "application/json"})
            response = connection.getresponse()
            reply = response.read()
        if response.status >= 300:
            raise RuntimeError(f"{path} answered {response.status}: {reply[:500]!r}")
        return json.loads(reply or "null")

    return await asyncio.get_running_loop().run_in_executor(_threads, exchange)


async def mcp(port: int, method: str, **params: object) -> Any:
    return (await ask(port, "/mcp", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))["result"]
