"""OpenCode's server, with everything but its agent loop switched off."""

import asyncio
import json
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from subprocess import PIPE
from typing import Any

from runtimes.job import KEY, MODEL, PREFIX, SYSTEM, Job
from runtimes.loopback import ask

PACKAGES = {
    "messages": "@ai-sdk/anthropic",
    "responses": "@ai-sdk/openai",
    "chat_completions": "@ai-sdk/openai-compatible",
}
DISABLED = (
    "AUTOUPDATE AUTOCOMPACT PRUNE MODELS_FETCH DEFAULT_PLUGINS LSP_DOWNLOAD PROJECT_CONFIG "
    "CLAUDE_CODE EXTERNAL_SKILLS EMBEDDED_WEB_UI FFF"
)
#: OpenCode names a tool `<server>_<tool>`.
SERVER = PREFIX.removesuffix("_")
#: A conversation's rows, and the column that holds its id.
TABLES = {"session": "id", "message": "session_id", "part": "session_id"}


class Adapter:
    def __init__(self, port: int) -> None:
        self.relay = port
        self.port = 0
        self.session = ""
        self.tools: list[str] = []
        self.database = Path.home() / ".local/share/opencode/opencode.db"

    async def warm(self, job: Job) -> None:
        # It installs its plugin package into this folder, unless it cannot write there.
        folder = Path.home() / ".config/opencode"
        folder.mkdir(parents=True)
        (folder / ".gitignore").touch()
        folder.chmod(0o555)
        environment = {f"OPENCODE_DISABLE_{name}": "1" for name in DISABLED.split()} | {
            "OPENCODE_PURE": "1",
            "OPENCODE_EXPERIMENTAL_DISABLE_FILEWATCHER": "1",
            "OPENCODE_CONFIG_CONTENT": json.dumps(self.config()),
        }
        self.server = await asyncio.create_subprocess_exec(
            "opencode", "serve", "--hostname", "127.0.0.1", "--port", "0", stdout=PIPE, env=os.environ | environment
        )
        assert self.server.stdout
        async for line in self.server.stdout:
            if listening := re.search(rb"listening on http://127\.0\.0\.1:(\d+)", line):
                self.port = int(listening[1])
                break
        else:
            raise RuntimeError(f"OpenCode ended with exit code {await self.server.wait()}")
        await self.prompt(await self.new_session(), job.prompt, job.protocol)
        self.tools = job.tools
        self.session = await self.new_session()

    async def run(self, job: Job) -> None:
        if job.state:
            self.restore(json.loads(job.state))
        if job.tools != self.tools:
            self.tools = job.tools
            await ask(self.port, "/mcp", {"name": SERVER, "config": self.config()["mcp"][SERVER]})
        if error := (await self.prompt(self.session, job.prompt, job.protocol))["info"].get("error"):
            raise RuntimeError(error)

    async def state(self) -> bytes:
        """The conversation's rows alone, so that a warm server can take them in with no restart."""
        with closing(sqlite3.connect(self.database)) as database:
            rows = {
                table: database.execute(f"SELECT * FROM {table} WHERE {key} = ?", [self.session]).fetchall()
                for table, key in TABLES.items()
            }
        return json.dumps({"id": self.session, "rows": rows}).encode()

    def restore(self, state: Any) -> None:
        self.session = state["id"]
        with closing(sqlite3.connect(self.database)) as database, database:
            for table in TABLES:
                for row in state["rows"][table]:
                    database.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)

    async def new_session(self) -> str:
        return str((await ask(self.port, "/session", {"title": MODEL}))["id"])

    async def prompt(self, session: str, text: str, protocol: str) -> Any:
        message = {"model": {"providerID": protocol, "modelID": MODEL}, "parts": [{"type": "text", "text": text}]}
        return await ask(self.port, f"/session/{session}/message", message)

    def config(self) -> dict[str, Any]:
        url = f"http://127.0.0.1:{self.relay}"
        model = {"tool_call": True, "limit": {"context": 100_000_000, "output": 32_000}}
        options = {"baseURL": f"{url}/v1", "apiKey": KEY, "timeout": False}
        return {
            "autoupdate": False,
            "share": "disabled",
            "snapshot": False,
            "lsp": False,
            "formatter": False,
            "plugin": [],
            "instructions": [],
            "enabled_providers": list(PACKAGES),
            "provider": {
                protocol: {"npm": package, "options": options, "models": {MODEL: model}}
                for protocol, package in PACKAGES.items()
            },
            "mcp": {SERVER: {"type": "remote", "url": f"{url}/mcp", "oauth": False, "timeout": 2**31 - 1}},
            "permission": {"*": "deny", f"{PREFIX}*": "allow", "doom_loop": "allow"},
            "default_agent": MODEL,
            "agent": {
                MODEL: {"mode": "primary", "prompt": SYSTEM},
                "title": {"disable": True},
                "summary": {"disable": True},
            },
            "tool_output": {"max_bytes": 2**24, "max_lines": 2**24},
        }
