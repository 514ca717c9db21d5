"""The Qoder Agent SDK. Written from its published reference, and never run against Qoder.

Its CLI talks to Qoder's cloud, through the gateway's tunnel, so the answer is handed back from here.
"""

from typing import Any

import qoder_agent_sdk as sdk

from runtimes.job import PREFIX, SERVER, Job
from runtimes.loopback import ask, mcp


class Adapter:
    def __init__(self, port: int) -> None:
        self.port = port
        self.session: str | None = None

    async def warm(self, job: Job) -> None:
        """The CLI cannot start without a token."""

    async def run(self, job: Job) -> None:
        assert job.qoder
        tools = [self.tool(listing) for listing in (await mcp(self.port, "tools/list"))["tools"]]
        tunnel = f"http://127.0.0.1:{self.port}"
        options = sdk.QoderAgentOptions(
            auth=sdk.access_token(job.qoder["token"]),
            model=job.qoder["model"],
            system_prompt=job.qoder["system"],
            max_turns=job.qoder["max_turns"],
            resume=self.session,
            tools=[],
            allowed_tools=[PREFIX + name for name in job.tools],
            permission_mode="dontAsk",
            setting_sources=[],
            skills=[],
            strict_mcp_config=True,
            mcp_servers={SERVER: sdk.create_sdk_mcp_server(SERVER, tools=tools)},
            proxy=tunnel,
            env={"HTTPS_PROXY": tunnel},
        )
        client = sdk.QoderSDKClient(options=options)
        await client.connect(job.prompt)
        result = [message async for message in client.receive_response()][-1]
        await client.disconnect()
        if result.subtype not in ("success", "error_max_turns"):
            raise RuntimeError(f"The CLI ended with {result.subtype}")
        self.session = result.session_id
        answer = {"text": result.result or "", "turns": result.num_turns, "outOfTurns": result.subtype != "success"}
        await ask(self.port, "/answer", answer)

    async def state(self) -> bytes:
        """Nothing: its files may hold the token."""
        return b""

    def tool(self, listing: dict[str, Any]) -> Any:
        async def call(arguments: dict[str, Any]) -> dict[str, Any]:
            result = await mcp(self.port, "tools/call", name=listing["name"], arguments=arguments)
            return {"content": result["content"], "is_error": result["isError"]}

        return sdk.tool(listing["name"], listing["description"], listing["inputSchema"])(call)
