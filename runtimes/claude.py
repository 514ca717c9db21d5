"""The Claude Agent SDK, with its CLI kept running between jobs."""

import asyncio
import os
import sys
import uuid
from pathlib import Path
from types import ModuleType
from typing import Any

from runtimes.job import KEY, MODEL, SERVER, SYSTEM, Job


class _Unused:
    def __init_subclass__(cls, **options: object) -> None:
        pass


class _UnusedModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return sys.modules.get(f"{self.__name__}.{name}", _Unused)


# Nine tenths of the SDK's import time goes on these, for in-process tool servers. Ours is reached over HTTP.
for _name in ("jsonschema", "mcp", "mcp.types", "mcp.server", "mcp.shared", "mcp.shared.memory", "mcp.shared.message"):
    sys.modules[_name] = _UnusedModule(_name)

import claude_agent_sdk as sdk  # noqa: E402

#: The gateway's proxy knows a sub-agent's requests by this system prompt.
SUBAGENT_MARK = "SMARTPERFETTO_SUBAGENT"

FOR_EVER_MS = str(2**31 - 1)
ENVIRONMENT = {
    "ANTHROPIC_API_KEY": KEY,
    "CLAUDE_AGENT_SDK_DISABLE_BUILTIN_AGENTS": "1",
    "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_TERMINAL_TITLE": "1",
    "CLAUDE_CODE_EAGER_FLUSH": "1",  # The transcript is whole by the time the result arrives.
    "CLAUDE_CODE_FORK_SUBAGENT": "0",  # A fork would pass for the main agent.
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
    "ENABLE_TOOL_SEARCH": "false",
    # Retries, deadlines and the sizes of results and of the context are the gateway's.
    "API_TIMEOUT_MS": FOR_EVER_MS,
    "CLAUDE_ENABLE_STREAM_WATCHDOG": "0",
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS": FOR_EVER_MS,
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_MAX_CONTEXT_TOKENS": "100000000",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "DISABLE_COMPACT": "1",
    "MAX_MCP_OUTPUT_TOKENS": "1000000",
    "MCP_TOOL_TIMEOUT": FOR_EVER_MS,
}


class Adapter:
    def __init__(self, port: int) -> None:
        self.port = port
        self.session = str(uuid.uuid4())
        self.client: Any = None
        self.subagents = False
        self.tools: list[str] = []
        os.environ["CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK"] = "1"

    @property
    def transcript(self) -> Path:
        return Path.home() / ".claude" / "projects" / str(Path.cwd()).replace("/", "-") / f"{self.session}.jsonl"

    async def warm(self, job: Job) -> None:
        await self.launch(job)

    async def run(self, job: Job) -> None:
        if job.state:
            session, _, transcript = job.state.partition(b"\n")
            self.session = str(uuid.UUID(session.decode()))
            self.transcript.parent.mkdir(parents=True, exist_ok=True)
            self.transcript.write_bytes(transcript)
        # Resuming and sub-agents are launch options, and a CLI goes on offering any tool that it has offered once.
        withdrawn = self.transcript.exists() and not set(self.tools) <= set(job.tools)
        if job.state or withdrawn or job.subagents != self.subagents:
            await self.client.disconnect()
            await self.launch(job)
        elif job.tools != self.tools:
            self.tools = job.tools
            await self.client.reconnect_mcp_server(SERVER)
        await self.client.query(job.prompt)
        result = [message async for message in self.client.receive_response()][-1]
        if not isinstance(result, sdk.ResultMessage) or result.is_error:
            raise RuntimeError(f"The CLI ended with {result}")

    async def state(self) -> bytes:
        return self.session.encode() + b"\n" + self.transcript.read_bytes()

    async def launch(self, job: Job) -> None:
        self.subagents, self.tools = job.subagents, job.tools
        url = f"http://127.0.0.1:{self.port}"
        analyst = sdk.AgentDefinition("Investigates one question.", SUBAGENT_MARK, disallowedTools=["Agent"])
        options = sdk.ClaudeAgentOptions(
            tools=["Agent"] if self.subagents else [],
            agents={"analyst": analyst} if self.subagents else None,
            allowed_tools=[f"mcp__{SERVER}", "Agent"],
            permission_mode="dontAsk",
            setting_sources=[],
            strict_mcp_config=True,
            skills=[],
            verbatim_prompts=True,  # Otherwise "@/some/file" in a question sends that file to the model.
            extra_args={} if self.subagents else {"bare": None},  # A bare CLI has no Agent tool.
            system_prompt=SYSTEM,
            model=MODEL,
            mcp_servers={SERVER: {"type": "http", "url": f"{url}/mcp"}},
            max_buffer_size=64 * 1024 * 1024,
            env=ENVIRONMENT | {"ANTHROPIC_BASE_URL": url},
            **{"resume" if self.transcript.exists() else "session_id": self.session},
        )
        self.client = sdk.ClaudeSDKClient(options)
        await self.client.connect()
        while (status := (await self.client.get_mcp_status())["mcpServers"][0]["status"]) == "pending":  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        if status != "connected":
            raise RuntimeError(f"The tool server is {status}")
