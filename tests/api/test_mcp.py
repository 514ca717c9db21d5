"""The official client, on both transports."""

import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from gateway.knowledge.archive import pack
from gateway.store.log import AUDIT
from gateway.tenants import keys
from tests.harness import ENDLESS, KEY, SMP, environment

pytestmark = pytest.mark.anyio

TOOLS = {
    "list_traces",
    "get_findings",
    "execute_sql",
    "lookup_sql_schema",
    "list_skills",
    "invoke_skill",
    "fetch_artifact",
}
REAL = "api32_startup_warm.perfetto-trace"
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


@pytest.fixture(scope="module")
def gateway(start_gateway):
    return start_gateway(policy="[deadlines]\nquery_s = 2")


@asynccontextmanager
async def connected(gateway, key=KEY, **options):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=120, trust_env=False) as http,
        Client(streamable_http_client(f"{gateway.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


async def call(client, name, fails=False, **args):
    result = await client.call_tool(name, args)
    assert result.is_error == fails, result.content[0].text
    return result.content[0].text


def new_key(gateway, tenant, role="analyst", wishes="{}"):
    gateway.service.store.create_tenant(tenant, wishes)
    return keys.create(gateway.service.tenants.caller(tenant), role, role)[1]


async def test_http_on_a_real_trace(gateway, real_trace):
    id = gateway.upload(real_trace(REAL), "warm start")
    gateway.client.request("POST", "/api/sources/upload", files={"file": pack([("A.kt", "private")])})
    slices = gateway.client.request("POST", f"/api/traces/{id}/query", json={"sql": "SELECT count(*) FROM slice"})
    async with connected(gateway) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == TOOLS
        assert f"{id} warm start" in await call(client, "list_traces")
        assert "warm" in await call(client, "get_findings", traceId=id, question="Why is the startup slow?")
        assert "overview" in await call(client, "list_skills", traceId=id)
        assert "overview" in await call(client, "invoke_skill", traceId=id, skillId="overview")
        assert "android_startups" in await call(client, "lookup_sql_schema", traceId=id, query="startups")
        counted = await call(client, "execute_sql", traceId=id, sql="SELECT count(*) AS n FROM slice")
        assert str(slices["rows"][0][0]) in counted
        await call(client, "execute_sql", traceId=id, sql="SELECT 2")
        assert await call(client, "fetch_artifact", traceId=id, id=re.search(r"sql\.\d+", counted)[0]) == counted
        assert "TOOL_NOT_ALLOWED" in await call(client, "search_source", fails=True, traceId=id, query="private")
    [session] = [s for s in gateway.client.request("GET", "/api/agent/v1/sessions")["sessions"] if s["traceId"] == id]
    seen = gateway.client.trajectory(session["id"])
    assert (seen["totals"]["toolCalls"], seen["totals"]["denials"]) == (8, 1)
    assert counted in [step["data"].get("result") for step in seen["steps"]]
    assert "/mcp execute_sql" in [event.data["target"] for event in gateway.log(AUDIT)]


async def test_errors_and_the_deadline_with_an_older_client(gateway):
    id = gateway.upload()
    async with connected(gateway, mode="legacy") as client:
        assert "TRACE_ID_REQUIRED" in await call(client, "execute_sql", fails=True, sql="SELECT 1")
        assert "INVALID_ARGUMENTS" in await call(client, "execute_sql", fails=True, traceId=id)
        assert "INVALID_ARGUMENTS" in await call(client, "list_traces", fails=True, after=1)
        assert "QUERY_TIMEOUT" in await call(client, "execute_sql", fails=True, traceId=id, sql=ENDLESS)
        assert "work" in await call(client, "execute_sql", traceId=id, sql="SELECT name FROM slice")


async def test_a_key_reaches_only_its_tenant_and_its_policys_tools(gateway):
    id = gateway.upload()
    key = new_key(gateway, "team", wishes='{"operator": {"agent": {"tools": ["list_*"]}}}')
    async with connected(gateway, key) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == {"list_traces", "list_skills"}
        assert await call(client, "list_traces") == "There are no traces."
        assert "TRACE_NOT_UPLOADED" in await call(client, "list_skills", fails=True, traceId=id)


def test_keys_roles_and_the_rate_limit(gateway):
    def status(key):
        return gateway.http.post("/mcp", json=PING, headers={"X-API-Key": key}).status_code

    assert (status("wrong"), status(new_key(gateway, "readers", "viewer"))) == (401, 403)
    key = new_key(gateway, "slow", wishes='{"operator": {"limits": {"requests_per_minute": 1}}}')
    assert {status(key) for _ in range(3)} == {200, 429}


@pytest.mark.parametrize("body", [b"", b"[]", b"{", b"\xff", b'{"jsonrpc": "2.0", "id": 1}', b"[" * 100_000], ids=len)
def test_a_malformed_message(gateway, body):
    assert gateway.http.post("/mcp", content=body, headers={"Content-Type": "application/json"}).status_code == 400


async def test_stdio_opens_a_real_trace(tmp_path, real_trace):
    command = StdioServerParameters(command=SMP[0], args=["mcp"], env=os.environ | environment(tmp_path))
    async with Client(command) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == TOOLS | {"open_trace"}
        assert "FILE_UNREADABLE" in await call(client, "open_trace", fails=True, path=str(tmp_path))
        id = (await call(client, "open_trace", path=str(real_trace(REAL)))).split()[-1]
        assert REAL in await call(client, "list_traces")
        assert "warm" in await call(client, "execute_sql", traceId=id, sql="SELECT startup_type FROM android_startups")


def test_other_commands_do_not_import_mcp():
    code = "import sys, gateway.cli.main, gateway.api.mcp; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
