"""Qoder's adapter and tunnel. Installing its SDK accepts its terms, so the real relay runs here over a double."""

import asyncio
import json
import re
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

from gateway import BUNDLED
from gateway.agents.agent import Agent
from gateway.agents.job import Job, Qoder
from gateway.agents.reported import ReportedAnswer
from gateway.analysis.registry import Tool, ToolReply
from gateway.errors import GatewayError
from gateway.model import Model
from gateway.sandbox.base import Fate

pytestmark = pytest.mark.anyio

TOKEN = "qoder-token-5d1e"


class Query(Model):
    sql: str


async def execute_sql(context, args: Query):
    """Run SQL."""


async def call_tool(name, args):
    return ToolReply(f"{name} ran {args['sql']}")


class Process:
    """The relay as a plain process, and its backend."""

    async def start(self, kind):
        environment = {"PYTHONPATH": f"{BUNDLED}:{Path(__file__).with_name('doubles')}"}
        self.process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "runtimes.relay", kind, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment
        )
        self.reader = self.process.stdout
        return self

    async def send(self, data):
        self.process.stdin.write(data)
        await self.process.stdin.drain()

    async def fate(self):
        return Fate(await self.process.wait(), False, "")

    async def close(self):
        """Returns only because the relay exits when its pipe closes."""
        self.process.stdin.close()
        await self.process.communicate()


class Log(list):
    async def record(self, type, data):
        self.note(type, data)

    def note(self, type, data):
        self.append((type, data))


class Cloud:
    def __init__(self):
        self.script, self.requests = [], []

    async def serve(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        self.requests.append(json.loads(await reader.readexactly(int(re.search(rb"Length: (\d+)", head)[1]))))
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(self.script.pop(0)).encode())
        writer.close()


@pytest.fixture
async def cloud():
    cloud = Cloud()
    async with await asyncio.start_server(cloud.serve, "127.0.0.1", 0) as server:
        cloud.port = server.sockets[0].getsockname()[1]
        cloud.address = f"127.0.0.1:{cloud.port}"
        yield cloud


@pytest.fixture
async def agent():
    agent = await Agent.start(Process(), "qoder-agent-sdk")
    yield agent
    await agent.close()


async def ask(agent, address, hosts):
    log = Log()
    answer = ReportedAnswer(log, "performance")
    job = Job(address, "Be brief.", "", [Tool(execute_sql)], qoder=Qoder(TOKEN, "performance", hosts, 8))
    assert await agent.run(job, answer, call_tool) is None
    assert TOKEN not in repr(log) + repr(job)
    return answer, log


async def test_a_tool_round_trip_through_the_tunnel(agent, cloud):
    name, sql = "mcp__smartperfetto__execute_sql", "SELECT 1" + " " * 600_000
    cloud.script = [{"call": name, "args": {"sql": sql}}, {"say": "One."}, {"subtype": "error_max_turns"}]
    answer, log = await ask(agent, cloud.address, [cloud.address])

    options, result = cloud.requests
    assert options["auth"] == {"token": TOKEN} and options["system_prompt"] == "Be brief."
    assert options["tools"] == options["setting_sources"] == options["skills"] == []
    assert options["permission_mode"] == "dontAsk" and options["allowed_tools"] == [name]
    assert options["mcp_servers"] == {name: Tool(execute_sql).schema}
    assert result == {"content": [{"type": "text", "text": f"{name} ran {sql}"}], "is_error": False}
    assert (answer.conclusion, answer.turns, answer.partial) == ("One.", 2, None)
    assert [type for type, _ in log] == ["model_request", "permission", "permission", "answer_token", "model_response"]

    answer, _ = await ask(agent, cloud.address, [cloud.address])
    assert cloud.requests[-1]["resume"] == "session-1"
    assert answer.partial == "max_turns"


@pytest.mark.parametrize("hosts", [[], ["127.0.0.1"], ["*"], ["localhost:{port}"], ["127.0.0.1:{port}0"]])
async def test_the_tunnel_goes_only_where_the_policy_names(agent, cloud, hosts):
    answer, log = await ask(agent, cloud.address, [host.format(port=cloud.port) for host in hosts])
    assert "403" in answer.conclusion and not cloud.requests
    assert [data["decision"] for type, data in log if type == "permission"] == ["deny"]


async def test_a_bare_host_means_port_443():
    answer = ReportedAnswer(Log(), "")
    await answer.begin(Job("", "", "", [], qoder=Qoder(TOKEN, None, ["API.example.invalid"], 8)))
    assert await answer.permit("api.example.invalid:443") == ("api.example.invalid", 443)
    for target in ("api.example.invalid", "api.example.invalid:80", "x.api.example.invalid:443", ":443"):
        assert await answer.permit(target) is None


async def test_a_failure_in_the_cloud_is_an_error(agent, cloud):
    cloud.script = [{"subtype": "error_during_execution"}]
    with pytest.raises(GatewayError, match="exit code 1"):
        await ask(agent, cloud.address, [cloud.address])


async def test_an_overlong_answer_is_refused(agent, cloud):
    cloud.script = [{"say": "x" * 200_001}]
    with pytest.raises(GatewayError, match="too long"):
        await ask(agent, cloud.address, [cloud.address])
