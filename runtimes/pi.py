"""Pi Agent Core, through pi_driver.mjs. The core has no tools, extensions or discovery to switch off."""

import asyncio
import json
from pathlib import Path
from subprocess import PIPE
from typing import Any

from runtimes.job import KEY, MODEL, PREFIX, SYSTEM, Job
from runtimes.loopback import ask

APIS = {"messages": "anthropic-messages", "responses": "openai-responses", "chat_completions": "openai-completions"}
FAKE_ANSWER = "Capability-limited: this is Pi's fake stream, a smoke test. No model was asked."


class Adapter:
    def __init__(self, port: int) -> None:
        self.port = port
        self.history: list[Any] = []

    async def warm(self, job: Job) -> None:
        driver = Path(__file__).with_name("pi_driver.mjs")
        self.node = await asyncio.create_subprocess_exec("node", driver, stdin=PIPE, stdout=PIPE, limit=2**27)
        await self.drive(job)

    async def run(self, job: Job) -> None:
        if job.state:
            self.history = json.loads(job.state)
        outcome = await self.drive(job)
        if error := outcome.get("error"):
            raise RuntimeError(error)
        # Pi keeps the tools in its system messages, and the next job may have others.
        self.history = [message for message in outcome["messages"] if message["role"] != "system"]
        if job.fake_stream:
            await ask(self.port, "/answer", {"text": self.history[-1]["content"][0]["text"]})

    async def state(self) -> bytes:
        return json.dumps(self.history).encode()

    async def drive(self, job: Job) -> Any:
        url = f"http://127.0.0.1:{self.port}"
        model = {
            "id": MODEL,
            "name": MODEL,
            "provider": MODEL,
            "api": APIS.get(job.protocol),
            "baseUrl": url if job.protocol == "messages" else f"{url}/v1",
            "reasoning": True,
            "input": ["text"],
            "cost": dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0),
            "contextWindow": 100_000_000,
            "maxTokens": 32_000,
        }
        order = {
            "prompt": job.prompt,
            "messages": self.history,
            "system": SYSTEM,
            "model": model,
            "key": KEY,
            "options": {"maxRetries": 0, "timeoutMs": 2**31 - 1},
            "tools": job.tools,
            "prefix": PREFIX,
            "toolsUrl": f"{url}/mcp",
            "fakeAnswer": FAKE_ANSWER if job.fake_stream else None,
        }
        assert self.node.stdin and self.node.stdout
        self.node.stdin.write(json.dumps(order).encode() + b"\n")
        if not (line := await self.node.stdout.readline()):
            raise RuntimeError(f"Node ended with exit code {await self.node.wait()}")
        return json.loads(line)
