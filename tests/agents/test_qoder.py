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
from tests.harness import running
from tests.tenants.teams import archive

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
        return Fate(await self.process.wait(), False, (await self.process.stderr.read()).decode())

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
    assert answer.partial == "turn_budget"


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
    assert "error_during_execution" in agent.stderr and "****" in agent.stderr and TOKEN not in agent.stderr


async def test_an_overlong_answer_is_refused(agent, cloud):
    cloud.script = [{"say": "x" * 200_001}]
    with pytest.raises(GatewayError, match="too long"):
        await ask(agent, cloud.address, [cloud.address])


ENV = {"SMARTPERFETTO_AGENT_RUNTIME": "qoder-agent-sdk", "QODER_PERSONAL_ACCESS_TOKEN": TOKEN}


def refusal(gateway, **settings):
    with pytest.raises(GatewayError) as raised:
        gateway.client.result(gateway.client.analyze(gateway.upload(), "Why?", **settings))
    return raised.value


def test_it_is_denied_unless_the_policy_allows_it(tmp_path):
    with running(tmp_path, ENV) as gateway:
        assert refusal(gateway).code == "RUNTIME_NOT_ALLOWED"


async def test_through_the_gateway(tmp_path, cloud, monkeypatch):
    policy = f'[agent]\nruntimes = ["qoder-agent-sdk"]\ntunnel_hosts = ["{cloud.address}"]'
    call = {"call": "mcp__smartperfetto__execute_sql", "args": {"sql": "SELECT name FROM slice"}}
    cloud.script, started = [call, {"say": "It took 99 ms."}, {"say": "Again."}], []

    def use():
        with running(tmp_path, ENV, policy) as gateway:
            client, backend = gateway.client, gateway.service.backend
            start = backend.start

            async def start_double(kind):
                if kind == "engine":
                    return await start(kind)
                started.append(await Process().start(kind))
                return started[-1]

            monkeypatch.setattr(backend, "start", start_double)
            run = client.analyze(gateway.upload(), f"Ask {cloud.address} why.", mode="fast")
            result = client.result(run)
            assert result["answer"] == "It took 99 ms." and result["claimVerificationResult"]["status"] == "failed"
            assert "work" in cloud.requests[1]["content"][0]["text"]
            assert started[0].process.returncode == 0, "the token's sandbox must end with its run"
            assert TOKEN not in repr(gateway.log(run.session_id)) + client.report(run)
            assert client.result(client.follow_up(run.session_id, "And?", mode="fast"))["answer"] == "Again."

            upload = {"files": {"file": ("app.zip", archive())}}
            source = client.request("POST", "/api/sources/upload", **upload)["source"]["id"]
            assert refusal(gateway, options={"codebaseIds": [source]}).code == "PRIVATE_RUN_REFUSED"
            assert len(cloud.requests) == 3

    await asyncio.to_thread(use)
