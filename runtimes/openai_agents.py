"""The OpenAI Agents SDK, over Responses or Chat Completions."""

import json
from contextlib import suppress
from typing import Any

import agents
from openai import AsyncOpenAI, BadRequestError

from runtimes.job import KEY, MODEL, PREFIX, SYSTEM, Job
from runtimes.loopback import mcp


class Adapter:
    def __init__(self, port: int) -> None:
        # Otherwise it uploads each run to OpenAI, whatever the client's base URL.
        agents.set_tracing_disabled(True)
        client = AsyncOpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=KEY, max_retries=0, timeout=None)
        self.port = port
        self.history: list[Any] = []
        self.models = {
            "responses": agents.OpenAIResponsesModel(MODEL, client),
            # By default only a model named like DeepSeek gets its reasoning back. The proxy knows the real one.
            "chat_completions": agents.OpenAIChatCompletionsModel(
                MODEL, client, should_replay_reasoning_content=lambda context: True
            ),
        }

    async def warm(self, job: Job) -> None:
        # The SDK builds its parsers when it first meets each kind of event.
        with suppress(BadRequestError):
            await self.run(job)

    async def run(self, job: Job) -> None:
        if job.state:
            self.history = json.loads(job.state)
        tools = [self.tool(name) for name in job.tools]
        result = agents.Runner.run_streamed(
            agents.Agent(name=MODEL, instructions=SYSTEM, model=self.models[job.protocol], tools=tools),
            [*self.history, {"role": "user", "content": job.prompt}],
            max_turns=None,
            run_config=agents.RunConfig(tool_not_found_behavior="return_error_to_model"),
        )
        async for _ in result.stream_events():
            pass
        self.history = result.to_input_list()

    async def state(self) -> bytes:
        return json.dumps(self.history).encode()

    def tool(self, name: str) -> Any:
        async def call(context: object, arguments: str) -> str:
            try:
                result = await mcp(self.port, "tools/call", name=name, arguments=json.loads(arguments or "{}"))
            except (ValueError, KeyError, RuntimeError):
                return "The arguments must be a JSON object of at most 1 MiB."
            return str(result["content"][0]["text"])

        # The proxy sets the description and schema, and the gateway checks the arguments.
        return agents.FunctionTool(PREFIX + name, name, {"type": "object"}, call, strict_json_schema=False)
