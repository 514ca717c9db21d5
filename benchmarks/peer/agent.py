"""The peer's whole program. It prints when it asked and when it had its answer."""

import asyncio
import json
import os
import sys
import time

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient

# perfetto-mcp would download its engine. It gets the one that the gateway uses.
SERVER = """
import os, runpy
from perfetto.trace_processor.platform import PlatformDelegate
PlatformDelegate.get_shell_path = lambda *_, **__: os.environ["ENGINE"]
runpy.run_module("perfetto_mcp", run_name="__main__")
"""


async def main(url, model, question, again=None):
    options = ClaudeAgentOptions(
        tools=[],
        allowed_tools=["mcp__perfetto"],
        permission_mode="dontAsk",
        setting_sources=[],
        model=model,
        include_partial_messages=True,
        mcp_servers={"perfetto": {"command": sys.executable, "args": ["-S", "-c", SERVER], "env": dict(os.environ)}},
        env={
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "ENABLE_TOOL_SEARCH": "false",
        },
    )
    marks = {"asked": [], "answered": []}
    async with ClaudeSDKClient(options) as client:
        while (await client.get_mcp_status())["mcpServers"][0]["status"] == "pending":  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        for _ in range(2 if again else 1):
            marks["asked"].append(time.perf_counter())
            await client.query(question)
            async for _ in client.receive_response():
                pass
            marks["answered"].append(time.perf_counter())
    print(json.dumps(marks))


asyncio.run(main(*sys.argv[1:]))
