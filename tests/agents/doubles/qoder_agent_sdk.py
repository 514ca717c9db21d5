"""A double of the part of the Qoder Agent SDK's published interface that the adapter uses.

Its "cloud" is the address in the prompt, which it reaches through the proxy that it is given.
"""

import asyncio
import json
import os
import re
from dataclasses import dataclass, field
from http.client import HTTPConnection

print("An SDK may print what it likes.", flush=True)


@dataclass
class QoderAgentOptions:
    auth: dict | None = None
    model: str | None = None
    system_prompt: str | None = None
    max_turns: int | None = None
    resume: str | None = None
    tools: list | None = None
    allowed_tools: list = field(default_factory=list)
    permission_mode: str | None = None
    setting_sources: list | None = None
    skills: list | None = None
    strict_mcp_config: bool = False
    mcp_servers: dict = field(default_factory=dict)
    proxy: str | None = None
    env: dict = field(default_factory=dict)


@dataclass
class ResultMessage:
    subtype: str
    duration_ms: int
    num_turns: int
    session_id: str
    result: str | None = None


@dataclass
class SdkMcpTool:
    name: str
    description: str
    input_schema: dict
    handler: object


def access_token(token):
    return {"token": token}


def tool(name, description, input_schema):
    return lambda handler: SdkMcpTool(name, description, input_schema, handler)


def create_sdk_mcp_server(name, version="1.0.0", tools=None):
    return {"type": "sdk", "name": name, "instance": tools}


class QoderSDKClient:
    def __init__(self, options):
        self.options = options

    async def connect(self, prompt):
        self.cloud = re.search(r"127\.0\.0\.1:\d+", prompt)[0]

    async def disconnect(self):
        pass

    async def receive_response(self):
        os.write(1, f"So may its CLI: {self.options.auth}\n".encode())
        tools = {f"mcp__{name}__{t.name}": t for name, s in self.options.mcp_servers.items() for t in s["instance"]}
        report = vars(self.options) | {"mcp_servers": {name: t.input_schema for name, t in tools.items()}}
        try:
            step = await asyncio.to_thread(self.ask, report)
        except OSError as error:
            step = {"say": str(error)}
        while "call" in step:
            step = await asyncio.to_thread(self.ask, await tools[step["call"]].handler(step["args"]))
        yield ResultMessage(step.get("subtype", "success"), 1, 2, "session-1", step.get("say"))

    def ask(self, body):
        connection = HTTPConnection(self.options.proxy.removeprefix("http://"))
        connection.set_tunnel(self.cloud)
        connection.request("POST", "/", json.dumps(body))
        return json.load(connection.getresponse())
